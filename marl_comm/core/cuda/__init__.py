"""Worlds on a GPU: a task's own rules, driver and channel as one kernel, a thread for each world.

`joined.py` is what a trainer uses, and `env.py` what `batch_env(device="cuda")` gives. `body.py`
is what a thread runs, `compiling.py` makes machine code of it, and only `card.py` needs a card.
"""
