"""How anonymous scripted agents share out roles by talk."""

import numpy as np

from marl_comm.core.jit.compiler import rule
from marl_comm.core.jit.rng import chance, randint


@rule
def settle(claim: int, count: int, first_message: int, heard: np.ndarray, rng: np.ndarray) -> int:
    """Keep one of `count` claims or, half the time if another made it too, take a free one.

    Claim k is the message `first_message + k`. There must be a claim for every agent.
    """
    if _was_said(first_message + claim, heard) and chance(rng, 0.5):
        while _was_said(first_message + claim, heard):
            claim = randint(rng, count)
    return claim


@rule
def _was_said(message: int, heard: np.ndarray) -> bool:
    said = False
    for slot in range(len(heard)):
        said |= heard[slot] == message
    return said
