"""How each agent's part ends: by the rules or by a time limit, alone or with its world."""

import numpy as np
import pytest
from gymnasium import spaces
from pettingzoo import ParallelEnv

from marl_comm import Channel, add_channel, batch_env
from marl_comm.adapters.foreign import foreign_worlds
from marl_comm.core.play.mixing import MixedWorlds
from marl_comm.core.teams import RandomTeam

WORDS = Channel(symbols=2)
MOVES, SAID = np.zeros((1, 2), int), np.ones((1, 2), int)


class Watch(ParallelEnv):
    """`early` ends in move 2 by `flag`, and the world is truncated in move 4. A view is 1 + t."""

    metadata = {"name": "watch"}
    possible_agents = ["early", "late"]

    def __init__(self, flag="truncated", last_view=True, listed=False, back=False, whole=False):
        self.flag, self.last_view, self.listed = flag, last_view, listed
        self.back, self.whole = back, whole

    def observation_space(self, agent):
        return spaces.Box(0, 9, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.t, self.agents = 0, self.possible_agents[:]
        return self.show(self.agents)

    def step(self, actions):
        assert list(actions) == self.agents
        self.t += 1
        acted = self.agents
        gone = self.t == 2 or (self.t > 2 and not self.back)
        flags = {name: dict.fromkeys(acted, False) for name in ("terminated", "truncated")}
        if "early" in acted:
            flags[self.flag]["early"] = gone
        if self.t == 4:
            flags["truncated"] |= {"__all__": True} if self.whole else dict.fromkeys(acted, True)
        playing = [] if self.t == 4 else ["late"] if gone else self.possible_agents[:]
        self.agents = acted if self.listed else playing
        obs, infos = self.show({*acted, *playing} if self.last_view else playing)
        return obs, dict.fromkeys(acted, 1.0), *flags.values(), infos

    def show(self, agents):
        obs = {agent: np.float32([1 + self.t]) for agent in agents}
        return obs, {agent: {"action_mask": np.int8([1, 0])} for agent in agents}


def history(worlds, moves=4):
    worlds.reset(0)
    steps = (worlds.step(MOVES, SAID).arrays() for _ in range(moves))
    return [{name: array[0].tolist() for name, array in step.items()} for step in steps]


def watch(**options):
    return foreign_worlds(Watch, teams="together", channel=WORDS, **options)


def where(steps, flag):
    return [(t, a) for t, step in enumerate(steps, 1) for a in (0, 1) if step[flag][a]]


@pytest.mark.parametrize("autoreset", [True, False])
@pytest.mark.parametrize("listed", [True, False])
@pytest.mark.parametrize("last_view", [True, False])
def test_a_cut_agent_leaves_its_last_view_mask_inbox_and_state(last_view, listed, autoreset):
    steps = history(watch(last_view=last_view, listed=listed, autoreset=autoreset))
    assert where(steps, "cut") == [(2, 0), (4, 1)] and not where(steps, "finished")
    assert steps[1]["active"] == steps[2]["active"] == [False, True]
    for t, agent in where(steps, "cut"):
        step, seen = steps[t - 1], t + last_view
        assert step["final_vector"][agent][0] == step["final_state"][agent] == seen
        assert step["final_mask"][agent] == [True, False]
    assert steps[1]["final_vector"][0][1] == 1


@pytest.mark.parametrize("whole", [True, False])
@pytest.mark.parametrize("listed", [True, False])
def test_a_terminated_agent_finishes_once_though_it_stays_listed(listed, whole):
    steps = history(watch(flag="terminated", listed=listed, whole=whole))
    assert (where(steps, "finished"), where(steps, "cut")) == ([(2, 0)], [(4, 1)])
    assert steps[2]["active"] == [False, True] and steps[3]["truncated"]


@pytest.mark.parametrize("listed", [True, False])
def test_a_revived_agent_begins_anew(listed):
    steps = history(watch(flag="terminated", listed=listed, back=True), 3)
    assert (where(steps, "finished"), where(steps, "entered")) == ([(2, 0)], [(3, 0)])


def test_our_limit_cuts_those_whom_the_rules_have_not_just_stopped():
    steps = history(watch(flag="terminated", max_cycles=2), 2)
    assert (where(steps, "finished"), where(steps, "cut")) == ([(2, 0)], [(2, 1)])


@pytest.mark.parametrize("flag", ["terminated", "truncated"])
def test_the_wrapper_drops_an_agent_that_has_ended_and_gives_each_its_flags(flag):
    env, ends = add_channel(Watch(flag, last_view=False, listed=True, whole=True), WORDS), []
    env.reset(seed=0)
    while env.agents:
        acted = env.agents
        obs, _, terminated, truncated, _ = env.step(
            {a: env.action_space(a).sample() for a in acted}
        )
        assert list(terminated) == list(truncated) == acted
        assert all(obs[agent][0] > 0 for agent in acted if truncated[agent])
        ends += [
            (a, "terminated" if terminated[a] else "truncated")
            for a in acted
            if a not in env.agents
        ]
    assert ends == [("early", flag), ("late", "truncated")]


def test_compiled_tasks_and_their_mix_cut_those_in_play_at_the_limit():
    talk = Channel(symbols=2, rounds=1)
    parts = [
        batch_env(task, 8, channel=talk, max_cycles=9) for task in ("junction_easy", "reference")
    ]
    worlds, team, cuts = MixedWorlds(parts), RandomTeam(0), 0
    step = worlds.reset(0)
    for _ in range(40):
        acted = step.active.copy()
        step = worlds.step(*team.act(step))
        assert np.array_equal(step.cut, acted & step.truncated[:, None] & ~step.finished)
        cuts += step.cut.sum()
    assert cuts


def test_a_checkpoint_without_the_flag_loads():
    for worlds in (watch(), batch_env("reference")):
        worlds.reset(0)
        saved = worlds.state_dict()
        del saved["cut"]
        worlds.last.cut[:] = True
        worlds.load_state_dict(saved)
        assert not worlds.last.cut.any()


class Shrinking(Watch):
    def reset(self, seed=None, options=None):
        self.possible_agents = self.__dict__.get("possible_agents", Watch.possible_agents[:])
        results, self.agents = super().reset(), self.possible_agents
        return results

    def step(self, actions):
        results = super().step(actions)
        self.possible_agents[:] = self.agents
        return results


class Growing(Watch):
    def step(self, actions):
        results = super().step(actions)
        self.agents.append("guest")
        return results


@pytest.mark.parametrize(
    ("game", "reason"), [(Shrinking, "possible_agents has shrunk"), (Growing, "guest has joined")]
)
def test_a_roster_that_changes_is_refused(game, reason):
    env = add_channel(game(), Channel.off())
    with pytest.raises(ValueError, match=reason):
        for _ in range(2):
            env.reset(seed=0)
            while env.agents:
                env.step(dict.fromkeys(env.agents, 0))
