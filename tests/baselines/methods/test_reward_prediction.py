"""In a crowd, the learner teaches speakers by their listeners' rewards, whatever the method."""

import pytest
import torch

from marl_comm.baselines.benchmark.methods import built_in_methods

pytestmark = pytest.mark.usefixtures("probes")

NO_GRADIENT_CROSSES = {"ippo", "a3c", "dqn", "aecomm"}
METHODS = [name for name in built_in_methods() if name not in NO_GRADIENT_CROSSES]


@pytest.mark.parametrize("method", METHODS)
def test_its_gradient_crosses_the_channel(learner, method):
    algo, _, update = method.partition("+")
    given = {"update": update} if update else {}

    def gradient(across):
        team = learner("bustle", algo, predict_reward=True, message_gradient=across, **given)
        rollout = team.shake().collect()
        loss = team.algorithm.losses["reward_prediction"](team.net.unroll(rollout), rollout.played)
        each = torch.autograd.grad(loss.mean(), list(team.net.parameters()), materialize_grads=True)
        return torch.cat([part.flatten() for part in each])

    assert not torch.allclose(gradient(True), gradient(False), atol=1e-6)
