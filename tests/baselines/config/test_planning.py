"""The experiment is the task's and the user's. No baseline, preset or start changes it unasked."""

import itertools
import json
import tomllib
from dataclasses import dataclass

import pytest

from marl_comm import Channel, parts, register_task
from marl_comm.baselines import explain, plan_run, train
from marl_comm.baselines.config import catalog
from marl_comm.baselines.config.catalog import SHAPE, baseline, baselines
from marl_comm.baselines.config.compose import actor_settings
from marl_comm.baselines.config.environment import env_config
from marl_comm.baselines.config.explain import taken_over
from marl_comm.baselines.config.registry import LOSSES, READERS
from marl_comm.baselines.sweep.grid import read_sweep
from marl_comm.cli import main
from marl_comm.envs import registry
from marl_comm.envs.registry import task_class

SMALL = {"steps": 32, "num_envs": 8, "rollout": 4, "evaluations": 0}
FAULTS = {"loss": 0.5, "burst": 3.0, "jumble": 0.1, "delay": 1, "budget": 2, "cost": 0.01}
TALKERS = [algo for algo in baselines() if baseline(algo).channel != "off"]
PRESETS = catalog._table("presets.toml")
LINES = [
    (f"{task}-v0", *name.split(":"), line)
    for tasks, lines in PRESETS.items()
    for task, (names, line) in itertools.product(tasks.split(), lines.items())
    for name in names.split()
]


@pytest.fixture
def signal_with(monkeypatch):
    """Registers `signal` under another name, with these fields in its own channel."""
    monkeypatch.setattr(registry, "_registered", dict(registry._registered))

    def register(name="rough", **fields):
        class Rough(task_class("signal-v0")):
            """The signal game, on a worse channel."""

            def setup(self):
                super().setup()
                self.channel = self.channel.replace(**fields)

        register_task(f"{name}-v0", Rough)
        return name

    return register


@pytest.fixture
def presets(monkeypatch):
    """Puts this text in the place of presets.toml."""

    def use(text):
        tables = {"catalog.toml": catalog._table("catalog.toml")}
        monkeypatch.setattr(catalog, "_table", (tables | {"presets.toml": tomllib.loads(text)}).get)

    return use


@pytest.fixture(scope="module")
def start(tmp_path_factory):
    out = tmp_path_factory.mktemp("start")
    return train("signal", out=out, channel={"noise": 0.2}, hidden=[8], **SMALL).folder


def faults_of(plan):
    return {name: getattr(plan.env.channel, name) for name in FAULTS}


@pytest.mark.parametrize("algo", TALKERS)
def test_every_baseline_meets_the_tasks_faults(algo, signal_with):
    plan = plan_run(signal_with(**FAULTS), algo)
    assert faults_of(plan) == FAULTS
    assert {plan.sources[f"channel.{name}"] for name in FAULTS} == {"task"}


def test_a_start_a_partner_and_a_new_size_leave_the_tasks_faults(signal_with, start):
    task = signal_with(**FAULTS)
    for asked in ({"init": start}, {"partner": {"speaker": start}}, {"channel": {"vector": 8}}):
        assert plan_run(task, **asked).env.channel == Channel(vector=8, **FAULTS)


def test_the_user_can_change_or_remove_the_tasks_faults(signal_with):
    task = signal_with(loss=0.5, delay=1)
    assert plan_run(task, "a3c3", channel={"loss": 0}).env.channel == Channel(vector=16, delay=1)
    assert plan_run(task, "a3c3", channel=Channel(vector=2)).env.channel == Channel(vector=2)
    for asked in ({"silent": True}, {"channel": {"vector": 0}}):
        assert plan_run(task, "a3c3", **asked).env.channel == Channel.off()


def test_a_fault_of_words_is_not_escaped_by_vectors(signal_with):
    task = signal_with(flip=0.2)
    with pytest.raises(ValueError, match=r"channel\.flip = 0\.2.* commnet's vectors would escape"):
        plan_run(task, "commnet")
    assert plan_run(task, "commnet", channel={"symbols": 4}).env.channel.flip == 0.2
    assert plan_run(task, "commnet", channel={"flip": 0}).env.channel == Channel(vector=16)


def test_the_tasks_of_a_mix_must_agree_on_their_faults(signal_with):
    mix = f"signal+{signal_with(loss=0.5)}"
    with pytest.raises(ValueError, match=r"differ in their channels' loss.*channel=\{'loss'"):
        plan_run(mix)
    assert plan_run(mix, channel={"loss": 0.1}).env.channel.loss == 0.1


def test_a_baseline_asks_for_rounds_only_where_nobody_else_speaks(own_parts, signal_with):
    channel = Channel(vector=3, rounds=2, capacity=1)
    parts.register_baseline("eager", channel=channel, with_rounds={"hidden": [5]})
    plan = plan_run("signal", "eager", preset="none")
    assert (plan.env.channel, plan.config.hidden) == (channel, (5,))
    assert ["channel.rounds", "2", "asked", "for", "by", "eager"] in map(
        str.split, explain(plan).splitlines()
    )
    plan = plan_run("signal", "eager", channel={"rounds": 0}, preset="plain")
    assert (plan.env.channel.rounds, plan.config.hidden) == (0, (64, 64))
    assert plan_run(signal_with(rounds=1), "eager").env.channel == channel.replace(rounds=1)
    with pytest.raises(ValueError, match=r"loss is the experiment's.*channel=\{'loss': 0\.1"):
        parts.register_baseline("lossy", channel=Channel(vector=3, loss=0.1))


