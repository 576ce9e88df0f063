"""A stack of linear layers, norms and ReLUs in one pass, over tiles that stay in the cache."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from marl_comm.baselines.kernels.matmul import NO_FLOOR, add_product, add_rows, matmul, transpose
from marl_comm.baselines.kernels.norm import norm_backward, norm_forward
from marl_comm.baselines.kernels.plain import (
    NORM_EPSILON,
    is_backward_supported,
    is_supported,
    torch_gradients,
)
from marl_comm.baselines.kernels.sparse import add_sparse_product, is_sparse, sparse_matmul
from marl_comm.baselines.kernels.support import Arena, as_rows, floats_at, helper, kernel

MAX_WIDTH = 512  # past this, weights leave the cache and BLAS is the faster
_TILE = 96
_LEAST_SPARSE_ROWS = 192  # of a pass backward, to repay turning a gradient there and back

# A call is described by a table of sizes and addresses, with a row for each input and each layer.
WIDTH, AT, STRIDE, GRADIENT = range(4)  # of an input, or of a layer's output; address 0 is none
INPUTS, WEIGHT, BIAS, SPARE = range(4, 8)  # SPARE is room for as many numbers as these two
SCALE, SHIFT, NORMED, FACTORS = range(8, 12)  # of a layer's norm: its weights, and what it keeps
SPARSE = INPUTS  # of an input: whether it is mostly zeros, as the pass forward found


def dense_stack(
    parts: Sequence[Tensor],
    weights: Sequence[Tensor],
    last_is_linear: bool,
    norms: Sequence[Tensor] = (),
) -> tuple[Tensor, Tensor]:
    """The outputs of the last two layers, or twice those of the only one.

    `parts` [..., column] are the inputs, as if side by side. `weights` has each layer's weight and
    bias, and `norms` the same for a layer norm after each of the first layers. Each layer ends in a
    ReLU, but for the last if `last_is_linear`.
    """
    if torch.is_grad_enabled():
        layout = len(parts), len(parts) + len(weights), last_is_linear
        outputs = _DenseStack.apply(layout, *parts, *weights, *norms)
    else:
        outputs = StackCall(parts, weights, last_is_linear, norms).forward(keeps=False)
    return outputs[0], outputs[-1]


def _by_torch(layout: tuple[int, int, bool], *tensors: Tensor) -> list[Tensor]:
    first, stop, last_is_linear = layout
    outputs = [torch.cat(tensors[:first], -1)]
    for at in range(first, stop, 2):
        sums = F.linear(outputs[-1], *tensors[at : at + 2])
        if norm := tensors[stop + at - first :][:2]:
            sums = F.layer_norm(sums, sums.shape[-1:], norm[0], norm[1], NORM_EPSILON)
        outputs.append(sums if last_is_linear and at == stop - 2 else sums.relu())
    return outputs[1:][-2:]


class PreparedStack:
    """`dense_stack` with a linear last layer and no gradient, again and again on one buffer."""

    def __init__(self, inputs: Tensor, layers: Sequence[Any]) -> None:
        self._inputs, self.size = inputs, layers[-1].out_features
        self._weights = [tensor for layer in layers for tensor in (layer.weight, layer.bias)]
        self._addresses: list[int] = []

    def __call__(self) -> np.ndarray:
        """The output for what the buffer now holds. The next call overwrites it."""
        if (addresses := [weight.data_ptr() for weight in self._weights]) != self._addresses:
            if not (is_supported(*self._weights) and all(w.is_contiguous() for w in self._weights)):
                raise RuntimeError(
                    "a team that is in play must keep its float32 weights on the CPU"
                )
            self._addresses, self._call = addresses, StackCall([self._inputs], self._weights, True)
            self._output = self._call.forward()[-1].numpy()
        else:
            _forward_kernel(self._call.used, 1, self._call.rows, True)
        return self._output


class StackCall:
    """One pass forward, and what its pass backward needs."""

    def __init__(
        self,
        parts: Sequence[Tensor],
        weights: Sequence[Tensor],
        linear: bool,
        norms: Sequence[Tensor] = (),
    ) -> None:
        self.leading, self.linear, self.norms = parts[0].shape[:-1], linear, len(norms) // 2
        self.rows, self.parts = math.prod(self.leading), [as_rows(part) for part in parts]
        self.shapes = [weight.shape for weight in weights[::2]]
        self.table = [[width, part.data_ptr(), step, *[0] * 9] for part, width, step in self.parts]
        inputs = sum(row[WIDTH] for row in self.table)
        for index, (width, expected) in enumerate(self.shapes):
            weight, bias = weights[2 * index : 2 * index + 2]
            if inputs != expected:
                raise RuntimeError(f"a layer for {expected} inputs was given {inputs}")
            row = [width, 0, width, 0, inputs, weight.data_ptr(), bias.data_ptr(), 0, 0, 0, 0, 0]
            if bias.numel() != width:
                raise RuntimeError(f"a layer of {width} has a bias of {bias.numel()}")
            if index < self.norms:
                scale, shift = norms[2 * index : 2 * index + 2]
                if not scale.shape == shift.shape == (width,):
                    raise RuntimeError(f"a layer of {width} has a norm of {tuple(scale.shape)}")
                row[SCALE], row[SHIFT] = scale.data_ptr(), shift.data_ptr()
            self.table.append(row)
            inputs = width
        if any(part.shape[:-1] != self.leading for part in parts[1:]):
            raise RuntimeError("inputs that lie side by side need the same leading axes")

    def forward(self, keeps: bool = True) -> tuple[Tensor, ...]:
        """Unless it `keeps` what a pass backward needs, a norm works in place."""
        rows, layers = self.rows, self.table[len(self.parts) :]
        sizes = [n for width, inputs in self.shapes for n in (rows * width, width * inputs)]
        for width, _ in self.shapes[: self.norms]:
            sizes += [rows * width * keeps, rows]
        self.arena = Arena(sizes)
        addresses = iter(self.arena.addresses)
        for layer in layers:
            layer[AT], layer[SPARE] = next(addresses), next(addresses)
        for layer in layers[: self.norms]:
            normed, layer[FACTORS] = next(addresses), next(addresses)
            layer[NORMED] = normed if keeps else layer[AT]
        self.used = np.array(self.table, np.int64)
        _forward_kernel(self.used, len(self.parts), rows, self.linear)
        wanted = range(len(layers))[-2:]
        return tuple([self.arena.tensor(2 * i, (*self.leading, layers[i][WIDTH])) for i in wanted])

    def begin_backward(self, given: Sequence[Tensor | None], needed: Sequence[bool]) -> list[Any]:
        """The gradients of inputs and weights, which `backward` fills from those of `forward`."""
        count, table = len(self.parts), self.used.copy()
        sizes = [self.rows * row[WIDTH] * needed[i] for i, row in enumerate(self.table[:count])]
        room = Arena([*sizes, *[_TILE * max(width for width, _ in self.shapes)] * 2])
        # For each layer: its weight, its bias, and then the scale and shift of its norm.
        sums = Arena([width * (inputs + 3) for width, inputs in self.shapes], np.zeros)
        table[count:, SPARE] = sums.addresses
        gradients: list[Any] = [None] * count
        for index in np.flatnonzero(sizes).tolist():
            table[index, GRADIENT] = room.addresses[index]
            gradients[index] = room.tensor(index, (*self.leading, self.table[index][WIDTH]))
        given = [None if part is None else part.contiguous() for part in given]
        table[-len(given) :, GRADIENT] = [0 if part is None else part.data_ptr() for part in given]
        self._held, self._tiles, self._back = (room, given), tuple(room.addresses[-2:]), table
        for index, (width, inputs) in enumerate(self.shapes):
            gradients += [
                sums.tensor(index, (width, inputs)),
                sums.tensor(index, (width,), width * inputs),
            ]
        for index, (width, inputs) in enumerate(self.shapes[: self.norms]):
            gradients += [sums.tensor(index, (width,), width * (inputs + n)) for n in (1, 2)]
        return gradients

    def backward(self, first: int, stop: int) -> None:
        """Through these rows."""
        count, spare = len(self.parts), self.table[len(self.parts)][SPARE]
        _backward_kernel(self._back, count, (first, stop), self.linear, (*self._tiles, spare))


class _DenseStack(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, layout: tuple[int, int, bool], *tensors: Tensor) -> tuple[Tensor, ...]:
        first, stop, last_is_linear = ctx.layout = layout
        ctx.call = StackCall(tensors[:first], tensors[first:stop], last_is_linear, tensors[stop:])
        ctx.addresses = [tensor.data_ptr() for tensor in tensors]
        outputs = ctx.call.forward()
        ctx.save_for_backward(*tensors, *outputs[: len(outputs) - last_is_linear])
        ctx.set_materialize_grads(False)
        return outputs

    @staticmethod
    def backward(ctx: Any, *given: Tensor | None) -> tuple[Tensor | None, ...]:
        tensors, needed = ctx.saved_tensors[: len(ctx.addresses)], ctx.needs_input_grad[1:]
        # Checkpointing, or a new `.data`, can have moved what the table points at.
        if not is_backward_supported(given) or [t.data_ptr() for t in tensors] != ctx.addresses:
            compute = functools.partial(_by_torch, ctx.layout)
            return None, *torch_gradients(compute, tensors, needed, given)
        gradients = ctx.call.begin_backward(given, needed)
        ctx.call.backward(0, ctx.call.rows)
        if given[-1] is None:  # the last layer had no part in the loss
            gradients[ctx.layout[1] - 2 : ctx.layout[1]] = None, None
        return None, *gradients


@kernel
def _forward_kernel(table: np.ndarray, parts: int, rows: int, last_is_linear: bool) -> None:
    for layer in range(parts, len(table)):
        width, inputs = table[layer, WIDTH], table[layer, INPUTS]
        transpose(table[layer, SPARE], table[layer, WEIGHT], inputs, width)
    for part in range(parts):
        own = table[part, AT], table[part, STRIDE]
        table[part, SPARSE] = is_sparse(own, rows, table[part, WIDTH])
    for first in range(0, rows, _TILE):
        count = min(_TILE, rows - first)
        for layer in range(parts, len(table)):
            width, turned = table[layer, WIDTH], table[layer, SPARE]
            normed, skip = table[layer, NORMED], 4 * first * width
            out, start = ((normed or table[layer, AT]) + skip, width), (table[layer, BIAS], 0)
            stop = parts if layer == parts else layer
            for below in range(0 if layer == parts else layer - 1, stop):
                stride, depth = table[below, STRIDE], table[below, WIDTH]
                given = table[below, AT] + 4 * first * stride, stride, 1
                relu = below == stop - 1 and not (last_is_linear and layer == len(table) - 1)
                floor = 0.0 if relu and not normed else NO_FLOOR
                if below < parts and table[below, SPARSE]:
                    sparse_matmul(out, start, given, (turned, width), (count, width, depth), floor)
                else:
                    matmul(out, start, given, (turned, width), (count, width, depth), floor)
                start, turned = out, turned + 4 * depth * width
            if normed:
                kept = normed + skip, table[layer, FACTORS] + 4 * first
                weights = table[layer, SCALE], table[layer, SHIFT]
                norm_forward(table[layer, AT] + skip, kept, weights, count, width)


@kernel
def _backward_kernel(
    table: np.ndarray, parts: int, rows: Any, last_is_linear: bool, room: tuple[int, int, int]
) -> None:
    """Layers take turns at the first two of `room` for the gradient of their output. The third
    holds that of the first layer's weight for sparse inputs, turned."""
    tiles, skips_zeros = room[:2], rows[1] - rows[0] >= _LEAST_SPARSE_ROWS
    if skips_zeros:
        _turn_sparse(table, parts, room[2], False)
    for first in range(rows[0], rows[1], _TILE):
        count = min(_TILE, rows[1] - first)
        for layer in range(len(table) - 1, parts - 1, -1):
            width, inputs, top = table[layer, WIDTH], table[layer, INPUTS], layer == len(table) - 1
            gradient, wider = tiles[layer % 2], 0 if top else table[layer + 1, WIDTH]
            given = table[layer, GRADIENT] + 4 * first * width if table[layer, GRADIENT] else 0
            above, weight_above = tiles[1 - layer % 2], 0 if top else table[layer + 1, WEIGHT]
            sizes = count, width, wider
            matmul(
                (gradient, width),
                (given, width),
                (above, wider, 1),
                (weight_above, width),
                sizes,
                NO_FLOOR,
            )
            if not (top and last_is_linear):
                output = floats_at(table[layer, AT] + 4 * first * width, count * width)
                passed = floats_at(gradient, count * width)
                for index in range(count * width):
                    passed[index] *= np.float32(output[index] > 0)
            of_weight, weight = table[layer, SPARE], table[layer, WEIGHT]
            of_bias = of_weight + 4 * width * inputs
            if table[layer, NORMED]:
                kept = table[layer, NORMED] + 4 * first * width, table[layer, FACTORS] + 4 * first
                of_norm = of_bias + 4 * width, of_bias + 8 * width
                norm_backward(gradient, kept, table[layer, SCALE], of_norm, count, width)
            add_rows(of_bias, gradient, count, width)
            for below in range(
                0 if layer == parts else layer - 1, parts if layer == parts else layer
            ):
                stride, columns = table[below, STRIDE], table[below, WIDTH]
                own = table[below, AT] + 4 * first * stride, stride
                if skips_zeros and below < parts and table[below, SPARSE]:
                    turned = room[2] + (of_weight - table[layer, SPARE]) * width, width
                    add_sparse_product(turned, own, (gradient, width), (count, columns, width))
                else:
                    sizes = width, columns, count
                    add_product((of_weight, inputs), (gradient, 1, width), own, sizes)
                if layer == parts and table[below, GRADIENT]:
                    out = table[below, GRADIENT] + 4 * first * columns, columns
                    sizes = count, columns, width
                    matmul(out, (0, 0), (gradient, width, 1), (weight, inputs), sizes, NO_FLOOR)
                of_weight, weight = of_weight + 4 * columns, weight + 4 * columns
    if skips_zeros:
        _turn_sparse(table, parts, room[2], True)


@helper
def _turn_sparse(table: np.ndarray, parts: int, turned: int, back: bool) -> None:
    """Copy the first layer's weight gradient for its sparse inputs to [input, width], or back."""
    width, inputs, first = table[parts, WIDTH], table[parts, INPUTS], 0
    own, other = floats_at(table[parts, SPARE], width * inputs), floats_at(turned, width * inputs)
    for part in range(parts):
        for column in range(first, first + table[part, WIDTH] * table[part, SPARSE]):
            for row in range(width):
                here, there = np.uint64(row * inputs + column), np.uint64(column * width + row)
                if back:
                    own[here] = other[there]
                else:
                    other[there] = own[here]
        first += table[part, WIDTH]
