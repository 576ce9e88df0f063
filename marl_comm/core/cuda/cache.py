"""Kernels on the disk, each under a fingerprint of all that went into it."""

import contextlib
import hashlib
import logging
import os
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

import numba

from marl_comm.core.jit.fingerprint import Fingerprint
from marl_comm.core.support.files import write_bytes

Compiled = tuple[str, bytes]
"""A kernel's name, and its machine code."""

_MAKERS = ("gaps.py", "kernels.py", "layout.py", "porting.py")
_log = logging.getLogger("marl_comm")


def cache_folder() -> Path:
    """Within `NUMBA_CACHE_DIR`, or else the user's cache."""
    own = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    return Path(numba.config.CACHE_DIR or own) / "marl_comm" / "kernels"


def cached(compile_it: Callable[[], Compiled], label: str, *reach: object) -> Compiled:
    """`compile_it()`, unless an earlier call with the same `reach` has left its result."""
    makers = [Path(__file__).with_name(name).read_bytes() for name in _MAKERS]
    versions = [metadata.version(name) for name in ("numba", "numba-cuda", "cuda-bindings")]
    path = cache_folder() / f"{Fingerprint(makers, versions, *reach).digest}.kernel"
    with contextlib.suppress(OSError, ValueError):
        checksum, name, cubin = path.read_bytes().split(b"\n", 2)
        if checksum == _checksum(name, cubin):  # the driver would crash on a damaged file
            return name.decode(), cubin
    _log.info("Compiling %s for the GPU; later runs load it from a cache.", label)
    entry, cubin = compile_it()
    with contextlib.suppress(OSError, ValueError):  # no folder can be written, or the disk is full
        write_bytes(path, b"\n".join([_checksum(entry.encode(), cubin), entry.encode(), cubin]))
    return entry, cubin


def _checksum(name: bytes, cubin: bytes) -> bytes:
    return hashlib.sha256(name + cubin).hexdigest().encode()
