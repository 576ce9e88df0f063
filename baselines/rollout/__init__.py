"""Acting in many worlds, and the experience that comes of it."""
