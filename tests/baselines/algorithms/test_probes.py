"""Each ability has a probe that is solved with it and failed without it. Chance is 1 in 3."""

import pytest

from marl_comm import Channel
from marl_comm.baselines.config.catalog import baseline, baselines

pytestmark = pytest.mark.usefixtures("probes")

SOLVED, FAILED = 0.9, 0.42
BRISK = {"num_envs": 64, "lr": 0.02, "lr_end": 0.3, "gamma": 0.9}
PPO = {"epochs": 2, "minibatches": 1, "entropy": 0.02}
OWN = {
    **dict.fromkeys(("mappo", "ippo", "commnet", "ic3net", "tarmac"), PPO),
    "dqn": {"warmup": 0, "updates_per_step": 1 / 64, "target_every": 10, "epsilon_decay": 0.9},
    "dial": {"minibatches": 2, "lr": 0.01, "previous_action": False},
}
SILENT = [algo for algo in baselines() if baseline(algo).channel == "off"]
TALK, MEMORY = {"seer": 0, "wait": 1}, {"wait": 2}


@pytest.fixture
def trained(learner):
    def train(algo, options, rollouts=50, **given):
        settings = BRISK | OWN.get(algo, {}) | {"rollout": 1 + options.get("wait", 0)} | given
        return learner("probe", algo, options=options, **settings).train(rollouts)

    return train


@pytest.mark.slow
@pytest.mark.parametrize("algo", baselines())
def test_every_baseline_learns_to_name_what_it_sees(trained, algo):
    assert trained(algo, {}, silent=True).success() > SOLVED


@pytest.mark.slow
@pytest.mark.parametrize("algo", [algo for algo in baselines() if algo not in SILENT])
def test_talk(trained, algo):
    """A pair can settle on one message for two cues, which gives 2 in 3. No seed may do worse."""
    channel = (
        {"symbols": 8} if algo in ("mappo", "dqn") else {"vector": 16 if algo == "masia" else 8}
    )
    options = TALK | {"wait": 0} if "rounds" in baseline(algo).asks else TALK
    sizes = {"channel": channel, "hidden": [32], "memory_size": 32, "message_gain": 4.0}
    teams = [trained(algo, options, 70, lr=0.01, seed=seed, **sizes) for seed in (10, 11, 12)]
    scores = sorted(team.success() for team in teams)
    assert scores[0] > 0.6
    assert scores[1] > SOLVED
    assert max(team.success(muted=True) for team in teams) < FAILED


@pytest.mark.parametrize("algo", [*SILENT, "mappo"])
def test_without_talk(trained, algo):
    assert trained(algo, TALK, silent=True).success() < FAILED


def test_talk_is_learned_through_delay_and_noise(trained):
    channel = Channel(vector=2, delay=1, noise=0.5)
    assert trained("mappo", TALK | {"wait": 2}, channel=channel, rollout=2).success() > SOLVED


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "ability"),
    [
        ("ippo", {"memory": "after_talk"}),
        ("ippo", {"memory": "gru"}),
        ("a3c", {"memory": "lstm"}),
        ("dial", {"memory": "gru"}),
        ("dqn", {"stack": 3, "memory": "none"}),
    ],
)
def test_memory(trained, algo, ability):
    assert trained(algo, MEMORY, rollouts=80, silent=True, **ability).success() > SOLVED
    forgetful = {"memory": "none", "previous_action": False, "stack": 2}
    assert trained(algo, MEMORY, silent=True, **forgetful).success() < FAILED


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["ippo", "impala", "dqn", "dial"])
def test_masks(trained, algo):
    options = {"place": "mask"}
    assert trained(algo, options, silent=True).success() > SOLVED
    assert trained(algo, options, silent=True, unaware={"masked": False}).success() < FAILED


@pytest.mark.parametrize("algo", ["ippo", "dqn"])
def test_pixels(trained, algo):
    options, small = {"place": "image"}, {"silent": True, "conv": [8], "lr": 0.01}
    assert trained(algo, options, **small).success() > SOLVED
    assert trained(algo, options, unaware={"image_shape": None}, **small).success() < FAILED


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["ippo", "impala"])
def test_continuous_control(trained, algo):
    slow = {"rollouts": 100, "silent": True, "lr": 0.01}
    assert trained(algo, {"control": "continuous"}, **slow).success() > SOLVED
    assert trained(algo, {"control": "ends"}, silent=True).success() < FAILED
