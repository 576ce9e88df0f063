"""The training loop, and where its experience comes from."""
