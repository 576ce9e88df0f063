import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest

from marl_comm.baselines import train

HERE = Path(__file__).parent
NO_NAMESPACE = 77


@pytest.mark.skipif(sys.platform != "linux", reason="needs a network namespace")
def test_on_real_ray():
    """Ray opens ports, so the tests in on_ray.py run where only loopback exists."""
    pytest.importorskip("ray")
    inner = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", HERE / "on_ray.py"]
    done = subprocess.run(
        [HERE.parents[1] / "isolated", *inner], capture_output=True, text=True, timeout=900
    )
    if done.returncode == NO_NAMESPACE:
        pytest.skip(done.stderr.strip())
    assert done.returncode == 0, done.stdout + done.stderr
    assert "passed" in done.stdout


@pytest.mark.slow
def test_without_workers_nothing_imports_ray(tmp_path):
    (tmp_path / "sweep.toml").write_text("task = 'signal'")
    program = """import sys
from marl_comm.cli import main
assert main("train signal --algo a3c3 --steps 64 --num-envs 8 --evaluations 0".split()) == 0
assert main("sweep sweep.toml --check".split()) == 0
sys.exit("ray" in sys.modules)"""
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path).returncode == 0


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"workers": 3, "num_envs": 2}, "at least 3"),
        ({"workers": 4096, "algo": "a3c3"}, "use fewer"),
        ({"workers": 4096, "num_envs": 4096}, "use fewer"),
        ({"ray_address": "auto"}, "needs workers"),
    ],
)
def test_workers_that_cannot_work_are_refused_first(keywords, message, tmp_path):
    pytest.importorskip("ray")
    with pytest.raises(ValueError, match=message):
        train("signal", out=tmp_path / "run", **keywords)
    assert not (tmp_path / "run").exists()


def test_ray_still_has_the_private_parts_that_keep_it_off_the_network(monkeypatch):
    """Nothing is started."""
    pytest.importorskip("ray")
    from marl_comm.baselines.distributed import session

    with session.private_ray():
        for target, value in session.PRIVATE_PATCHES.items():
            assert pkgutil.resolve_name(target) is value
    monkeypatch.setitem(session.PRIVATE_PATCHES, "ray._private.node.Node.gone", None)
    with pytest.raises(ValueError, match=r"has no ray\._private\.node\.Node\.gone"):
        session.private_ray()
