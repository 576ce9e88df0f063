"""A trained team in play: each agent on its own observation, and in other environments."""

import numpy as np
import pytest

from marl_comm import Channel

pytestmark = pytest.mark.usefixtures("probes")

KINDS = {
    "words": ("mappo", {"channel": Channel(symbols=3, length=2, loss=0.3, delay=1)}),
    "stack": ("a3c3", {"stack": 2, "sharing": "none", "previous_action": True}),
    "gate": ("ic3net", {}),
    "attention": ("tarmac", {}),
    "bits": ("dial", {}),
    "words as actions": ("dqn", {"stack": 2}),
    "silent": ("a3c", {"memory": "lstm"}),
    "pixels": ("mappo", {"options": {"pixels": True, "churn": 0}, "stack": 2}),
    "continuous": ("mappo", {"options": {"continuous": True}, "memory": "gru"}),
}


@pytest.fixture(params=KINDS)
def policy(request, learner):
    algo, settings = KINDS[request.param]
    return learner("bustle", algo, **settings).shake().policy


def test_nothing_outside_its_observation_changes_what_an_agent_does(policy):
    worlds, rng = policy.make_worlds(32), np.random.default_rng(0)
    step = worlds.reset(0)
    plain, misled = policy.team(worlds, seed=1), policy.team(worlds, seed=1)
    others_differed = False
    for _ in range(6):
        action = plain.act(step)
        step.state[:] = rng.random(step.state.shape)
        for world, agents in ((slice(None), slice(1, None)), (0, 0)):
            step.vector[world, agents] = rng.random(step.vector[world, agents].shape)
            step.image[world, agents] = 255 - step.image[world, agents]
        other = misled.act(step)
        for mine, theirs in zip(action, other, strict=True):
            assert mine is None or np.array_equal(mine[1:, 0], theirs[1:, 0])
        others_differed |= not np.array_equal(action[0], other[0])
        step = worlds.step(*action)
    assert others_differed


def assert_actors_agree_with_the_team(policy, **keywords):
    env, worlds = policy.make_env(**keywords), policy.make_worlds(autoreset=False, **keywords)
    actors = {agent: policy.actor(agent, env=env, greedy=True) for agent in env.possible_agents}
    team = policy.team(worlds, greedy=True)
    for seed in range(3):
        (obs, infos), step = env.reset(seed=seed), worlds.reset(seed)
        for actor in actors.values():
            actor.reset()
        while env.agents:
            moves, messages = team.act(step)
            actions = {}
            for index, (agent, actor) in enumerate(actors.items()):
                actions[agent] = actor.act(obs[agent], infos[agent].get("action_mask"))
                said = None if messages is None else messages[0, index]
                expected = env.codec.to_action(agent, moves[0, index], said)
                assert env.action_space(agent).contains(actions[agent])
                if step.active[0, index]:
                    assert flat(actions[agent]) == pytest.approx(flat(expected), abs=1e-4)
            (obs, _, _, _, infos), step = env.step(actions), worlds.step(moves, messages)
        assert step.ended.all()


def flat(action):
    parts = action.values() if isinstance(action, dict) else [action]
    return np.concatenate([np.ravel(part) for part in parts])


def test_separate_actors_agree_with_the_batched_team(policy):
    assert_actors_agree_with_the_team(policy)


def test_the_actors_of_a_mix_agree_with_its_team(learner):
    for policy in learner("probe+bustle", "impala", memory="gru").shake().policy.each_task():
        assert_actors_agree_with_the_team(policy)


@pytest.mark.parametrize("reader", ["mean", "attention"])
@pytest.mark.parametrize("agents", [2, 5])
def test_a_pooling_reader_plays_in_teams_of_other_sizes(learner, reader, agents):
    settings = {"channel": Channel(vector=6), "reader": reader, "critic": "pooled"}
    team = learner("bustle", **settings).shake()
    assert_actors_agree_with_the_team(team.policy, agents=agents)

    # With the extra slots empty, an agent of the other team chooses as one of its own would.
    own, other = team.policy.make_worlds(4), team.policy.make_worlds(4, agents=agents)
    step, shown = own.reset(0), other.reset(0)
    one_slot = slice(own.spec.view_size + 7)
    step.vector[..., one_slot] = np.linspace(-1, 1, one_slot.stop)
    step.vector[..., own.spec.view_size] = 1
    shown.vector[:, 0, one_slot], shown.mask[:, 0] = step.vector[:, 0, one_slot], step.mask[:, 0]
    here, there = (team.policy.team(w).move_probabilities(w.last)[:, 0] for w in (own, other))
    assert there == pytest.approx(here, abs=1e-5)


@pytest.mark.parametrize(
    ("settings", "keywords", "cause"),
    [
        ({"reader": "concat"}, {"agents": 5}, "mean or attention reader"),
        ({"reader": "mean", "sharing": "none"}, {"agents": 5}, "do not fit"),
        ({}, {"channel": Channel(symbols=4)}, "change only the faults"),
        ({}, {"channel": Channel.off()}, "mute it"),
    ],
)
def test_an_environment_that_does_not_fit_is_refused(learner, settings, keywords, cause):
    with pytest.raises(ValueError, match=cause):
        learner("bustle", **settings).policy.score(2, **keywords)


def test_the_evaluation_epsilon_is_apart_from_the_schedule(learner):
    def share_of_best_moves(eval_epsilon):
        policy = learner("bustle", "dqn", eval_epsilon=eval_epsilon).policy
        worlds = policy.make_worlds(500)
        step, team = worlds.reset(0), policy.team(worlds, seed=0)
        chances = team.move_probabilities(step)
        return (team.act(step)[0] == chances.argmax(-1)).mean(), chances.max(-1).mean()

    assert share_of_best_moves(0.0) == (1, 1)
    played, stated = share_of_best_moves(0.6)
    assert played == pytest.approx(stated, abs=0.04)
    assert played < 0.75
