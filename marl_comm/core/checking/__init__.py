"""Finding the mistakes in a user's task, before compiled code hides them."""
