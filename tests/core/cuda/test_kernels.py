"""The kernels' addressing and their copies, run thread after thread on the CPU."""

import copy
import ctypes
from types import SimpleNamespace

import numba
import numpy as np
import pytest

import marl_comm
from marl_comm import Channel
from marl_comm.core.cuda.arrays import DeviceArray
from marl_comm.core.cuda.body import body_of
from marl_comm.core.cuda.compiling import layout_of
from marl_comm.core.cuda.joined import JoinedWorlds
from marl_comm.core.cuda.layout import THREADS, WORD
from marl_comm.core.teams import RandomTeam

GUARD = 64  # bytes on each side of an allocation, which nothing may write


class HostCard:
    """Stands for a card, with the host's memory."""

    index, capability = 0, (9, 0)

    def __init__(self):
        self.allocations = []

    def allocate(self, size):
        self.allocations.append(memory := np.full(size + 2 * GUARD, 7, np.uint8))
        memory[GUARD:-GUARD] = 0
        return memory.ctypes.data + GUARD

    def free(self, address):
        pass

    def upload(self, address, array):
        ctypes.memmove(address, array.ctypes.data, array.nbytes)

    def download(self, address, array):
        ctypes.memmove(array.ctypes.data, address, array.nbytes)

    def fill(self, address, byte, size, stream):
        ctypes.memset(address, byte, size)

    def wait(self):
        pass

    def load(self, cubin, name):
        pass


def call_on_cpu(body, kinds, _):
    compiled = numba.njit(numba.int64(*kinds))(body).overloads[kinds]

    def emit(context, builder, arguments):
        context.add_linking_libs([compiled.library])
        return context.call_internal(builder, compiled.fndesc, compiled.signature, arguments)

    return emit


