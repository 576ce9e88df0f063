"""Training, scoring and analysis close each copy of an outside environment, and open few."""

import gc

import pytest

from marl_comm.adapters.foreign.names import MOST_COPIES
from marl_comm.baselines import train

from ...adapters.foreign.test_copies import Counted, counted  # noqa: F401

TINY = {"steps": 64, "num_envs": 2, "rollout": 8, "evaluations": 1}


@pytest.fixture(autouse=True)
def no_collector():
    """Or a copy that only a cycle holds might be closed by luck."""
    gc.disable()
    yield
    gc.enable()


def test_a_run_and_its_score_leave_none_open(counted, tmp_path):  # noqa: F811
    train(counted, out=tmp_path, **TINY).score(300)
    assert (Counted.opened, Counted.peak) == (0, 2 + MOST_COPIES)


def test_nor_does_a_run_that_fails(counted, tmp_path):  # noqa: F811
    def fail(*_):
        raise RuntimeError

    with pytest.raises(RuntimeError) as held:
        train(counted, out=tmp_path, callbacks=[fail], **TINY)
    assert held.tb and Counted.opened == 0
