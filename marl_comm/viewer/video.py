"""Writing frames to a GIF or an MP4, one at a time, so that memory stays flat."""

import struct
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import imageio.v2 as imageio
import numpy as np
from PIL import GifImagePlugin, Image

from marl_comm.core.support.files import MARK, is_marked

Shot = tuple[np.ndarray, float]
"""uint8 [height, width, 3], and the seconds for which it is shown."""

_COLOURS = 127  # in one GIF frame; with the transparent one, a table of 2**7
_LOOP_FOREVER = b"!\xff\x0bNETSCAPE2.0\x03\x01\x00\x00\x00"
_SHORTEST_DELAY = 2  # hundredths of a second; browsers slow anything shorter to 10
_LONGEST_DELAY = 2**16 - 1
_CUT_SHORT = "ffmpeg stopped before the end, as it does when the disk is full"


def write_gif(path: Path, shots: Iterable[Shot], fps: float) -> None:
    """Each frame holds only the pixels that changed, and has its own delay, so `fps` is unused."""
    before = None
    with path.open("wb") as file:
        for pixels, seconds in shots:
            now = _packed(pixels)
            if before is None:
                height, width = now.shape
                file.write(b"GIF89a" + struct.pack("<HH3x", width, height) + _LOOP_FOREVER)
            patch, corner = _patch(
                now, np.ones(now.shape, bool) if before is None else now != before
            )
            delay = min(max(round(100 * seconds), _SHORTEST_DELAY), _LONGEST_DELAY)
            details = {"disposal": 1, "transparency": 0, "include_color_table": True}
            file.writelines(GifImagePlugin.getdata(patch, corner, duration=10 * delay, **details))
            before = now
        file.write(b";")


def write_mp4(path: Path, shots: Iterable[Shot], fps: float) -> None:
    """H.264 at a steady `fps`, repeating the frames that last longer."""
    owed = 0.0
    path.touch()  # a plain error for a folder that cannot be written, not one from ffmpeg
    settings: dict[str, Any] = {"quality": 7, "macro_block_size": 2, "ffmpeg_log_level": "quiet"}
    mark = ["-metadata", f"comment={MARK}"]
    with imageio.get_writer(path.absolute(), fps=fps, output_params=mark, **settings) as writer:
        for pixels, seconds in shots:
            odd = [(0, side % 2) for side in pixels.shape[:2]]  # the codec needs even sides
            even = np.pad(pixels, [*odd, (0, 0)], mode="edge")
            owed += seconds * fps
            for _ in range(max(1, round(owed))):
                try:
                    writer.append_data(even)
                except OSError:  # whose message is many lines of ffmpeg's arguments
                    raise OSError(_CUT_SHORT) from None
                owed -= 1
    # ffmpeg's status does not reach us. It writes the mark last.
    if not is_marked(path.read_bytes()):
        raise OSError(_CUT_SHORT)


def is_our_film(data: bytes) -> bool:
    """Whether one of these writers made it. Others' GIFs have a global colour table."""
    return is_marked(data) or data.startswith(bytes(3) + _LOOP_FOREVER, 10)


WRITERS = {".gif": write_gif, ".mp4": write_mp4}


def _packed(pixels: np.ndarray) -> np.ndarray:
    """Each pixel as one number."""
    wide = pixels.astype(np.int32)
    return wide[..., 0] << 16 | wide[..., 1] << 8 | wide[..., 2]


def _patch(packed: np.ndarray, changed: np.ndarray) -> tuple[Image.Image, tuple[int, int]]:
    """The box around the changed pixels, with the others transparent, and its corner."""
    changed[0, 0] |= not changed.any()
    rows, columns = np.flatnonzero(changed.any(1)), np.flatnonzero(changed.any(0))
    box = np.s_[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    palette, chosen = _quantise(packed[changed])
    indices = np.zeros(changed[box].shape, np.uint8)
    indices[changed[box]] = 1 + chosen
    patch = Image.fromarray(indices)
    patch.putpalette(bytes(3) + palette.tobytes())
    return patch, (int(columns[0]), int(rows[0]))


def _quantise(packed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A palette, uint8 [colour, 3], and each pixel's nearest colour in it.

    Each colour in turn is the one that is worst served so far, weighted by its use. So flat areas
    stay exact, which the usual averaging methods do not promise, and moving things leave no trail.
    """
    distinct, which, counts = np.unique(packed, return_inverse=True, return_counts=True)
    colours = np.stack([distinct >> 16, distinct >> 8 & 255, distinct & 255], axis=1)
    error, nearest = np.full(len(colours), 2**20), np.zeros(len(colours), np.uint8)
    palette: list[np.ndarray] = []
    while len(palette) < _COLOURS and error.any():
        colour = colours[(np.sqrt(error) * counts).argmax()]
        distance = np.square(colours - colour).sum(1)
        nearest[distance < error] = len(palette)
        error = np.minimum(error, distance)
        palette.append(colour)
    return np.array(palette, np.uint8), nearest[which]
