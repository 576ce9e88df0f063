"""Writing files: whole or not at all, and never over a user's own file or a run's."""

import glob
import os
import secrets
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

MARK = "Written by marl-comm"  # in each figure, video and LaTeX table, so that we know our own

_PATIENCE = 5  # tenths of a second; Windows cannot replace a file while another program reads it
_ABANDONED_AFTER = 3600  # seconds
_LONGEST_NAME = 200  # bytes of a name that go into that of its temporary file
_FIX = "make room, close what holds the file open, or write elsewhere"
_FILES_OF_A_RUN = ("run.json", "metrics.csv", "curve.png", "score.json")
_FOLDERS_OF_A_RUN = ("files", "teams", "snapshots")


def write_atomically(
    path: Path, write: Callable[[Path], object], *, suffix: str = "", fix: str = _FIX
) -> None:
    """Have `write` fill a temporary file beside `path`, which then takes its place.

    `suffix` ends the temporary name, for a writer that tells the format by it. `fix` ends the
    message of a failure.
    """
    with _temporary(path, suffix, fix) as partial:
        write(partial)
        _sync(partial)
        _rename(partial, path)


def write_all(files: Mapping[Path, bytes]) -> list[Path]:
    """Write files that belong together. None is replaced until all are on the disk."""
    with ExitStack() as stack:
        staged = {}
        for path, data in files.items():
            staged[path] = partial = stack.enter_context(_temporary(path, "", _FIX))
            partial.write_bytes(data)
            _sync(partial)
        for path, partial in staged.items():
            with _explained(path, _FIX):
                _rename(partial, path)
    return list(files)


def write_bytes(path: Path, data: bytes) -> Path:
    """Write one file whole or not at all, making its folder if need be."""
    return write_all({path: data})[0]


def is_marked(data: bytes) -> bool:
    """Whether a figure, a video or a LaTeX table is one of ours."""
    return MARK.encode() in data


def check_output(path: Path, is_ours: Callable[[bytes], bool] = is_marked) -> Path:
    """`path`, unless it is a run's, or holds anything but an earlier output of the same kind."""
    if run := _run_that_owns(path.resolve()):
        raise ValueError(f"{path} belongs to the run in {run}; write elsewhere")
    if path.exists() and not (
        path.is_file() and (not (data := path.read_bytes()) or is_ours(data))
    ):
        raise ValueError(
            f"{path} is in the way, and this command did not write it, or it has been edited; "
            "move it, or write elsewhere"
        )
    return path


def _run_that_owns(path: Path) -> Path | None:
    """A run owns these names even before it has written them."""
    for place in (path, *path.parents):
        owned = _FILES_OF_A_RUN if place == path else _FOLDERS_OF_A_RUN
        if place.name.lower() in owned and (place.parent / "run.json").is_file():
            return place.parent
    return None


@contextmanager
def _temporary(path: Path, suffix: str, fix: str) -> Iterator[Path]:
    name = os.fsencode(path.name)[-_LONGEST_NAME:].decode(errors="ignore")
    # TensorBoard reads every file that has "tfevents" in its name.
    stem = f".{name}".replace("tfevents", "events")
    partial = path.with_name(f"{stem}.{secrets.token_hex(4)}.partial{suffix}")
    try:
        with _explained(path, fix):
            path.parent.mkdir(parents=True, exist_ok=True)
            _remove_abandoned(path.parent, stem)
            yield partial
    finally:
        with suppress(OSError):
            partial.unlink()


def _remove_abandoned(folder: Path, stem: str) -> None:
    """The temporary files of killed writers. A recent one may be that of a writer at work."""
    for file in folder.glob(f"{glob.escape(stem)}.{'[0-9a-f]' * 8}.partial*"):
        with suppress(OSError):
            if time.time() - file.lstat().st_mtime > _ABANDONED_AFTER:
                file.unlink()


@contextmanager
def _explained(path: Path, fix: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if str(error).startswith("cannot write "):  # another file of the same `write_all`
            raise
        kind = PermissionError if isinstance(error, PermissionError) else OSError
        raise kind(
            f"cannot write {path}: {error.strerror or error}; what was saved before is whole, "
            f"so {fix}"
        ) from error


def _sync(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def _rename(partial: Path, path: Path) -> None:
    for _ in range(_PATIENCE):
        with suppress(PermissionError):
            partial.replace(path)
            return
        time.sleep(0.1)
    partial.replace(path)
