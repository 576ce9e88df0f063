"""What the loop asks of an algorithm, and what every algorithm is given."""

import copy
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from marl_comm.baselines.algorithms.optimiser import Optimiser
from marl_comm.baselines.algorithms.returns import masked_mean
from marl_comm.baselines.config.registry import HEADS, Part
from marl_comm.baselines.config.settings import Config
from marl_comm.baselines.distributed.group import Collective, current_group
from marl_comm.baselines.kernels.scalars import Scalar, scalar, to_floats
from marl_comm.baselines.kernels.support import subnormals_flushed
from marl_comm.baselines.models.action_heads import ActionHead, Categorical, SquashedGaussian
from marl_comm.baselines.models.layers import Module
from marl_comm.baselines.models.normalising import PowerSums, RunningNorm
from marl_comm.baselines.models.output import NetworkOutput
from marl_comm.baselines.models.team import TeamNetwork
from marl_comm.baselines.rollout.batch import Batch, Rollout
from marl_comm.baselines.rollout.rewards import Rewards
from marl_comm.core.play.partners import seats_of
from marl_comm.core.support.settings import validated
from marl_comm.core.worlds import Spec

T = TypeVar("T")
Stats = dict[str, Scalar]

_LARGE_BLOCK = 30 * 2**20


class Algorithm(Part):
    """An update rule. As it stands it has a stochastic policy, and only `learn` is missing.

    `progress` is how far the run's schedules have come, from 0 to 1. It is a float, or under a
    trace a tensor with no axes.

    The actors are `self.net`, and `self.rng` is the run's NumPy generator. Override `extra_modules`
    to train more networks, `state_dict` and `load_state_dict` to save more state, and `action_head`
    and `epsilon` for Q-learning with `QValues`. Under workers, `config.num_envs` is the number of
    this worker's worlds, and each worker's state is saved.
    """

    kind = "algorithm"
    asynchronous: ClassVar[bool] = False
    """Whether it takes each worker's experience as it comes. If not, `prepare` gives rollouts."""
    words_are_actions: ClassVar[bool] = False
    """Whether the action head chooses messages too, so that there is no message head."""

    def __init__(self, spec: Spec, config: Any, seed: int, device: torch.device) -> None:
        self.spec, self.config, self.device = spec, config, device
        self.rng = np.random.default_rng([seed, 1])
        self.net = TeamNetwork(spec, config)
        extra = self.extra_modules()
        self.losses = {
            name: loss(spec, config, self.net)
            for name, loss in config.parts["losses"].items()
            if self.net.speaks or not loss.needs_messages
        }
        self.state_norm = RunningNorm(spec.state_size) if config.normalise else None
        modules = [self.net, *extra, *self.losses.values(), *filter(None, [self.state_norm])]
        self.modules = nn.ModuleList(modules).to(device).eval()
        self.optimiser = Optimiser(self.modules, config)
        frozen = {seat for who in config.freeze for seat in seats_of(spec, who)}
        networks = zip(self.net.networks, self.net.groups, strict=True)
        self._frozen = nn.ModuleList(
            network for network, members in networks if members[0] in frozen
        ).eval()
        self._frozen_buffers: list[Tensor] | None = None
        still = set(self._frozen.modules())  # their schedules have ended, as in a loaded team
        learning = (part for part in self.modules.modules() if part not in still)
        self._scheduled = [part for part in learning if isinstance(part, Module)]
        self.reward_rule = Rewards.of(spec, config, device)
        self.horizon = 0
        """After a warm start on the same task, the steps that whole schedules would take."""

    @classmethod
    def defaults(cls, spec: Spec, settings: Mapping[str, Any], partnered: bool) -> dict[str, Any]:
        """The settings that follow from the task, given those that have been chosen."""
        channel = spec.channel
        implied: dict[str, Any] = {}
        if settings.get("predict_state") and (cls.words_are_actions or not spec.state_size):
            implied["predict_state"] = False
        if not channel.on or cls.words_are_actions:
            return implied
        of_words = "quantised" if channel.symbols > 1 else "gumbel"
        head = settings.get("message_head") or (of_words if channel.symbols else "vector")
        implied["message_head"] = head
        # Left to the listeners' gradient alone, most words fall out of use.
        others: Any = validated(Config, "losses", settings.get("losses", ()))
        declined = "losses" in settings and not others
        if channel.symbols > 1 and HEADS[head].has_word_logits() and not declined:
            implied["positive_signalling"] = True
        if of_head := HEADS[head].losses:
            implied["losses"] = tuple(dict.fromkeys([*others, *of_head]))
        # No gradient says whether to speak at all, or comes back from a partner or an opponent.
        # Where that matters, it is learned as an action.
        actions = {
            "gate": channel.cost or channel.budget is not None or channel.symbols == 1,
            "message_policy": (partnered or spec.opponents_hear) and HEADS[head].has_log_prob(),
        }
        return implied | {name: True for name in actions if actions[name]}

    @classmethod
    def check(cls, spec: Spec, config: Any) -> None:
        if not spec.channel.on:
            return
        head = config.parts.get("message_head")
        of_messages = [name for name, loss in config.parts["losses"].items() if loss.needs_messages]
        if cls.words_are_actions and (head or of_messages):
            raise ValueError(
                f"{config.update} takes words as actions, so it has no message head; leave out "
                f"{config.message_head or of_messages[0]}, or choose another update"
            )
        if not (head or cls.words_are_actions):
            raise ValueError("a run that talks needs a message_head; leave the setting out")
        if config.message_policy and not (head and head.has_log_prob()):
            raise ValueError(
                "message_policy needs a head with log_prob; use vector, quantised or gumbel"
            )

    @classmethod
    def action_head(cls, spec: Spec, config: Any) -> ActionHead:
        """How the networks' logits become actions."""
        gate = 2 if config.gate and spec.channel.on else 0
        explored = config.gate_entropy or spec.channel.symbols == 1
        if spec.controls:
            return SquashedGaussian(spec, 2 * spec.controls, gate, explored)
        return Categorical(spec, spec.num_moves, gate, explored)

    def extra_modules(self) -> list[nn.Module]:
        """Build the networks that are trained beside the actors, such as a critic."""
        return []

    def epsilon(self, progress: Scalar) -> Scalar:
        """The chance of a random move while collecting."""
        return 0.0

    def prepare(self, rollout: Rollout, progress: Scalar) -> Any:
        """What `learn` gets. It runs where the rollout was played, and must change nothing."""
        return rollout

    def learn(self, rollout: Any, progress: Scalar) -> Stats:
        """Update the weights, and return metrics for the log: floats, or tensors with no axes."""
        raise NotImplementedError

    def passes(self, minibatches: Sequence[T]) -> Sequence[T]:
        """The minibatches of `epochs` passes. Worlds are independent, so no order is better."""
        return [*minibatches] * self.config.epochs

    def update(self, loss: Tensor, output: NetworkOutput, batch: Batch, progress: Scalar) -> Stats:
        """Add the run's auxiliary losses, of `output` for `batch`, and take one step."""
        gradient, stats = self.gradient(loss, output, batch)
        return stats | self.apply(gradient, progress)

    def gradient(self, loss: Tensor, output: NetworkOutput, batch: Batch) -> tuple[Tensor, Stats]:
        """The first half of `update`."""
        stats, group = {}, current_group()
        for name, auxiliary in self.losses.items():
            each = [(output, batch)]
            if auxiliary.needs_messages and auxiliary.per_message:
                each = list(self.net.each_message(output, batch))
            terms = [_averaged(name, auxiliary(*pair), batch.active) for pair in each]
            term = terms[0] if len(terms) == 1 else torch.stack(terms).mean()
            loss = loss + getattr(self.config, f"{name}_weight") * term
            stats[f"{name}_loss"] = scalar(term)
            if group:  # a worker that has left the loss early waits here
                group.gather(Collective.LOSS_ENDED)
        if group:
            loss = loss * group.share(batch.active)
        return self.optimiser.gradient(loss), stats

    def apply(self, gradient: Tensor, progress: Scalar) -> Stats:
        """The second half of `update`: a step at the schedule's learning rate."""
        lr = decay(self.config.lr, self.config.lr_end, progress)
        return {"grad_norm": self.optimiser.apply(gradient.to(self.device), lr)}

    def rewards(self, batch: Batch) -> Tensor:
        """The rewards to learn from: shared, scaled and clipped as the config says."""
        return self.reward_rule(batch)

    def read(self, stats: Stats | None) -> dict[str, float]:
        """The host's one look at an iteration: its metrics, unless it has diverged."""
        weights = self.optimiser.weights
        metrics = to_floats({**(stats or {}), "": scalar(weights.sum())})
        if not math.isfinite(metrics.pop("")):
            raise FloatingPointError("the loss or its gradient is NaN or infinite")
        return metrics

    def norms(self) -> list[tuple[RunningNorm, Sequence[int] | None]]:
        """With `normalise`: the norms of views with their agents, and then that of the state."""
        return [*self.net.view_norms(), (self.state_norm, None)] if self.state_norm else []

    def update_norms(self, sums: PowerSums, *, only_new: bool = False) -> None:
        """Take in what more steps showed. A frozen network's norm stays, once it has any data."""
        still = set(self._frozen.modules())
        for norm, members in self.norms():
            more = sums.state if members is None else sums.views[:, members].sum(1)
            if only_new or norm in still:
                more = more.to(self.device) * ~norm.sums[0].any()
            norm.update(more)

    def set_progress(self, progress: Scalar) -> None:
        """Tell each part how far the run has come."""
        for part in self._scheduled:
            vars(part)["progress"] = progress
        self._hold_frozen()

    @torch.no_grad()
    def _hold_frozen(self) -> None:
        """Undo what frozen networks have done to their buffers, which some do in any mode."""
        if not self.config.freeze:
            return
        buffers = list(self._frozen.buffers())
        self._frozen_buffers = self._frozen_buffers or [buffer.clone() for buffer in buffers]
        for buffer, held in zip(buffers, self._frozen_buffers, strict=True):
            buffer.copy_(held)

    @contextmanager
    def training(self, progress: Scalar) -> Iterator[None]:
        """Modules are in torch's training mode only within this, and frozen ones never are."""
        self.set_progress(progress)
        _set_training(self.modules, True)
        _set_training(self._frozen, False)
        try:
            with subnormals_flushed():
                yield
        finally:
            _set_training(self.modules, False)
            self._hold_frozen()

    def warm_start(self, saved: Mapping[str, Any]) -> None:
        """Called once the weights are another run's, with its state if its critic came too."""

    def state_dict(self) -> dict[str, Any]:
        """Tensors, arrays and JSON values: all that resuming needs. Extend it with your own."""
        state = {"optimiser": self.optimiser.state_dict(), "rng": self.rng.bit_generator.state}
        return state | {"buffers": dict(self.modules.named_buffers()), "horizon": self.horizon}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from a `state_dict`."""
        self.optimiser.load_state_dict(state["optimiser"])
        self.rng.bit_generator.state = state["rng"]
        self.load_buffers(state["buffers"])
        self.horizon = state.get("horizon", 0)

    @classmethod
    def worker_settings(cls, config: Any, worlds: int) -> dict[str, Any]:
        """What differs in the config of a data-parallel worker that plays so many worlds."""
        return {"num_envs": worlds}

    def redistribute(self, states: list[dict[str, Any]], workers: int) -> list[dict[str, Any]]:
        """A `state_dict` for each of so many workers, from those of another number.

        It is called when a run resumes with another number. By default, all get the first one's.
        """
        return [states[0]] * workers

    def load_buffers(self, buffers: Mapping[str, Tensor]) -> None:
        """Take over the state that modules keep beside their weights."""
        for name, buffer in self.modules.named_buffers():
            buffer.copy_(buffers.get(name, buffer))
        self._frozen_buffers = None


def _set_training(module: nn.Module, mode: bool) -> None:
    """`module.train(mode)`, without the checks that torch makes of every assignment."""
    if type(module).train is not nn.Module.train:
        module.train(mode)
        return
    vars(module)["training"] = mode
    for child in module.children():
        _set_training(child, mode)


def _averaged(name: str, term: Tensor, active: Tensor) -> Tensor:
    if term.dim() and term.shape != active.shape:
        raise ValueError(
            f"the {name} loss has shape {tuple(term.shape)}; return one number, or one for each "
            f"agent, as {tuple(active.shape)}"
        )
    return masked_mean(term, active) if term.dim() else term


def make_algorithm(
    spec: Spec, config: Config, seed: int, device: str = "cpu", worlds: int | None = None
) -> Algorithm:
    """The config's update, with fresh networks, for all worlds or for a worker's share of them.

    Leaves torch's global generator as it was.
    """
    if worlds not in (None, config.num_envs):
        changes, config = config.parts["update"].worker_settings(config, worlds), copy.copy(config)
        vars(config).update(changes)  # unchecked, since the rules are for the whole run
    # Once a large block has been freed, glibc keeps smaller ones, and an update's temporaries no
    # longer cost a page fault each. The block is never touched, so it takes no memory.
    np.empty(_LARGE_BLOCK, np.uint8)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return config.parts["update"](spec, config, seed, torch.device(device))


def decay(start: float, share_left: float, progress: Scalar) -> Scalar:
    """A straight line from `start` to `share_left` of it."""
    return start * (1 - progress * (1 - share_left))
