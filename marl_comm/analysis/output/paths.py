"""Where results may be written. These checks come before the work, so that none of it is lost."""

import re
import tempfile
from collections.abc import Callable, Collection
from pathlib import Path

from marl_comm.core.support.files import check_output, is_marked


def output_file(
    out: Path | str, kinds: Collection[str], what: str, is_ours: Callable[[bytes], bool] = is_marked
) -> Path:
    """`out` with ~ spelt out, if it ends in one of `kinds` and can be written with no loss."""
    out = Path(out).expanduser()
    if kind_of(out) not in kinds or out.is_dir():
        endings = " or ".join(f".{kind}" for kind in kinds)
        raise ValueError(f"{what} is a file whose name ends in {endings}, not {out}")
    output_folder(out.parent, what)
    return check_output(out, is_ours)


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


def kind_of(path: Path) -> str:
    """A file's ending, such as "pdf"."""
    return path.suffix.lower().removeprefix(".")


def file_stem(name: str) -> str:
    """Any text as part of a file's name."""
    return re.sub(r"[^\w-]+", "_", name)[:100].strip("_")
