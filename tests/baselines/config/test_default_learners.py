"""The baselines with updates of their own, on their adapted defaults."""

import pytest

from marl_comm.baselines import plan_run, train
from marl_comm.baselines.runs.folder import RunFolder
from marl_comm.baselines.runs.logs import read_csv

ACTOR_CRITICS = ["a3c3", "a3c", "impala"]


@pytest.mark.parametrize("algo", ACTOR_CRITICS)
def test_an_actor_critic_takes_many_small_steps_of_muon(algo, tmp_path):
    train("geo_guide", algo, out=tmp_path, steps=1024, evaluations=0)
    folder = RunFolder(tmp_path)
    config = folder.plan().config
    assert (config.optimiser, config.num_envs * config.rollout) == ("muon", 256)
    assert config.normalise_advantages and config.entropy_target == 0.85
    assert "entropy_bonus" in read_csv(folder.metrics)[-1]


@pytest.mark.parametrize("algo", [*ACTOR_CRITICS, "dqn"])
def test_a_preset_gives_only_its_training_aids(algo):
    usual, bare = (plan_run("geo_exchange", algo, preset=preset) for preset in ("task", "none"))
    assert usual.config == bare.config
    assert (usual.env.options["curriculum"], bare.env.options["curriculum"]) == (0.3, 0)


def test_under_another_update_its_lines_of_the_preset_hold():
    assert plan_run("geo_exchange", "a3c3", update="ppo").config.steps == 400_000


def test_dqn_remembers_a_short_episode_and_replays_as_many_steps():
    config = plan_run("describe", "dqn").config
    assert (config.memory, config.sequence_length, config.n_step) == ("after_talk", 4, 4)
    assert config.word_values and config.centre_values and not config.boltzmann
    assert plan_run("geo_guide", "dqn").config.boltzmann
    assert plan_run("geo_guide", "dqn", num_envs=1024).config.replay_size == 64 * 1024


def test_a_rollout_is_long_enough_for_a_memory():
    assert plan_run("signal", "a3c3", options={"wait": 6}).config.rollout == 7
    assert plan_run("geo_guide", "a3c", memory="lstm").config.rollout == 16


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "task", "steps"),
    [
        ("a3c3", "signal", 60_000),
        ("impala", "signal", 60_000),
        ("a3c", "geo_basic", 200_000),
        ("dqn", "signal", 200_000),
    ],
)
def test_it_learns_with_no_preset(algo, task, steps, tmp_path):
    policy = train(task, algo, preset="none", seed=10, out=tmp_path, steps=steps, evaluations=0)
    assert policy.score(400)["success"].mean() > 0.7
