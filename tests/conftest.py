import contextlib
import gc
import sys
import types

import pytest

from marl_comm.core.support import imports

# With torch, Numba and thousands of tests loaded, looking for garbage took a tenth of the time.
gc.set_threshold(10_000)


def pytest_collection_finish():
    gc.freeze()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """A tiny run draws its curve for longer than it trains, so the quick tests' runs do not."""

    def without_drawing(_, function, path, *more):
        return path.write_bytes(b"") if function is loop.write_curves else function(path, *more)

    loop = sys.modules.get("marl_comm.baselines.runner.loop")
    with pytest.MonkeyPatch.context() as patch:
        if loop and not any(map(item.get_closest_marker, ("slow", "draws"))):
            patch.setattr(loop.Loop, "_have_done", without_drawing)
        return (yield)


@pytest.fixture(autouse=True)
def _no_earlier_imports(monkeypatch):
    """A sweep's processes import what `--import` named, which must not be another test's."""
    monkeypatch.setattr(imports, "_imported", [])


@pytest.fixture
def own_parts(monkeypatch):
    """Whatever a test registers or imports as a user's method is gone after it."""
    from marl_comm.baselines.config import catalog, registry

    for kind in registry.REGISTRIES:
        monkeypatch.setattr(kind, "_parts", dict(kind.all()))
    monkeypatch.setattr(catalog, "_registered", {})
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name in imports.user_imports():
        del sys.modules[name]


@pytest.fixture(scope="session")
def cuda_extra():
    """Skips a test that compiles for a GPU, where the compiler is missing."""
    pytest.importorskip("numba_cuda", reason="needs the cuda extra")


@pytest.fixture(scope="session")
def card(cuda_extra):
    """Skips a test that needs a GPU, where there is none."""
    from marl_comm.core.cuda.card import NoCardError, find_card

    try:
        return find_card()
    except NoCardError:
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(params=["cpu", "cuda"])
def kernel_device(request):
    """Where `JoinedWorlds` runs the kernel's body."""
    if request.param == "cuda":
        request.getfixturevalue("card")
    return request.param


@pytest.fixture
def room_for():
    """Within `room_for(size)`, the disk is full for any file of more bytes."""
    resource = pytest.importorskip("resource")

    @contextlib.contextmanager
    def limited(size):
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    return limited


@pytest.fixture
def in_place_of_the_window(monkeypatch):
    """Give it a function, and the commands hand their game to that and open no window."""

    def use(person):
        def game_window(*_):
            return contextlib.nullcontext(types.SimpleNamespace(run=lambda game: game.run(None)))

        monkeypatch.setattr("marl_comm.viewer.watch.Watch.run", lambda game, _: person(game))
        monkeypatch.setattr("marl_comm.viewer.window.require_display", lambda _: None)
        monkeypatch.setattr("marl_comm.viewer.display.game_window", game_window)

    return use
