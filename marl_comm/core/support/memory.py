"""How much more memory this process may take, and what sets that limit."""

import sys
from collections.abc import Iterator
from pathlib import Path

import psutil

CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# For cgroups v2 and v1: the folder, the limit, the usage, and the prefix of lines in memory.stat.
_VERSIONS = {
    "": ("", "memory.max", "memory.current", ""),
    "memory": ("memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
}


def free_memory() -> tuple[int, str]:
    """The bytes that are left under the tightest limit, and that limit's name."""
    size, limit = min([_machine(), *_process(), *_container()])
    return max(size, 0), limit


def used_memory() -> int:
    """The bytes that this process holds."""
    return psutil.Process().memory_info().rss


def _machine() -> tuple[int, str]:
    memory = psutil.virtual_memory()
    free = memory.total - used_memory()
    if sys.platform == "linux":  # the others make room by growing their swap
        free = min(free, memory.available + psutil.swap_memory().free)
    return free, "on this machine"


def _process() -> Iterator[tuple[int, str]]:
    if sys.platform == "linux":  # the others do not enforce these limits
        process = psutil.Process()
        used = process.memory_info()
        limits = (("v", psutil.RLIMIT_AS, used.vms), ("d", psutil.RLIMIT_DATA, used.data))
        for flag, kind, taken in limits:
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                yield limit - taken, f"under this process's ulimit -{flag}"


def _container() -> Iterator[tuple[int, str]]:
    """Docker and Slurm limit a cgroup: that of the process, or one above it."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controller, group = line.split(":", 2)
        if controller not in _VERSIONS:
            continue
        home, limit, usage, prefix = _VERSIONS[controller]
        own = Path(group.lstrip("/"))
        for folder in (CGROUPS / home / path for path in (own, *own.parents)):
            try:
                free = int((folder / limit).read_text()) - int((folder / usage).read_text())
                stats = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
            except (OSError, ValueError):  # no such group is mounted, or its limit is "max"
                continue
            cached = sum(int(stats.get(f"{prefix}{age}_file", 0)) for age in ("active", "inactive"))
            yield free + cached, "under this container's limit"
