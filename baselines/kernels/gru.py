"""A step of `torch.nn.GRUCell`, with its gates in one pass."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from marl_comm.baselines.kernels.matmul import NO_FLOOR, add_product, add_rows, matmul, transpose
from marl_comm.baselines.kernels.support import ONE, Arena, floats_at, kernel, sigmoid
from marl_comm.core.compiler import rule

_TILE = 48
_TWO = np.float32(2)


class GRUStep(torch.autograd.Function):
    """From inputs [..., column], the state, and the cell's four parameters to the next state."""

    @staticmethod
    def forward(ctx: Any, *tensors: Tensor) -> Tensor:
        inputs, state, weight, *_ = tensors = tuple([tensor.contiguous() for tensor in tensors])
        size, width, count = state.shape[-1], inputs.shape[-1], state.numel()
        if weight.shape != (3 * size, width) or inputs.shape[:-1] != state.shape[:-1]:
            raise RuntimeError("the cell's inputs or state have the wrong shape")
        ctx.sizes = count // size, width, size
        ctx.arena = Arena([count, 4 * count, *(3 * size * n for n in (width, size, _TILE, _TILE))])
        _forward_kernel(_addresses(tensors), tuple(ctx.arena.addresses), ctx.sizes)
        ctx.save_for_backward(*tensors)
        return ctx.arena.tensor(0, state.shape)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, given: Tensor) -> tuple[Tensor, ...]:
        tensors, given = ctx.saved_tensors, given.contiguous()
        gradients = Arena([tensor.numel() for tensor in tensors], np.zeros)
        room = tuple(ctx.arena.addresses)
        _backward_kernel(
            _addresses(tensors), room, given.data_ptr(), tuple(gradients.addresses), ctx.sizes
        )
        return tuple([gradients.tensor(i, tensor.shape) for i, tensor in enumerate(tensors)])


def _addresses(tensors: tuple[Tensor, ...]) -> tuple[int, ...]:
    return tuple([tensor.data_ptr() for tensor in tensors])


@kernel
def _forward_kernel(given: Any, room: Any, sizes: Any) -> None:
    """A row of `gates` keeps reset, update, candidate, and the state's share of the candidate."""
    inputs, state, input_weight, state_weight, input_bias, state_bias = given
    after, gates, input_turned, state_turned, input_sums, state_sums = room
    rows, width, size = sizes
    wide = 3 * size
    transpose(input_turned, input_weight, width, wide)
    transpose(state_turned, state_weight, size, wide)
    for first in range(0, rows, _TILE):
        count = min(_TILE, rows - first)
        left = inputs + 4 * first * width, width, 1
        matmul(
            (input_sums, wide),
            (input_bias, 0),
            left,
            (input_turned, wide),
            (count, wide, width),
            NO_FLOOR,
        )
        left = state + 4 * first * size, size, 1
        matmul(
            (state_sums, wide),
            (state_bias, 0),
            left,
            (state_turned, wide),
            (count, wide, size),
            NO_FLOOR,
        )
        for row in range(count):
            new, old, at = (
                input_sums + 4 * row * wide,
                state_sums + 4 * row * wide,
                4 * (first + row) * size,
            )
            both, of_new, of_old = (
                floats_at(gates + 4 * at, wide),
                floats_at(new, wide),
                floats_at(old, wide),
            )
            for unit in range(2 * size):
                both[unit] = sigmoid(of_new[unit] + of_old[unit])
            of_new, of_old = floats_at(new + 8 * size, size), floats_at(old + 8 * size, size)
            _, update, candidate, kept = _gates(gates + 4 * at, size)
            for unit in range(size):  # tanh
                candidate[unit] = (
                    _TWO * sigmoid(_TWO * (of_new[unit] + both[unit] * of_old[unit])) - ONE
                )
            before, result = floats_at(state + at, size), floats_at(after + at, size)
            for unit in range(size):
                kept[unit] = of_old[unit]
            for unit in range(size):
                result[unit] = candidate[unit] + update[unit] * (before[unit] - candidate[unit])


@kernel
def _backward_kernel(given: Any, room: Any, pulls: int, gradients: Any, sizes: Any) -> None:
    inputs, state, input_weight, state_weight, _, _ = given
    of_inputs, of_state, of_input_weight, of_state_weight, of_input_bias, of_state_bias = gradients
    gates, input_sums, state_sums = room[1], room[4], room[5]
    rows, width, size = sizes
    wide = 3 * size
    for first in range(0, rows, _TILE):
        count = min(_TILE, rows - first)
        for row in range(count):
            at = 4 * (first + row) * size
            reset, update, candidate, kept = _gates(gates + 4 * at, size)
            of_reset, of_update, of_candidate, _ = _gates(input_sums + 4 * row * wide, size)
            old_reset, old_update, of_kept, _ = _gates(state_sums + 4 * row * wide, size)
            pull, before = floats_at(pulls + at, size), floats_at(state + at, size)
            direct = floats_at(of_state + at, size)
            for unit in range(size):  # short loops over few arrays, so that each is vectorised
                direct[unit] = pull[unit] * update[unit]
            for unit in range(size):
                slope = ONE - candidate[unit] * candidate[unit]
                of_candidate[unit] = (pull[unit] - direct[unit]) * slope
            for unit in range(size):
                gap = before[unit] - candidate[unit]
                of_update[unit] = old_update[unit] = direct[unit] * gap * (ONE - update[unit])
            for unit in range(size):
                of_kept[unit] = of_candidate[unit] * reset[unit]
            for unit in range(size):
                of_reset[unit] = old_reset[unit] = of_kept[unit] * kept[unit] * (ONE - reset[unit])
        for sums, own, columns, weight, of_own, of_weight, of_bias in (
            (input_sums, inputs, width, input_weight, of_inputs, of_input_weight, of_input_bias),
            (state_sums, state, size, state_weight, of_state, of_state_weight, of_state_bias),
        ):
            at = 4 * first * columns
            add_product(
                (of_own + at, columns), (sums, wide, 1), (weight, columns), (count, columns, wide)
            )
            add_product(
                (of_weight, columns), (sums, 1, wide), (own + at, columns), (wide, columns, count)
            )
            add_rows(of_bias, sums, count, wide)


@rule
def _gates(at: int, size: int) -> Any:
    first, second = floats_at(at, size), floats_at(at + 4 * size, size)
    return first, second, floats_at(at + 8 * size, size), floats_at(at + 12 * size, size)
