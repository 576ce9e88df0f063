"""In a crowd, the learner teaches speakers by their listeners' rewards, whatever the method."""

import pytest
import torch

from marl_comm.baselines.benchmark.methods import Method, built_in_methods

pytestmark = pytest.mark.usefixtures("probes")

NO_GRADIENT_CROSSES = {"ippo", "a3c", "dqn", "aecomm"}
METHODS = [name for name in built_in_methods() if name not in NO_GRADIENT_CROSSES]


@pytest.mark.parametrize("name", METHODS)
def test_its_gradient_crosses_the_channel(learner, name):
    method = Method.parse(name)
    given = method.changes | {"predict_reward": True}

    def gradient(across):
        team = learner("bustle", method.algo, message_gradient=across, **given)
        rollout = team.shake().collect()
        loss = team.algorithm.losses["reward_prediction"](team.net.unroll(rollout), rollout.played)
        each = torch.autograd.grad(loss.mean(), list(team.net.parameters()), materialize_grads=True)
        return torch.cat([part.flatten() for part in each])

    assert not torch.allclose(gradient(True), gradient(False), atol=1e-6)
