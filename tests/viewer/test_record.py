import imageio.v2 as imageio
import numpy as np
import pytest
from PIL import Image, ImageSequence

import marl_comm
from marl_comm.cli import main
from marl_comm.core.teams import RandomTeam, ScriptedTeam
from marl_comm.viewer.record import record
from marl_comm.viewer.render import Renderer
from marl_comm.viewer.video import write_gif


@pytest.fixture
def signal():
    return marl_comm.batch_env("signal", autoreset=False)


def read_gif(path):
    with Image.open(path) as gif:
        shots = [
            (np.array(f.convert("RGB")), f.info["duration"]) for f in ImageSequence.Iterator(gif)
        ]
    return [pixels for pixels, _ in shots], [delay for _, delay in shots]


def test_a_gif_of_few_colours_is_exact(tmp_path):
    rng = np.random.default_rng(0)
    frames = list(rng.integers(0, 256, (100, 3), np.uint8)[rng.integers(0, 100, (2, 30, 41))])
    frames += [frames[1], frames[1].copy()]
    frames[3][10:12, 20:33] = 0
    write_gif(tmp_path / "a.gif", zip(frames, (0.04, 1.0, 0.001, 0.5), strict=True), 25)
    read, delays = read_gif(tmp_path / "a.gif")
    assert np.array_equal(read, frames)
    assert delays == [40, 1000, 20, 500]


def test_a_gif_shows_every_step_of_every_episode(signal, tmp_path):
    team = ScriptedTeam(signal, 0)
    out = record(
        signal, team, tmp_path / "new" / "a.gif", episodes=2, seed=0, size=640, panel=False
    )
    frames, delays = read_gif(out)
    assert delays == [900, 900, 1200] * 2
    assert np.abs(frames[-1].astype(int) - Renderer("rgb_array").render(signal)).mean() < 0.1
    assert [path.name for path in out.parent.iterdir()] == ["a.gif"]


def test_a_task_with_ticks_is_filmed_within_its_steps(tmp_path):
    env = marl_comm.batch_env("geo_lift", autoreset=False)
    out = record(env, ScriptedTeam(env, 0), tmp_path / "a.gif", seed=0, size=200, max_frames=9)
    assert read_gif(out)[1] == [40] * 9
    assert env.worlds.t[0] == 2


def test_an_mp4_keeps_the_pace_at_an_odd_size(signal, tmp_path):
    out = record(signal, RandomTeam(0), tmp_path / "a.MP4", size=(301, 201), fps=10)
    with imageio.get_reader(out) as video:
        assert [frame.shape for frame in video] == [(202, 302, 3)] * 30


def test_a_failed_recording_leaves_the_old_file_alone(signal, tmp_path):
    class Faulty:
        def act(self, step):
            raise KeyboardInterrupt

    out = record(signal, RandomTeam(0), tmp_path / "a.gif", size=160, max_frames=1)
    old = out.read_bytes()
    with pytest.raises(KeyboardInterrupt):
        record(signal, Faulty(), out)
    assert list(tmp_path.iterdir()) == [out] and out.read_bytes() == old


def test_worlds_that_reset_themselves_are_refused(tmp_path):
    with pytest.raises(ValueError, match="autoreset=False"):
        record(marl_comm.batch_env("signal"), RandomTeam(0), tmp_path / "a.gif")


def test_the_command_records_one_agents_view(tmp_path, capsys):
    command = ["record", "signal", "--team", "scripted", "--size", "640x360", "--out"]
    assert main([*command, str(tmp_path / "all.gif")]) == 0
    assert main([*command, str(tmp_path / "own.gif"), "--as", "listener", "--mute"]) == 0
    assert "own.gif" in capsys.readouterr().out
    whole, own = (read_gif(tmp_path / name)[0][0] for name in ("all.gif", "own.gif"))
    assert whole.shape == (360, 640, 3) and not np.array_equal(whole[60:], own[60:])


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--out", "a.avi"], ".gif or .mp4"),
        (["--size", "big"], "960x540"),
        (["--size", "99999x100"], "at most 8192"),
        (["--episodes", "0"], "at least 1"),
        (["--max-frames", "0"], "at least 1"),
        (["--speed", "nan"], "speed must be from"),
        (["--fps", "0"], "fps must be from"),
        (["--as", "listner"], "did you mean listener"),
    ],
)
def test_bad_flags_get_one_line_and_write_nothing(flags, words, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["record", "signal", "--team", "random", "--out", "a.gif", *flags]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert words in line and not list(tmp_path.iterdir())
