import pytest

from marl_comm.baselines.config.plan import make_plan
from marl_comm.baselines.config.request import Request
from marl_comm.cli import main

TEXT = """# café
task = "signal"
seed = 3
[channel]
loss = 0.25
[settings]
hidden = [8, 4]
value_clip = "none"
reward_clip = "none"
"""


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_config_reads_the_same_however_it_was_saved(encoding, newline, tmp_path):
    path = tmp_path / "config.toml"
    path.write_bytes(TEXT.replace("\n", newline).encode(encoding))
    plan = make_plan(Request.from_file(path))
    assert (plan.seed, plan.env.channel.loss, plan.config.hidden) == (3, 0.25, (8, 4))
    assert (plan.config.value_clip, plan.config.reward_clip) == (None, "none")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format = 2", "upgrade"),
        ("format = true", "write format = 1"),
        ("task = signal", "not valid TOML"),
        ("seed =\u00a01", "in 'seed =\\xa01'"),
        ("task = 'signal'\nalgo = ''", "unknown baseline ''"),
        ("taks = 'signal'", "did you mean task"),
        ("lr = 0.1", "move it under [settings]"),
        ("[settings]\nseed = 1", "move it above [settings]"),
        ("[settings]\nworkers = 2", "give it as a flag"),
        ("task = 'signal'\nsettings = 3", "must be a table"),
        ("task = 'signal'\nsilent = 'yes'", "true or false"),
        ("task = 'signal'\n[settings]\nlr = -1", "lr should be greater than 0"),
        ("task = 'signal'\nseed = [0, 1]", "marl-comm sweep"),
    ],
)
def test_a_bad_config_is_refused_before_anything_is_written(text, message, tmp_path, capsys):
    (tmp_path / "config.toml").write_text(text, "utf-8")
    words = ["train", "--config", str(tmp_path / "config.toml"), "--out", str(tmp_path / "run")]
    assert main(words) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()
