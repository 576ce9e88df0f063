import contextlib
import sys

import pytest

from marl_comm.core.support import imports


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
