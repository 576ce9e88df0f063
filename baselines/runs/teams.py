"""Finding a saved team by name: RUN, RUN@best, RUN@STEPS, TASK or TASK@VARIANT."""

import hashlib
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from marl_comm.baselines.config.plan import Plan, SavedTeam
from marl_comm.baselines.runs.folder import RunFolder
from marl_comm.core.support.wording import keyword, switch
from marl_comm.envs import full_id

SHIPPED = Path(__file__).parents[1] / "shipped"


class Location(NamedTuple):
    """A run, and which of its teams."""

    folder: RunFolder
    file: Path

    def weights(self) -> dict[str, Any]:
        if not self.file.exists():
            raise ValueError(
                f"{self.folder.path} has no {self.file.name} yet; train it with {switch('resume')}"
            )
        return self.folder.load(self.file, "policy")


def locate(name: Path | str) -> Location:
    """A folder whose own name holds "@" opens as itself."""
    run, at, tag = str(name).rpartition("@")
    if (whole := RunFolder(name)).path.exists():
        return Location(whole, whole.policy)
    if not (at and run and (folder := RunFolder(run)).path.is_dir()):
        folder = RunFolder(_shipped(str(name), run if at else str(name), at + tag if at else ""))
        return Location(folder, folder.policy)
    if tag == "best":
        if folder.holds_run and not folder.best.exists():
            raise ValueError(
                f"{run} has no best team, since it has never been scored in training; "
                f"use the run itself, or train with {keyword('evaluations')} above 0"
            )
        return Location(folder, folder.best)
    kept, steps = folder.snapshots(), tag.replace("_", "").replace(",", "")
    if not (steps.isdecimal() and int(steps) in kept):
        shown = [*kept[:8], *["..."] * (len(kept) > 9), *kept[8:][-1:]]
        others = ", ".join(f"@{n}" for n in shown) or f"train with {keyword('snapshot_every')}"
        raise ValueError(f"{run} has no team @{tag}; use @best, or {others}")
    return Location(folder, folder.snapshot(int(steps)))


def refer_to(name: str, plan: Plan, weights: Mapping[str, Any], learner: Any = None) -> SavedTeam:
    """A team, for another run to start from or to play beside."""
    digest = hashlib.sha256(repr(plan.env.channel.changed()).encode())
    for key in sorted(weights):
        digest.update(np.ascontiguousarray(weights[key]).tobytes())
    state = {"weights": dict(weights), "learner": dict(learner or {})}
    return SavedTeam(digest.hexdigest()[:16], name, partial(_in_memory, plan, state))


def _in_memory(plan: Plan, state: Mapping[str, Any]) -> tuple[Plan, Mapping[str, Any]]:
    """Unlike a lambda, this can be sent to a worker."""
    return plan, state


def _shipped(name: str, task: str, variant: str) -> Path:
    try:
        task_id = full_id(task)
    except ValueError as error:
        hint = "" if Path(name).name != name else f", and {error}"
        raise ValueError(f"there is no run folder {name}{hint}") from None
    found = {path.name: path for path in SHIPPED.iterdir() if path.name.split("@")[0] == task_id}
    if task_id + variant not in found:
        fix = f"train one with `marl-comm train {task_id}`, or use --team scripted"
        raise ValueError(
            f"no trained team is shipped for {task_id}{variant}; "
            + (f"choose from {', '.join(sorted(found))}" if found else fix)
        )
    return found[task_id + variant]
