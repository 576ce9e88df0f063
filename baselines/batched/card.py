"""All that only a GPU can check: compiling an iteration's pieces, capturing it and replaying it."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from marl_comm.baselines.batched.program import Batched


def compiled(piece: Batched, args: Sequence[Tensor]) -> Batched:
    """With its small operations fused."""
    from torch.fx.experimental.proxy_tensor import make_fx  # a second to import

    return torch.compile(make_fx(piece, tracing_mode="fake")(*args), dynamic=False, fullgraph=True)


def stream_of(device: torch.device) -> int:
    """The one that torch is working on, or capturing."""
    return torch.cuda.current_stream(device).cuda_stream if device.type == "cuda" else 0


def captured(iterate: Callable[[], None], device: torch.device) -> Callable[[], None]:
    """A function that launches all of `iterate` at once. This calls `iterate`, to warm it up."""
    if device.type != "cuda":
        return iterate
    graph, side = torch.cuda.CUDAGraph(), torch.cuda.Stream(device)
    with torch.cuda.device(device), _tensor_cores():
        torch.cuda.synchronize()
        with torch.cuda.stream(side):
            iterate()
        with torch.cuda.graph(graph, stream=side):
            iterate()
    return graph.replay


def staging(like: Tensor, runs: int, device: torch.device) -> Tensor:
    """Room on the host for such a tensor of each run, from which the device copies quickly."""
    return torch.zeros(runs, *like.shape, dtype=like.dtype, pin_memory=device.type == "cuda")


def shared(array: Any, runs: int, device: torch.device) -> Tensor:
    """An array of `JoinedWorlds`, as [run, env, ...]."""
    shape = runs, array.shape[0] // runs, *array.shape[1:]
    return torch.from_dlpack(array).view(shape) if array.size else torch.empty(shape, device=device)


def release(device: torch.device) -> None:
    """Give back the memory of batches that are gone."""
    if device.type == "cuda" and torch.cuda.is_initialized():
        torch.cuda.empty_cache()


@contextmanager
def _tensor_cores() -> Iterator[None]:
    """Products of matrices in TF32, which keeps ten bits of each factor, and sums in float32."""
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision("high")
    try:
        yield
    finally:
        torch.set_float32_matmul_precision(before)
