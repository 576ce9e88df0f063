"""Defaults that adapt to a task."""

import json

import numpy as np
import pytest
from gymnasium import spaces

from marl_comm import parts
from marl_comm.baselines import explain, plan_run, train
from marl_comm.baselines.config.catalog import baseline, baselines
from marl_comm.baselines.config.traits import traits_of
from marl_comm.baselines.models.message_heads import VectorHead
from marl_comm.baselines.runs.folder import RunFolder
from marl_comm.baselines.runs.identity import identify
from marl_comm.baselines.runs.naming import SIZES, label_runs

from ...adapters.doors import Doors, doors

SIGNALLING = {"positive_signalling": True, "signalling_weight": 0.7}
TINY = {"steps": 64, "num_envs": 4, "rollout": 4, "evaluations": 0}
TOGETHER = {"teams": "together"}


def adapted(*args, **keywords):
    plan = plan_run(*args, **{"preset": "none"} | keywords)
    return {n: value for n, value in plan.flat().items() if plan.sources[n].startswith("adapted")}


def paid_for(whose):
    """Each of two agents earns the door that it opened itself, or that the other did."""

    def pay(env):
        moves = list(env.played[-1].values())
        return dict(zip(env.possible_agents, moves[:: 1 if whose == "own" else -1], strict=True))

    return doors(pay=pay)


class Twins(Doors):
    """Like agents see the same, and are paid for opening different doors."""

    def __init__(self, count=2):
        super().__init__(steps=1)
        self.possible_agents = [f"radio_{n}" for n in range(count)]

    def view(self, agent):
        return np.ones(4, np.float32)

    def pay(self):
        return self.each(float(len({int(move) for move in self.played[-1].values()}) > 1))


@pytest.mark.parametrize(
    ("task", "expected"),
    [
        ("signal", {"message_head": "gumbel", "signalling_certainty_rise": 1.0, "entropy": 0.5}),
        ("lever", {"critic_moves": True, "entropy_target": 0.8}),
        ("reference", {"team_reward": True, "positive_signalling": False}),
        ("geo_exchange", {"gamma": 0.99, "entropy_target": 1.0, "entropy": 2.0}),
        ("hallway", {"gamma": 0.8, "predict_state": False}),
        ("switch_riddle", {"memory": "gru"}),
        ("traffic_grid", {"team_reward": True}),
        ("junction_easy", {"critic": "view", "gamma": 0.9}),
        ("junction_medium", {"memory": "none", "predict_state": False, "hidden": (128, 96, 64)}),
        ("CartPole-v1", {"gamma": 0.99, "gae_lambda": 0.95, "steps": 200_000}),
    ],
)
def test_a_tasks_traits_choose_its_settings(task, expected):
    assert adapted(task).items() >= expected.items()


def test_the_team_s_reward_is_for_agents_whose_moves_pay_others():
    assert adapted(paid_for("other"), options=TOGETHER)["team_reward"]
    assert "team_reward" not in adapted(paid_for("own"), options=TOGETHER)


@pytest.mark.parametrize(("size", "scale"), [(4000.0, 1e-4), (2e-4, 1e4), (1.0, None)])
def test_rewards_in_their_own_units_are_scaled(size, scale):
    game = doors(pay=lambda env: env.each(size * env.won))
    assert adapted(game, "a3c3").get("reward_scale") == scale


def test_q_learners_explore_by_epsilon_where_the_reward_ends_a_long_episode():
    assert adapted(Doors, "qmix", options={"steps": 30})["epsilon_start"] == 1
    assert "epsilon_start" not in adapted("hidden_reward", "qmix")


def test_a_learner_without_the_trunk_gets_a_memory_and_a_reader_where_it_needs_them():
    assert adapted("describe", "a3c3")["memory"] == "gru"
    assert adapted("junction_easy", "a3c3")["reader"] == "sink_attention"
    assert not adapted("describe").keys() & {"memory", "hidden", "message_from"}


