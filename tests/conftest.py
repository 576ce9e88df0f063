import sys

import pytest


@pytest.fixture
def own_parts(monkeypatch):
    """Whatever a test registers or imports as a user's method is gone after it."""
    from marl_comm.baselines.config import catalog, registry
    from marl_comm.core import imports

    for kind in registry.REGISTRIES:
        monkeypatch.setattr(kind, "_parts", dict(kind.all()))
    monkeypatch.setattr(catalog, "_registered", {})
    monkeypatch.setattr(imports, "_imported", [])
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    for name in imports.user_imports():
        del sys.modules[name]
