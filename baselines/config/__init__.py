"""Settings, baselines and presets, and the way from a request to a checked plan."""
