"""Parts from outside the package, everywhere that a built-in one works."""

import linecache
import pickle
import runpy
import shlex
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch
from torch import nn

from marl_comm import Channel, parts
from marl_comm.baselines import load_policy, results_table, run_sweep, train
from marl_comm.baselines.config import registry
from marl_comm.baselines.config.catalog import baselines
from marl_comm.baselines.runs.logs import read_csv
from marl_comm.cli import main
from marl_comm.core.support.imports import import_user_module
from marl_comm.testing import check_baseline

pytestmark = pytest.mark.usefixtures("own_parts")

EXAMPLES = Path(__file__).parents[3] / "examples"
VQ = EXAMPLES / "own_method.py"
SMALL = {"steps": 256, "num_envs": 8, "rollout": 4, "hidden": [8], "evaluations": 0}
FLAGS = "--steps 256 --num-envs 8 --rollout 4 --hidden 8 --evaluations 0"


def weights(folder):
    return (folder / "policy.safetensors").read_bytes()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "algo"),
    [("own_method", "vq"), ("own_update", "reinforce"), ("own_communicator", "loudest")],
)
def test_an_example_learns_to_talk_and_passes_the_checks(file, algo, tmp_path, capsys):
    import_user_module(str(EXAMPLES / f"{file}.py"))
    policy = train("signal", algo, out=tmp_path, seed=10)
    assert policy.score(500)["success"].mean() > 0.9
    assert policy.score(500, channel=policy.channel.muted())["success"].mean() < 0.2
    tracing, said = check_baseline(algo), capsys.readouterr().out
    assert tracing.traces == (algo != "reinforce") and str(tracing) in said
    assert tracing.traces or ".item()" in linecache.getline(tracing.file, tracing.line)


@pytest.mark.slow
@pytest.mark.parametrize("algo", baselines())
def test_every_built_in_baseline_passes_the_checks(algo):
    assert check_baseline(algo, hidden=[8]).traces == (algo != "dqn")


@pytest.mark.slow
def test_the_commands_take_a_method_and_name_it_when_it_is_missing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("sweep.toml").write_text(
        "task = 'signal'\nalgo = 'vq'\n[settings]\ncodes = [5]\ncommitment_weight = 0.5\n"
        + "".join(f"{name} = {value}\n" for name, value in SMALL.items())
    )
    for line in (
        f"train signal --algo vq {FLAGS} --codes 5 --commitment-weight 0.5 --out run",
        "sweep sweep.toml --table runs.csv",
        "eval run --episodes 4",
        "analyze run --episodes 16",
        "plot run --episodes 4",
    ):
        assert main([*shlex.split(line), "--import", str(VQ)]) == 0, capsys.readouterr().err
    assert weights(Path("runs/sweep/signal-vq-codes=5-0")) == weights(Path("run"))
    assert load_policy("run").net.networks[0].message_head.codebook.shape == (5, 8)
    assert read_csv(Path("run/metrics.csv"))[-1]["commitment_loss"] > 0
    assert ",codes," in Path("runs.csv").read_text().splitlines()[0]

    del registry.HEADS.all()["vq"]
    for line in (
        "eval run",
        "train --out run --resume",
        "plot run",
        "sweep sweep.toml --out other",
    ):
        capsys.readouterr()
        assert main(line.split()) == 2
        error = capsys.readouterr().err
        assert "message head 'vq'" in error and "--import" in error


@pytest.mark.slow
def test_a_sweep_imports_a_module_that_registers_nothing(tmp_path):
    (tmp_path / "patch.py").write_text(
        "from marl_comm.baselines.algorithms.ppo import PPO\n"
        "PPO.learn = lambda self, rollout, progress: {'patched': 1.0}\n"
    )
    (tmp_path / "s.toml").write_text("task = 'signal'\nsettings = { steps = 8, num_envs = 2 }")
    words = [sys.executable, "-m", "marl_comm.cli", "sweep", "s.toml", "--import", "patch.py"]
    assert subprocess.run(words, cwd=tmp_path).returncode == 0
    assert read_csv(tmp_path / "runs/s/signal-mappo-0/metrics.csv")[0]["patched"] == 1


