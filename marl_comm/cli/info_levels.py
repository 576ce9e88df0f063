"""`marl-comm info` on a level file: list its levels, and draw one."""

import io
import math
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from marl_comm.core.support.errors import require_extra
from marl_comm.core.support.files import MARK, check_output, write_bytes
from marl_comm.envs.geo.levels import LevelEntry, LevelWarning, list_levels
from marl_comm.envs.geo.levels.files import expanded, load_level
from marl_comm.envs.geo.levels.model import Level
from marl_comm.envs.geo.picture import draw_level


def describe_level_file(path: Path, index: int | None, png: Path | None) -> None:
    """Print the levels of a file, or only level `index`. Draw that one, or the first, to `png`."""
    if png is not None:
        png = check_png_path(expanded(png))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", LevelWarning)
        entries = list_levels(path)
    for warning in caught:
        print(f"warning: {printable(str(warning.message))}", file=sys.stderr)
    if index is not None and not 1 <= index <= len(entries):
        raise ValueError(f"{path} has no level {index}; choose an index from 1 to {len(entries)}")
    chosen = entries if index is None else [entries[index - 1]]
    if len(chosen) == 1 and chosen[0].refused:
        raise ValueError(f"{path}, level {chosen[0].index}: {chosen[0].refused}")
    names = [printable(entry.name) for entry in chosen]
    for entry, name in zip(chosen, names, strict=True):
        print(f"{entry.index:>3}  {name:<{max(map(len, names))}}  {printable(_summary(entry))}")
    for entry in chosen:
        for note in entry.notes:
            print(f"Level {entry.index}: {note}.")
    if all(entry.refused for entry in chosen):
        raise ValueError(f"no level of {path} can be played; fix one as the list says")
    if png is not None:
        with warnings.catch_warnings(action="ignore", category=LevelWarning):  # already given
            draw_levels([load_level(path, index or 1)], png)
        print(f"Drew level {index or 1} to {png}")


def _summary(entry: LevelEntry) -> str:
    if entry.refused:
        return f"refused: {entry.refused}"
    counts = {"diamond": entry.diamonds, "platform": entry.platforms}
    parts = [f"{count} {noun}{'' if count == 1 else 's'}" for noun, count in counts.items()]
    return ", ".join([" and ".join(entry.agents), *parts])


def printable(text: str) -> str:
    """Text from a file, with nothing that a terminal would act on or could not show."""
    encoding = sys.stdout.encoding or "utf-8"
    plain = "".join(character if character.isprintable() else "?" for character in text)
    return plain.encode(encoding, "replace").decode(encoding)


def check_png_path(png: Path) -> Path:
    """`png`, if levels can be drawn under that name."""
    require_extra("render", "drawing a level")
    if png.suffix.lower() != ".png":
        raise ValueError(f"--png needs a file name that ends in .png, not {png}")
    return check_output(png)


def draw_levels(levels: Sequence[Level], png: Path) -> None:
    """Draw one level, or a sheet of them in rows."""
    from PIL import Image, PngImagePlugin

    from marl_comm.viewer.draw import scene_to_array

    columns = math.ceil(math.sqrt(len(levels)))
    cells = [scene_to_array(draw_level(level), max(1280 // columns, 256)) for level in levels]
    cells += [np.full_like(cells[0], 255)] * (-len(cells) % columns)
    rows = [np.hstack(cells[first : first + columns]) for first in range(0, len(cells), columns)]
    notes, file = PngImagePlugin.PngInfo(), io.BytesIO()
    notes.add_text("Software", MARK)
    Image.fromarray(np.vstack(rows)).save(file, "png", pnginfo=notes)
    write_bytes(png, file.getvalue())