def test_a_presets_line_holds_where_all_its_conditions_do(presets):
    presets("""
        [signal]
        "mappo:rounds" = { channel = { vector = 5 }, lr = 0.5 }
        "mappo:vectors" = { lr = 0.3, gamma = 0.3 }
        "mappo:words:rounds" = { gamma = 0.2 }
        mappo = { channel = { vector = 2 }, lr = 0.1, gamma = 0.1 }
        "all:dial" = { steps = 77 }
    """)

    def tuned(**channel):
        plan = plan_run("signal", channel=channel)
        return plan.env.channel.width, plan.config.lr, plan.config.gamma

    assert tuned() == (2, 0.3, 0.3)
    assert tuned(rounds=1) == (5, 0.5, 0.3)
    assert tuned(rounds=1, symbols=3) == (3, 0.5, 0.2)
    assert [plan_run("signal", algo).config.steps == 77 for algo in ("dial", "mappo")] == [1, 0]


def test_presets_leave_the_experiment_and_what_defines_a_baseline():
    for task, algo, *conditions, line in LINES:
        assert line.get("options", {}).keys() <= env_config(task).unaided().keys(), task
        assert line.get("channel", {}).keys() <= set(SHAPE), task
        assert not ("channel" in line and {"words", "vectors", "silent"} & set(conditions)), task
        for name, value in () if algo == "all" else line.items():
            assert baseline(algo).allows(name, value, "rounds" in conditions), (task, algo, name)


@pytest.mark.slow
@pytest.mark.parametrize("task", ["junction_easy", "describe", "swarm_push"])
def test_lines_for_all_pass_over_what_defines_a_baseline(task):
    for algo in baselines():
        tuned, plain = (plan_run(task, algo, preset=p).config.as_dict() for p in ("task", "plain"))
        for name in baseline(algo).defines:
            assert tuned[name] in (plain[name], *baseline(algo).variants.get(name, ())), algo
    rewards = [plan_run(task, algo).config.team_reward for algo in ("commnet", "tarmac", "ic3net")]
    assert rewards == [True, True, False]


def test_under_another_update_a_baseline_keeps_its_networks_and_learns_as_the_plain_one():
    swapped = plan_run("signal", "qmix", update="ppo").config
    own, plain = (plan_run("signal", algo).config for algo in ("qmix", "mappo"))
    for name in ("lr", "rollout", "num_envs", "minibatches", "max_grad_norm", "entropy_end"):
        assert getattr(swapped, name) == getattr(plain, name)
    for name in (*actor_settings(own), "message_gain"):
        assert getattr(swapped, name) == getattr(own, name)
    assert plan_run("signal", "ippo", update="a2c").config.critic == "view"
    with pytest.raises(ValueError, match="has no gate"):
        plan_run("signal", "ic3net", update="dial")


def test_a_start_is_refused_if_its_networks_are_another_method(start):
    with pytest.raises(ValueError, match=r"commnet has communicator = None, and the .* plain"):
        plan_run("signal", "commnet", init=start)
    plan = plan_run("signal", "impala", init=start)
    assert (plan.config.update, plan.config.hidden) == ("vtrace", (8,))
    assert (plan.sources["hidden"], plan.sources["channel.noise"]) == ("init", "init")


def test_a_run_says_what_its_start_brings_to_the_experiment(start, tmp_path, capsys):
    assert main(["train", "--init", str(start), "--out", str(tmp_path)]) == 0
    assert f"The experiment has channel.noise = 0.2, as {start} had" in capsys.readouterr().err


def test_a_start_that_did_without_the_tasks_faults_is_named_for_it(signal_with, tmp_path):
    task = signal_with(flip=0.2, loss=0.5)
    clean = train(task, out=tmp_path, channel=Channel(vector=2), **SMALL)
    assert sorted(taken_over(plan_run(task, init=clean))) == [
        "channel.flip = 0.0",
        "channel.loss = 0.0",
    ]


def test_a_users_setting_says_for_itself_that_it_shapes_the_actors(own_parts, tmp_path):
    @dataclass(frozen=True, kw_only=True)
    class Mine(LOSSES["listening"].Config):
        width: int = parts.setting(1, "Of a layer in the actor", shapes_actors=True)
        patience: int = parts.setting(1, "Of the loss alone")

    parts.register_loss("mine", type("Loss", (LOSSES["listening"],), {"Config": Mine}))
    first = train("signal", out=tmp_path, losses=["mine"], width=2, patience=2, **SMALL)
    config = plan_run(init=first, algo="impala", losses=["mine"]).config
    assert (config.width, config.patience) == (2, 1)


