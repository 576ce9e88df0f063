"""A run keeps all that it was given, as it was given, and no more. Nor does it lose another's."""

import enum
import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from marl_comm import parts
from marl_comm.baselines import load_policy, plan_run, train
from marl_comm.baselines.config.registry import READERS
from marl_comm.baselines.runs.folder import RunFolder
from marl_comm.baselines.runs.logs import read_csv
from marl_comm.baselines.runs.values import from_json, to_json
from marl_comm.envs.registry import BUILT_IN

SAMPLES = Path(__file__).with_name("samples")
SMALL = {"steps": 64, "num_envs": 4, "rollout": 4, "hidden": [8], "evaluations": 0}
KEYS = st.integers() | st.sampled_from(["a", "$tuple", "$path", "file", "sha256"])
VALUES = st.recursive(
    KEYS | st.none() | st.booleans() | st.floats(allow_nan=False) | st.just(Path("a/b")),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.tuples(inner, inner)
        | st.dictionaries(KEYS, inner, max_size=2)
        | st.frozensets(KEYS, max_size=1)
    ),
    max_leaves=6,
)


def stop_half_way(status):
    if 2 * status.steps >= status.total:
        status.stop()


def same(one, other):
    weights = other.net.state_dict()
    return all(torch.equal(weights[name], w) for name, w in one.net.state_dict().items())


def contents(folder):
    return {p: p.read_bytes() for p in folder.rglob("*") if p.is_file() and p.name != ".lock"}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return train("signal", out=tmp_path_factory.mktemp("finished"), **SMALL)


@pytest.fixture
def run(finished, tmp_path):
    return Path(shutil.copytree(finished.folder, tmp_path / "run"))


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(VALUES)
def test_an_outside_environments_option_comes_back_as_it_went_in(value):
    stored = json.loads(json.dumps(to_json({"option": value}, None)))
    assert repr(from_json(stored, None)) == repr({"option": value})


def test_an_option_that_cannot_come_back_is_refused_by_name():
    with pytest.raises(TypeError, match="cannot store rule, which holds a function"):
        to_json({"rule": [stop_half_way]}, None)


