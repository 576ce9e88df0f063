"""Communicators and whole networks, through the door that a user has."""

import ast
import re
from pathlib import Path

import pytest

from marl_comm import parts
from marl_comm.baselines import train
from marl_comm.testing import check_baseline

pytestmark = pytest.mark.usefixtures("own_parts")

ROOT = Path(__file__).parents[3]
METHODS = [path for path in (ROOT / "baselines/methods").glob("*.py") if path.stem != "__init__"]


@pytest.mark.parametrize("path", sorted(METHODS), ids=lambda path: path.stem)
def test_a_published_method_uses_the_public_parts_alone(path):
    nodes, imported = list(ast.walk(ast.parse(path.read_text("utf-8")))), set()
    for node in nodes:
        if isinstance(node, ast.Import):
            imported |= {name.name for name in node.names}
        elif isinstance(node, ast.ImportFrom):
            module = "marl_comm.baselines.methods" if node.level else node.module
            imported |= {f"{module}.{name.name}" for name in node.names}
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "parts":
            imported.add(f"marl_comm.parts.{node.attr}")
    ours = {name for name in imported if name.split(".")[0] == "marl_comm"}
    public = {"marl_comm.parts", *(f"marl_comm.parts.{name}" for name in parts.__all__)}
    assert ours and ours <= public


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "given"),
    [("tarmac", {"channel": {"rounds": 2}}), ("mappo", {"losses": ["cacl"], "cacl_samples": 8})],
)
def test_a_method_that_is_no_baseline_of_its_own_passes_the_checks(algo, given):
    check_baseline(algo, hidden=[8], **given)


@pytest.fixture
def small():
    """The network that the guide shows."""
    page = (ROOT / "docs/own-methods.md").read_text("utf-8")
    blocks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    exec(next(code for code in blocks if "register_network" in code), {"__name__": "guide"})
    return "small"


@pytest.mark.slow
@pytest.mark.parametrize("channel", [{"rounds": 2, "loss": 0.2}, {}, {"vector": 0}], ids=str)
def test_a_network_of_ones_own_passes_the_checks(small, channel):
    check_baseline("mappo", network=small, channel=channel)


def test_a_network_that_gives_no_logits_for_a_gate_is_told_so(small, tmp_path):
    with pytest.raises(ValueError, match=r"action_head\.speeches in each Utterance"):
        train("signal", network=small, gate=True, steps=64, num_envs=8, out=tmp_path)