@pytest.mark.slow
@pytest.mark.parametrize("asked", [{}, {"init": "geo_any"}])
def test_a_team_trains_on_just_the_levels_that_were_asked_for(asked):
    def further(**options):
        return plan_run("geo_any", options=options, **asked).env.make_task().options.further_levels

    assert (further(levels=8), further(levels=8, curriculum_levels=4)) == (0, 4)
    assert further() > 0


@pytest.mark.parametrize(
    "given", [{"temperature": "banana"}, {"pool": "max"}, {"key_size": 2}, {"dru_sigma": 2.0}]
)
def test_a_setting_of_a_part_that_the_run_lacks_is_refused(given):
    with pytest.raises(ValueError, match="which this run lacks"):
        plan_run("signal", **given)


def test_a_setting_that_a_part_makes_no_use_of_is_refused(own_parts, presets):
    parts.register_reader("deaf", type("Deaf", (READERS["mean"],), {"unused": ("message_gain",)}))
    presets("signal = { all = { message_gain = 3.0 } }")
    plan = plan_run("signal", reader="deaf")
    assert plan.config.message_gain == 1 and "message_gain" not in explain(plan)
    with pytest.raises(
        ValueError, match="the deaf reader makes no use of the setting message_gain"
    ):
        plan_run("signal", reader="deaf", message_gain=2.0)


def test_stored_files_keep_the_meaning_of_the_settings_that_every_run_took(tmp_path):
    (file := tmp_path / "old.toml").write_text(
        'task = "signal"\nalgo = ["mappo", "tarmac", "ippo"]\n'
        '[settings]\nkey_size = 2\ndru_sigma = 1.5\npool = "max"\n'
    )
    configs = [run.plan.config.as_dict() for run in read_sweep(file)]
    assert [(c["message_head"], c.get("dru_sigma"), c.get("key_size")) for c in configs] == [
        ("bits", 1.5, None),
        ("bits", 1.5, 2),
        (None, None, None),
    ]
    file.write_text('task = "signal"\nalgo = "dial"\nsettings.dru_sigma = "none"')
    assert plan_run(config=file).config.message_head == "vector"
    file.write_text('task = "signal"\nsettings.pool = 100')
    with pytest.raises(ValueError, match="setting pool should be"):
        plan_run(config=file)


def test_without_its_preset_a_run_has_the_baselines_defaults_alone(tmp_path):
    plan = plan_run("geo_lift", preset="none")
    assert (plan.env.aids(), plan.env.channel) == ({}, Channel(symbols=4))
    plain = plan_run("geo_lift", preset="plain")
    assert plain.config == plain.config.replace(**baseline("mappo").settings)
    assert "preset" not in plan.sources.values()
    (file := tmp_path / "run.toml").write_text('task = "geo_lift"\npreset = "none"')
    assert plan_run(config=file) == plan_run("geo_lift", preset=None) == plan
    assert plan_run(config=file, preset="task") == plan_run("geo_lift") != plan
    swept = read_sweep({"task": "geo_lift", "preset": ["none", "task"]})
    assert [run.plan for run in swept] == [plan, plan_run("geo_lift")]
    with pytest.raises(ValueError, match="preset must be task, none or plain"):
        plan_run("geo_lift", preset="best")


def test_check_prints_each_value_with_its_source_and_writes_nothing(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "run.toml").write_text("seed = 0\n[settings]\nlr = 0.5\nclip = 0.1")
    assert main(["train", "geo_lift", "--check", "--config", "run.toml", "--clip", "0.3"]) == 0
    blocks = [block.splitlines() for block in capsys.readouterr().out.split("\n\n")]
    shown = {(title, " ".join(line.split())) for title, *lines in blocks for line in lines}
    assert shown >= {
        ("Experiment", "task geo_lift-v0 given"),
        ("Experiment", "task.control discrete task"),
        ("Experiment", "channel.loss 0.0 default"),
        ("Method", "channel.symbols 4 task"),
        ("Method", "optimiser muon baseline"),
        ("Method", "message_head quantised implied"),
        ("Method", "lr 0.5 config file"),
        ("Method", "clip 0.3 given"),
        ("Training aids", "task.curriculum 0.5 preset"),
        ("Run", "seed 0 config file"),
    }
    assert len(shown) == len(plan_run("geo_lift").flat())
    assert [path.name for path in tmp_path.iterdir()] == ["run.toml"]


def test_a_run_keeps_its_sources_and_resumes_only_as_its_config_file_was(tmp_path):
    file, out = tmp_path / "run.toml", tmp_path / "run"
    file.write_text('task = "signal"\nchannel.loss = 0.5')
    sources = plan_run(config=file, **SMALL).sources
    train(config=file, out=out, **SMALL)
    assert plan_run(config=file, out=out, resume=True).sources == sources
    assert "channel.loss" in json.loads((out / "run.json").read_text())["sources"]["config file"]
    file.write_text('task = "signal"')
    with pytest.raises(ValueError, match=r"channel\.loss = 0\.5 from a config file"):
        train(config=file, out=out, resume=True)
    with pytest.raises(ValueError, match="has preset = task, not none"):
        train(out=out, resume=True, preset="none")
