"""`batch_env(device="cuda")`, and its arrays in other libraries. Most of this needs a card."""

import copy
import gc
import runpy
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import marl_comm
from marl_comm import Channel
from marl_comm.core.cuda.arrays import DeviceArray
from marl_comm.core.support import errors
from marl_comm.core.teams import RandomTeam

WORLDS = 50
CHANNEL = Channel(vector=2, rounds=1, capacity=1)


def both(**keywords):
    """The same worlds on the card and on the CPU."""
    envs = [marl_comm.batch_env("spread", WORLDS, device=d, **keywords) for d in ("cuda", "cpu")]
    for env in envs:
        env.reset(seed=0)
    return envs


def assert_agree(there, here):
    for name, found in there.last.arrays().items():
        expected = here.last.arrays()[name]
        np.testing.assert_allclose(np.asarray(found), expected, rtol=0, atol=1e-5, err_msg=name)


def library(name, monkeypatch):
    """How it puts NumPy's array on the card, shares one of ours, and finds an array's address."""
    if name == "torch":
        return lambda a: torch.as_tensor(a).cuda(), torch.from_dlpack, torch.Tensor.data_ptr
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    module = pytest.importorskip(name)
    if name == "cupy":
        return module.asarray, module.from_dlpack, lambda array: array.data.ptr
    return module.numpy.asarray, module.dlpack.from_dlpack, lambda a: a.unsafe_buffer_pointer()


@pytest.mark.parametrize("name", ["torch", "cupy", "jax"])
def test_a_library_shares_our_arrays_and_gives_its_own(card, monkeypatch, name):
    to_card, share, address_of = library(name, monkeypatch)
    (there, here), team = both(channel=CHANNEL), RandomTeam(seed=0)
    for _ in range(60):
        action = team.act(here.last)
        there.step(*map(to_card, action))
        here.step(*action)
    assert_agree(there, here)
    for field, array in there.last.arrays().items():
        shared = share(array)
        assert tuple(shared.shape) == array.shape, field
        narrowed = name == "jax" and array.dtype.itemsize == 8  # to JAX's 32 bits, in a copy
        assert narrowed or not array.size or address_of(shared) == array.address, field


def test_the_cuda_array_interface_goes_both_ways(card):
    there, here = both()
    obs = torch.as_tensor(there.last.obs, device="cuda")
    moves = torch.arange(3 * WORLDS, device="cuda").view(3, WORLDS).remainder(5).to(torch.uint8).T
    interface = moves.__cuda_array_interface__ | {"version": 3}
    there.step(SimpleNamespace(__cuda_array_interface__=interface))
    np.testing.assert_allclose(obs.cpu(), here.step(moves).obs, atol=1e-5)


def test_steps_are_captured_in_a_graph(card):
    there, here = both()
    moves = torch.randint(5, (WORLDS, 1), device="cuda").expand(WORLDS, 3)
    there.step(moves)
    spare = DeviceArray.zeros(card, (8,), np.int64)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        there.step(moves, stream=torch.cuda.current_stream().cuda_stream)
        del spare
    there.max_cycles = here.max_cycles = 7
    for _ in range(30):
        graph.replay()
    there.wait()
    for _ in range(31):
        here.step(moves)
    assert_agree(there, here)


def test_resets_copies_and_states_pass_between_devices(card):
    (there, here), team = both(channel=CHANNEL), RandomTeam(seed=0)
    for env in (there, here):
        env.step(None)
        env.step(np.ones((WORLDS, 3), int), np.full((WORLDS, 3, 2), 0.5))
    there.reset(where=torch.arange(WORLDS, device="cuda") % 2 == 0)
    here.reset(where=np.arange(WORLDS) % 2 == 0)
    assert_agree(there, here)
    twin, saved = copy.deepcopy(there), there.state_dict()
    there.load_state_dict(here.state_dict())
    here.load_state_dict(saved)
    for _ in range(4):
        action = team.act(here.last)
        for env in (there, here, twin):
            env.step(*action)
    assert_agree(there, here)
    assert_agree(twin, here)
    assert len(there.scene(3).shapes) == len(here.scene(3).shapes)


def test_bad_actions_on_the_card_get_one_line(card):
    env = marl_comm.batch_env("spread", WORLDS, device="cuda")
    moves = torch.zeros(WORLDS, 3, dtype=torch.int64, device="cuda")
    with pytest.raises(ValueError, match="call reset"):
        env.step(moves)
    env.reset(seed=0)
    for action, words in [
        ((moves[1:],), "must have shape"),
        ((moves.float(),), "whole numbers"),
        ((moves + 5,), "from 0 to 4"),
        ((None,), "not be None"),
        ((moves, moves), "channel is off"),
    ]:
        with pytest.raises((ValueError, TypeError), match=words):
            env.step(*action)
    env.step(moves)
    with pytest.raises(ValueError, match="no device 'cuda:99'"):
        marl_comm.batch_env("spread", device="cuda:99")


def test_the_example_runs(card, capsys):
    runpy.run_path(str(Path(__file__).parents[3] / "examples" / "gpu_worlds.py"))
    assert -40 < float(capsys.readouterr().out.split()[-1].rstrip(".")) < -15


def test_a_missing_card_or_extra_is_named(cuda_extra, monkeypatch):
    with pytest.raises(ValueError, match=r"no device 'cuda:99'.*use device='cpu'"):
        marl_comm.batch_env("spread", device="cuda:99")
    monkeypatch.setitem(errors._EXTRAS, "cuda", ("numba_cuda_that_is_missing",))
    with pytest.raises(ImportError, match=r"pip install '.\[cuda\]'"):
        marl_comm.batch_env("spread", device="cuda")


def test_only_the_batched_core_takes_a_device():
    with pytest.raises(ValueError, match="only batch_env"):
        marl_comm.parallel_env("spread", device="cuda")


def test_a_capsule_describes_the_array_and_keeps_it_alive(cuda_extra):
    from cuda.core.utils import StridedMemoryView

    array = DeviceArray(SimpleNamespace(index=3), 4096, (5, 2), np.float32)
    view, alive = StridedMemoryView.from_dlpack(array, -1), weakref.ref(array)
    assert (view.ptr, view.shape, view.dtype, view.device_id) == (4096, (5, 2), np.float32, 3)
    assert view.is_device_accessible
    capsule = array.__dlpack__()
    del array, view
    gc.collect()
    assert alive() is not None
    del capsule
    assert alive() is None
