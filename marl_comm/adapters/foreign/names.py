"""Which names mean somebody else's environment."""

import re

import gymnasium
import pettingzoo

from marl_comm.core.play.episodes import MOST_WORLDS
from marl_comm.envs import task_ids

# The field's standards, whose ids exist only once their package is imported.
PACKAGES = {"Foraging-": "lbforaging", "rware-": "rware"}
MOST_COPIES = 16  # that are open for a score: each may hold a process, and more are hardly faster
_OUR_FORM = re.compile(r"[a-z][a-z0-9_]*-v\d+")


def is_foreign(name: str) -> bool:
    """Whether `name` is "module:callable", "file.py:callable", "module:Id-v0" or an outside id.

    Imports nothing, so it may be asked of a name from a run folder.
    """
    if ":" in name:
        return True
    ours = {form for known in task_ids() for form in (known, known.rpartition("-v")[0])}
    if name in ours or "+" in name:
        return False
    if gymnasium_id(name) or pettingzoo_kind(name) or name.startswith(tuple(PACKAGES)):
        return True
    misspelt = name.lower().replace("-", "_") in {known.replace("-", "_") for known in ours}
    return bool(re.search(r"-v\d+$", name)) and not (misspelt or _OUR_FORM.fullmatch(name))


def scoring_worlds(task: str, episodes: int) -> int:
    """How many worlds of a task play these episodes."""
    return min(episodes, MOST_COPIES if is_foreign(task) else MOST_WORLDS)


def gymnasium_id(name: str) -> str | None:
    """The id in Gymnasium's registry. Without a "-vN", that of the newest version."""
    if name in gymnasium.registry:
        return name
    versions = [spec for known, spec in gymnasium.registry.items() if _bare(known) == name]
    return max(versions, key=lambda spec: spec.version or 0).id if versions else None


def pettingzoo_kind(name: str) -> str | None:
    """Which of PettingZoo's registries, from version 1.27, has this id: "parallel" or "aec"."""
    kinds = ("parallel", "aec")
    return next(
        (kind for kind in kinds if name in getattr(pettingzoo, f"{kind}_registry", ())), None
    )


def _bare(name: str) -> str:
    return name.rpartition("-v")[0]
