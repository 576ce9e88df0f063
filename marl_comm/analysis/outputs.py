"""Where results may be written. These checks come before the work, so that none of it is lost."""

import re
import tempfile
from collections.abc import Callable, Collection
from pathlib import Path

MARK = "Written by marl-comm"  # in every figure and LaTeX table, so that we know our own


def output_file(out: Path | str, kinds: Collection[str], what: str) -> Path:
    """`out` with ~ spelt out, if it ends in one of `kinds` and can be written."""
    out = Path(out).expanduser()
    if kind_of(out) not in kinds or out.is_dir():
        endings = " or ".join(f".{kind}" for kind in kinds)
        raise ValueError(f"{what} is a file whose name ends in {endings}, not {out}")
    output_folder(out.parent, what)
    return out


def output_folder(out: Path | str, what: str) -> Path:
    """`out` with ~ spelt out, if files can be written in it. Makes nothing."""
    out = Path(out).expanduser()
    nearest = next(folder for folder in (out, *out.parents) if folder.exists())
    if not nearest.is_dir():
        raise ValueError(f"{nearest} is a file; name a folder for {what}")
    try:
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise ValueError(
            f"cannot write {what} in {nearest.absolute()}: {error.strerror}; "
            "name another place for it, such as with --out"
        ) from None
    return out


def is_marked(data: bytes) -> bool:
    """Whether a figure or a LaTeX table is one of ours."""
    return MARK.encode() in data


def check_ours(path: Path, is_ours: Callable[[bytes], bool] = is_marked) -> Path:
    """For a file whose name the user did not give: `path`, unless something else is there."""
    if path.exists() and not (path.is_file() and is_ours(path.read_bytes())):
        raise ValueError(
            f"{path} is in the way, and marl-comm did not write it; move it, or write elsewhere"
        )
    return path


def kind_of(path: Path) -> str:
    """A file's ending, such as "pdf"."""
    return path.suffix.lower().removeprefix(".")


def file_stem(name: str) -> str:
    """Any text as part of a file's name."""
    return re.sub(r"[^\w-]+", "_", name)[:100].strip("_")
