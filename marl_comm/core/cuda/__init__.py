"""Worlds on a GPU: a task's own rules, driver and channel as one kernel, a thread for each world.

`joined.py` is what a trainer uses, and `env.py` what `batch_env(device="cuda")` gives. Only
`card.py` needs a card, and only it, `kernels.py` and `porting.py` need the `cuda` extra.
"""
