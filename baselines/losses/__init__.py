"""Auxiliary losses, which any update adds to its own."""
