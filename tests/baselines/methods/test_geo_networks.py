"""The networks that point and wander."""

from itertools import groupby

import numpy as np
import pytest
import torch

from marl_comm import Channel, load_policy, parts
from marl_comm.baselines import train
from marl_comm.baselines.geo.base import HIGH_FIRST, diamonds_in
from marl_comm.baselines.geo.pointing import DWELL
from marl_comm.baselines.geo.surroundings import Surroundings, in_pixels
from marl_comm.baselines.geo.wandering import AWAY, BACK, PATIENCE
from marl_comm.baselines.rollout.playing import TrainedTeam
from marl_comm.core.teams import ScriptedTeam
from marl_comm.envs.geo.any_level import adaptive, view
from marl_comm.envs.geo.physics import SQUARE
from marl_comm.envs.registry import batch_env

LEVEL = """
format = 1
circle = { x = 640, y = 720 }
square = { x = 1180, y = 710 }
diamonds = [{ x = 80, y = 400, seen_by = "square" }, { x = 1200, y = 100, seen_by = "square" }]
"""


def test_a_place_is_described_as_the_view_describes_a_diamond_there():
    env = batch_env("geo_any", 64)
    team, step, alike = ScriptedTeam(env, 0), env.reset(seed=0), []
    few = env.task.params["platform_count"] <= view.PLATFORM_SLOTS + 4  # and the borders
    for _ in range(60):
        step = env.step(*team.act(step))
        obs = torch.tensor(step.vector[few[env.worlds.stage], :, env.layout["view"]])
        seen = diamonds_in(obs)
        made = Surroundings(obs).as_diamonds(*in_pixels(seen[..., 1], seen[..., 2]))
        alike.append(((made - seen).abs() < 2e-3)[seen[..., 0] > 0])
    assert torch.cat(alike).float().mean(0).min() > 0.99


@pytest.fixture
def hidden_from_the_circle(tmp_path):
    (path := tmp_path / "level.toml").write_text(LEVEL)
    return {"path": path, "sight": "shared", "autoreset": False}


def test_a_speaker_points_at_each_of_its_diamonds_in_turn_and_is_silent_without(
    hidden_from_the_circle,
):
    policy = load_policy("geo_any@partner")
    env = policy.make_worlds(**hidden_from_the_circle)
    team, step, said = policy.team(env, seed=0), env.reset(seed=0), []
    for _ in range(3 * DWELL):
        said.append(team.act(step)[1][0].copy())
        step = env.step(np.zeros((1, 2), int), said[-1][None])
    circle, square = np.moveaxis(said, 1, 0)
    places = np.repeat([[80, 400], [1200, 100], [80, 400]], DWELL, 0)
    assert not circle.any() and (square + 1) * (640, 400) == pytest.approx(places, abs=0.1)


@pytest.mark.parametrize("plans", [False, True])
@pytest.mark.parametrize("x", [-0.7, 0.4])
def test_a_listener_goes_to_a_place_that_it_was_shown_once(hidden_from_the_circle, x, plans):
    policy = load_policy("geo_any@partner")
    env = policy.make_worlds(4, **hidden_from_the_circle)
    team, step, gaps = TrainedTeam(policy.net, env.spec, 4, 0, False, plans), env.reset(seed=0), []
    for t in range(90):
        moves, messages = team.act(step)
        moves[:, 1], messages[:, 1] = 0, (x, 0.3) if t == 0 else 0
        step = env.step(moves, messages)
        gaps.append(np.hypot(env.worlds.circle_x - 640 * (1 + x), env.worlds.circle_y - 520))
    assert np.median(np.min(gaps, 0)) < 90


def test_an_agent_is_shown_the_highest_diamond_then_all_and_then_now_and_then_another_place(
    hidden_from_the_circle, monkeypatch
):
    policy, shown = load_policy("geo_any"), []
    then = parts.MLP.then

    def noting(trunk, last, rest, diamonds, previous):
        if rest.flatten()[SQUARE]:
            slots = diamonds.reshape(-1, view.DIAMOND_SIZE)
            shown.append({round(640 * (1 + x)) for x in slots[slots[:, 0] > 0, 1].tolist()})
        return then(trunk, last, rest, diamonds, previous)

    monkeypatch.setattr(parts.MLP, "then", noting)
    env = policy.make_worlds(**hidden_from_the_circle)
    team, step = policy.team(env, seed=0), env.reset(seed=0)
    for _ in range(PATIENCE + 2 * AWAY + BACK):
        team.act(step)
        step = env.step(np.zeros((1, 2), int))
    phases = [(places, len(list(steps))) for places, steps in groupby(shown)]
    assert [steps for _, steps in phases] == [HIGH_FIRST, PATIENCE - HIGH_FIRST, AWAY, BACK, AWAY]
    high, both, away, back, elsewhere = (places for places, _ in phases)
    assert high == {1200} and both == back == {80, 1200} and len(away | elsewhere | both) == 4


@pytest.mark.parametrize(
    ("task", "keywords", "named"),
    [
        ("geo_lift", {}, "view of geo_any"),
        ("geo_any", {"channel": Channel(vector=3)}, "two numbers"),
        ("geo_any", {"memory": "gru"}, "memory"),
    ],
)
def test_it_is_refused_where_it_cannot_point(task, keywords, named, tmp_path):
    with pytest.raises(ValueError, match=named):
        train(task, out=tmp_path, network="pointing", **{"channel": Channel(vector=2)} | keywords)


@pytest.mark.slow
def test_a_run_on_evolving_levels_resumes_with_the_same_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(adaptive, "EVOLVING", 100)
    options = {"levels": 2, "curriculum": 0.0, "adapt": "evolve", "patience": 2, "sight": "split"}
    alike = {"options": options, "channel": Channel(vector=2), "network": "pointing"}
    alike |= {"hidden": [16], "num_envs": 32, "steps": 8192, "evaluations": 0}
    whole = train("geo_any", out=tmp_path / "whole", **alike).net.state_dict()
    halfway = [lambda status: status.steps >= 4096 and status.stop()]
    train("geo_any", out=tmp_path / "parts", callbacks=halfway, **alike)
    resumed = train("geo_any", out=tmp_path / "parts", resume=True, **alike).net.state_dict()
    assert all(torch.equal(whole[name], resumed[name]) for name in whole)
