"""A stack of linear layers, norms and ReLUs in one pass, over tiles that stay in the cache."""

import functools
from collections.abc import Sequence
from itertools import accumulate, islice
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from marl_comm.baselines.kernels.gradient import shift_to_gradients
from marl_comm.baselines.kernels.matmul import NO_FLOOR, add_product, add_rows, matmul, transpose
from marl_comm.baselines.kernels.norm import norm_backward, norm_forward
from marl_comm.baselines.kernels.plain import (
    NORM_EPSILON,
    direct_apply,
    is_backward_supported,
    torch_gradients,
)
from marl_comm.baselines.kernels.sparse import add_sparse_product, is_sparse, sparse_matmul
from marl_comm.baselines.kernels.support import (
    LINE,
    as_rows,
    first_aligned,
    floats_at,
    helper,
    kernel,
    tensor_in,
)
from marl_comm.baselines.kernels.vectors import dot_products
from marl_comm.core.jit.compiler import rule

MAX_WIDTH = 512  # past this, weights leave the cache and BLAS is the faster
_TILE = 96
_LEAST_SPARSE_ROWS = 192  # of a pass backward, to repay turning a gradient there and back
_LEAST_SPARSE_WIDTH = 24  # of a first layer; for a narrower one, finding the zeros costs more
_address, _shape = Tensor.data_ptr, attrgetter("shape")
_FEW_ROWS = 2  # for which turning the weights would take longer than the products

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
    outputs: int = 1,
) -> tuple[Tensor, ...]:
    """The `outputs` of the last one or two layers.

    `parts` [..., column] are the inputs, as if side by side. `weights` has each layer's weight and
    bias, and `norms` the same for a layer norm after each of the first layers. Each layer ends in a
    ReLU, but for the last if `last_is_linear`.
    """
    if torch.is_grad_enabled():
        layout = len(parts), len(parts) + len(weights), last_is_linear, outputs
        return _apply(layout, *parts, *weights, *norms)
    return StackCall(parts, weights, last_is_linear, norms).forward(outputs, keeps=False)


def _by_torch(layout: tuple[int, int, bool, int], *tensors: Tensor) -> list[Tensor]:
    first, stop, last_is_linear, wanted = layout
    outputs = [torch.cat(tensors[:first], -1)]
    for at in range(first, stop, 2):
        sums = F.linear(outputs[-1], *tensors[at : at + 2])
        if norm := tensors[stop + at - first :][:2]:
            sums = F.layer_norm(sums, sums.shape[-1:], norm[0], norm[1], NORM_EPSILON)
        outputs.append(sums if last_is_linear and at == stop - 2 else sums.relu())
    return outputs[-wanted:]


class _Layout(NamedTuple):
    """What follows from the sizes of a stack alone."""

    table: np.ndarray
    widths: list[int]  # of the layers
    starts: list[int]  # the columns before each layer's output, and then those of all the room
    weights: int  # the numbers of all layers' weights, with room to align them
    gradients: list[tuple[int, int, torch.Size]]  # each weight's start, stop and shape
    spans: np.ndarray  # [weight, 2]: the same starts and stops


@functools.lru_cache(maxsize=1024)
def _layout(parts: tuple[int, ...], shapes: tuple[torch.Size, ...], norms: int) -> _Layout:
    layers = len(shapes) // 2 - norms
    table, inputs, size = np.zeros((len(parts) + layers, 12), np.int64), sum(parts), 0
    table[: len(parts), WIDTH] = parts
    of_layers, of_norms = list[Any](), list[Any]()
    for index, row in enumerate(table[len(parts) :]):
        (width, expected), bias = shapes[2 * index : 2 * index + 2]
        norm = shapes[2 * (layers + index) :][:2]
        if inputs != expected:
            raise RuntimeError(f"a layer for {expected} inputs was given {inputs}")
        if any(shape != (width,) for shape in (bias, *norm)):
            raise RuntimeError(f"a layer of {width} has a bias or a norm of another size")
        row[[WIDTH, STRIDE, INPUTS, SPARE]] = width, width, inputs, 4 * size
        # The gradients of its weight and bias, and then of its norm's scale and shift.
        edges = [size, *(size + width * (inputs + more) for more in range(4))]
        each = zip(edges, edges[1:], (shapes[2 * index], bias, *norm), strict=False)
        of_layers += islice(each, 2)
        of_norms += each
        inputs, size = width, edges[-1] + -edges[-1] % LINE
    widths = table[len(parts) :, WIDTH].tolist()
    starts = [0, *accumulate(widths), sum(widths) + sum(widths[:norms]) + norms]
    spans = np.array([own[:2] for own in of_layers + of_norms])
    return _Layout(table, widths, starts, size, of_layers + of_norms, spans)


