"""Reading a level file of either format, however it was saved."""

import functools
import logging
import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from marl_comm.core.support.errors import whole_number
from marl_comm.core.support.text import decode_text
from marl_comm.envs.geo.levels.lint import lint, notes
from marl_comm.envs.geo.levels.model import Level, LevelWarning
from marl_comm.envs.geo.levels.toml_format import toml_levels
from marl_comm.envs.geo.levels.xml_format import xml_levels

MAX_BYTES = 4 * 2**20
MAX_LEVELS = 1000
EXAMPLE = Path(__file__).with_name("example.toml")

_log = logging.getLogger("marl_comm")


@dataclass(frozen=True)
class LevelEntry:
    """One level of a file: what it holds, or why it is refused."""

    index: int  # from 1
    name: str
    agents: tuple[str, ...] = ()
    diamonds: int = 0
    platforms: int = 0
    refused: str | None = None
    notes: tuple[str, ...] = field(default=(), compare=False)  # what its file does not show


def list_levels(path: Path | str) -> list[LevelEntry]:
    """Every level of a TOML or XML file. One that is refused does not stop the others."""
    entries = []
    for index, (name, read) in enumerate(read_levels(Path(path)), 1):
        try:
            level = _doubted(read(), _place(path, index, name))
        except ValueError as error:
            entries.append(LevelEntry(index, name, refused=str(error)))
        else:
            counts = len(level.diamonds), len(level.platforms)
            entries.append(
                LevelEntry(index, name, tuple(level.starts), *counts, None, notes(level))
            )
    return entries


def load_level(path: Path | str, index: int = 1) -> Level:
    """One level of a TOML or XML file, counting from 1."""
    levels = read_levels(Path(path))
    if whole_number("index", index, 1) > len(levels):
        raise ValueError(f"{path} has no level {index}; choose an index from 1 to {len(levels)}")
    return open_level(path, index, *levels[index - 1])


def open_level(
    path: Path | str, index: int, name: str, read: Callable[[], Level], noted: bool = True
) -> Level:
    """One of `read_levels`, with its refusal, warnings and notes each naming the place."""
    place = _place(path, index, name)
    try:
        level = _doubted(read(), place)
    except ValueError as error:
        raise ValueError(f"{place}: {error}") from None
    for note in notes(level) if noted else ():
        _say_once(f"{place}: {note}.")
    return level


@functools.cache
def built_in(stem: str) -> tuple[Level, ...]:
    """The levels of a file that ships with the package."""
    return tuple(read() for _, read in read_levels(Path(__file__).with_name(f"{stem}.toml")))


def expanded(path: Path | str) -> Path:
    """With a leading `~` spelt out, where it names a home folder."""
    return Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib's raises for "~old.toml")


def _place(path: Path | str, index: int, name: str) -> str:
    return f"{path}, level {index} ({name[:60]!r})"


def _doubted(level: Level, place: str) -> Level:
    for doubt in lint(level):
        warnings.warn(f"{place}: {doubt}", LevelWarning, stacklevel=3)
    return level


def read_levels(path: Path) -> list[tuple[str, Callable[[], Level]]]:
    """Each level's name, and a function that reads the rest of it."""
    try:
        data = _read(expanded(path))
        text = decode_text(data, "replace").lstrip()
        if not text:
            raise ValueError("it is empty; a level needs a circle or a square, and a diamond")
        if text.startswith("<"):
            levels = xml_levels(text, str(path))
        else:
            levels = toml_levels(decode_text(data), path.stem)
        if not 1 <= len(levels) <= MAX_LEVELS:
            raise ValueError(f"it must hold 1 to {MAX_LEVELS:,} levels, not {len(levels):,}")
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    return levels


def _read(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise ValueError("there is no such file; give the path of a TOML or XML level file")
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ValueError(f"it cannot be read: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise ValueError(f"it is over the limit of {MAX_BYTES // 2**20} MiB; split it")
    return data


@functools.cache
def _say_once(message: str) -> None:
    _log.info("%s", message)