def launch_on_cpu(kernels, env):
    """In place of `Launch`. Each loop over the lanes ends where the kernel has a barrier."""
    layout = layout_of(env)
    stage_in, stage_out = (kernels._build_copy(layout, inward) for inward in (True, False))
    play, width = kernels._build_play(body_of(env), layout), layout.worlds
    row = 2 * WORD * len(layout.constants)

    @numba.njit
    def run_blocks(blocks, addresses, table, troubles, count, each):
        for first in range(0, blocks * width, width):
            for lane in range(THREADS):
                stage_in(addresses, first, lane)
            for world in range(first, min(first + width, count)):
                run = world // each
                troubles[run] |= play(addresses, world, world - first, table + run * row)
            for lane in range(THREADS):
                stage_out(addresses, first, lane)

    def launch(card, kernel, blocks, threads, arguments):
        *addresses, table, trouble, count, each = arguments
        troubles = np.ctypeslib.as_array((ctypes.c_int64 * (count // each)).from_address(trouble))
        return lambda stream: run_blocks(blocks, tuple(addresses), table, troubles, count, each)

    return launch


def gather_on_cpu(kernels, given, wanted):
    """In place of the kernel that `intake` loads: a launch of it as plain Python."""
    gather, _ = kernels.gather_kernel(given, wanted)

    def launch(blocks, threads, arguments):
        for block, thread in np.ndindex(blocks, threads):
            place = {"blockIdx": block, "blockDim": threads, "threadIdx": thread}
            vars(kernels.cuda).update({name: SimpleNamespace(x=x) for name, x in place.items()})
            gather(*arguments[:3], arguments[3:7], arguments[7:])

    return launch


@pytest.fixture
def stand_in(cuda_extra, monkeypatch):
    """Makes the CPU stand in for a card, for worlds like those of an environment."""
    from marl_comm.core.cuda import intake, kernels, on_card

    def pointer(dtype):
        kind = ctypes.POINTER(np.ctypeslib.as_ctypes_type(dtype))
        return lambda address: ctypes.cast(int(address), kind)

    def begin(env):
        card = HostCard()
        for module, name, value in [
            (kernels, "intrinsic", numba.extending.intrinsic),
            (kernels, "call_catching", call_on_cpu),
            (kernels, "cuda", SimpleNamespace()),
            (kernels, "_build_pointer", pointer),
            (on_card, "find_card", lambda _: card),
            (on_card, "compile_step", lambda *_: ("", b"")),
            (intake, "_kernel", lambda _, *kinds: gather_on_cpu(kernels, *kinds)),
            (intake, "Launch", lambda _, launch, *grid: lambda stream: launch(*grid)),
        ]:
            monkeypatch.setattr(module, name, value)
        monkeypatch.setattr(on_card, "Launch", launch_on_cpu(kernels, env))
        return card

    return begin


@pytest.mark.slow
def test_the_environment_takes_arrays_from_both_sides_and_passes_its_state_on(stand_in):
    settings = {"channel": Channel(vector=2, rounds=1, capacity=1), "max_cycles": 3}
    here, team = marl_comm.batch_env("spread", 5, **settings), RandomTeam(seed=0)
    card = stand_in(here)
    there = marl_comm.batch_env("spread", 5, device="cuda", **settings)

    def on_card(values):
        array = DeviceArray.zeros(card, values.shape, values.dtype)
        array[...] = values
        return array

    for env in (there, here):
        env.reset(seed=0)
        env.step(None)
    for call in range(13):
        moves, *rest = team.act(here.last)
        action = (moves.astype(np.int32), *rest)
        there.step(*(map(on_card, action) if call % 3 else action))
        here.step(*action)
    for env in (there, here):
        env.max_cycles = 2
        env.reset(where=np.arange(5) < 2)
    there = copy.deepcopy(there)
    for env in (there, here):
        env.step(None)
        env.step(moves)
    for name, array in there.last.arrays().items():
        assert np.array_equal(array, here.last.arrays()[name]), name
    assert np.array_equal(there.state_dict()["worlds"], here.state_dict()["worlds"])
    with pytest.raises(TypeError, match="moves must be whole"):
        there.step(on_card(0.5 * moves))
    there.step(None)
    with pytest.raises(ValueError, match="moves must be from 0 to 4"):
        there.step(None)


@pytest.mark.slow
def test_an_array_is_gathered_whatever_its_strides(stand_in):
    from marl_comm.core.cuda import kernels

    stand_in(marl_comm.batch_env("spread"))
    given = np.arange(240, dtype=np.int16).reshape(2, 4, 5, 6).transpose(2, 0, 3, 1)[::-2, :, 1:]
    found = np.zeros(given.shape, np.int64)
    arguments = [given.ctypes.data, found.ctypes.data, found.size, *given.shape]
    arguments += [stride // given.itemsize for stride in given.strides]
    gather_on_cpu(kernels, given.dtype, found.dtype)(2, 64, arguments)
    assert np.array_equal(found, given)


@pytest.mark.slow
@pytest.mark.parametrize("task", ["spread", "junction_medium"])  # staged whole, and in part
def test_blocks_of_threads_play_as_the_cpu_does(stand_in, task):
    envs = [marl_comm.batch_env(task, 21, max_cycles=4 + run) for run in range(3)]
    for seed, env in enumerate(envs):
        env.reset(seed)
    twins, team, card = copy.deepcopy(envs), RandomTeam(seed=0), stand_in(envs[0])
    worlds = JoinedWorlds(envs, "cuda")
    for _ in range(15):
        actions = [team.act(twin.last) for twin in twins]
        worlds.moves[...] = np.concatenate([moves for moves, _ in actions])
        if worlds.messages is not None:
            worlds.messages[...] = np.concatenate([messages for _, messages in actions])
        worlds.step()
        for twin, action in zip(twins, actions, strict=True):
            twin.step(*action)
    worlds.write_back()
    for env, twin in zip(envs, twins, strict=True):
        for name, array in twin.arrays().items():
            assert np.array_equal(env.arrays()[name], array), name
    assert all(
        (memory[:GUARD] == 7).all() and (memory[-GUARD:] == 7).all() for memory in card.allocations
    )