def test_a_file_that_another_module_would_stand_in_for_is_refused(tmp_path):
    (tmp_path / "random.py").write_text("")
    with pytest.raises(ValueError, match="another module is called random"):
        import_user_module(str(tmp_path / "random.py"))


def register_one_of_each():
    """Classes that no import can find, as in a notebook's cell. They keep state of every kind."""

    @dataclass(frozen=True, kw_only=True)
    class DropConfig(parts.Config):
        dropout: float = parts.setting(0.2, "Chance that a feature is dropped", ge=0, lt=1)

    class Centred(parts.Encoder):
        Config = DropConfig

        def __init__(self, spec, config):
            super().__init__(spec, config)
            self.size, self.drop = spec.view_size, nn.Dropout(config.dropout)
            self.register_buffer("mean", torch.zeros(self.size))

        def forward(self, obs):
            if self.training:
                self.mean = 0.9 * self.mean + 0.1 * obs.flatten(0, -2).mean(0)
            return self.drop(obs - self.mean)

    class Loudest(parts.Reader):
        def __init__(self, spec, config, message_size, context_size):
            super().__init__(spec, config, message_size, context_size)
            self.size = 1 + message_size

        def forward(self, inbox, context):
            return inbox.amax(-2)

    class Linear(parts.Critic):
        lr_scale = 2.0

        def __init__(self, spec, config):
            super().__init__(spec, config)
            self.layer = nn.Linear(spec.state_size, len(spec.agents))

        def forward(self, batch):
            return self.layer(batch.state)

    class Embedded(parts.MessageHead):
        def __init__(self, spec, config):
            super().__init__(spec, config)
            self.table, self.embedding_size = nn.Linear(self.size, 3), 3

        def forward(self, logits, noise):
            return (logits * (1 + self.progress)).tanh()

        def embed(self, messages):
            return self.table(messages)

    parts.register_encoder("centred", Centred)
    parts.register_reader("loudest", Loudest)
    parts.register_critic("linear", Linear)
    parts.register_message_head("embedded", Embedded)
    parts.register_loss("foresee", Foresee)
    chosen = {"encoder": "centred", "reader": "loudest", "critic": "linear", "losses": "foresee"}
    parts.register_baseline(
        "mine",
        base="mappo",
        channel=Channel(vector=2),
        settings=chosen | {"message_head": "embedded"},
    )


class Foresee(parts.AuxiliaryLoss):
    def __init__(self, spec, config, network):
        super().__init__(spec, config, network)
        self.guess = nn.Linear(network.networks[0].size, spec.state_size)

    def forward(self, output, batch):
        return (self.guess(output.features) - batch.state.unsqueeze(-2)).square().mean(-1)


@pytest.mark.slow
def test_parts_made_on_the_spot_resume_exactly_and_sweep_as_they_train(tmp_path):
    register_one_of_each()
    register_one_of_each()  # a cell that is run again
    whole = train("signal", "mine", out=tmp_path / "whole", dropout=0.5, **SMALL)
    assert whole.net.networks[0].encoder.mean.any()
    stop = [lambda status: status.steps == 128 and status.stop()]
    train("signal", "mine", out=tmp_path / "broken", callbacks=stop, dropout=0.5, **SMALL)
    assert weights(tmp_path / "broken") != weights(whole.folder)
    train(out=tmp_path / "broken", resume=True)
    assert weights(tmp_path / "broken") == weights(whole.folder)

    sweep = {
        "task": "signal",
        "algo": "mine",
        "seed": range(2),
        "settings": SMALL | {"dropout": 0.5},
    }
    folders = run_sweep(sweep, tmp_path / "sweep", jobs=1)
    assert [weights(folder) == weights(whole.folder) for folder in folders] == [True, False]
    rows = results_table(tmp_path / "sweep", episodes=20)
    assert [(row["seed"], row["dropout"], row["hidden"]) for row in rows] == [
        (0, 0.5, "8"),
        (1, 0.5, "8"),
    ]
    assert rows[0]["score.success"] == whole.score(20)["success"].mean()


