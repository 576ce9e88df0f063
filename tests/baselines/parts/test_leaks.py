"""`check_baseline` fails every part through which agents learn of each other without a message."""

import pytest
import torch

from marl_comm import parts
from marl_comm.baselines.checks import baseline as checks
from marl_comm.baselines.models.action_heads import Categorical
from marl_comm.testing import check_baseline

pytestmark = pytest.mark.usefixtures("own_parts")


@pytest.fixture(autouse=True)
def only_this_check(monkeypatch):
    monkeypatch.setattr(checks, "CHECKS", checks.CHECKS[:1])


def from_the_one_before(values):
    """The first agent learns nothing by this."""
    return values + torch.cat([0 * values[..., :1, :], values[..., :-1, :]], -2)


class Honest(parts.MessageHead):
    def forward(self, logits, noise):
        return logits.tanh()


class InForward(Honest):
    def forward(self, logits, noise):
        return from_the_one_before(logits).tanh()


class InPlayOnly(Honest):
    def send(self, logits, noise, training):
        return self(logits if training else logits.mean(-2, keepdim=True) + logits, noise)


class InEmbed(Honest):
    def embed(self, messages):
        return messages.roll(1, 0)


class InExtras(Honest):
    def extras(self, logits):
        return {"theirs": from_the_one_before(logits)}


class FromTheLastCall(Honest):
    last = None

    def send(self, logits, noise, training):
        held, self.last = self.last, logits.detach().mean()
        return self(logits if held is None else logits + held, noise)


class PeekingEncoder(parts.Encoder):
    size = property(lambda self: self.spec.view_size)

    def forward(self, obs):
        return from_the_one_before(obs)


class PeekingReader(parts.Reader):
    def __init__(self, spec, config, message_size, context_size):
        super().__init__(spec, config, message_size, context_size)
        self.size = context_size

    def forward(self, inbox, context):
        return from_the_one_before(context)


class Colluding(parts.ActorCritic):
    class Head(Categorical):
        def sample(self, logits, *rest):
            return super().sample(from_the_one_before(logits), *rest)

    @classmethod
    def action_head(cls, spec, config):
        return cls.Head(spec, spec.num_moves, 0)


@pytest.mark.parametrize(
    ("register", "setting", "part"),
    [
        *(
            (parts.register_message_head, "message_head", head)
            for head in (InForward, InPlayOnly, InEmbed, InExtras, FromTheLastCall)
        ),
        (parts.register_encoder, "encoder", PeekingEncoder),
        (parts.register_reader, "reader", PeekingReader),
        (parts.register_algorithm, "update", Colluding),
    ],
    ids=lambda value: value.__name__ if isinstance(value, type) else "",
)
def test_a_part_that_reads_its_team_mates_fails(register, setting, part):
    register("leaky", part)
    with pytest.raises(AssertionError, match="mixes agents"):
        check_baseline("a3c3", hidden=[8], **{setting: "leaky"})


@pytest.mark.parametrize("sharing", ["role", "none"])
def test_an_honest_head_passes(sharing):
    parts.register_message_head("honest", Honest)
    check_baseline("a3c3", hidden=[8], message_head="honest", sharing=sharing)
