"""Compiling rules with Numba, and running them over many worlds."""
