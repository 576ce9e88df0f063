"""Taking in another library's array from the card, whatever its dtype and strides."""

import functools
import math
from typing import Any

import numpy as np
from cuda.core.utils import StridedMemoryView

from marl_comm.core.cuda.arrays import DeviceArray
from marl_comm.core.cuda.card import Card, Launch
from marl_comm.core.cuda.compiling import compile_gather
from marl_comm.core.jit.actions import ActionValidator

_THREADS, _AXES = 256, 4
_DEFAULT_STREAM = 1  # as DLPack names it


def gather(given: Any, target: DeviceArray, validator: ActionValidator, stream: int) -> Any:
    """Copy `given` in the stream's order. Keep the result until that is done."""
    if hasattr(given, "detach"):  # torch's, perhaps with a gradient or of 16 bits
        given = given.detach().float() if given.is_floating_point() else given
    view = StridedMemoryView.from_any_interface(given, stream or _DEFAULT_STREAM)
    validator.require_fit(view.shape, view.dtype)
    if view.dtype.kind == "f" and view.dtype.itemsize < 4:
        raise TypeError(f"actions on a GPU must be float32 or float64, not {view.dtype}")
    if view.device_id != target.card.index:
        raise ValueError(
            f"the actions are on cuda:{view.device_id}, and the worlds on "
            f"cuda:{target.card.index}; move them there"
        )
    if view.ptr != target.address:
        shape, lacking = target.shape, _AXES - target.ndim
        strides = view.strides or [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        arguments = [view.ptr, target.address, target.size, *[1] * lacking, *shape]
        arguments += [*[0] * lacking, *strides]
        kernel = _kernel(target.card, view.dtype, target.dtype)
        Launch(target.card, kernel, math.ceil(target.size / _THREADS), _THREADS, arguments)(stream)
    return view


@functools.cache
def _kernel(card: Card, given: np.dtype, wanted: np.dtype) -> Any:
    name, cubin = compile_gather(given, wanted, card.capability)
    return card.load(cubin, name)
