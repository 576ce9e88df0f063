"""DQN's memory, its values of words, and its centred values."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from marl_comm import Channel

pytestmark = pytest.mark.usefixtures("probes")

IDLE = {"warmup": 10**6, "rollout": 16, "replay_size": 800}  # it stores, and makes no update
WORDS = {"symbols": 3, "length": 2}


def updates_of(team, monkeypatch):
    """The values and targets of each update from now on, which changes no weight."""
    seen = []

    def regress(output, batch, targets, progress):
        seen.append((output.logits[batch.active], targets[batch.active]))
        return {}

    monkeypatch.setattr(team.algorithm, "regress", regress)
    return seen


@pytest.mark.parametrize("rounds", [0, 2])
@pytest.mark.parametrize("memory", ["gru", "lstm"])
def test_a_sequence_has_the_targets_of_its_steps_from_their_stored_states(
    learner, monkeypatch, memory, rounds
):
    """That holds as long as the weights are those that played."""
    settings = IDLE | {"memory": memory, "centre_values": False, "stack": 2}
    team = learner("bustle", "dqn", channel=WORDS | {"rounds": rounds}, **settings).shake()
    algorithm, replay = team.algorithm, team.algorithm.replay
    algorithm.copy_to_target()
    team.learn(team.collect())
    seen = updates_of(team, monkeypatch)

    sequences = replay.sample_sequences(np.random.default_rng(0), 24, 5)
    assert sequences.truncated.any() and not sequences.discount.all()
    algorithm._update_on_sequences(sequences, 0.0)
    starts, envs, _ = replay._draw(np.random.default_rng(0), 24, 5, None, 0, 1)
    steps = starts + np.arange(5)[:, None]
    algorithm._update(replay.transitions(steps.ravel(), np.tile(envs, 5)), 0.0)
    assert_close(*seen, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("shown", ["previous_action", "agent_ids"])
def test_the_replay_keeps_all_that_an_agent_was_shown(learner, shown):
    team = learner("bustle", "dqn", **IDLE | {shown: True, "warmup": 0})
    rollout = team.collect()
    assert team.learn(rollout)["value_loss"] > 0
    time, env = np.indices((8, 8)).reshape(2, -1)
    stored = team.algorithm.replay.transitions(time, env).now["previous"]
    assert stored.any() and torch.equal(
        torch.from_numpy(stored), rollout.played.previous[time, env]
    )


def test_a_message_is_worth_the_mean_of_the_words_that_the_channel_carries(learner):
    head = learner("bustle", "dqn", channel=WORDS).net.action_head
    of_words = torch.tensor([-7.0, 0, 2, 4, 10, 30, 50])
    logits = torch.cat([torch.zeros(head.moves), of_words]).expand(10, -1)
    messages = torch.arange(10)
    values = head.values(logits, torch.zeros_like(messages), messages)[:, 1]
    spelt = map(Channel(**WORDS).words, range(1, 10))
    assert values.tolist() == [-7, *((of_words[a] + of_words[3 + b]) / 2 for a, b in spelt)]
    assert head.best(logits, torch.ones(10, head.moves, dtype=torch.bool))[1].tolist() == [9] * 10


@pytest.mark.parametrize(("stop", "value"), [(0.0, 100.0), (1.0, 50.0)], ids=["cut", "ended"])
def test_centring_takes_up_the_size_of_the_values_and_changes_none(learner, stop, value):
    settings = {"gamma": 0.5, "reward_scale": 50.0, "warmup": 0, "updates_per_step": 1 / 32}
    options = {"stop": stop, "churn": 0}
    team = learner("bustle", "dqn", options=options, max_cycles=1, silent=True, **settings)
    played = team.train(60).collect().played
    centred = team.net.action_head.values(team.net(played).logits, played.move, played.speech)
    assert (centred.mean() + team.algorithm.offset).item() == pytest.approx(value, rel=0.05)
    assert centred.mean().abs() < 0.2 * value
    assert team.algorithm.state_dict()["buffers"]["value_offset"] == team.algorithm.offset
