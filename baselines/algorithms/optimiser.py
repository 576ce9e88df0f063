"""Adam (Kingma and Ba, 2015) over all of an algorithm's weights as one flat tensor."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from marl_comm.baselines.config.settings import Config

_DECAY, _SQUARE_DECAY, _EPSILON = 0.9, 0.999, 1e-5


class Optimiser:
    """Computing a gradient is apart from applying it, so that a worker can do just the first.

    Every parameter becomes a view of `weights`. A step is then a few operations on one tensor,
    and weights and gradients travel between processes as one array. For networks this small,
    `torch.optim` spends longer on its bookkeeping than on the step, and a second on importing.
    """

    def __init__(self, modules: nn.Module, config: Config) -> None:
        self._parameters, self._max_norm = list(modules.parameters()), config.max_grad_norm
        self._free = [parameter for parameter in self._parameters if parameter.requires_grad]
        self.weights = nn.utils.parameters_to_vector(self._parameters).detach()
        nn.utils.vector_to_parameters(self.weights, self._parameters)
        scales = _lr_scales(modules)
        self._rates = torch.cat([p.new_full([p.numel()], scales[p]) for p in self._parameters])
        self._mean, self._square = torch.zeros_like(self.weights), torch.zeros_like(self.weights)
        self._steps = 0

    def gradient(self, loss: Tensor) -> Tensor:
        """The loss's gradient, shaped like `weights`. That of frozen weights is 0."""
        free = iter(torch.autograd.grad(loss, self._free, materialize_grads=True))
        parts = (next(free) if p.requires_grad else torch.zeros_like(p) for p in self._parameters)
        return torch.cat([part.reshape(-1) for part in parts])

    def apply(self, gradient: Tensor, lr: float) -> float:
        """Clip, take one step, and return the norm. One that is not finite changes nothing."""
        norm = float(gradient.norm())
        if not math.isfinite(norm):
            raise FloatingPointError("the loss or its gradient is NaN or infinite")
        gradient = gradient * min(1.0, self._max_norm / (norm + 1e-6))
        self._steps += 1
        self._mean.lerp_(gradient, 1 - _DECAY)
        self._square.lerp_(gradient.square_(), 1 - _SQUARE_DECAY)
        spread = (self._square / (1 - _SQUARE_DECAY**self._steps)).sqrt_().add_(_EPSILON)
        step = self._mean * self._rates
        self.weights.addcdiv_(step, spread, value=-lr / (1 - _DECAY**self._steps))
        return norm

    def state_dict(self) -> dict[str, Any]:
        moments = {"mean": self._mean, "square": self._square}
        return {"weights": self.weights, "steps": self._steps} | moments

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.weights.copy_(state["weights"])
        self._mean.copy_(state["mean"])
        self._square.copy_(state["square"])
        self._steps = state["steps"]


def _lr_scales(modules: nn.Module) -> dict[Tensor, float]:
    """For each parameter, the product of the `lr_scale` of the modules that hold it."""
    scales = dict.fromkeys(modules.parameters(), 1.0)
    for module in modules.modules():
        for parameter in module.parameters():
            scales[parameter] *= getattr(module, "lr_scale", 1.0)
    return scales  # type: ignore[return-value]
