"""Compiling a user's rules for a card: what works, what is refused, and the cache."""

import inspect
import math

import numba
import numpy as np
import pytest

from marl_comm.core.batch import BatchEnv
from marl_comm.core.cuda import cache
from marl_comm.core.cuda.compiling import compile_gather, compile_step
from marl_comm.core.cuda.joined import JoinedWorlds
from marl_comm.envs import registry
from marl_comm.tasks import Rules, Task, TaskError, rule, uniform
from marl_comm.testing import check_task

pytestmark = pytest.mark.usefixtures("cuda_extra")
SCALE = 2.0


@rule
def reset(world, params):
    world.x = uniform(world.rng, -3.0, 3.0)


@rule
def step(world, params, moves, reward):
    if moves[0] == 1 and world.t == 29:
        raise ValueError("not now")
    world.x = uniform(world.rng, -3.0, 3.0)
    return False


@rule
def observe(world, params, sight):
    sight.views[0, 0] = SCALE * world.x


@numba.njit
def row_of(table, index):
    return table[index]


@rule
def observe_with_numpy(world, params, sight):
    x, view, whole = world.x, row_of(sight.views, 0), math.floor(world.x)
    reals = (
        *(np.floor(x), np.ceil(x), np.trunc(x), np.rint(x), np.sign(x), np.abs(x), np.fabs(x)),
        *(np.sqrt(x + 3), np.cbrt(x), np.exp(x), np.exp2(x), np.expm1(x), np.log1p(x + 3)),
        *(np.square(x), np.negative(x), np.power(x + 3, x), np.mod(x, 2.0), np.fmod(x, 2.0)),
        *(np.floor_divide(x, 0.7), np.copysign(1.0, x), np.reciprocal(x + 4), np.add(x, 1)),
        *(np.tanh(x), np.hypot(x, 1.0), np.minimum(x, 0.0), np.logaddexp(x, 1.0), np.round(x)),
    )
    for place in range(len(reals)):
        view[place] = reals[place]
    view[-1] = np.sign(whole) + 2 * np.abs(whole) + np.mod(whole, 3) + np.power(whole, 2)
    view[-2] = np.sqrt(np.float32(x + 3)) + np.isfinite(x) + np.isinf(x) + np.signbit(x)
    view[-3] = params.table[math.ceil(x) + 3] + round(x)
    world.notes[:] = params.table[:2]
    world.notes[1:] = x
    view[-4] = world.notes.sum() + world.notes.max() + world.notes.argmin()
    view[-5] = world.notes.reshape(2, 1)[1, 0]
    view[-8:-5] = (x, 1.0, 2.0)
    view[-7:-5] = view[-8:-6]


@rule
def spread_out(x):
    scratch = np.zeros(3)
    return scratch.sum() + x


@rule
def observe_with_a_new_array(world, params, sight):
    sight.views[0, 0] = spread_out(world.x)


def dial(observe):
    class Dial(Task):
        roles, moves, view, state_size = ("agent",), ("wait", "push"), {"numbers": 35}, 1
        world = {"x": np.float64, "notes": (np.float64, (2,))}
        params, rules = {"table": np.arange(7.0)}, Rules(reset, step, observe)
        max_cycles, bound = 20, 1000.0

    return Dial


@pytest.fixture
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setattr(cache, "cache_folder", lambda: tmp_path)
    return tmp_path


@pytest.mark.slow
def test_numpys_functions_of_numbers_compile():
    assert compile_step(BatchEnv(dial(observe_with_numpy)()))[1]


def test_numpys_functions_give_the_cpus_values_on_a_card(card):
    env = BatchEnv(dial(observe_with_numpy)(), 500)
    env.reset(seed=0)
    worlds = JoinedWorlds([env])
    worlds.step()
    expected = env.step(np.zeros((500, 1), int)).vector
    np.testing.assert_allclose(np.asarray(worlds.last.vector), expected, rtol=1e-6, atol=1e-6)


def test_a_rule_that_raises_on_a_card_is_reported(card):
    env = BatchEnv(dial(observe)(), 40, max_cycles=99)
    env.reset(seed=0)
    worlds = JoinedWorlds([env])
    worlds.moves[...] = np.arange(40)[:, None] == 35
    for _ in range(30):
        assert not worlds.errors()
        worlds.step()
    assert "raised an error in world 35" in str(worlds.errors()[0])


@pytest.mark.slow
def test_check_task_names_the_line_that_cannot_go_to_a_card(monkeypatch):
    monkeypatch.setitem(registry._registered, "dial-v0", dial(observe_with_a_new_array))
    line = inspect.getsourcelines(spread_out)[1] + 2
    with pytest.raises(AssertionError, match=rf"test_compiling.py:{line}: spread_out cannot") as e:
        check_task("dial-v0", device="cuda")
    assert "np.zeros(3)" in str(e.value) and str(e.value).count("\n") == 2
    assert isinstance(e.value.__cause__, TaskError)


@pytest.mark.slow
def test_check_task_passes_a_task_that_can():
    check_task("signal", device="cuda")
    with pytest.raises(ValueError, match="shows pixels"):
        check_task("geo_lift", device="cuda", observation="pixels")


@pytest.mark.slow
def test_an_edited_constant_gives_another_kernel(empty_cache, monkeypatch):
    first = compile_step(BatchEnv(dial(observe)(), 3))
    assert compile_step(BatchEnv(dial(observe)(), 70)) == first
    assert len(list(empty_cache.iterdir())) == 1
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    assert np.float64(3).tobytes()[4:] in compile_step(BatchEnv(dial(observe)()))[1] != first[1]
    assert len(list(empty_cache.iterdir())) == 2


def test_the_cache_serves_whole_kernels_only(empty_cache, monkeypatch):
    from marl_comm.core.cuda import porting

    kinds = np.dtype(np.int32), np.dtype(np.int64)
    compile_gather(*kinds)
    [file] = empty_cache.iterdir()
    file.write_bytes(file.read_bytes()[:-9])
    mended = compile_gather(*kinds)
    monkeypatch.delattr(porting, "compile_kernel")
    assert compile_gather(*kinds) == mended and file.read_bytes().endswith(mended[1])


def test_a_cache_that_cannot_be_written_is_done_without(empty_cache, monkeypatch):
    (empty_cache / "file").touch()
    monkeypatch.setattr(cache, "cache_folder", lambda: empty_cache / "file" / "kernels")
    assert cache.cached(lambda: ("name", b"code"), "nothing") == ("name", b"code")
