"""The kernel's addressing and its copies to shared memory, run thread after thread on the CPU."""

import copy
import ctypes

import numba
import numpy as np
import pytest

import marl_comm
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
    def run(blocks, addresses, table, _, count, each):
        for first in range(0, blocks * width, width):
            for lane in range(THREADS):
                stage_in(addresses, first, lane)
            for lane in range(min(width, count - first)):
                play(addresses, first + lane, lane, table + (first + lane) // each * row)
            for lane in range(THREADS):
                stage_out(addresses, first, lane)

    return lambda card, kernel, blocks, threads, given: (
        lambda stream: run(blocks, tuple(given[:-4]), *given[-4:])
    )


@pytest.mark.slow
@pytest.mark.parametrize("task", ["spread", "junction_medium"])  # staged whole, and in part
def test_blocks_of_threads_play_as_the_cpu_does(cuda_extra, monkeypatch, task):
    from marl_comm.core.cuda import kernels, on_card

    envs = [marl_comm.batch_env(task, 21, max_cycles=4 + run) for run in range(3)]
    for seed, env in enumerate(envs):
        env.reset(seed)
    twins, team, card = copy.deepcopy(envs), RandomTeam(seed=0), HostCard()
    monkeypatch.setattr(kernels, "intrinsic", numba.extending.intrinsic)
    monkeypatch.setattr(kernels, "call_catching", call_on_cpu)
    monkeypatch.setattr(on_card, "find_card", lambda _: card)
    monkeypatch.setattr(on_card, "compile_step", lambda *_: ("", b""))
    monkeypatch.setattr(on_card, "Launch", launch_on_cpu(kernels, envs[0]))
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
