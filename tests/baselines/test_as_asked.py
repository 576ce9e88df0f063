"""A result is of the levels, partners, code and side that it claims, or it is refused."""

import json
import os
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from marl_comm.analysis.compare.runsets import group_runs
from marl_comm.baselines import load_policy, train
from marl_comm.baselines.export.noise import noise_distribution
from marl_comm.baselines.runs import folder
from marl_comm.cli import main
from marl_comm.core.support.files import write_atomically, write_bytes

SMALL = {"steps": 64, "num_envs": 4, "rollout": 4, "evaluations": 0}
LEVEL = """<Level{0}><BallStartingPosition X="200" Y="700" />{1}
<Collectibles><Collectible X="600" Y="700" /></Collectibles></Level{0}>"""

pytestmark = pytest.mark.filterwarnings("ignore::marl_comm.envs.geo.levels.LevelWarning")


def levels(path, extra):
    path.write_text(f"<Levels>{LEVEL.format(1, '')}{LEVEL.format(2, extra)}</Levels>")
    return path


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        ("<Elevator />", "index, as [1]"),
        ('<SpecialPlatform X="5" Y="5" />', "springs"),
        ("<BlakObstacles />", "BlackObstacles"),
    ],
)
def test_nothing_new_leaves_out_a_level_or_a_part_of_one(tmp_path, capsys, extra, words):
    path = levels(tmp_path / "mine.xml", extra)
    for command in (["eval", "--team", "random"], ["train", "--out", str(tmp_path / "run")]):
        assert main([*command, "geo_any", "--task.path", str(path)]) == 2
        assert words in capsys.readouterr().err.splitlines()[-1]
    assert not (tmp_path / "run/run.json").exists()


def test_a_stored_run_with_a_mute_script_still_plays_and_trains_on(tmp_path, monkeypatch):
    asked = {"partner": {"speaker": "scripted"}, "channel": {"vector": 2}}
    with monkeypatch.context() as earlier:
        earlier.setattr(folder, "check_as_asked", lambda plan: None)
        train("signal", out=tmp_path, **asked, **SMALL)
    stored, knowing = (
        load_policy(tmp_path).score(50, partner=partner) for partner in ({}, {"speaker": "silent"})
    )
    assert np.array_equal(stored["return"], knowing["return"])
    assert train(out=tmp_path, resume=True, steps=128).plan.config.steps == 128


def test_runs_of_different_code_are_not_seeds_of_one_team(tmp_path):
    def seeds():
        [group] = group_runs(tmp_path)
        return {label: [x.identity.seed for x in own.runs] for label, own in group.sets.items()}

    for seed in range(3):
        train("signal", out=tmp_path / str(seed), seed=seed, **SMALL)
    assert list(seeds().values()) == [[0, 1, 2]]
    for seed, digest in enumerate("aba"):
        file, code = tmp_path / f"{seed}/run.json", {"mine.py": digest, "same.py": "c"}
        file.write_text(json.dumps(json.loads(file.read_text()) | {"code": code}))
    assert sorted(seeds().values()) == [[0, 2], [1]]
    assert all(label.endswith("of mine.py") for label in seeds())


def part(draw):
    def sample_noise(rng, shape):
        return torch.from_numpy(draw(rng, (*shape, 3))).float()

    return SimpleNamespace(sample_noise=sample_noise, noise_distribution=None)


def test_an_export_finds_the_distribution_of_a_parts_noise_or_refuses():
    assert noise_distribution(part(lambda rng, n: rng.normal(size=n))) == "standard_normal"
    assert noise_distribution(part(lambda rng, n: rng.random(n, np.float32))) == "random"
    with pytest.raises(ValueError, match="scale them where they are used"):
        noise_distribution(part(lambda rng, n: 3 * rng.normal(size=n)))


def test_two_writers_of_one_file_do_not_clash(tmp_path):
    def interrupted(partial: Path):
        partial.write_bytes(b"first")
        write_bytes(tmp_path / "file", b"second")

    (abandoned := tmp_path / ".file.0123abcd.partial").touch()
    os.utime(abandoned, (0, 0))
    write_atomically(tmp_path / "file", interrupted)
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == {"file": b"first"}
