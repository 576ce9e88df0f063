"""The gates of `torch.nn.GRUCell` and `LSTMCell`, for one row. Every argument is an address.

`new` and `old` hold each gate's sums from the input and from the state. On the way back, they take
the gradients of those sums.
"""

from typing import Any

import numpy as np

from marl_comm.baselines.kernels.support import ONE, floats_at, helper, sigmoid
from marl_comm.core.jit.compiler import rule

KEPT = 5  # blocks of a cell's size that a row keeps for the way back
_TWO = np.float32(2)


@helper
def gru_forward(new: int, old: int, gates: int, before: int, after: int, size: int) -> None:
    """It keeps reset, update, candidate, and the state's share of the candidate."""
    both, of_new, of_old = (
        floats_at(gates, 2 * size),
        floats_at(new, 2 * size),
        floats_at(old, 2 * size),
    )
    for unit in range(2 * size):
        both[unit] = sigmoid(of_new[unit] + of_old[unit])
    of_new, of_old = floats_at(new + 8 * size, size), floats_at(old + 8 * size, size)
    reset, update, candidate, kept = _blocks(gates, size)
    state, result = floats_at(before, size), floats_at(after, size)
    for unit in range(size):  # short loops over few arrays, so that each is vectorised
        candidate[unit] = _tanh(of_new[unit] + reset[unit] * of_old[unit])
    for unit in range(size):
        kept[unit] = of_old[unit]
    for unit in range(size):
        result[unit] = candidate[unit] + update[unit] * (state[unit] - candidate[unit])


@helper
def gru_backward(
    new: int, old: int, gates: int, before: int, of_after: int, of_before: int, size: int
) -> None:
    """`of_before` gets the part of its gradient that passes through no weights."""
    reset, update, candidate, kept = _blocks(gates, size)
    of_reset, of_update, of_candidate, _ = _blocks(new, size)
    old_reset, old_update, of_kept, _ = _blocks(old, size)
    pull, state = floats_at(of_after, size), floats_at(before, size)
    direct = floats_at(of_before, size)
    for unit in range(size):
        direct[unit] = pull[unit] * update[unit]
    for unit in range(size):
        slope = ONE - candidate[unit] * candidate[unit]
        of_candidate[unit] = (pull[unit] - direct[unit]) * slope
    for unit in range(size):
        gap = state[unit] - candidate[unit]
        of_update[unit] = old_update[unit] = direct[unit] * gap * (ONE - update[unit])
    for unit in range(size):
        of_kept[unit] = of_candidate[unit] * reset[unit]
    for unit in range(size):
        of_reset[unit] = old_reset[unit] = of_kept[unit] * kept[unit] * (ONE - reset[unit])


@helper
def lstm_forward(new: int, old: int, gates: int, before: int, after: int, size: int) -> None:
    """A state is the output and then the cell. It keeps the four gates, and the cell's tanh."""
    every, of_new, of_old = (
        floats_at(gates, 4 * size),
        floats_at(new, 4 * size),
        floats_at(old, 4 * size),
    )
    for unit in range(4 * size):
        every[unit] = of_new[unit] + of_old[unit]
    admit, keep, candidate, show = _blocks(gates, size)
    for unit in range(2 * size):
        every[unit] = sigmoid(every[unit])
    for unit in range(size):
        candidate[unit] = _tanh(candidate[unit])
    for unit in range(size):
        show[unit] = sigmoid(show[unit])
    earlier, squashed = floats_at(before + 4 * size, size), floats_at(gates + 16 * size, size)
    output, cell = floats_at(after, size), floats_at(after + 4 * size, size)
    for unit in range(size):
        cell[unit] = keep[unit] * earlier[unit] + admit[unit] * candidate[unit]
    for unit in range(size):
        squashed[unit] = _tanh(cell[unit])
    for unit in range(size):
        output[unit] = show[unit] * squashed[unit]


@helper
def lstm_backward(
    new: int, old: int, gates: int, before: int, of_after: int, of_before: int, size: int
) -> None:
    """As `gru_backward`."""
    admit, keep, candidate, show = _blocks(gates, size)
    of_admit, of_keep, of_candidate, of_show = _blocks(new, size)
    earlier, squashed = floats_at(before + 4 * size, size), floats_at(gates + 16 * size, size)
    of_output, from_later = floats_at(of_after, size), floats_at(of_after + 4 * size, size)
    direct, of_cell = floats_at(of_before, size), floats_at(of_before + 4 * size, size)
    for unit in range(size):
        slope = show[unit] * (ONE - squashed[unit] * squashed[unit])
        of_cell[unit] = from_later[unit] + of_output[unit] * slope
    for unit in range(size):
        of_show[unit] = of_output[unit] * squashed[unit] * show[unit] * (ONE - show[unit])
    for unit in range(size):
        of_admit[unit] = of_cell[unit] * candidate[unit] * admit[unit] * (ONE - admit[unit])
    for unit in range(size):
        of_keep[unit] = of_cell[unit] * earlier[unit] * keep[unit] * (ONE - keep[unit])
    for unit in range(size):
        of_candidate[unit] = of_cell[unit] * admit[unit] * (ONE - candidate[unit] * candidate[unit])
    for unit in range(size):
        of_cell[unit] *= keep[unit]
    for unit in range(size):
        direct[unit] = 0
    of_new, of_old = floats_at(new, 4 * size), floats_at(old, 4 * size)
    for unit in range(4 * size):
        of_old[unit] = of_new[unit]


@rule
def _tanh(value: Any) -> Any:
    return _TWO * sigmoid(_TWO * value) - ONE


@rule
def _blocks(at: int, size: int) -> Any:
    first, second = floats_at(at, size), floats_at(at + 4 * size, size)
    return first, second, floats_at(at + 8 * size, size), floats_at(at + 12 * size, size)
