"""An agent of your own as a partner: a listener for `signal` that takes word N to mean object N.

marl-comm eval signal --team scripted --partner listener=examples/own_agent.py:Listener
marl-comm play signal --as speaker --partner listener=examples/own_agent.py:Listener --log logs
"""

from typing import Any

import numpy as np


class Listener:
    """It remembers the last word that it heard, and names that object."""

    def __init__(self, layout: dict[str, slice]) -> None:
        self.inbox = layout["inbox"]
        self.reset()

    def reset(self) -> None:
        self.word = 0

    def act(self, obs: np.ndarray) -> Any:
        heard, *word = obs[self.inbox]
        if heard:
            self.word = int(np.argmax(word))
        return {"move": self.word, "message": 0}
