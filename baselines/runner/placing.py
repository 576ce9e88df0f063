"""The folder of a run that was given none: runs/TASK-ALGO-SEED, and then the same with _2, _3."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from marl_comm.baselines.config.draft import USERS
from marl_comm.baselines.config.plan import Plan, check_agrees
from marl_comm.baselines.config.registry import UnregisteredError
from marl_comm.baselines.config.request import Request
from marl_comm.baselines.policy import find_partners
from marl_comm.baselines.runs.folder import RunFolder, run_name
from marl_comm.core.support.wording import keyword


def claim_folder(plan: Plan) -> RunFolder:
    """Make a new folder, which no other process gets too."""
    usual = _usual(plan)
    usual.parent.mkdir(exist_ok=True)
    for number in itertools.count(max(_taken(usual), default=0) + 1):
        try:
            (path := _numbered(usual, number)).mkdir()
        except FileExistsError:
            continue
        break
    return RunFolder(path)


def folder_to_resume(request: Request, plan: Plan) -> RunFolder | None:
    """Of the runs that the request does not contradict, the one that it describes in full.

    Steps only tell such runs apart, since asking for more is how a run trains on.
    """
    runs = list(_agreeing(request, plan))
    asked = _given(plan)
    runs = [run for run in runs if _given(run[1]) <= asked] or runs
    steps = plan.config.steps
    runs = [run for run in runs if run[1].config.steps == steps] or runs
    if any(stored != runs[0][1] for _, stored in runs):
        names = " and ".join(str(folder.path) for folder, _ in runs[-2:])
        raise ValueError(f"{names} could both be meant; name one with {keyword('out')}")
    return runs[-1][0] if runs else None


def folder_to_replace(request: Request, plan: Plan) -> RunFolder:
    """The usual one or, where there are several, that of the run which the request describes."""
    if _taken(usual := _usual(plan)) in ([], [1]):
        return RunFolder(usual)
    if not (folder := folder_to_resume(request, plan)):
        raise ValueError(
            f"there are several runs like {usual}; name the one to replace with {keyword('out')}"
        )
    return folder


def _usual(plan: Plan) -> Path:
    return Path("runs", run_name(plan))


def _agreeing(request: Request, plan: Plan) -> Iterator[tuple[RunFolder, Plan]]:
    settings = {name: value for name, value in request.settings.items() if name != "steps"}
    usual = _usual(plan)
    for number in _taken(usual):
        if not (folder := RunFolder(_numbered(usual, number))).holds_run:
            continue
        try:
            stored = folder.plan()
        except UnregisteredError:  # it has a part that this run lacks
            continue
        options = folder.upgraded(request.options)
        try:
            asked = replace(request, settings=settings, options=options, init=plan.init)
            check_agrees(asked, stored, folder.path, find_partners)
        except ValueError:
            continue
        yield folder, stored


def _given(plan: Plan) -> set[str]:
    chosen = {name for name, source in plan.sources.items() if source in USERS}
    return chosen - {"task", "algo", "seed", "steps", "extended_from"}


def _taken(usual: Path) -> list[int]:
    names = (
        path.name.removeprefix(f"{usual.name}_") for path in usual.parent.glob(f"{usual.name}_*")
    )
    return [1] * usual.exists() + sorted(int(name) for name in names if name.isdecimal())


def _numbered(usual: Path, number: int) -> Path:
    return usual if number == 1 else usual.with_name(f"{usual.name}_{number}")
