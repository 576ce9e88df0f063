"""What config and sweep files of format 1 mean, where today's flags would mean something else."""

from collections.abc import Mapping
from typing import Any

from marl_comm.baselines.config.compose import all_config_classes
from marl_comm.core.support.settings import validated

# A file could give these whatever its runs' parts, as a sweep over several baselines does.
_OF_SOME_PARTS = ("temperature", "dru_sigma", "key_size", "pool")


def split_settings(stored: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A file's settings: those that a run must have, and those that hold only if it has them."""
    settings = dict(stored)
    optional = {name: settings.pop(name) for name in _OF_SOME_PARTS if name in settings}
    if "dru_sigma" in optional:  # which chose the head, unless the file named one
        sigma = optional.pop("dru_sigma")
        if "message_head" not in settings:
            optional["message_head"] = None if sigma is None else "bits"
        optional["dru_sigma"] = 0.0 if sigma is None else sigma
    for name in optional.keys() & _OF_SOME_PARTS:
        owner = next(kind for kind in all_config_classes() if name in kind.docs())
        validated(owner, name, optional[name])
    return settings, optional
