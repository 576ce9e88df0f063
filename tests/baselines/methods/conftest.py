import pytest


@pytest.fixture
def team_of(learner, monkeypatch):
    """A baseline on `bustle`, with weights of some size."""
    small = {name: size for name, size in learner.SMALL.items() if name != "message_hidden"}
    monkeypatch.setattr(learner, "SMALL", small)
    return lambda algo, **given: learner("bustle", algo, **given).shake()
