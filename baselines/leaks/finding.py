"""Refusing parts whose outputs for one agent follow the inputs of another."""

import math
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from marl_comm.baselines.config.compose import actor_settings, chosen_parts
from marl_comm.baselines.config.environment import EnvConfig
from marl_comm.baselines.config.registry import ALGORITHMS, is_built_in
from marl_comm.baselines.config.settings import Config
from marl_comm.baselines.leaks.moves import (
    MODES,
    Cast,
    Mode,
    Tensors,
    Views,
    random_views,
    real_views,
)
from marl_comm.baselines.models.layers import Module
from marl_comm.baselines.models.team import TeamNetwork

FIX = "work on the last axis alone, and send what others should know as a message"

_TOLERANCE = 1e-5  # of an output's largest value; rounding stays below it
_JITTER = 0.2  # added to each weight, and then taken from it, so that none hides a leak by being 0
_BATCH_NORMS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)

_passed: set[tuple[Any, ...]] = set()  # a sweep asks of many runs that have the same actors


def check_no_leak(env: EnvConfig, config: Config) -> None:
    """Refuse a user's parts if they let an agent know anything of another but its messages."""
    acting = [c for c in chosen_parts(config) if c[0].in_actors or c[0] is ALGORITHMS]
    if not (users := [choice for choice in acting if not is_built_in(choice[2])]):
        return
    values = config.as_dict()
    shaping = sorted((name, values[name]) for name in actor_settings(config))
    if (key := (type(config), repr(env.spec()), repr(shaping))) in _passed:
        return
    if leak := find_leak(env, config):
        names = " or ".join(f"the {registry.kind} {name}" for registry, name, _ in users)
        raise ValueError(f"{names} goes round the channel: {leak}; {FIX}")
    _passed.add(key)


def find_leak(env: EnvConfig, config: Config, for_losses: bool = False) -> str | None:
    """A description of the first leak. Leaves the global generators as they were.

    A part that fails on real views is left for training to report, with its own error.
    """
    # Within a device's context torch computes in place of the kernels, so nothing is compiled.
    with _generators_kept(), torch.device("cpu"), torch.no_grad():
        for real, jitter in ((False, _JITTER), (True, _JITTER), (True, 0.0)):
            _seed_generators()
            with suppress(Exception):  # a user's part may raise anything
                net = TeamNetwork(env.spec(), config)
                views = real_views(net, env) if real else random_views(net)
                return next(_leaks(Cast.of(net), views, jitter, for_losses), None)
    return None


def halves(shape: tuple[int, ...]) -> list[Tensor]:
    """Masks such that, of any two places, each is in one that the other is not in."""
    index = torch.arange(math.prod(shape)).view(shape)
    bits = range((index.numel() - 1).bit_length())
    return [(index >> bit) % 2 == side for bit in bits for side in (0, 1)]


