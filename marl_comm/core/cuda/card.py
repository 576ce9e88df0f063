"""Every call of the CUDA driver: memory, loading a kernel, and launching it.

It works in a card's primary context, which torch, CuPy and JAX use too.
"""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from cuda.bindings import driver


class NoCardError(ValueError):
    """This machine has no such card, or no driver for it."""


def find_card(index: int = -1) -> "Card":
    """The card of this number or, for -1, the thread's current one."""
    try:
        _checked(driver.cuInit(0))
        count = _checked(driver.cuDeviceGetCount())
    except Exception:  # the bindings have their own errors for a missing library
        count = 0
    if index >= count or not count:
        has = f"only {count}" if count else "no NVIDIA GPU with a working driver"
        name = "cuda" if index < 0 else f"cuda:{index}"
        raise NoCardError(f"there is no device {name!r}: this machine has {has}; use device='cpu'")
    if index < 0:
        error, current = driver.cuCtxGetDevice()
        index = 0 if int(error) else int(current)
    return _card(index)


class Card:
    """One GPU. `with card:` makes it the thread's current one."""

    def __init__(self, index: int) -> None:
        self.index, device = index, _checked(driver.cuDeviceGet(index))
        self._context = _checked(driver.cuDevicePrimaryCtxRetain(device))
        self.name = _checked(driver.cuDeviceGetName(128, device)).partition(b"\0")[0].decode()
        major, minor = (
            getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_{part}")
            for part in ("MAJOR", "MINOR")
        )
        self.capability = tuple(
            _checked(driver.cuDeviceGetAttribute(part, device)) for part in (major, minor)
        )
        self._loaded: dict[bytes, Any] = {}

    def __enter__(self) -> None:
        _checked(driver.cuCtxPushCurrent(self._context))

    def __exit__(self, *_: object) -> None:
        driver.cuCtxPopCurrent()

    def allocate(self, size: int) -> int:
        """The address of so many bytes of zeros."""
        with self:
            error, address = driver.cuMemAlloc(size)
            if error == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
                raise MemoryError(f"the {self.name} is out of memory; use fewer worlds or runs")
            _checked((error,))
            _checked(driver.cuMemsetD8(address, 0, size))
            _checked(driver.cuCtxSynchronize())
        return int(address)

    def free(self, address: int) -> None:
        """The garbage collector may call this during a graph's capture, which must survive it."""
        relaxed = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        driver.cuCtxPushCurrent(self._context)
        _, mode = driver.cuThreadExchangeStreamCaptureMode(relaxed)
        driver.cuMemFree(address)
        if mode is not None:
            driver.cuThreadExchangeStreamCaptureMode(mode)
        driver.cuCtxPopCurrent()

    def wait(self) -> None:
        """Until every stream has finished its work."""
        with self:
            _checked(driver.cuCtxSynchronize())

    def upload(self, address: int, array: np.ndarray) -> None:
        """Copy a contiguous array to the card, after all earlier work and before any later."""
        with self:
            _checked(driver.cuCtxSynchronize())
            _checked(driver.cuMemcpyHtoD(address, array.ctypes.data, array.nbytes))
            _checked(driver.cuCtxSynchronize())

    def download(self, address: int, array: np.ndarray) -> None:
        """Fill a contiguous array from the card, after all earlier work."""
        with self:
            _checked(driver.cuCtxSynchronize())
            _checked(driver.cuMemcpyDtoH(array.ctypes.data, address, array.nbytes))

    def fill(self, address: int, byte: int, size: int, stream: int) -> None:
        """Set so many bytes, in the stream's order."""
        with self:
            _checked(driver.cuMemsetD8Async(address, byte, size, driver.CUstream(stream)))

    def load(self, cubin: bytes, name: str) -> Any:
        """The kernel of that name, which stays loaded."""
        if cubin not in self._loaded:
            with self:
                module = _checked(driver.cuModuleLoadData(cubin))
                self._loaded[cubin] = _checked(driver.cuModuleGetFunction(module, name.encode()))
        return self._loaded[cubin]


class Launch:
    """A kernel with its grid and its arguments, which are all whole numbers."""

    def __init__(
        self, card: Card, kernel: Any, blocks: int, threads: int, arguments: Sequence[int]
    ) -> None:
        self._card, self._values = card, np.array(arguments, np.int64)
        self._places = self._values.ctypes.data + 8 * np.arange(len(arguments), dtype=np.int64)
        self._grid = (kernel, blocks, 1, 1, threads, 1, 1, 0)
        self._table = self._places.ctypes.data

    def __call__(self, stream: int) -> None:
        with self._card:
            _checked(driver.cuLaunchKernel(*self._grid, driver.CUstream(stream), self._table, 0))


_card = functools.cache(Card)


def _checked(result: tuple[Any, ...]) -> Any:
    error, *values = result
    if int(error):
        raise RuntimeError(f"the GPU's driver reports {error.name}")
    return values[0] if values else None
