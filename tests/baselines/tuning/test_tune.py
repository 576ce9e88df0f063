"""`tune`: its space, its choices, and whole searches."""

import json
import signal
import subprocess
import sys
import time
import tomllib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from marl_comm import parts
from marl_comm.baselines import plan_run, train, tune
from marl_comm.baselines.config.catalog import baselines
from marl_comm.baselines.config.request import Request
from marl_comm.baselines.runs.folder import RunFolder
from marl_comm.baselines.runs.identity import identify
from marl_comm.baselines.runs.logs import read_csv
from marl_comm.baselines.tuning.choosing import is_weak, propose
from marl_comm.baselines.tuning.record import Record, Trial
from marl_comm.baselines.tuning.space import asked_table, search_space, tuned_settings
from marl_comm.baselines.tuning.trials import Trials
from marl_comm.cli import main

from ...adapters.doors import Doors

SMALL = {"steps": 4096, "num_envs": 64, "rollout": 4, "eval_episodes": 64}
SAMPLE = Path(__file__).parent / "samples/tune_1.json"


def record_of(space):
    return Record({}, {}, space, [Trial(0, {n: entry["usual"] for n, entry in space.items()})])


def test_the_space_leaves_out_what_is_given_defining_or_idle():
    assert search_space(plan_run("lever")).keys() >= {"lr", "reader", "entropy_target"}
    assert "lr" not in search_space(plan_run("lever", lr=0.001))
    assert not search_space(plan_run("lever", "commnet")).keys() & {"memory", "reader"}
    assert not search_space(plan_run("lever", silent=True)).keys() & {"reader", "message_gain"}
    assert "entropy" not in search_space(plan_run("lever", entropy_target=0.5))


def test_a_part_of_the_users_declares_its_own_ranges(own_parts):
    @dataclass(frozen=True, kw_only=True)
    class QuietConfig(parts.Config):
        power: float = parts.setting(8.0, "Of the penalty", search=(1, 4))
        shape: str = parts.setting("box", "Of the penalty", search=["ball", "box"])
        unsearched: int = parts.setting(1, "Stays")

    class Quiet(parts.AuxiliaryLoss):
        Config, weight = QuietConfig, 0.1

    parts.register_loss("quiet", Quiet)
    space = search_space(plan_run("signal", losses=["quiet"]))
    assert space["power"] == {"usual": 8, "low": 1, "high": 8}
    assert space["shape"]["choices"] == ["ball", "box"]
    assert space["quiet_weight"] == {"usual": 0.1, "low": 0.01, "high": 1}
    assert "unsearched" not in space
    with pytest.raises(TypeError, match="search is a range"):
        parts.setting(1.0, "Backwards", search=(2, 1))


@pytest.mark.parametrize("algo", baselines())
def test_each_baselines_first_trial_is_its_defaults_and_later_ones_differ(algo, tmp_path):
    plan = plan_run("lever", algo, preset="none", evaluations=4)
    asked = asked_table(Request(task="lever", preset="none"), plan)
    trials = Trials(Record(asked, tuned_settings(plan), search_space(plan)), plan, tmp_path)
    first, *later = (identify(trials.begin().plan).values for _ in range(4))
    assert first == identify(plan).values
    assert len({repr(values) for values in (first, *later)}) == 4


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.floats(-5, 5), max_size=12), st.integers(0, 50))
def test_proposals_stay_in_their_ranges_and_repeat(merits, attempt):
    record = record_of(
        {
            "lr": {"usual": 0.0123, "low": 0.0001234, "high": 0.01236},
            "epochs": {"usual": 2, "low": 1, "high": 3},
            "hidden": {"usual": [8], "choices": [[8], [8, 8]]},
        }
    )
    for merit in merits:
        record.trials.append(Trial(1, propose(record, 0), "finished", [merit], [merit]))
    values = propose(record, attempt)
    assert values == propose(record, attempt)
    assert 0.000123 <= values["lr"] <= 0.0124
    assert values["epochs"] in (1, 2, 3)
    assert values["hidden"] in ([8], [8, 8])


def test_the_search_climbs():
    record = record_of({f"x{n}": {"usual": 0.0, "low": 0.0, "high": 1.0} for n in range(8)})
    record.trials[0].state, record.trials[0].merits = "finished", [-8 * 0.7]
    for number in range(1, 24):
        values = propose(record, 0)
        merit = -float(np.abs(np.array(list(values.values())) - 0.7).sum())
        record.trials.append(Trial(number, values, "finished", [merit], [merit]))
    assert record.best.merits[-1] > -1.2  # the best of 24 draws at random is near -1.35


def test_a_lucky_seed_is_found_out(tmp_path):
    plan = plan_run("lever")
    record = Record(asked_table(Request(), plan), {}, search_space(plan))
    trials = Trials(record, plan, tmp_path)

    def end_next(merit):
        seed = trials.begin().plan.seed
        record.trials[-1].state, record.trials[-1].merits = "finished", [merit]
        return seed

    assert [end_next(0.6) for _ in range(2)] == [0, 1]
    assert len(record.repeats(record.trials[0])) == 2
    end_next(1.0)
    assert (record.leader.number, record.best.number) == (2, 0)
    end_next(0.1)
    assert record.trials[3].values == record.trials[2].values
    assert record.leader.number == record.best.number == 0
    for merit in (0.7, 0.7, 0.0, 0.0):
        end_next(merit)
    assert record.best.number == 4 and len(record.repeats(record.best)) == 2
    end_next(0.7)  # in a longer search, the leader gets a third seed
    assert len(record.repeats(record.best)) == 3


