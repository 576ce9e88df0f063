"""A frozen network stays as it was, in all that it keeps."""

import pytest
import torch
from torch import nn

from marl_comm import parts
from marl_comm.baselines import train

pytestmark = pytest.mark.usefixtures("own_parts")

SMALL = {"steps": 128, "num_envs": 8, "rollout": 4, "evaluations": 0}


class Keeping(parts.Encoder):
    """It keeps statistics in training mode, and counts its calls in any mode."""

    def __init__(self, spec, config):
        super().__init__(spec, config)
        self.size, self.norm, self.seen = spec.view_size, nn.BatchNorm1d(spec.view_size), set()
        self.register_buffer("calls", torch.zeros(()))

    def forward(self, obs):
        self.calls = self.calls + 1
        self.seen.add((self.training, self.progress < 1))
        return self.norm(obs.flatten(0, -2)).view(obs.shape)


@pytest.mark.parametrize("algo", ["mappo", "a3c3", "dial"])
def test_buffers_mode_and_schedules_stay(tmp_path, algo):
    parts.register_encoder("keeping", Keeping)
    first = train("signal", algo, out=tmp_path / "a", encoder="keeping", **SMALL)
    live, asked = [], {"init": tmp_path / "a", "freeze": ["speaker"]}
    second = train(out=tmp_path / "b", callbacks=[lambda s: live.append(s.policy)], **asked)
    before, after = ([own.state_dict() for own in team.net.networks] for team in (first, second))
    torch.testing.assert_close(before[0], after[0], atol=0, rtol=0)
    assert before[1]["encoder.calls"] < after[1]["encoder.calls"]
    frozen, learning = (
        set().union(*(part.seen for part in own.modules() if isinstance(part, Keeping)))
        for own in live[0].net.networks
    )
    assert frozen == {(False, False)} and (True, True) in learning
