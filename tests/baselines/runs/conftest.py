import pytest

from marl_comm.baselines.runs.logs import read_csv


@pytest.fixture(scope="session")
def outcome():
    """A function that gives all of a run that must not depend on stops: weights and figures."""

    def of(folder):
        rows = read_csv(folder / "metrics.csv")
        figures = [{name: v for name, v in row.items() if name != "seconds"} for row in rows]
        return (folder / "policy.safetensors").read_bytes(), figures

    return of
