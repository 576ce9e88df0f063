"""Ray sessions and workers, and sending a user's code to other processes."""
