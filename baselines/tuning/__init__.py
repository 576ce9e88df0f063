"""Searching for a baseline's best settings on a task, with Optuna."""