def test_a_speaker_is_not_pushed_to_a_language_of_its_own_where_one_is_given():
    assert adapted("signal")["signalling_weight"] > 1
    assert adapted("signal", partner={"listener": "scripted"})["signalling_weight"] < 1


@pytest.mark.parametrize("task", ["signal", "reference", "junction_medium"])
@pytest.mark.parametrize("channel", [{"symbols": 4}, {"vector": 16, "rounds": 2}])
@pytest.mark.usefixtures("own_parts")
def test_a_loss_of_ones_own_changes_nothing_else(task, channel):
    """Or a comparison with mappo would credit the idea with what the learner had lost."""
    parts.register_baseline("mine", base="mappo", settings={"losses": ["cacl"]})
    asked = {"preset": "none", "channel": channel}
    plain = plan_run(task, **asked).config
    for plan in (plan_run(task, "mine", **asked), plan_run(task, losses=["cacl"], **asked)):
        assert plan.config.as_dict().items() >= (plain.as_dict() | {"losses": ("cacl",)}).items()
        assert [*plan.config.parts["losses"]] == ["cacl", *plain.parts["losses"]]


@pytest.mark.parametrize("algo", ["mappo", "commnet", "schednet", "aecomm", "ndq", "cacom"])
def test_every_method_on_the_shared_learner_predicts_its_reward_in_a_crowd(algo):
    config = plan_run("junction_medium", algo, preset="none").config
    assert "reward_prediction" in config.parts["losses"] and config.hidden == (128, 96, 64)


@pytest.mark.usefixtures("own_parts")
def test_a_head_of_ones_own_gets_mappos_reader_unless_it_embeds_what_is_heard():
    parts.register_message_head("plain", type("Plain", (VectorHead,), {}))
    parts.register_message_head("coded", type("Coded", (VectorHead,), {"embed": lambda _, x: -x}))
    plans = (plan_run("junction_medium", message_head=x) for x in ("vector", "plain", "coded"))
    assert [plan.config.reader for plan in plans] == ["sink_attention", "sink_attention", "pooled"]


def test_a_start_brings_its_signalling_and_that_weight_to_another_task(tmp_path):
    begun = train("geo_guide", out=tmp_path, channel={"symbols": 4}, **TINY | SIGNALLING)
    assert plan_run("geo_exchange", init=begun).config.as_dict().items() >= SIGNALLING.items()


def test_only_the_decoder_trains_the_speaker_of_aecomm():
    assert "signalling" not in plan_run("signal", "aecomm").config.parts["losses"]


@pytest.mark.usefixtures("own_parts")
def test_a_head_brings_its_loss_to_a_method_that_has_others():
    parts.register_baseline("mine", base="mappo", settings={"losses": ["cacl"]})
    config = plan_run("signal", "mine", message_head="ddcl").config
    assert config.losses == ("cacl", "ddcl_bits")


def test_what_the_user_chose_is_neither_changed_nor_undone():
    assert "entropy_target" not in adapted("signal", entropy=0.05)
    assert not adapted("signal", "impala", memory="none").keys() & {"hidden", "memory_size"}
    assert "key_size" not in adapted("junction_easy", "a3c3", reader="mean")
    assert plan_run("signal", preset="none", hidden=[8]).config.hidden == (8,)


@pytest.mark.parametrize("algo", baselines())
def test_no_baseline_is_made_another_or_given_another_experiment(algo):
    for task in ("lever", "junction_easy", "reference"):
        fitted, plain = (plan_run(task, algo, preset=preset) for preset in ("none", "plain"))
        assert fitted.env == plain.env
        assert not any(source.startswith("adapted") for source in plain.sources.values())
        for name in baseline(algo).defines:
            assert fitted.flat()[name] in (
                plain.flat()[name],
                *baseline(algo).variants.get(name, ()),
            )


