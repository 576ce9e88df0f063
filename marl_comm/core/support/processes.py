"""Other Python processes on this machine."""

import os
import subprocess
import sys
from typing import Any


def usable_cores() -> int:
    """The cores that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def start_python(module: str, *numbers: int, **streams: Any) -> subprocess.Popen[bytes]:
    """Call `module.serve(*numbers)` in a fresh interpreter, which never runs the user's script."""
    return subprocess.Popen(
        [sys.executable, "-P", "-c", f"from {module} import serve; serve(*{numbers})"],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(path or "." for path in sys.path)},
        start_new_session=True,  # Ctrl-C must reach this process alone, which passes the stop on
        **streams,
    )


def how_it_ended(code: int) -> str:
    """A process's return code, in words."""
    return f"signal {-code}" if code < 0 else f"status {code}"
