"""What a run needs of the machine: its device, its threads and room for its workers."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from marl_comm.baselines.config.plan import Plan
from marl_comm.baselines.config.settings import RuntimeConfig
from marl_comm.baselines.provenance.changes import UserCode, changed_code, spell_changed
from marl_comm.core.support.errors import require_extra, require_memory

_WORKER_BYTES = 300 * 2**20  # about what Python, torch and Numba take


def check_workers(plan: Plan, runtime: RuntimeConfig) -> None:
    """Refuse workers that could not start, or would not run this code."""
    if edited := changed_code(UserCode(in_memory=True).of(plan), UserCode().of(plan)):
        raise ValueError(
            f"{spell_changed(edited)} changed since this process imported it, so the workers "
            "would run other code; reload it, or start Python again"
        )
    asynchronous = plan.config.parts["update"].asynchronous
    if asynchronous or runtime.ray_address:
        require_extra("ray", "a cluster" if runtime.ray_address else f"{plan.algo} with workers")
    least = runtime.workers * len(plan.env.tasks)
    if not asynchronous and plan.config.num_envs < least:
        raise ValueError(
            f"{runtime.workers} workers share num_envs, which must then be at least {least}, "
            f"not {plan.config.num_envs}; raise it, or use fewer workers"
        )
    if runtime.ray_address is None:
        size = runtime.workers * _WORKER_BYTES
        require_memory(size, f"{runtime.workers} workers", "use fewer, or a cluster")
    else:
        from marl_comm.baselines.distributed.session import check_address

        check_address(runtime.ray_address)


def check_device(device: str) -> None:
    """Refuse a device that torch does not find here."""
    if not (found := re.fullmatch(r"cpu|cuda(?::(\d+))?", device)):
        raise ValueError(f"device must be cpu, cuda or cuda:N, not {device!r}")
    if device != "cpu" and int(found[1] or 0) >= torch.cuda.device_count():
        raise ValueError(f"torch {torch.__version__} finds no {device} device here; use cpu")


@contextmanager
def torch_threads(threads: int) -> Iterator[None]:
    """A fixed count, so that results do not depend on the machine's cores."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        yield
    finally:
        torch.set_num_threads(before)
