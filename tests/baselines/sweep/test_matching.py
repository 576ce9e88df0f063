"""A sweep hands back only the runs that its file names today."""

import json

import pytest

from marl_comm.baselines.config import catalog
from marl_comm.baselines.runs.folder import RunFolder
from marl_comm.baselines.sweep.grid import read_sweep
from marl_comm.baselines.sweep.scheduler import unfinished

LINES = {
    "loss": {"channel": {"loss": 0.5}},
    "vector": {"channel": {"vector": 3}},
    "wait": {"options": {"wait": 3}},
    "curriculum": {"task": "geo_exchange", "options": {"curriculum": 0.9}},
    "max_cycles": {"max_cycles": 7},
    "lr": {"settings": {"lr": 0.123}},
    "steps": {"settings": {"steps": 400_000}},  # the baseline's own, where the preset has another
    "memory": {"settings": {"memory": "gru"}},
    "evaluations": {"settings": {"evaluations": 0}},
    "partner": {"partner": {"listener": "random"}},
    "init": {"init": "signal"},
}


def begin(sweep, out, version):
    (run,) = read_sweep(sweep)
    folder = RunFolder(out / run.name)
    folder.begin(run.plan)
    if version == 2:  # which does not say who chose a value
        record = json.loads(folder.description.read_text())
        del record["sources"]
        folder.description.write_text(json.dumps(record | {"format": 2}))
    return folder


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("name", LINES)
def test_a_line_that_is_gone_is_noticed(name, version, tmp_path):
    sweep = {"task": "signal"} | LINES[name]
    begin(sweep, tmp_path, version)
    assert len(unfinished(read_sweep(sweep), tmp_path)) == 1
    with pytest.raises(ValueError, match=rf"has \S*{name}\S* = .*, and would now have"):
        unfinished(read_sweep({"task": sweep["task"]}), tmp_path)


def test_so_is_a_preset_that_was_left_out(tmp_path):
    begin({"task": "signal", "preset": "none"}, tmp_path, 3)
    with pytest.raises(ValueError, match="would now have"):
        unfinished(read_sweep({"task": "signal"}), tmp_path)


@pytest.mark.parametrize("version", [2, 3])
def test_a_run_outlasts_the_retuning_of_its_preset(version, tmp_path, monkeypatch):
    def retune(steps):
        tables = {"presets.toml": {"signal": {"all": {"steps": steps}}}}
        monkeypatch.setattr(catalog, "_table", lambda name: tables.get(name) or usual(name))

    usual = catalog._table
    retune(120_000)  # as in the releases that wrote formats 1 and 2
    folder = begin({"task": "signal"}, tmp_path, version)
    retune(64)
    (run,) = unfinished(read_sweep({"task": "signal"}), tmp_path)
    assert (run.plan.config.steps, folder.plan().config.steps) == (64, 120_000)
