"""Generated levels. Each follows from its seed, split and number alone, and comes with a plan."""

import functools
import itertools
import logging
import time
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from marl_comm.core.support.errors import unknown, whole_number
from marl_comm.core.support.files import MARK, check_output, write_bytes
from marl_comm.envs.geo.generator.diamonds import LONGEST_PLAN, lay_diamonds
from marl_comm.envs.geo.generator.layouts import Rng, random_platforms, random_starts, random_team
from marl_comm.envs.geo.levels.files import MAX_LEVELS, expanded
from marl_comm.envs.geo.levels.model import Diamond, Level
from marl_comm.envs.geo.levels.shapes import Area
from marl_comm.envs.geo.levels.toml_writer import levels_as_toml
from marl_comm.envs.geo.physics import BODIES
from marl_comm.envs.geo.rules import DOWN, GO_LEFT, GO_RIGHT, IDLE, UP
from marl_comm.envs.geo.solver.planner import Planner

__all__ = ["write_generated"]

SECONDS = 60.0  # the time limit

_log = logging.getLogger("marl_comm")
_SILENCE = 15.0  # seconds between two reports of progress
_UNREACHABLE = Diamond((Area(0, -200, 0, -200),))  # so that a search has nothing to end it
_HARD = 0.8  # the share of levels that quick searches must fail at; the rest are a way in
# By the number of bodies: who moves in each search, and its steps.
_QUICK_SEARCHES: dict[int, list[tuple[tuple[str, ...], int]]] = {
    1: [(BODIES, 600)],
    2: [(("circle",), 6_000), (("square",), 1_500)],
}
_POLISH = 1_500  # steps spent on shortening a plan
_MIRRORED_MOVES = np.array([IDLE, GO_RIGHT, GO_LEFT, UP, DOWN], np.int8)


class Generated(NamedTuple):
    """A level, and moves that finish it at the usual 16 ticks a step."""

    level: Level
    plan: np.ndarray  # int8 [step, body]

    def mirrored(self) -> "Generated":
        """With left and right swapped."""
        return Generated(self.level.mirrored(), _MIRRORED_MOVES[self.plan])


@functools.lru_cache(maxsize=2**16)
def generate(seed: int, split: str, number: int) -> Generated:
    """One level. Starts are at an odd x in the test split only, so the splits never share one."""
    rng = _rng(seed, split, number)
    team, hard, name = random_team(rng), rng.chance(_HARD), f"{split} {number}"
    while True:
        platforms = random_platforms(rng, team)
        if not (starts := random_starts(rng, team, platforms, odd=split == "test")):
            continue
        circle, square = starts.get("circle"), starts.get("square")
        bare = Level(name, circle, square, platforms, (_UNREACHABLE,), SECONDS)
        if not (trail := lay_diamonds(bare, rng)):
            continue
        points = sorted(trail.diamonds)  # their order must not tell which to take first
        level = replace(bare, diamonds=tuple(Diamond((Area(x, y, x, y),)) for x, y in points))
        planner = Planner(level)
        start = planner.draw_start()
        trees = (planner.grow(start, n, LONGEST_PLAN, who) for who, n in _QUICK_SEARCHES[len(team)])
        if hard and any(tree.worlds["success"][-1] for tree in trees):
            continue
        plan, worlds = planner.edit(start, trail.plan, _POLISH)
        if worlds["success"][-1]:
            return Generated(level, plan.copy())


def numbers_with(seed: int, split: str, team: tuple[str, ...] | None, count: int) -> list[int]:
    """The numbers of the first levels that have just these bodies, or any."""
    numbers = (n for n in itertools.count(1) if team in (None, random_team(_rng(seed, split, n))))
    return list(itertools.islice(numbers, count))


def _rng(seed: int, split: str, number: int) -> Rng:
    return Rng(f"{seed} {split} {number}")


def generate_many(seed: int, split: str, numbers: Sequence[int]) -> list[Generated]:
    """The levels with these numbers. Tells of its progress when that is slow."""
    levels, told = [], time.monotonic()
    hint = " The options levels and curriculum_levels say how many."
    for number in numbers:
        levels.append(generate(seed, split, number))
        if time.monotonic() > told + _SILENCE:
            told = time.monotonic()
            _log.info("Generated %s of %s levels.%s", f"{len(levels):,}", f"{len(numbers):,}", hint)
            hint = ""
    return levels


def write_generated(
    out: Path | str, levels: int = 16, *, first: int = 1, split: str = "train", level_seed: int = 0
) -> None:
    """Write levels of `geo_any` to a TOML file, from its level number `first` on.

    It replaces only a file that it wrote itself, and that nobody has edited since.
    """
    out, first = expanded(out), whole_number("first", first, 1)
    if out.suffix.lower() != ".toml":
        raise ValueError(f"levels are written as TOML; end the name {out} in .toml")
    if whole_number("levels", levels, 1) > MAX_LEVELS:
        raise ValueError(f"a file holds at most {MAX_LEVELS:,} levels; write several into a folder")
    if split not in ("train", "test"):
        raise ValueError(unknown("split", split, ("train", "test")))
    seed = whole_number("level_seed", level_seed, 0)
    check_output(out, _is_unedited)
    made = generate_many(seed, split, range(first, first + levels))
    text = levels_as_toml([level for level, _ in made]).encode()
    write_bytes(out, _stamp(text) + b"\n" + text)


def _stamp(text: bytes) -> bytes:
    """A first line by which an edit shows."""
    return f"# {MARK} generate ({zlib.crc32(text):08x})".encode()


def _is_unedited(data: bytes) -> bool:
    stamp, _, text = data.replace(b"\r\n", b"\n").partition(b"\n")
    return stamp == _stamp(text)
