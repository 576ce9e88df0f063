"""The kernels as machine code, from the cache if they are there. No card is needed."""

import numpy as np

from marl_comm.core.batch import BatchEnv
from marl_comm.core.cuda.body import body_of, run_arrays, world_arrays
from marl_comm.core.cuda.cache import Compiled, cached
from marl_comm.core.cuda.layout import Layout, lay_out
from marl_comm.core.support.task_errors import place_of

COMMON_CARD = (8, 0)  # the compute capability to compile for, where there is no card to ask


def layout_of(env: BatchEnv) -> Layout:
    """The layout of its kernel."""
    return lay_out(world_arrays(env), run_arrays(env), env.channel.on)


def compile_step(env: BatchEnv, capability: tuple[int, ...] = COMMON_CARD) -> Compiled:
    """The kernel that steps worlds like these. A rule that cannot compile raises `TaskError`."""
    body, layout, name = body_of(env), layout_of(env), env.spec.name

    def compile_it() -> Compiled:
        from marl_comm.core.cuda import kernels, porting  # which take seconds to import

        try:
            return porting.compile_kernel(
                lambda: kernels.step_kernel(porting.ported(body), layout), capability
            )
        except porting.BackEndError as error:
            cause = f"some rule of {name} cannot be compiled for a GPU: {error}"
            raise place_of(env.task.rules.step).error(cause, porting.FIX) from error

    return cached(compile_it, name, body, layout, capability)


def compile_gather(
    given: np.dtype, wanted: np.dtype, capability: tuple[int, ...] = COMMON_CARD
) -> Compiled:
    """The kernel that copies an array of one dtype, with any strides, into one of another."""

    def compile_it() -> Compiled:
        from marl_comm.core.cuda import kernels, porting

        return porting.compile_kernel(lambda: kernels.gather_kernel(given, wanted), capability)

    return cached(compile_it, f"a copy of {given}", given, wanted, capability)