class StackCall:
    """One pass forward, and what its pass backward needs."""

    def __init__(
        self,
        parts: Sequence[Tensor],
        weights: Sequence[Tensor],
        linear: bool,
        norms: Sequence[Tensor] = (),
    ) -> None:
        self._leading, self._linear, self._norms = parts[0].shape[:-1], linear, len(norms) // 2
        self._parts, widths, tensors = [], [], (*weights, *norms)
        given: list[int] = []
        for part in parts:
            if (shape := part.shape)[:-1] != self._leading:
                raise RuntimeError("inputs that lie side by side need the same leading axes")
            part, stride = as_rows(part)
            self._parts.append(part)  # which may be a copy
            widths.append(shape[-1])
            given += part.data_ptr(), stride
        self.rows, self._given = self._leading.numel(), np.array([*given, *map(_address, tensors)])
        self._layout = _layout(tuple(widths), tuple(map(_shape, tensors)), self._norms)

    def forward(self, outputs: int = 1, keeps: bool = True) -> tuple[Tensor, ...]:
        """Of the last layers. Unless it `keeps` what `backward` needs, norms work in place."""
        layout, rows = self._layout, self.rows + -self.rows % LINE
        room = self._room = np.empty(rows * layout.starts[-1] + layout.weights + LINE, np.float32)
        table = self._table = layout.table.copy()
        sizes = len(self._parts), self._norms, self.rows, rows
        first = _forward_kernel(table, self._given, room, sizes, self._linear, keeps)
        last = zip(layout.widths[-outputs:], layout.starts[-2 - outputs :], strict=False)
        shape = self._leading
        return tuple([tensor_in(room, first + rows * at, (*shape, width)) for width, at in last])

    def begin_backward(self, given: Sequence[Tensor | None], needed: Sequence[bool]) -> list[Any]:
        """The gradients of the inputs, which `backward` fills from those of `forward`."""
        layout, table = self._layout, self._table.copy()
        arrays = [
            np.empty(part.shape, np.float32) if need else None
            for part, need in zip(self._parts, needed, strict=False)
        ]
        gradients: list[Any] = [None if own is None else torch.from_numpy(own) for own in arrays]
        given = [None if part is None else part.contiguous() for part in given]
        ends = [*gradients, *[None] * (len(layout.widths) - len(given)), *given]
        addresses = np.array([0 if part is None else part.data_ptr() for part in ends])
        sums = np.zeros(layout.weights + LINE, np.float32)
        tiles = np.empty(2 * _TILE * max(layout.widths) + LINE, np.float32)
        first, *room = _bind_gradients(table, layout.table, addresses, sums, tiles)
        self._held, self._sums = (given, arrays, tiles), sums[first:]  # the table points at them
        self._back = table, len(self._parts), self._linear, tuple(room)
        return gradients

    def weight_gradients(self) -> list[Tensor | None]:
        """After `backward`."""
        each = self._layout.gradients
        return [torch.from_numpy(self._sums[start:stop].reshape(s)) for start, stop, s in each]

    def add_weight_gradients(self, shift: int) -> None:
        """The same, added to the numbers so many bytes after each weight."""
        _add_kernel(self._sums, self._layout.spans, self._given[2 * len(self._parts) :], shift)

    def backward(self, first: int, stop: int) -> None:
        """Through these rows."""
        _backward_kernel(*self._back, (first, stop))


class _DenseStack(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, layout: tuple[int, int, bool, int], *tensors: Tensor
    ) -> tuple[Tensor, ...]:
        first, stop, last_is_linear, wanted = ctx.layout = layout
        ctx.call = StackCall(tensors[:first], tensors[first:stop], last_is_linear, tensors[stop:])
        ctx.addresses = [*map(_address, tensors)]
        outputs = ctx.call.forward(wanted)
        ctx.save_for_backward(*tensors, *outputs[: wanted - last_is_linear])
        ctx.set_materialize_grads(False)
        return outputs

    @staticmethod
    def backward(ctx: Any, *given: Tensor | None) -> tuple[Tensor | None, ...]:
        tensors, needed = ctx.saved_tensors[: len(ctx.addresses)], ctx.needs_input_grad[1:]
        # Checkpointing, or a new `.data`, can have moved what the table points at.
        if not is_backward_supported(given) or [*map(_address, tensors)] != ctx.addresses:
            compute = functools.partial(_by_torch, ctx.layout)
            return None, *torch_gradients(compute, tensors, needed, given)
        gradients = ctx.call.begin_backward(given, needed)
        ctx.call.backward(0, ctx.call.rows)
        first = ctx.layout[0]
        if (shift := shift_to_gradients(tensors[first:], ctx.addresses[first:])) is not None:
            ctx.call.add_weight_gradients(shift)
            return None, *gradients, *[None] * (len(tensors) - first)
        gradients += ctx.call.weight_gradients()
        if given[-1] is None:  # the last layer had no part in the loss
            gradients[ctx.layout[1] - 2 : ctx.layout[1]] = None, None
        return None, *gradients


