"""Runs of a small task, trained in this process as a batch or apart."""

import pytest
import torch

from marl_comm.baselines.config.catalog import baseline
from marl_comm.baselines.config.compose import unused_settings
from marl_comm.baselines.runs.folder import RunFolder
from marl_comm.baselines.training import plan_run

SMALL = {"num_envs": 6, "rollout": 3, "hidden": [16], "message_hidden": [16], "memory_size": 16}
SMALL |= {"steps": 54, "evaluations": 0, "eval_episodes": 4}


@pytest.fixture
def begun(probes, tmp_path):
    """A function that begins a run in a folder of this name, with three iterations to train."""

    def begin(name, algo="mappo", task="bustle", **given):
        unused = unused_settings(baseline(algo).settings)
        keywords = {n: value for n, value in SMALL.items() if n not in unused}
        keywords |= {"preset": "plain", "max_cycles": 4} | given
        if "epochs" in (plan := plan_run(task, algo, **keywords)).config.docs():
            plan = plan_run(task, algo, **{"epochs": 1, "minibatches": 2} | keywords)
        with (folder := RunFolder(tmp_path / name)).locked():
            folder.begin(plan)
        return folder

    return begin


@pytest.fixture
def no_slow_loops():
    """An operation that `vmap` would do run by run is an error."""
    torch._C._functorch._set_vmap_fallback_enabled(False)
    yield
    torch._C._functorch._set_vmap_fallback_enabled(True)
