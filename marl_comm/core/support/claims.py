"""Taking a free name for a file, though other processes may want the same one."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def claimed(names: Iterable[Path]) -> Iterator[Path]:
    """The first that does not exist and is not claimed. Write it within the block.

    A claim is a hidden file that only one process can create. That of a killed process stays, and
    only has its name passed over.
    """
    for name in (name for name in names if not name.exists()):
        name.parent.mkdir(parents=True, exist_ok=True)
        claim = name.with_name(f".{name.name}.claim")
        try:
            claim.touch(exist_ok=False)
        except FileExistsError:
            continue
        try:
            if not name.exists():  # or its claimant has finished in between
                yield name
                return
        finally:
            claim.unlink(missing_ok=True)
    raise FileExistsError("every name is taken")
