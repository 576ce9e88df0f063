"""Parting runs by the version of the user's code that made them."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TypeVar

from marl_comm.baselines.provenance.reach import Digests
from marl_comm.baselines.provenance.syntax import digest_of
from marl_comm.baselines.runs.finding import UNREADABLE
from marl_comm.baselines.runs.folder import RunFolder

Run = TypeVar("Run")


def by_version(runs: Iterable[Run], folder: Callable[[Run], RunFolder]) -> dict[str, list[Run]]:
    """By a name such as "version 3fa2c1 of mine.py", which is empty unless versions differ.

    A file that was only renamed is the same.
    """
    codes = [(run, _code(folder(run))) for run in runs]
    versions = {frozenset(code.values()): code for _, code in codes if code is not None}
    if len(versions) < 2:
        return {"": [run for run, _ in codes]}
    shared = frozenset.intersection(*versions)
    parted: dict[str, list[Run]] = {}
    for run, code in codes:
        name = "an unrecorded version"
        if code is not None:
            first = versions[frozenset(code.values())]
            changed = {file: digest for file, digest in first.items() if digest not in shared}
            digest = digest_of(" ".join(sorted(changed.values())))[:6]
            name = f"version {digest} of {' and '.join(sorted(changed)[:3]) or 'the code'}"
        parted.setdefault(name, []).append(run)
    return parted


def _code(folder: RunFolder) -> Digests | None:
    with suppress(*UNREADABLE):
        return folder.code
    return None
