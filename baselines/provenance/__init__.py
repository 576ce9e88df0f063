"""Which code of the user's a run reaches, and whether that has changed since the run began."""
