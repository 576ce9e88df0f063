"""Batches on a GPU, where there is one."""

import logging

import pytest
import torch

from marl_comm.baselines import load_policy, train
from marl_comm.baselines.batched.together import train_together
from marl_comm.baselines.config.catalog import baselines
from marl_comm.baselines.config.settings import RuntimeConfig
from marl_comm.baselines.runs.logs import read_csv
from marl_comm.baselines.training import resume_run

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no CUDA device")

CARD = RuntimeConfig(device="cuda")


@pytest.mark.parametrize("algo", [name for name in baselines() if name != "dqn"])
def test_a_baseline_trains_as_a_batch_on_the_card(begun, algo):
    """The batch has held its first update against the CPU's, or it would give errors."""
    folders = [begun(f"run-{seed}", algo, seed=seed, lr=0.001 * (1 + seed)) for seed in range(3)]
    assert train_together(folders, CARD) == {}
    resume_run(alone := begun("alone", algo, seed=1, lr=0.002), RuntimeConfig(), [])
    rows, expected = (read_csv(folder.metrics) for folder in (folders[1], alone))
    assert [row.get("length") for row in rows] == [row.get("length") for row in expected]
    assert rows[-1]["grad_norm"] == pytest.approx(expected[-1]["grad_norm"], rel=0.5)


def test_a_run_that_diverges_on_the_card_fails_alone(begun):
    folders = [begun(f"run-{n}", seed=n, reward_scale=x) for n, x in enumerate((1.0, 1e38, 2.0))]
    assert train_together(folders, CARD).keys() == {folders[1].path}
    assert folders[0].finished and folders[2].finished


def test_one_run_learns_on_the_card_and_says_so(tmp_path, caplog):
    with caplog.at_level(logging.INFO, "marl_comm"):
        train("signal", out=tmp_path, device="cuda")
    assert "The run trains on cuda, worlds included, as a CUDA graph." in caplog.messages
    assert load_policy(tmp_path).score(500)["success"].mean() > 0.8