def test_an_outside_environment_is_given_the_tuple_that_it_was_asked_for(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(SAMPLES)
    options = {"sight": "numbers", "shades": (1, 2)}
    policy = train("outside_envs:Lamps", out=tmp_path, options=options, **SMALL)
    assert policy.plan.env.options["shades"] == (1, 2)


def test_a_parts_settings_of_every_type_come_back(own_parts, tmp_path):
    class Side(enum.Enum):
        LEFT, RIGHT = "left", "right"

    @dataclass(frozen=True, kw_only=True)
    class Mine(parts.Config):
        side: Side = parts.setting(Side.LEFT, "An enum")
        table: Path | None = parts.setting(None, "A path")
        pairs: tuple[tuple[int, float], ...] = parts.setting((), "Nested tuples")
        seats: frozenset[int] = parts.setting(frozenset(), "A set")
        shares: dict[int, float] | None = parts.setting(None, "Keys that are not text")
        anything: Any = parts.setting(None, "No type to read it by")

    parts.register_reader("mine", type("Reader", (READERS["mean"],), {"Config": Mine}))
    values = {"side": Side.RIGHT, "table": Path("a"), "pairs": ((1, 0.5),), "anything": (1, [2])}
    values |= {"seats": frozenset({1, 2}), "shares": {3: 0.25}}
    train("signal", out=tmp_path, reader="mine", callbacks=stop_half_way, **values | SMALL)
    config = train(out=tmp_path, resume=True, **values).plan.config
    assert {name: getattr(config, name) for name in values} == values


@pytest.mark.parametrize("task", BUILT_IN)
def test_every_tasks_plan_comes_back_from_its_folder(task, tmp_path):
    plan = plan_run(task)
    RunFolder(tmp_path).begin(plan)
    stored = plan_run(task, out=tmp_path, resume=True, options=plan.env.options)
    assert {n: repr(v) for n, v in stored.flat().items()} == {
        n: repr(v) for n, v in plan.flat().items()
    }


@pytest.mark.parametrize(
    "task", [pytest.param(t, marks=() if t == "hallway-v0" else pytest.mark.slow) for t in BUILT_IN]
)
def test_a_run_on_every_task_resumes_exactly(task, tmp_path):
    options = {"levels": 2} if task == "geo_any-v0" else {}
    asked = {"options": options | {"curriculum": 0.0}, "max_cycles": 6} | SMALL
    whole = train(task, out=tmp_path / "whole", **asked)
    train(task, out=tmp_path / "broken", callbacks=stop_half_way, **asked)
    assert same(train(task, out=tmp_path / "broken", resume=True, **asked), whole)


def test_a_run_copies_only_the_level_files_of_a_folder(tmp_path):
    levels, out = Path(shutil.copytree(SAMPLES / "levels", tmp_path / "levels")), tmp_path / "run"
    (levels / "keys.toml").write_text('password = "private"')
    (levels / "mail.xml").write_text("<mail>private</mail>")
    with pytest.warns(UserWarning, match="leaving out"):
        RunFolder(out).begin(plan_run("geo_any", options={"path": levels}))
        assert [path.name for path in (out / "files/path").iterdir()] == ["one.toml"]
        (levels / "notes.txt").write_text("Changed, and of no account")
        stored = plan_run(out=out, resume=True, options={"path": levels})
        assert stored.env.options["path"] == out / "files/path"
        shutil.copy(levels / "one.toml", levels / "two.toml")
        with pytest.raises(ValueError, match=r"has task\.path"):
            plan_run(out=out, resume=True, options={"path": levels})


@pytest.mark.parametrize("role", ["init", "partner"])
def test_a_full_disk_does_not_lose_the_team_that_a_run_would_replace(role, run, finished, room_for):
    asked = {role: run if role == "init" else {"speaker": run}} | SMALL
    before = contents(run)
    with room_for(1000), pytest.raises(OSError, match="make room"):
        train("signal", out=run, overwrite=True, **asked)
    assert contents(run) == before
    plan = train("signal", out=run, overwrite=True, **asked).plan
    kept = (plan.init or plan.partners["speaker"][0]).state["weights"]
    torch.testing.assert_close(kept, dict(finished.net.state_dict()), atol=0, rtol=0)


@pytest.mark.parametrize("algo", ["mappo", "dial"])
def test_a_finished_run_trains_on_as_if_it_had_never_stopped(algo, tmp_path):
    out, more = tmp_path / "run", SMALL | {"steps": 160}
    first = train("signal", algo, out=out, **SMALL)
    train(out=out, resume=True, steps=160, callbacks=stop_half_way)
    assert not RunFolder(out).finished
    later = train(out=out, resume=True)
    unbroken = train("signal", algo, out=tmp_path / "whole", extended_from=[64], **more)
    assert later.plan == unbroken.plan and same(later, unbroken) and not same(later, first)
    assert [row["steps"] for row in read_csv(out / "metrics.csv")] == list(range(16, 161, 16))
    assert RunFolder(out).finished and same(load_policy(f"{out}@64"), first)


def test_a_run_of_an_earlier_release_trains_on(tmp_path):
    out = shutil.copytree(SAMPLES / "release_1/ppo_words/half", tmp_path / "run")
    train(out=out, resume=True)
    assert train(out=out, resume=True, steps=160).plan.config.extended_from == (128,)
    assert read_csv(out / "metrics.csv")[-1]["steps"] == 160


def test_a_run_that_cannot_train_on_stays_finished(run, room_for):
    with pytest.raises(ValueError, match="has steps = 64, not 32"):
        train(out=run, resume=True, steps=32)
    with room_for(1000), pytest.raises(OSError, match="make room"):
        train(out=run, resume=True, steps=128)
    (run / "checkpoint.safetensors").write_text("damaged")
    with pytest.raises(ValueError, match="cut short"):
        train(out=run, resume=True, steps=128)
    (run / "checkpoint.safetensors").unlink()
    with pytest.raises(ValueError, match=r"no checkpoint.*init="):
        train(out=run, resume=True, steps=128)
    assert RunFolder(run).finished


def test_a_team_can_be_scored_greedily(finished, run):
    greedy = train("signal", out=run, overwrite=True, greedy=True, **SMALL)
    sampled, best = (finished.score(200, greedy=flag)["success"] for flag in (False, True))
    assert (best == greedy.score(200)["success"]).all() and (best != sampled).any()
