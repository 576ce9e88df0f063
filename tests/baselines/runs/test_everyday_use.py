"""What editors, spreadsheets, TensorBoard and people do in a run's folder."""

import csv
import json
import shutil
from pathlib import Path

import pytest
from matplotlib.image import imread
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader

from marl_comm.baselines import load_policy, results_table, train
from marl_comm.baselines.config.plan import make_plan
from marl_comm.baselines.config.request import Request
from marl_comm.baselines.runs.finding import find_runs
from marl_comm.baselines.runs.folder import RunFolder
from marl_comm.baselines.runs.logs import read_csv
from marl_comm.baselines.runs.record import run_ids
from marl_comm.envs.geo.levels.files import EXAMPLE

SAMPLES = Path(__file__).with_name("samples")
SMALL = {"steps": 128, "num_envs": 8, "rollout": 4, "hidden": [8], "evaluations": 0}


def stop_half_way(status):
    if 2 * status.steps >= status.total:
        status.stop()


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """A finished and a half-trained run of each format."""
    home = tmp_path_factory.mktemp("runs")
    train("signal", out=home / "2/finished", **SMALL)
    train("signal", out=home / "2/half", callbacks=[stop_half_way], **SMALL)
    shutil.copytree(SAMPLES / "release_1/ppo_words", home / "1")
    return home


@pytest.fixture
def copy(runs, tmp_path):
    return lambda name: RunFolder(shutil.copytree(runs / name, tmp_path / name))


@pytest.mark.draws
def test_a_finished_run_has_a_picture_of_its_curve(tmp_path):
    train("signal", out=tmp_path, **SMALL | {"steps": 512})
    pixels = imread(RunFolder(tmp_path).curve)[..., :3]
    assert pixels.shape[0] > 300 and (pixels.max(-1) - pixels.min(-1) > 0.3).any()  # its line


@pytest.mark.parametrize("name", ["metrics.csv", "run.json", "curve.png", "policy.safetensors"])
@pytest.mark.parametrize("flag", ["resume", "overwrite"])
def test_another_programs_file_is_never_replaced(name, flag, tmp_path):
    (tmp_path / name).write_text('{"mine": 1}')
    with pytest.raises(ValueError, match=rf"{name}.* is not a (run's|file of a marl-comm run)"):
        train("signal", out=tmp_path, **{flag: True}, **SMALL)
    assert (tmp_path / name).read_text() == '{"mine": 1}'


def test_a_users_level_is_neither_replaced_nor_removed(tmp_path):
    def begin(task, **options):
        RunFolder(tmp_path).begin(make_plan(Request(task=task, options=options)), overwrite=True)

    mine, text = tmp_path / "files/path.toml", EXAMPLE.read_text() + "# mine\n"
    mine.parent.mkdir()
    mine.write_text(text)
    with pytest.raises(ValueError, match=r"path\.toml, which is already there"):
        begin("geo_level", path=EXAMPLE)
    begin("geo_level", path=mine)
    begin("signal")
    assert mine.read_text() == text
    mine.unlink()
    begin("geo_level", path=EXAMPLE)
    begin("signal")
    assert not mine.exists()


def as_whole(text):
    return int(float(text)) if float(text).is_integer() else float(text)


@pytest.mark.parametrize("version", ["1", "2"])
@pytest.mark.parametrize(
    ("numbers", "encoding"),
    [({"parse_float": as_whole}, "utf-8-sig"), ({"parse_int": float}, "utf-16")],
)
def test_a_reformatted_description_opens_and_resumes(version, numbers, encoding, copy):
    run = copy(f"{version}/half")
    plan, record = run.plan(), json.loads(run.description.read_text(), **numbers)
    text = json.dumps(record, sort_keys=True, indent="\t").replace("\n", "\r\n")
    run.description.write_bytes(text.encode(encoding))
    assert load_policy(run.path).plan == plan
    train(out=run.path, resume=True)
    assert run.finished


def test_an_outside_environments_options_may_be_respelt_in_format_1(runs):
    record = json.loads((runs / "1/half/run.json").read_text())
    record |= {"task": "mine:make", "options": {"N": 3, "local_ratio": 1.0}}
    respelt = json.loads(json.dumps(record), parse_float=as_whole)
    assert run_ids(record)[1] in run_ids(respelt)


def test_a_log_reads_the_same_once_it_is_sorted_and_saved_again(copy):
    path = copy("1/finished").metrics
    rows, (header, *table) = read_csv(path), csv.reader(path.read_text().splitlines())
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows([header, *table[::-1], [""] * 3])
    assert read_csv(path) == rows


@pytest.mark.parametrize(
    "text",
    ["steps;return\n8;0,5"]
    + [
        f"steps,return\n{row}"
        for row in ('"16,000",1', "16.000,1", "many,1", "16,0,5", "16,-", ",1")
    ],
)
def test_a_log_in_doubt_is_refused(text, tmp_path):
    (tmp_path / "metrics.csv").write_text(text)
    with pytest.raises(ValueError, match="is not a run's table of numbers"):
        read_csv(tmp_path / "metrics.csv")


@pytest.mark.parametrize("version", ["1", "2"])
def test_finished_means_trained_to_the_end(version, copy):
    whole, half = copy(f"{version}/finished"), copy(f"{version}/half")
    half.curve.write_bytes(b"a picture")
    for name in ("nothing", "curve.png", "checkpoint.safetensors"):
        for run in (whole, half):
            (run.path / name).unlink(missing_ok=True)
        assert (whole.finished, half.finished) == (True, False)
        assert [run.path for run in find_runs(whole.path.parent)] == [whole.path]


def test_one_unreadable_run_is_named_and_left_out(copy, tmp_path, caplog):
    whole, broken = copy("2/finished"), copy("1/finished")
    broken.description.write_text("{")
    assert [row["run"] for row in results_table(tmp_path, 2)] == [str(whole.path)]
    assert f"Leaving out {broken.path}, which cannot be read" in caplog.text


def test_tensorboard_follows_a_run_through_its_saves(copy):
    run = copy("2/half")
    loader = EventFileLoader(str(run.events))
    assert [event.step for event in loader.Load()] == [0, 32, 64]
    train(out=run.path, resume=True, checkpoint_seconds=0)
    assert [event.step for event in loader.Load()] == [96, 128]


@pytest.mark.parametrize("closed_at", [96, None])
def test_a_log_that_is_held_open_costs_no_training(closed_at, copy, monkeypatch, caplog, outcome):
    run, replace, held = copy("2/half"), Path.replace, {"metrics.csv"}

    def as_on_windows(path, target):
        if target.name in held:
            raise PermissionError(13, "Access is denied")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    monkeypatch.setattr("marl_comm.core.support.files._PATIENCE", 0)
    if closed_at is None:
        with pytest.raises(PermissionError, match=r"metrics\.csv.*close what holds the file"):
            train(out=run.path, resume=True, checkpoint_seconds=0)
        assert run.load_checkpoint()["status"]["steps"] == 128
        held.clear()
    close = [lambda status: status.steps > closed_at and held.clear()]
    train(out=run.path, resume=True, checkpoint_seconds=0, callbacks=close)
    assert caplog.text.count("Training goes on") == 1
    assert outcome(run.path) == outcome(copy("2/finished").path)