def changes_over_time(shape: tuple[int, ...]) -> list[Tensor]:
    """An agent remembers, so it is changed at all steps, or all are from some step on."""
    later = torch.arange(shape[0]) >= max(1, shape[0] // 2)
    return [mask.expand(shape) for mask in (*halves((1, *shape[1:])), later[:, None, None])]


def moved(before: Tensors, after: Tensors, changed: Tensor) -> Iterator[str]:
    """The outputs that differ outside the mask."""
    for name, output in before.items():
        if torch.equal(old := output[~changed], new := after[name][~changed]):
            continue
        old, new = (own.double().nan_to_num(posinf=0, neginf=0) for own in (old, new))
        if (old - new).abs().max() > _TOLERANCE * (1 + old.abs().max()):
            yield name


def _leaks(cast: Cast, views: Views, jitter: float, for_losses: bool) -> Iterator[str]:
    modules = nn.ModuleList(cast.networks)
    weights = [own for own in modules.parameters() if own.is_floating_point()]
    changes = [jitter * torch.randn_like(own) / math.sqrt(_fan_in(own)) for own in weights]
    for sign, progress in ((1, 1.0), (-2, 0.01)):
        for own, change in zip(weights, changes, strict=True):
            own.add_(change, alpha=sign)
        for part in modules.modules():
            if isinstance(part, Module):
                vars(part)["progress"] = progress
        for mode in MODES:
            if mode.unrolled and not (cast.net.hidden_size and cast.networks[0].unrolls):
                continue
            modules.train(mode.updating)
            for part in modules.modules():  # a batch's statistics only train; agents act without
                if isinstance(part, _BATCH_NORMS):
                    part.eval()
            others = "other agents, worlds or steps" if mode.updating else "other agents or worlds"
            probe = _Probe(cast, modules, mode, views, for_losses)
            # A part may count on an axis of agents, and train well where no seat is ever empty.
            with suppress(Exception) if mode.flat else nullcontext():
                for name in probe.followers():
                    hook = name.partition(" ")[2].partition(" (")[0]
                    yield f"{mode.name}, what {hook} gives an agent depends on {others}"


class _Probe:
    """Two sets of inputs, and a move on any mixture of them."""

    def __init__(
        self, cast: Cast, modules: nn.Module, mode: Mode, views: Views, for_losses: bool
    ) -> None:
        self._cast, self._mode, self._for_losses = cast, mode, for_losses
        rng = np.random.default_rng(0)
        self._usual, self._other = (cast.inputs(mode, views, rng) for _ in range(2))
        self._modules, self._restore = modules, _restorer(modules)
        self._learns = False

    def followers(self) -> Iterator[str]:
        """The outputs of some agents that move when the inputs of the others do."""
        mode, shape = self._mode, self._cast.shape(self._mode)
        masks = changes_over_time(shape) if mode.unrolled else halves(shape)
        if mode.flat:  # what mixes rows here does so between any of them
            masks = masks[:2]
        nobody = torch.zeros(shape, dtype=torch.bool)
        *_, before, again = (self._outputs(self._usual) for _ in range(3))
        if any(output.isnan().any() for output in before.values()):
            raise ArithmeticError("these inputs lie outside what the parts take")
        # Running statistics are learning, and no leak; and a generator of a part's own is noise.
        # Both move the outputs, but neither carries a gradient from one agent to another.
        if (self._learns and mode.training) or any(moved(before, again, nobody)):
            for changed in masks:
                yield from self._with_gradient(changed)
            return
        for changed in masks:
            mixed = {name: tensor.clone() for name, tensor in self._usual.items()}
            for name, tensor in mixed.items():
                tensor[changed] = self._other[name][changed]
            yield from moved(before, self._outputs(mixed), changed)

    def _outputs(self, inputs: Tensors) -> Tensors:
        """Agents that act make two moves, since a part may keep something from the first."""
        _seed_generators()
        for _ in range(1 if self._mode.updating else 2):
            outputs = self._cast.move(self._mode, inputs, self._for_losses)
        self._learns |= self._restore()
        return outputs

    @torch.enable_grad()
    def _with_gradient(self, changed: Tensor) -> Iterator[str]:
        inputs = {
            n: t.clone().requires_grad_(t.is_floating_point()) for n, t in self._usual.items()
        }
        leaves = [tensor for tensor in inputs.values() if tensor.requires_grad]
        outputs = self._cast.move(self._mode, inputs, self._for_losses)
        if any(buffer.requires_grad for buffer in self._modules.buffers()):
            outputs = {}  # running statistics of an input that, in training, has no gradient
        for name, output in outputs.items():
            if output.requires_grad and output.numel():
                total = (output * torch.rand_like(output))[~changed].sum()
                found = torch.autograd.grad(total, leaves, retain_graph=True, allow_unused=True)
                slopes = (own[changed].abs() for own in found if own is not None)
                if any((slope > 10 * _TOLERANCE).any() for slope in slopes):
                    yield name
        with torch.no_grad():
            self._restore()


def _restorer(modules: nn.Module) -> Callable[[], bool]:
    """Puts the modules' attributes and buffers back, and tells if any had changed."""
    parts = list(modules.modules())
    attributes = [dict(vars(part)) for part in parts]
    buffers = [
        (part, name, buffer.clone())
        for part in parts
        for name, buffer in part.named_buffers(recurse=False)
    ]

    def restore() -> bool:
        learned = False
        for part, name, saved in buffers:
            if getattr(part, name).requires_grad or not torch.equal(getattr(part, name), saved):
                setattr(part, name, saved.clone())
                learned = True
        for part, own in zip(parts, attributes, strict=True):
            learned |= any(own.get(name) is not value for name, value in vars(part).items())
            vars(part).clear()
            vars(part).update(own)
        return learned

    return restore


def _fan_in(weights: Tensor) -> float:
    """Counted in sixteens, so that a wide layer is not driven to where its activation is flat."""
    return max(1.0, math.prod(weights.shape[1:]) / 16)


def _seed_generators() -> None:
    torch.default_generator.manual_seed(0)
    random.seed(0)
    np.random.seed(0)  # noqa: NPY002


@contextmanager
def _generators_kept() -> Iterator[None]:
    of_python, of_numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        random.setstate(of_python)
        np.random.set_state(of_numpy)  # noqa: NPY002
