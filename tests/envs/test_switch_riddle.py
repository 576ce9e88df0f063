import numpy as np
import pytest

from marl_comm.core.channel import Channel
from marl_comm.core.play.episodes import play_episodes
from marl_comm.core.teams import ScriptedTeam
from marl_comm.envs.registry import batch_env, make_task
from marl_comm.envs.riddles.switch_riddle import TELL, WAIT

WORLDS = 2000
WAITING = np.full((WORLDS, 3), WAIT)


def started(**keywords):
    env = batch_env("switch_riddle-v0", WORLDS, autoreset=False, **keywords)
    env.reset(0)
    return env


def in_room(env):
    return env.last.obs[..., env.layout["in_room"]][..., 0] == 1


@pytest.mark.parametrize("day", [1, 3, 6])
def test_telling_pays_only_when_all_have_visited(day):
    env = started()
    visited = in_room(env)
    for _ in range(day - 1):
        env.step(WAITING)
        visited |= in_room(env)
    step = env.step(np.where(in_room(env), TELL, WAIT))
    assert step.terminated.all()
    assert (step.reward == np.where(visited.all(1), 1, -1)[:, None]).all()
    assert (step.metrics["success"] == visited.all(1)).all()


def test_only_the_visitor_can_tell_and_time_out_pays_nothing():
    env = started()
    for day in range(6):
        assert (in_room(env).sum(1) == 1).all()
        assert in_room(env).mean(0) == pytest.approx([1 / 3] * 3, abs=0.04)
        assert (env.last.obs[..., env.layout["day"]].argmax(-1) == day).all()
        assert (env.last.obs[..., env.layout["index"]] == np.eye(3)).all()
        step = env.step(np.where(in_room(env), WAIT, TELL))
        assert (step.terminated == (day == 5)).all() and not step.reward.any()
    assert not step.truncated.any()


def test_only_the_next_visitor_hears_only_the_last():
    env = started(channel=Channel(symbols=3))
    speaker = in_room(env).argmax(1)
    inbox = env.step(WAITING, np.tile([1, 2, 3], (WORLDS, 1))).obs[..., env.layout["inbox"]]
    assert inbox.shape[-1] == 1 + 3
    assert (inbox[..., 0] == in_room(env)).all()
    assert (inbox[in_room(env)][:, 1:].argmax(1) == speaker).all()
    assert (in_room(env).argmax(1) == speaker).any()  # a prisoner can hear itself


def test_the_script_is_optimal_since_it_tells_exactly_when_all_have_visited():
    env = started()
    team, step = ScriptedTeam(env, 0), env.last
    while not step.ended.all():
        step = env.step(*team.act(step))
    assert (step.metrics["return"] == env.worlds.visited.all(1)).all()
    returns = play_episodes(env, team, 40_000, seed=1)["return"]
    assert returns.mean() == pytest.approx(20 / 27, abs=0.008)


def test_the_silent_guess_earns_what_counting_says():
    env = started()
    returns = play_episodes(env, ScriptedTeam(env, 0, silent=True), 40_000, seed=0)["return"]
    # 32, 80 and 80 of the 243 histories give the last visitor 1, 2 and 3 visits.
    assert returns.mean() == pytest.approx((32 * 7 / 8 + 80 * 3 / 4 + 80 / 2) / 243, abs=0.012)


def test_n_prisoners_have_4n_minus_6_days():
    assert make_task("switch_riddle-v0", prisoners=4).max_cycles == 10
    with pytest.raises(ValueError, match="prisoners"):
        make_task("switch_riddle-v0", prisoners=1)