@pytest.mark.parametrize("algo", ["mappo", "a3c3", "impala", "dqn", "dial"])
def test_a_loss_is_learned_and_logged_by_every_update(algo, tmp_path):
    parts.register_loss("foresee", Foresee)
    eager = {"warmup": 0, "batch_size": 16, "replay_size": 512, "updates_per_step": 0.05}
    settings = SMALL | {"steps": 1024, "lr": 0.02, "losses": ["foresee"]}
    settings |= eager if algo == "dqn" else {}
    policy = train("signal", algo, out=tmp_path, foresee_weight=3.0, **settings)
    first, *_, last = (row["foresee_loss"] for row in read_csv(tmp_path / "metrics.csv"))
    assert last < 0.7 * first
    assert pickle.loads(pickle.dumps(policy)).plan.config.foresee_weight == 3


def test_a_setting_of_a_part_that_is_not_chosen_is_refused(tmp_path):
    import_user_module(str(VQ))
    with pytest.raises(ValueError, match="codes is for the vq message head"):
        train("signal", out=tmp_path, codes=4)
    with pytest.raises(ValueError, match="setting codes should be greater"):
        train("signal", "vq", out=tmp_path, codes=1)
    with pytest.raises(ValueError, match="the vq head sends vectors"):
        train("signal", "vq", out=tmp_path, channel={"symbols": 4})
    assert not train("signal", "vq", out=tmp_path, silent=True, **SMALL).channel.on


class Undecorated(parts.Config):
    size: int = parts.setting(1, "")


@dataclass(frozen=True, kw_only=True)
class Reserved(parts.Config):
    seed: int = parts.setting(1, "")


@dataclass(frozen=True, kw_only=True)
class Clashing(parts.Config):
    epochs: int = parts.setting(1, "")


def head_with(config):
    return type("Head", (parts.MessageHead,), {"Config": config})


@pytest.mark.parametrize(
    ("name", "part", "cause"),
    [
        ("vector", head_with(parts.Config), "is built in"),
        ("My Head", head_with(parts.Config), "lower-case word"),
        ("mine", Foresee, "base class of a message head"),
        ("mine", head_with(Undecorated), "put @dataclass"),
        ("mine", head_with(Reserved), "seed, which is a keyword of train"),
        ("mine", head_with(Clashing), "epochs, which another part of the run has"),
    ],
)
def test_a_mistake_in_registering_is_named(name, part, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        parts.register_message_head(name, part)
        parts.register_baseline("faulty", settings={"message_head": name})


def test_the_checks_catch_what_is_wrong():
    class Rounded(parts.MessageHead):
        def forward(self, logits, noise):
            return logits.sign()

    class Peeking(parts.Encoder):
        size = property(lambda self: self.spec.view_size)

        def forward(self, obs):
            return obs - obs.mean(-2, keepdim=True)

    class Forgetful(runpy.run_path(EXAMPLES / "own_update.py")["Reinforce"]):
        def load_state_dict(self, state):
            parts.Algorithm.load_state_dict(self, state)

    parts.register_message_head("rounded", Rounded)
    parts.register_encoder("peeking", Peeking)
    parts.register_algorithm("forgetful", Forgetful)
    for settings, cause in (
        ({"message_head": "rounded"}, "must be differentiable"),
        ({"encoder": "peeking"}, "mixes agents"),
        ({"update": "forgetful"}, "keep all state in state_dict"),
    ):
        with pytest.raises(AssertionError, match=cause):
            check_baseline("reinforce", **settings)
