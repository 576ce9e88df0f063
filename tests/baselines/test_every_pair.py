"""Every baseline on every task, with the parts that its preset chooses and tiny sizes."""

import itertools
import tomllib
from importlib import resources

import pytest
import torch

from marl_comm import Channel
from marl_comm.baselines.algorithms.base import make_algorithm
from marl_comm.baselines.config.catalog import baseline, baselines
from marl_comm.baselines.config.compose import all_settings, unused_settings
from marl_comm.baselines.config.plan import make_plan
from marl_comm.baselines.config.request import Request
from marl_comm.baselines.runner.sources import LocalSource
from marl_comm.envs.registry import BUILT_IN

pytestmark = pytest.mark.usefixtures("probes")

TINY = {"num_envs": 2, "rollout": 4, "hidden": [8], "memory_size": 8, "replay_size": 64}
TINY |= {"warmup": 0, "n_step": 2, "updates_per_step": 1 / 8, "batch_size": 4}
TINY |= {"epochs": 1, "minibatches": 1, "critic_hidden": [8], "message_hidden": [8]}
CONDITIONS = {"words": {"channel": {"symbols": 4}}, "vectors": {"channel": {"vector": 32}}}
CONDITIONS |= {"silent": {"silent": True}, "rounds": {"channel": {"rounds": 1}}}


def known_to(algo, task, **asked):
    return make_plan(Request(task=task or "signal", algo=algo, **asked)).config.docs().keys()


def pairs():
    """All but a diagonal are slow. That has every task and every baseline."""
    diagonal = set(zip(BUILT_IN, itertools.cycle(baselines())))
    for pair in itertools.product(BUILT_IN, baselines()):
        yield pytest.param(*pair, marks=[] if pair in diagonal else pytest.mark.slow)


@pytest.mark.parametrize(("task", "algo"), list(pairs()))
def test_it_makes_an_update(task, algo):
    if task == "switch_riddle-v0" and algo in ("ndq", "maic", "cacom"):
        with pytest.raises(ValueError, match="so it has no address"):
            make_plan(Request(task=task, algo=algo))
        return
    used = known_to(algo, task) - unused_settings(baseline(algo).settings).keys()
    settings = {name: TINY[name] for name in TINY.keys() & used}
    without_aids = {"options": {"curriculum": 0.0}, "max_cycles": 3}
    plan = make_plan(Request(task=task, algo=algo, settings=settings, **without_aids))
    algorithm = make_algorithm(plan.env.spec(), plan.config, plan.seed)
    before = algorithm.optimiser.weights.clone()
    source = LocalSource(plan, plan.env.worlds(2), algorithm, plan.seed)
    for _ in range(50):  # a junction may stay empty for a while, and a replay must fill
        stats = algorithm.learn(source.collect(0.0).experience, 0.0)
        if stats.get("value_loss"):
            break
    assert stats["value_loss"] > 0
    assert algorithm.optimiser.weights.isfinite().all()
    assert not torch.equal(algorithm.optimiser.weights, before)


@pytest.mark.parametrize(
    ("algo", "given", "cause"),
    [
        ("dqn", {"options": {"continuous": True}}, "dqn needs discrete moves"),
        ("dial", {"options": {"continuous": True}}, "dial needs discrete moves"),
        ("dqn", {"channel": Channel(vector=2)}, "takes words as actions"),
        ("dqn", {"channel": Channel(symbols=16, length=4)}, "use fewer symbols"),
        ("dqn", {"settings": {"replay_size": 10**13}}, "lower replay_size"),
        ("dqn", {"settings": {"replay_size": 1}}, "replay_size must be at least"),
        ("dial", {"channel": Channel(symbols=2)}, "cannot cross a symbol channel"),
        ("dial", {"settings": {"gate": True}}, "has no gate"),
        ("tarmac", {"channel": Channel(vector=4)}, "a key of"),
        ("ippo", {"channel": Channel(symbols=2)}, "ippo sends no messages"),
        ("a3c", {"channel": {"vector": 2}}, "a3c sends no messages"),
        ("a3c3", {"settings": {"clip": 0.1}}, "is for the ppo update"),
        ("mappo", {"settings": {"critic": "pooled", "critic_moves": True}}, "own move"),
        ("mappo", {"settings": {"num_envs": 10**11}}, "lower num_envs"),
        ("mappo", {"silent": True, "channel": {"loss": 0.5}}, "takes no channel"),
    ],
)
def test_what_cannot_work_is_refused_up_front(algo, given, cause):
    with pytest.raises(ValueError, match=cause):
        make_plan(Request(task="bustle", algo=algo, **given))


def test_presets_name_only_what_exists():
    """A plan passes over a preset's unknown setting, so a misspelt one would do nothing."""
    text = resources.files("marl_comm.baselines.config").joinpath("presets.toml").read_text("utf-8")
    for names, lines in tomllib.loads(text).items():
        for task, (algos, line) in itertools.product(names.split(), lines.items()):
            assert f"{task}-v0" in BUILT_IN
            known = []
            for algo, *conditions in (name.split(":") for name in algos.split()):
                asked = {"channel": {}}
                for condition in conditions:
                    more = CONDITIONS.get(condition, {"settings": {"update": condition}})
                    asked |= more | {"channel": asked["channel"] | more.get("channel", {})}
                known += [all_settings() if algo == "all" else known_to(algo, task, **asked)]
            assert line.keys() <= {"options", "channel"}.union(*known), (task, algos)
    for algo in baselines():
        assert baseline(algo).settings.keys() <= known_to(algo, "")
