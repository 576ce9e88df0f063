"""The benchmark: one method among the stored results of the others."""