@pytest.mark.parametrize("rounds", [0, 2])
@pytest.mark.parametrize("algo", baselines())
def test_a_run_that_is_given_its_adapted_values_is_the_same_run(algo, rounds):
    entry = baseline(algo)
    talks = entry.channel != "off" and (rounds or "rounds" not in entry.asks)
    asked = {"preset": "none", "channel": {"rounds": rounds} if talks else None}
    for task in ("signal", "lever", "junction_easy", "geo_guide", Doors):
        given = adapted(task, algo, **asked)
        assert plan_run(task, algo, **asked, **given).flat() == plan_run(task, algo, **asked).flat()


def test_the_defaults_adapt_where_a_preset_says_nothing():
    plan = plan_run("geo_lift")
    assert (plan.config.gamma, plan.sources["gamma"]) == (0.98, "preset")
    assert plan.sources["entropy_target"].startswith("adapted")


def test_every_seed_and_channel_finds_the_same_traits():
    plans = [
        plan_run("lever", preset="none", **keywords)
        for keywords in ({}, {"silent": True, "seed": 3}, {"channel": {"vector": 2, "loss": 0.5}})
    ]
    assert len({traits_of(plan.env) for plan in plans}) == 1
    assert traits_of(plans[0].env).length == 3


def test_what_was_chosen_is_shown_and_stored_with_its_reason(tmp_path):
    line = next(x for x in explain(plan_run(Doors)).splitlines() if x.split()[:1] == ["steps"])
    reason = "adapted: an outside environment steps slowly"
    assert line.split(None, 2)[1:] == ["200000", reason]
    train(Doors, out=tmp_path, **TINY)
    assert json.loads((tmp_path / "run.json").read_text())["settings"]["eval_episodes"] == 32
    assert RunFolder(tmp_path).plan().sources["eval_episodes"] == reason


def test_a_label_names_the_preset_and_not_each_adapted_value():
    plans = [plan_run("signal", preset=preset, steps=99) for preset in ("task", "none", "plain")]
    labels = label_runs([identify(plan) for plan in plans], ignoring=(*SIZES, "bits"))
    assert labels == ["mappo", "mappo, preset=none", "mappo, preset=plain"]


@pytest.mark.slow
def test_like_agents_tell_themselves_apart_and_their_team_can_change_size(tmp_path):
    policy = train(Twins, silent=True, out=tmp_path, steps=12_000, rollout=4, evaluations=0)
    assert policy.score(200)["return"].mean() > 0.9  # without ids, 3 in 4
    assert policy.score(50, count=5)["return"].mean() > 0.9
    env = policy.make_env()
    obs, _ = env.reset(seed=0)
    assert len({int(policy.actor(name, greedy=True).act(obs[name])) for name in obs}) == 2


@pytest.mark.slow
@pytest.mark.parametrize("units", [(0, 1), (101_325, -300)])
def test_the_simplest_game_is_learned_in_any_units(units, tmp_path):
    def view(env, agent):
        return units[0] + units[1] * Doors.view(env, agent)

    game = doors(view=view, seen=spaces.Box(0, 200_000, (4,)))
    assert train(game, out=tmp_path, steps=40_000, evaluations=0).score()["return"].mean() > 0.98


@pytest.mark.parametrize(
    ("given", "worlds", "gamma"),
    [
        ({"steps": 2_500_000}, 64, 0.94),
        ({"steps": 10_000_000}, 256, 0.97),
        ({"steps": 10**10}, 4096, 0.97),
        ({"steps": 10_000_000, "num_envs": 64}, 64, 0.94),
        ({"steps": 10_000_000, "gamma": 0.5}, 256, 0.5),
    ],
)
def test_a_long_run_gets_more_worlds_and_looks_further_on(given, worlds, gamma):
    config = plan_run("reference", preset="none", **given).config
    assert (config.num_envs, config.gamma) == (worlds, gamma)
