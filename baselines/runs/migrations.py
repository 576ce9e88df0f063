"""Reading the files of earlier formats as today's."""

import re
from typing import Any


def upgrade_state(state: Any) -> Any:
    """A policy's or a checkpoint's state, under today's names."""
    if isinstance(state, list):
        return [upgrade_state(item) for item in state]
    if not isinstance(state, dict):
        return state
    return {_renamed(name): upgrade_state(item) for name, item in state.items()}


def _renamed(name: str) -> str:
    name = re.sub(r"^brains(\.\d+)\.scores\.", r"networks\1.logits.", name)
    return "obs" if name == "sight" else re.sub(r"^brains\.", "networks.", name)
