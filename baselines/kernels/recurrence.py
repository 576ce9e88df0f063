"""A GRU or an LSTM over a run of steps, in one pass each way."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from marl_comm.baselines.kernels import cells
from marl_comm.baselines.kernels.matmul import NO_FLOOR, add_product, add_rows, matmul, transpose
from marl_comm.baselines.kernels.plain import direct_apply, is_backward_supported, torch_gradients
from marl_comm.baselines.kernels.support import Arena, floats_at, kernel

_TILE = 48


class Recurrence:
    """One pass forward, and what its pass backward needs.

    `inputs` are [time, ..., column]. The first steps begin from the states in `starts`, and each
    later one from the step before's state times `stays` [time, ...]. Then come the cell's weights.
    """

    def __init__(self, *tensors: Tensor) -> None:
        self._tensors = [tensor.contiguous() for tensor in tensors]
        inputs, starts, stays, weight, state_weight, *biases = tensors
        (wide, width), size, state = weight.shape, state_weight.shape[1], starts.shape[-1]
        fits = inputs.shape == (*stays.shape, width) and starts.shape[1:-1] == stays.shape[1:]
        fits &= len(state_weight) == biases[0].numel() == biases[1].numel() == wide
        if not fits or state != wide - 2 * size:
            raise RuntimeError("the cell's inputs or state have the wrong shape")
        self._steps, count = len(inputs), stays.numel()
        self._sizes = len(starts), count // len(inputs), width, size, wide
        kept = [count * state, count * state, count * size * cells.KEPT]
        self._room = Arena([*kept, *(wide * n for n in (width, size, _TILE, _TILE, _TILE))])
        self._given = tuple([tensor.data_ptr() for tensor in self._tensors])
        self._shape = (*stays.shape, state)

    def forward(self) -> Tensor:
        """The state after each step."""
        _forward_kernel(self._given, tuple(self._room.addresses), self._sizes, self._steps)
        return self._room.tensor(0, self._shape)

    def begin_backward(self, of_states: Tensor) -> list[Tensor]:
        """The gradients, which `backward` fills. It adds to `of_states`, which is contiguous."""
        sums = Arena([tensor.numel() for tensor in self._tensors], np.zeros)
        self._gradients = (of_states.data_ptr(), *sums.addresses)
        return [sums.tensor(index, tensor.shape) for index, tensor in enumerate(self._tensors)]

    def backward(self, first: int, stop: int) -> None:
        """Through these steps, once all later ones are done."""
        room = tuple(self._room.addresses)
        _backward_kernel(self._given, room, self._gradients, self._sizes, (first, stop))


def recur(inputs: Tensor, starts: Tensor, stays: Tensor, weights: Sequence[Tensor]) -> Tensor:
    """The states of a `Recurrence`, for autograd."""
    if torch.is_grad_enabled():
        return _apply(inputs, starts, stays, *weights)
    return Recurrence(inputs, starts, stays, *weights).forward()


def _by_torch(inputs: Tensor, starts: Tensor, stays: Tensor, *weights: Tensor) -> Tensor:
    size, states = weights[1].shape[1], list[Tensor]()
    for step, now in enumerate(inputs):
        before = starts[step] if step < len(starts) else states[-1] * stays[step, ..., None]
        new = F.linear(now, weights[0], weights[2])
        old = F.linear(before[..., :size], weights[1], weights[3])
        if before.shape[-1] == size:
            reset, update = (new + old)[..., : 2 * size].sigmoid().chunk(2, -1)
            candidate = (new[..., 2 * size :] + reset * old[..., 2 * size :]).tanh()
            states.append(candidate + update * (before - candidate))
        else:
            admit, keep, candidate, show = (new + old).chunk(4, -1)
            cell = keep.sigmoid() * before[..., size:] + admit.sigmoid() * candidate.tanh()
            states.append(torch.cat([show.sigmoid() * cell.tanh(), cell], -1))
    return torch.stack(states)


class _Recur(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *tensors: Tensor) -> Tensor:
        ctx.call, ctx.addresses = Recurrence(*tensors), [t.data_ptr() for t in tensors]
        ctx.save_for_backward(*tensors)
        return ctx.call.forward()

    @staticmethod
    def backward(ctx: Any, given: Tensor) -> tuple[Tensor | None, ...]:
        tensors = ctx.saved_tensors
        if not is_backward_supported([given]) or [t.data_ptr() for t in tensors] != ctx.addresses:
            return tuple(torch_gradients(_by_torch, tensors, ctx.needs_input_grad, [given]))
        of_states = given.clone(memory_format=torch.contiguous_format)
        gradients = ctx.call.begin_backward(of_states)
        ctx.call.backward(0, len(given))
        return tuple(gradients)


_apply = direct_apply(_Recur)


@kernel
def _forward_kernel(given: Any, room: Any, sizes: Any, steps: int) -> None:
    inputs, starts, stays, input_weight, state_weight, input_bias, state_bias = given
    afters, befores, gates, input_turned, state_turned, input_sums, state_sums, _ = room
    fresh, rows, width, size, wide = sizes
    state = wide - 2 * size
    transpose(input_turned, input_weight, width, wide)
    transpose(state_turned, state_weight, size, wide)
    for step in range(steps):
        for first in range(step * rows, (step + 1) * rows, _TILE):
            count, at = min(_TILE, (step + 1) * rows - first), 4 * first * state
            earlier = starts + at if step < fresh else afters + at - 4 * rows * state
            for row in range(count):
                share = (
                    np.float32(1) if step < fresh else floats_at(stays + 4 * (first + row), 1)[0]
                )
                source = floats_at(earlier + 4 * row * state, state)
                before = floats_at(befores + at + 4 * row * state, state)
                for unit in range(state):
                    before[unit] = share * source[unit]
            for sums, bias, own, stride, turned, depth in (
                (input_sums, input_bias, inputs + 4 * first * width, width, input_turned, width),
                (state_sums, state_bias, befores + at, state, state_turned, size),
            ):
                shape = count, wide, depth
                matmul((sums, wide), (bias, 0), (own, stride, 1), (turned, wide), shape, NO_FLOOR)
            for row in range(count):
                new, old = input_sums + 4 * row * wide, state_sums + 4 * row * wide
                kept, here = gates + 4 * (first + row) * size * cells.KEPT, at + 4 * row * state
                if state == size:
                    cells.gru_forward(new, old, kept, befores + here, afters + here, size)
                else:
                    cells.lstm_forward(new, old, kept, befores + here, afters + here, size)


@kernel
def _backward_kernel(given: Any, room: Any, gradients: Any, sizes: Any, steps: Any) -> None:
    inputs, _, stays, input_weight, state_weight, _, _ = given
    of_afters, of_inputs, of_starts, _ = gradients[:4]
    of_input_weight, of_state_weight, of_input_bias, of_state_bias = gradients[4:]
    _, befores, gates, _, _, input_sums, state_sums, of_befores = room
    fresh, rows, width, size, wide = sizes
    state = wide - 2 * size
    for step in range(steps[1] - 1, steps[0] - 1, -1):
        for first in range(step * rows, (step + 1) * rows, _TILE):
            count, at = min(_TILE, (step + 1) * rows - first), 4 * first * state
            for row in range(count):
                new, old = input_sums + 4 * row * wide, state_sums + 4 * row * wide
                kept, here = gates + 4 * (first + row) * size * cells.KEPT, at + 4 * row * state
                direct = of_befores + 4 * row * state
                if state == size:
                    cells.gru_backward(
                        new, old, kept, befores + here, of_afters + here, direct, size
                    )
                else:
                    cells.lstm_backward(
                        new, old, kept, befores + here, of_afters + here, direct, size
                    )
            among_inputs = 4 * first * width
            from_input = inputs + among_inputs, of_inputs + among_inputs, width, width
            from_state = befores + at, of_befores, state, size
            for sums, (own, of_own, stride, columns), weight, of_weight, of_bias in (
                (input_sums, from_input, input_weight, of_input_weight, of_input_bias),
                (state_sums, from_state, state_weight, of_state_weight, of_state_bias),
            ):
                shape = count, columns, wide
                add_product((of_own, stride), (sums, wide, 1), (weight, columns), shape)
                shape = wide, columns, count
                add_product((of_weight, columns), (sums, 1, wide), (own, stride), shape)
                add_rows(of_bias, sums, count, wide)
            earlier = of_starts + at if step < fresh else of_afters + at - 4 * rows * state
            for row in range(count):
                share = (
                    np.float32(1) if step < fresh else floats_at(stays + 4 * (first + row), 1)[0]
                )
                source = floats_at(of_befores + 4 * row * state, state)
                total = floats_at(earlier + 4 * row * state, state)
                for unit in range(state):
                    total[unit] += share * source[unit]
