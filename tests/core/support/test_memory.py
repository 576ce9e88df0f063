"""Sizes that do not fit are refused in one line, whichever limit is the tightest."""

import subprocess
import sys

import pytest

import marl_comm
from marl_comm import Channel
from marl_comm.cli import main
from marl_comm.core.support import memory
from marl_comm.core.support.errors import require_memory

GIB = 2**30
UNDER_A_ULIMIT = """
import resource, numpy, psutil
from marl_comm.core.support.errors import require_memory

resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**29, -1))
require_memory(3 * 2**27, "the first", "")
held = numpy.zeros(3 * 2**27, "u1")
require_memory(3 * 2**27, "the second", "ask for less")
"""
V2 = {"memory.max": 2 * GIB, "memory.current": 2 * GIB, "memory.stat": f"inactive_file {GIB}"}
V1 = {"memory.limit_in_bytes": 2 * GIB, "memory.usage_in_bytes": GIB, "memory.stat": "rss 1"}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces ulimit -v")
def test_a_process_limit_counts_with_what_is_already_held():
    done = subprocess.run([sys.executable, "-c", UNDER_A_ULIMIT], capture_output=True, text=True)
    assert done.stderr.endswith(
        "the second would take 0.4 GiB, and 0.1 GiB are free under this process's ulimit -v; "
        "ask for less\n"
    )


@pytest.mark.parametrize(
    ("membership", "folder", "files"),
    [("0::/job/step", "job", V2), ("0::/", "", V2), ("4:memory:/docker/abc", "memory", V1)],
)
def test_a_containers_limit_counts(membership, folder, files, tmp_path, monkeypatch):
    (tmp_path / "job/step").mkdir(parents=True)
    (tmp_path / "job/step/memory.max").write_text("max\n")
    (tmp_path / folder).mkdir(exist_ok=True)
    for name, content in files.items():
        (tmp_path / folder / name).write_text(f"{content}\n")
    (tmp_path / "membership").write_text(f"3:cpu:/\n{membership}\n")
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "MEMBERSHIP", tmp_path / "membership")
    require_memory(0.9 * GIB, "this", "")
    with pytest.raises(ValueError, match=r"1\.0 GiB are free under this container's limit"):
        require_memory(1.1 * GIB, "this", "")


def test_messages_in_flight_count(monkeypatch):
    monkeypatch.setattr(memory, "free_memory", lambda: (GIB, "here"))
    with pytest.raises(ValueError, match=r"messages in flight in 256 worlds would take 8\.0 GiB"):
        marl_comm.batch_env("signal", 256, channel=Channel(vector=4096, delay=1024))


@pytest.mark.parametrize("error", [MemoryError(), RuntimeError("can't allocate memory: 9 bytes")])
def test_an_allocation_that_fails_all_the_same_is_one_line(error, monkeypatch, capsys):
    def run(_):
        raise error

    monkeypatch.setattr("marl_comm.cli.list.run", run)
    assert main(["list"]) == 2
    assert capsys.readouterr().err.startswith("marl-comm: error: out of memory")
