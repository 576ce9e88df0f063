"""Windows and macOS, by imitation."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]


def test_a_clone_without_symlinks_imports_its_own_code(tmp_path):
    skipped = shutil.ignore_patterns("__pycache__", "shipped", "envs", "baselines")
    for folder in ("marl_comm", "envs", "baselines"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=skipped)
    for link in ("envs", "baselines"):
        (tmp_path / "marl_comm" / link).write_text(f"../{link}")
    program = "import marl_comm.baselines as b, marl_comm.envs as e; print(b.__file__, e.__file__)"
    found = subprocess.check_output([sys.executable, "-B", "-c", program], cwd=tmp_path, text=True)
    assert found.split() == [str(tmp_path / name / "__init__.py") for name in ("baselines", "envs")]


@pytest.mark.skipif(not shutil.which("make"), reason="there is no make")
def test_make_suits_windows_and_intel_macs():
    def commands(*variables):
        line = ["make", "--dry-run", "--always-make", f"PYTHON={sys.executable}", *variables]
        clean = {"PATH": os.environ["PATH"]}
        text = subprocess.check_output(
            [*line, "demo", "test", "bench"], cwd=ROOT, env=clean, text=True
        )
        return text.replace(sys.executable, "python")

    windows = commands("OS=Windows_NT")
    assert "/bin/" not in windows and ".venv/Scripts/pytest" in windows
    assert "constraints.txt" in windows
    assert "constraints.txt" not in commands("SYSTEM=Darwin x86_64")


@pytest.mark.parametrize(("machine", "old"), [("x86_64", True), ("arm64", False)])
def test_only_intel_macs_may_have_the_last_torch_that_was_built_for_them(machine, old):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    mac = {"sys_platform": "darwin", "platform_machine": machine}
    needs = map(Requirement, project["optional-dependencies"]["baselines"])
    (torch,) = (n for n in needs if n.name == "torch" and n.marker.evaluate(mac))
    assert ("2.2.2" in torch.specifier) == old
