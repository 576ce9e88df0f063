"""Sets of runs, with their scores, tables and plots."""
