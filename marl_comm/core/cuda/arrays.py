"""An array on a card, which torch, CuPy and JAX can all take without a copy."""

import ctypes
import math
import weakref
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from marl_comm.core.cuda.card import Card

_DL_CUDA, _DL_CUDA_MANAGED = 2, 13  # DLPack's numbers for kinds of device
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class DeviceArray:
    """Contiguous memory on a card, which does no arithmetic of its own.

    Share it with `torch.from_dlpack`, `cupy.from_dlpack` or `jax.dlpack.from_dlpack`, or through
    `__cuda_array_interface__`. `np.asarray` copies it to the host, and `array[...] =` from there.
    """

    def __init__(
        self, card: "Card", address: int, shape: tuple[int, ...], dtype: Any, base: Any = None
    ) -> None:
        self.card, self.address, self._base = card, address, base
        self.shape, self.dtype = tuple(shape), np.dtype(dtype)
        self.ndim, self.size = len(shape), math.prod(shape)
        self.nbytes = self.size * self.dtype.itemsize

    @classmethod
    def zeros(
        cls, card: "Card", shape: tuple[int, ...], dtype: Any, spare_rows: int = 0
    ) -> "DeviceArray":
        """A new array, which is freed when nobody shares it any longer."""
        size = (shape[0] + spare_rows) * math.prod(shape[1:]) * np.dtype(dtype).itemsize
        array = cls(card, card.allocate(max(size, 1)), shape, dtype)
        weakref.finalize(array, card.free, array.address).atexit = False
        return array

    def reshape(self, *shape: int) -> "DeviceArray":
        """The same memory in another shape."""
        if math.prod(shape) != self.size or min(shape, default=0) < 0:
            raise ValueError(f"an array of shape {self.shape} cannot take the shape {shape}")
        return DeviceArray(self.card, self.address, shape, self.dtype, self)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, cuda:{self.card.index})"

    def __bool__(self) -> bool:
        return bool(np.asarray(self))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("an array on a GPU reaches NumPy only as a copy")
        array = np.empty(self.shape, self.dtype)
        if self.size:
            self.card.download(self.address, array)
        return array if dtype is None else array.astype(dtype)

    def __getitem__(self, _: object) -> None:
        raise TypeError("a DeviceArray cannot be indexed; pass it to torch.from_dlpack first")

    def __setitem__(self, index: object, values: Any) -> None:
        if index is not Ellipsis:
            raise TypeError("a DeviceArray is written only whole, as in array[...] = values")
        array = np.ascontiguousarray(np.broadcast_to(values, self.shape), self.dtype)
        if self.size:
            self.card.upload(self.address, array)

    def __reduce__(self) -> Any:
        raise TypeError("a DeviceArray cannot be copied or pickled; keep np.asarray(array) instead")

    @property
    def __cuda_array_interface__(self) -> dict[str, Any]:
        return self._interface(self.address if self.size else 0)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DL_CUDA, self.card.index

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: Any = None,
        dl_device: Any = None,
        copy: bool | None = None,
    ) -> Any:
        """NumPy makes the capsule, which keeps this array alive, and we correct its device.

        There is nothing for `stream` to wait for, unless the caller has stepped on a stream of
        their own choice, and then the order is theirs to keep.
        """
        if copy or tuple(dl_device or self.__dlpack_device__()) != self.__dlpack_device__():
            raise BufferError("a DeviceArray is shared only where it is, and without a copy")
        holder = SimpleNamespace(__array_interface__=self._interface(self.address), array=self)
        capsule = np.asarray(holder).__dlpack__()  # which never reads the memory
        tensor = _capsule_pointer(capsule, b"dltensor")
        device = (ctypes.c_int32 * 2).from_address(tensor + ctypes.sizeof(ctypes.c_void_p))
        device[0], device[1] = self.__dlpack_device__()
        return capsule

    def _interface(self, address: int) -> dict[str, Any]:
        layout = {"shape": self.shape, "typestr": self.dtype.str, "strides": None}
        return layout | {"data": (address, False), "version": 3}


def is_on_card(array: Any) -> bool:
    """Whether this is some library's array in a card's memory."""
    if hasattr(array, "__dlpack_device__"):
        return array.__dlpack_device__()[0] in (_DL_CUDA, _DL_CUDA_MANAGED)
    return hasattr(array, "__cuda_array_interface__")
