"""The worlds and the storage write over their arrays. Nothing that a user keeps may change."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from marl_comm import Channel, parts
from marl_comm.baselines.models.message_heads import VectorHead

pytestmark = pytest.mark.usefixtures("probes", "own_parts")


class Keeper(parts.Communicator):
    """It keeps its first inbox until the move."""

    unused = ()

    def __init__(self, spec, config, sizes):
        super().__init__(spec, config, sizes)
        self.voice, self.ear = self.message_layer(sizes.state), parts.linear(1 + sizes.heard, 3)

    def speak(self, state, turn):
        return self.voice(state) + turn.round

    def listen(self, state, inbox, turn):
        turn.notes.setdefault("first", inbox)
        return state

    def adjust(self, logits, turn):
        return logits + self.ear(turn.notes["first"].sum(-2))


class Echo(parts.AgentNetwork):
    """Its memory is the very tensor that it was shown."""

    def __init__(self, spec, config, action_head, speaks):
        super().__init__(spec, config, action_head, speaks)
        self.size = self.hidden_size = spec.view_size
        self.moves = parts.linear(self.size, action_head.moves)

    def begin(self, turn):
        return turn.hidden

    def listen(self, state, inbox, turn):
        return state

    def finish(self, state, turn):
        turn.hidden = turn.obs
        return self.moves(state), state


@pytest.mark.parametrize(
    "settings",
    [
        {"communicator": "keeper", "channel": Channel(vector=4, rounds=2)},
        {"network": "echo", "silent": True, "sharing": "all"},
    ],
)
def test_a_network_may_keep_what_it_is_given(learner, settings):
    parts.register_communicator("keeper", Keeper)
    parts.register_network("echo", Echo)
    team = learner("bustle", **settings).shake()
    rollout = team.collect()
    active = rollout.played.active
    assert_close(team.log_probs(rollout)[active], rollout.played.log_prob[active])


def test_a_head_may_draw_into_one_buffer(learner):
    class Thrifty(VectorHead):
        def sample_noise(self, rng, shape):
            held = vars(self).setdefault(str(shape), np.empty((*shape, 2), np.float32))
            return torch.from_numpy(rng.standard_normal(dtype=np.float32, out=held))

        def forward(self, logits, noise):
            return logits.tanh()

    parts.register_message_head("thrifty", Thrifty)
    noise = (
        learner("bustle", message_head="thrifty", channel=Channel(vector=2)).collect().played.noise
    )
    assert noise.std(0).min() > 0.1


def test_an_update_may_keep_a_rollout_or_any_part_of_it(learner):
    team = learner("bustle")
    kept = team.collect().played.obs[1]
    before, address = kept.clone(), team.collect().frames.obs.data_ptr()
    assert team.collect().frames.obs.data_ptr() == address  # one that nobody holds is used again
    assert torch.equal(kept, before)


def test_a_caller_may_change_the_moves_that_it_is_given(learner):
    settings = {"options": {"continuous": True}, "silent": True, "previous_action": True}
    policy, second_moves = learner("bustle", **settings).shake().policy, []
    for change in (0, 1):
        worlds = policy.make_worlds(3)
        team, step = policy.team(worlds, seed=0), worlds.reset(0)
        moves, _ = team.act(step)
        step = worlds.step(moves)
        moves += change
        second_moves.append(team.act(step)[0])
    assert np.array_equal(*second_moves)