_apply = direct_apply(_DenseStack)


@kernel
def _add_kernel(sums: np.ndarray, spans: np.ndarray, weights: np.ndarray, shift: int) -> None:
    for index in range(len(spans)):
        own = sums[spans[index, 0] : spans[index, 1]]
        total = floats_at(weights[index] + shift, len(own))
        for at in range(len(own)):
            total[at] += own[at]


@rule
def _bind(table: np.ndarray, given: np.ndarray, free: Any, sizes: Any, keeps: bool) -> None:
    """Enter the addresses that were `given`, and share out the room from `free` on."""
    parts, norms, _, rows = sizes
    for row in range(parts):
        table[row, AT], table[row, STRIDE] = given[2 * row], given[2 * row + 1]
    for row in range(parts, len(table)):
        table[row, WEIGHT], table[row, BIAS] = given[2 * row], given[2 * row + 1]
        table[row, AT] = free
        free += 4 * rows * table[row, WIDTH]
    for row in range(parts, parts + norms):
        at = 2 * (len(table) + row - parts)
        table[row, SCALE], table[row, SHIFT], table[row, FACTORS] = given[at], given[at + 1], free
        table[row, NORMED] = free + 4 * rows if keeps else table[row, AT]
        free += 4 * rows * (1 + table[row, WIDTH])
    for row in range(parts, len(table)):
        table[row, SPARE] += free


@kernel
def _bind_gradients(
    table: np.ndarray, layout: np.ndarray, given: np.ndarray, sums: np.ndarray, tiles: np.ndarray
) -> tuple[Any, ...]:
    """Returns the first number of `sums` that is used, and the `room` of the pass backward."""
    first, turned = first_aligned(sums), 0
    for row in range(len(table)):
        table[row, GRADIENT] = given[row]
        if layout[row, INPUTS]:
            turned = turned or table[row, SPARE]
            table[row, SPARE] = np.int64(sums.ctypes.data) + 4 * first + layout[row, SPARE]
    tile = np.int64(tiles.ctypes.data) + 4 * first_aligned(tiles)
    return first, tile, tile + 2 * (len(tiles) - LINE), turned


@kernel
def _forward_kernel(
    table: np.ndarray, addresses: Any, room: Any, sizes: Any, last_is_linear: bool, keeps: bool
) -> int:
    """Returns the first number of `room` that is used."""
    parts, rows, shift = sizes[0], sizes[2], first_aligned(room)
    _bind(table, addresses, np.int64(room.ctypes.data) + 4 * shift, sizes, keeps)
    few = rows <= _FEW_ROWS and not keeps
    wide = table[parts, WIDTH] >= _LEAST_SPARSE_WIDTH and not few
    for layer in range(parts, 0 if few else len(table)):
        width, inputs = table[layer, WIDTH], table[layer, INPUTS]
        transpose(table[layer, SPARE], table[layer, WEIGHT], inputs, width)
    for part in range(parts):
        own = table[part, AT], table[part, STRIDE]
        table[part, SPARSE] = wide and is_sparse(own, rows, table[part, WIDTH])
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
                if few:
                    weight = table[layer, WEIGHT] + (turned - table[layer, SPARE]) // width
                    right = weight, table[layer, INPUTS]
                    dot_products(out, start, given, right, (count, width, depth), floor)
                elif below < parts and table[below, SPARSE]:
                    sparse_matmul(out, start, given, (turned, width), (count, width, depth), floor)
                else:
                    matmul(out, start, given, (turned, width), (count, width, depth), floor)
                start, turned = out, turned + 4 * depth * width
            if normed:
                kept = normed + skip, table[layer, FACTORS] + 4 * first
                weights = table[layer, SCALE], table[layer, SHIFT]
                norm_forward(table[layer, AT] + skip, kept, weights, count, width)
    return shift


@kernel
def _backward_kernel(
    table: np.ndarray, parts: int, last_is_linear: bool, room: tuple[int, int, int], rows: Any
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
