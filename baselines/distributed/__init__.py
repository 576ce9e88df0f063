"""Workers, here and on a Ray cluster, and sending a user's code to other processes."""
