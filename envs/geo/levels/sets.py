"""Many levels at once: those of a file, or of a folder of files."""

import contextlib
import re
import warnings
from collections.abc import Collection
from pathlib import Path

from marl_comm.envs.geo.levels.files import MAX_BYTES, open_level, read_levels
from marl_comm.envs.geo.levels.model import LeftOutWarning, Level, LevelWarning

_SUFFIXES = (".toml", ".xml")
_NOTED = 5  # levels whose notes are told; a large set would fill the screen


def load_levels(path: Path, indices: Collection[int] = ()) -> dict[int, tuple[str, Level]]:
    """The chosen levels, or all, by index, each with a label. Warns of those that it leaves out.

    In a folder, the index counts on through the files in the order of their names.
    """
    found = []
    for file in _level_files(path) if path.is_dir() else [path]:
        try:
            found += [(file, number, *level) for number, level in enumerate(read_levels(file), 1)]
        except ValueError as error:
            if file is path:
                raise
            told, refusal = f"leaving out {error}", f"{error}; mend it, or move it out of {path}"
            meant = _is_meant_as_levels(file)
            warnings.warn(
                LeftOutWarning(told, refusal) if meant else LevelWarning(told), stacklevel=2
            )
    if found and (beyond := [index for index in indices if index > len(found)]):
        raise ValueError(f"{path} has no level {beyond[0]}; choose an index from 1 to {len(found)}")
    levels: dict[int, tuple[str, Level]] = {}
    refusals = []
    for index, (file, number, name, read) in enumerate(found, 1):
        if index in indices or not indices:
            try:
                level = open_level(file, number, name, read, noted=len(levels) < _NOTED)
            except ValueError as error:
                refusals.append(error)
            else:
                levels[index] = name if file is path else f"{file.name}: {name}", level
    if not levels:
        raise refusals[0] if refusals else ValueError(f"{path} holds no .toml or .xml level file")
    for cause in refusals:
        others = f"[{','.join(map(str, levels))}]"
        refusal = f"{cause}; mend it, or choose the other levels with the option index, as {others}"
        warnings.warn(LeftOutWarning(f"leaving out {cause}", refusal), stacklevel=2)
    return levels


def is_level_file(file: Path) -> bool:
    """Whether `load_levels` counts any level of this file, when it is in a folder."""
    with warnings.catch_warnings(), contextlib.suppress(ValueError):
        warnings.simplefilter("ignore", LevelWarning)
        return file.suffix.lower() in _SUFFIXES and bool(read_levels(file))
    return False


def _is_meant_as_levels(file: Path) -> bool:
    """A folder may hold other TOML and XML files too, such as a run's settings."""
    with contextlib.suppress(OSError), file.open("rb") as opened:
        text = opened.read(MAX_BYTES).replace(b"\0", b"")  # as UTF-16 has between letters
        return bool(
            re.search(rb"<level|diamonds\s*[]=]|(circle|square)\s*[]=]", text, re.IGNORECASE)
        )
    return True


def _level_files(folder: Path) -> list[Path]:
    files = (file for file in folder.iterdir() if file.suffix.lower() in _SUFFIXES)
    return sorted((file for file in files if file.name[0] != "."), key=lambda file: file.name)
