"""Running normalisation of views and of the state."""

import numpy as np
import pytest
import torch
from gymnasium import spaces

from marl_comm import load_policy
from marl_comm.baselines import plan_run, train
from marl_comm.baselines.models.encoders import split_image
from marl_comm.baselines.models.normalising import CLIP, RunningNorm, normalised, power_sums

from ...adapters.doors import Doors, doors

TINY = {"steps": 64, "num_envs": 4, "rollout": 4, "hidden": [8], "evaluations": 0}


def in_units(offset, scale):
    def view(env, agent):
        return offset + scale * Doors.view(env, "scout_0") * (1 + (agent == "runner_0"))

    return doors(view=view, seen=spaces.Box(-np.inf, np.inf, (4,)))


def sums(policy):
    return [norm.sums.clone() for norm, _ in policy.net.view_norms()]


def test_a_norm_has_the_mean_and_spread_of_all_that_counted():
    draw = np.random.default_rng(0)
    values = draw.normal([101_325, 0, 7.7], [300, 1e-9, 0], (600, 3)).astype(np.float32)
    counted, norm = draw.random((600, 1)) < 0.5, RunningNorm(3)
    for part in np.split(np.arange(600), 3):
        norm.update(power_sums(torch.tensor(values[part]), torch.tensor(counted[part])))
    scaled = norm(torch.tensor(values[counted[:, 0]])).numpy()
    assert scaled.mean(0) == pytest.approx([0, 0, 0], abs=1e-4)
    assert scaled.std(0) == pytest.approx([1, 1, 0], abs=1e-4)
    assert norm(torch.tensor([0, 1, 8.7])).numpy() == pytest.approx([-CLIP, CLIP, 1])


@pytest.mark.parametrize("algo", ["mappo", "qmix"])
def test_the_units_of_views_and_states_make_no_difference(algo, tmp_path):
    plain, pascals = (
        train(in_units(*units), algo, out=tmp_path / str(units), **TINY)
        for units in ((0, 1), (101_325, 256))
    )
    for ours, theirs in zip(plain.net.parameters(), pascals.net.parameters(), strict=True):
        torch.testing.assert_close(ours, theirs, atol=2e-3, rtol=0)


def test_each_role_has_its_own_scales_which_are_saved_and_stay_in_play(tmp_path):
    game = in_units(1000, 100)
    policy = train(game, out=tmp_path, channel={"rounds": 1}, **TINY)
    scout, runner = (norm.mean_and_std() for norm, _ in policy.net.view_norms())
    assert scout[0].sum() == pytest.approx(4100) and runner[0].sum() == pytest.approx(4200)
    assert runner[1] == pytest.approx(2 * scout[1])
    before = sums(policy)
    assert before[0][0, 0] == 4 * 4 * 2 + TINY["steps"]  # the calls of random play, then the moves
    policy.score(4)
    policy.actor("runner_0").act(policy.make_env().reset(seed=0)[0]["runner_0"])
    torch.testing.assert_close(sums(policy), before)
    torch.testing.assert_close(sums(load_policy(tmp_path, trust=game)), before)


def test_a_frozen_role_keeps_its_scales(tmp_path):
    first = train(Doors, out=tmp_path / "a", **TINY)
    second = train(Doors, out=tmp_path / "b", init=first, freeze=["scout"], **TINY)
    grown = [(b - a)[0, 0] for a, b in zip(sums(first), sums(second), strict=True)]
    assert grown == [0, TINY["steps"]]


def test_the_numbers_beside_a_picture_are_scaled_and_its_pixels_are_not(tmp_path):
    game = doors(
        seen=spaces.Dict(
            camera=spaces.Box(0, 255, (8, 8), np.uint8), dial=spaces.Box(0, 1e6, (2,))
        ),
        view=lambda env, _: {"camera": np.full((8, 8), 9), "dial": [1e5 + env.t % 2, 3]},
    )
    policy = train(game, out=tmp_path, conv=[2], **TINY)
    step = policy.make_worlds(1).reset(seed=0)
    pixels, numbers = split_image(normalised(policy.net, torch.from_numpy(step.image)), step.spec)
    assert (pixels == 9).all() and numbers[0, 0].tolist() == pytest.approx([-1, 0], abs=1e-4)


def test_it_is_on_for_outside_environments_alone():
    assert plan_run(Doors).config.normalise and plan_run(Doors, preset="none").config.normalise
    assert not plan_run(Doors, normalise=False).config.normalise
    assert not plan_run("signal").config.normalise
