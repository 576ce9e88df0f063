"""Tuning and training one method on the suite, under the budget that every other has had."""
