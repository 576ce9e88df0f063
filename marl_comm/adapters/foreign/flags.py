"""End flags, in the forms that foreign environments give them."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

ALL = "__all__"  # RLlib's key for the flag of the whole episode
TIME_LIMIT = "TimeLimit.truncated"  # Gym's key in an info: the end was only a time limit
LAST_OBSERVATIONS = ("final_obs", "final_observation", "terminal_observation")


def one_flag(flag: Any, parts: Collection[Any] = ()) -> bool:
    """Whether all of a flag is set. It may be a list, or a dict with the keys in `parts`."""
    if type(flag) is bool:
        return flag
    if not isinstance(flag, Mapping):
        return bool(np.all(flag.tolist() if hasattr(flag, "tolist") else flag))
    if ALL in flag:
        return one_flag(flag[ALL])
    if not flag.keys() <= set(parts):
        raise TypeError(
            f"an end flag is a dict of {', '.join(map(str, flag))}, which are not the agents; "
            "give terminated and truncated as true or false, or as one of those for each agent"
        )
    return bool(flag) and all(one_flag(flag.get(part, False)) for part in parts)


def by_agent(flags: Mapping[Any, Any], acted: Collection[Any]) -> dict[Any, bool]:
    """Each agent's flag. That of the whole episode is set for all who `acted`."""
    own = {agent: one_flag(flag) for agent, flag in flags.items()}
    return own | dict.fromkeys(acted, True) if own.pop(ALL, False) else own


def last_observation(info: Mapping[Any, Any], otherwise: Any) -> Any:
    """Some begin their next episode by themselves, and put the last observation in the info."""
    return next((info[key] for key in LAST_OBSERVATIONS if info.get(key) is not None), otherwise)