def test_a_trial_is_weak_below_the_median_of_enough_others():
    record = record_of({})
    record.trials = [Trial(n, {}, "stopped", merits=[float(n)]) for n in range(5)]
    assert is_weak(record, Trial(5, {}, merits=[1.5]))
    assert not is_weak(record, Trial(5, {}, merits=[2.5]))
    assert not is_weak(record, Trial(5, {}, merits=[9.0, -9.0]))  # no other has come so far


@pytest.mark.slow
def test_a_search_stops_weak_trials_and_writes_a_config_that_gives_its_scores(tmp_path):
    slow = SMALL | {"hidden": [8], "optimiser": "adam"}  # or all trials would soon be perfect
    tuned = tune(lambda: Doors(), trials=14, out=tmp_path, fresh_seeds=2, jobs=1, **slow)
    record = Record.read(tmp_path / "tune.json")
    stopped = [trial for trial in record.trials if trial.state == "stopped"]
    assert len(record.trials) == 14
    assert stopped
    for trial in stopped:
        assert read_csv(tmp_path / f"trials/{trial.number}/metrics.csv")[-1]["steps"] <= 2048
    trial_seeds = {RunFolder(path).plan().seed for path in (tmp_path / "trials").iterdir()}
    assert not trial_seeds & set(tuned.seeds)
    assert tomllib.loads(tuned.config.read_text())["settings"].items() >= tuned.changes.items()
    for config, scores in ((tuned.config, tuned.scores), (None, tuned.default_scores)):
        again = train(
            lambda: Doors(), config=config, seed=11, out=tmp_path / str(bool(config)), **slow
        )
        assert again.score(512)["return"].mean() == scores[1]

    with pytest.raises(ValueError, match=r"has settings\.steps = 4096, not 8192"):
        tune(lambda: Doors(), out=tmp_path, **slow | {"steps": 8192})
    tuned.config.write_text(edited := tuned.config.read_text() + "lr_end = 0.5\n")
    with pytest.raises(ValueError, match="has been edited"):
        tune(lambda: Doors(), trials=15, out=tmp_path, **slow)
    assert tuned.config.read_text() == edited


@pytest.mark.slow
def test_a_killed_search_goes_on_to_the_same_end(tmp_path, capsys):
    def words(out):
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in SMALL.items()]
        return [
            "tune",
            "signal",
            "--trials=5",
            "--jobs=1",
            "--fresh-seeds=1",
            *flags,
            f"--out={out}",
        ]

    assert main(words(tmp_path / "whole")) == 0
    assert "trial 4 of 5" in capsys.readouterr().out
    search = subprocess.Popen([sys.executable, "-m", "marl_comm.cli", *words(tmp_path / "cut")])
    while not (tmp_path / "cut/trials/2/checkpoint.safetensors").exists():
        assert search.poll() is None
        time.sleep(0.01)
    search.send_signal(signal.SIGKILL)
    search.wait()
    time.sleep(2)  # its trainer saves and ends
    assert main(words(tmp_path / "cut")) == 0
    for name in ("tune.json", "best.toml"):
        assert (tmp_path / "cut" / name).read_text() == (tmp_path / "whole" / name).read_text()


def test_bad_input_is_refused_before_any_training(tmp_path):
    for keywords, cause in (
        ({"trials": 0}, "at least 1"),
        ({"fresh_seeds": 10**9}, "fresh_seeds must be at most"),
        ({"device": "cuda:99"}, "finds no cuda:99"),
        ({"report": "lines"}, "must be a function"),
        ({"seed": 3}, "chooses each run's seed"),
        ({"options": {"render_mode": {1}}}, "only numbers, text and lists"),
    ):
        with pytest.raises((TypeError, ValueError), match=cause):
            tune(Doors, out=tmp_path / "search", **keywords)
    assert not (tmp_path / "search").exists()
    for text, cause in (("[]", "is damaged"), (json.dumps({"format": 3}), "has format 3")):
        (tmp_path / "tune.json").write_text(text)
        with pytest.raises(ValueError, match=cause):
            tune("signal", out=tmp_path)


def test_the_sample_of_format_1_opens():
    record = Record.read(SAMPLE)
    assert (record.best.number, record.changes(record.best)["rollout"]) == (5, 8)
    assert propose(record, 0).keys() == record.space.keys()


def test_the_sample_of_format_2_opens():
    record = Record.read(SAMPLE.with_name("tune_2.json"))
    assert (record.best.number, record.changes(record.trials[2]).keys(), record.code) == (
        0,
        {"message_gain", "state_prediction_weight"},
        {},
    )
    assert record.registered["hidden"] == [8] and propose(record, 0).keys() == record.space.keys()
