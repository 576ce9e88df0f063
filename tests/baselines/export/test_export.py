"""An exported team acts as the team does."""

import inspect
import json
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces

from marl_comm.baselines import export_team, train
from marl_comm.baselines.config.catalog import baselines
from marl_comm.baselines.models.encoders import split_image
from marl_comm.cli import main

from ...adapters.doors import Doors, WideDoors, doors

onnxruntime = pytest.importorskip("onnxruntime")

EXAMPLE = Path(__file__).parents[3] / "examples/play_onnx.py"
ExportedTeam = runpy.run_path(EXAMPLE)["ExportedTeam"]
TINY = {"steps": 64, "num_envs": 4, "rollout": 8, "evaluations": 0, "preset": "none"}
WORLDS = 5


def lively(tmp_path, task, algo="mappo", **settings):
    """A team whose weights are large enough for its choices to depend on all that it gets."""
    policy = train(task, algo, out=tmp_path / "run", **TINY | settings)
    generator = torch.Generator().manual_seed(0)
    for weights in policy.net.parameters():
        size = 0.2 if weights.dim() > 1 else 0.02  # large biases would drown the inputs
        weights.data += size * torch.randn(weights.shape, generator=generator)
    for network in policy.net.networks:  # as would what a last layer makes of its inputs' mean
        network.logits.weight.data -= network.logits.weight.data.mean(1, keepdim=True)
    export_team(policy, tmp_path / "team")
    return policy, ExportedTeam(tmp_path / "team", greedy=True)


def inputs_of(exported, step, agent):
    spec, ports = step.spec, exported.inputs.items()
    fed = {name: np.zeros((WORLDS, *port["shape"]), port["type"]) for name, port in ports}
    seen = {
        "observation": step.vector[:, agent, : spec.world_view_size],
        "mask": step.mask[:, agent],
    }
    if spec.image_shape:
        parts = split_image(torch.from_numpy(step.image[:, agent]), spec)
        seen["image"], seen["observation"] = (part.numpy() for part in parts)
    seen["agent"] = np.full(WORLDS, agent)
    return fed | {name: seen[name].copy() for name in fed.keys() & seen.keys()}


def assert_same_play(policy, exported, moves=12, **changes):
    """Both play the same worlds, whose channel fills the inboxes."""
    worlds = policy.make_worlds(WORLDS, **changes)
    team, step, spec = policy.team(worlds, greedy=True), worlds.reset(0), worlds.spec
    channel, memories, seen, messages = spec.channel, {}, set(), set()
    for _ in range(moves):
        fed = {name: inputs_of(exported, step, n) for n, name in enumerate(spec.agents)}
        for n, name in enumerate(spec.agents):
            if memories.get(name) is not None:
                fed[name]["memory"] = memories[name] * ~step.entered[:, n, None]
        for call in range(channel.calls):
            chosen, said, *priorities = team.act(step)
            for n, name in enumerate(spec.agents):
                if channel.on and (call or not channel.rounds):
                    heard = step.vector[:, n, spec.view_size :].reshape(WORLDS, spec.slots, -1)
                    fed[name]["inbox"][:, max(0, call - 1)] = heard
                outputs = exported.run(name, fed[name])
                if said is not None:
                    sent = as_action(outputs["messages"][:, call], spec)
                    assert sent == pytest.approx(said[:, n], abs=2e-3)
                    messages |= set(sent.ravel().tolist()) - {0}
                if priorities:
                    assert outputs["priority"][:, call] == pytest.approx(
                        priorities[0][:, n], abs=1e-4
                    )
                if call == channel.rounds:
                    assert outputs["move"] == pytest.approx(chosen[:, n], abs=2e-4)
                    memories[name] = outputs.get("next_memory")
                    seen |= set(chosen[:, n].ravel().tolist())
            step = worlds.step(chosen, said, *priorities)
    assert len(seen) > 1 or (spec.num_moves == 2 and len(messages) > 1)  # of two, one may dominate


def as_action(slots, spec):
    flag, message, channel = slots[..., 0], slots[..., 1:], spec.channel
    if channel.symbols:
        words = message.reshape(*flag.shape, channel.length, -1).argmax(-1)
        message = flag * (1 + words @ channel.symbols ** np.arange(channel.length)[::-1])
    return message.reshape(WORLDS, *spec.message_shape)


@pytest.mark.parametrize(
    "algo", [pytest.param(a, marks=[pytest.mark.slow] * (a != "ic3net")) for a in baselines()]
)
def test_every_baseline_acts_the_same(algo, tmp_path):
    policy, exported = lively(tmp_path, "predator_prey_easy", algo, max_cycles=5)
    assert_same_play(
        policy, exported, channel=policy.channel.adjusted(loss=0.3 * policy.channel.on)
    )


def pictured(numbers):
    def view(env, agent):
        frame = env.rng.integers(256, size=(8, 8, 3), dtype=np.uint8)
        return {"frame": frame, "fuel": env.rng.normal(900, 50, 3)} if numbers else frame

    frame = spaces.Box(0, 255, (8, 8, 3), np.uint8)
    seen = spaces.Dict(frame=frame, fuel=spaces.Box(0, 2000, (3,))) if numbers else frame
    return doors(view=view, seen=seen)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "settings"),
    [
        ("junction_easy", {"memory": "lstm", "channel": {"rounds": 2}, "agent_ids": True}),
        ("junction_easy", {"algo": "dqn", "stack": 2, "channel": {"rounds": 1}}),
        ("describe", {"algo": "dqn", "memory": "gru"}),
        ("reference", {"message_head": "ddcl", "channel": {"vector": 3}}),
        ("reference", {"message_head": "ddcl", "channel": {"symbols": 5, "length": 2}}),
        ("signal", {"message_head": "gumbel", "gate": True, "previous_action": True}),
        ("reference", {"normalise": True, "stack": 3, "channel": {"vector": 3, "rounds": 1}}),
        ("geo_guide", {"options": {"control": "continuous"}, "memory": "gru"}),
        ("hidden_reward", {"algo": "tarmac", "channel": {"rounds": 2}}),
        (pictured(numbers=False), {"stack": 2}),
        (pictured(numbers=True), {"stack": 2}),
    ],
)
def test_so_does_every_kind_of_input(task, settings, tmp_path):
    assert_same_play(*lively(tmp_path, task, **settings))


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"algo": "dqn", "eval_epsilon": 0.4}])
def test_with_noise_it_draws_its_moves_as_the_team_does(settings, tmp_path):
    policy, exported = lively(tmp_path, "navigation", silent=True, **settings)
    worlds, exported.greedy = policy.make_worlds(1), False
    step, name = worlds.reset(0), worlds.spec.agents[0]
    exported.rng = np.random.default_rng(0)
    moves = [exported.run(name, exported.begin(name, step.vector[0, 0], None)) for _ in range(3000)]
    shares = np.bincount([outputs["move"][0] for outputs in moves], minlength=5) / len(moves)
    chances = policy.team(worlds).move_probabilities(step)[0, 0]
    assert chances.max() < 0.95
    assert shares == pytest.approx(chances, abs=0.03)


class Dials(Doors):
    """Three agents with readings in their own units, and reals for actions."""

    possible_agents = ["dial_0", "dial_1", "dial_2"]
    seen, acted = spaces.Box(0, 2000, (2, 2)), spaces.Box(np.float32([0, -4]), np.float32([10, 4]))

    def view(self, agent):
        return np.float32(self.rng.normal(1000, 100, (2, 2)))


class Switches(Dials):
    acted = spaces.MultiDiscrete([2, 3], start=[0, 5])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("game", "channel"),
    [(Dials, {}), (Switches, {"symbols": 3, "rounds": 2, "addressed": True})],
)
def test_the_example_plays_the_plain_environment_as_the_team_does(game, channel, tmp_path):
    options = {"steps": 6, "teams": "together"}
    policy, exported = lively(tmp_path, game, options=options, channel=channel, memory="gru")
    plain, talking = game(steps=6), policy.make_env()
    actors = {name: policy.actor(name, greedy=True) for name in plain.possible_agents}
    observations, _ = talking.reset(seed=3)
    while talking.agents:
        observations, *_ = talking.step({n: actors[n].act(observations[n]) for n in talking.agents})
    observations, _ = plain.reset(seed=3)
    while plain.agents:
        observations, *_ = plain.step(exported.act(observations))
    ours, theirs = ([list(a.values()) for a in env.played] for env in (plain, talking.env))
    assert np.array(ours) == pytest.approx(np.array(theirs), abs=1e-3)
    assert len(np.unique(ours)) > 2


@pytest.mark.slow
def test_the_command_writes_a_team_that_plays_without_the_package(tmp_path, capsys):
    game, run, out = f"{sys.modules[Doors.__module__].__file__}:Doors", tmp_path / "run", tmp_path
    train(game, out=run, steps=20_000, evaluations=0)
    assert main(["export", str(run), "--out", str(out)]) == 2
    assert "--trust" in capsys.readouterr().err
    for _ in range(2):  # its own files it replaces
        assert main(["export", str(run), "--out", str(out), "--trust", game]) == 0
    assert sorted(path.name for path in out.glob("*.onnx")) == ["runner_0.onnx", "scout_0.onnx"]
    assert str(EXAMPLE.parents[1]).encode() not in (out / "scout_0.onnx").read_bytes()
    barred = "import runpy, sys; sys.modules.update(torch=None, marl_comm=None); sys.argv.pop(0); "
    barred += "runpy.run_path(sys.argv[0], run_name='__main__')"
    printed = subprocess.check_output([sys.executable, "-c", barred, EXAMPLE, out, game], text=True)
    assert float(printed.split()[-1]) > 0.9


@pytest.mark.slow
def test_the_player_makes_the_environment_with_the_runs_options(tmp_path, monkeypatch, capsys):
    options = {"width": 6, "teams": "together"}
    export_team(train(WideDoors, options=options, steps=64, out=tmp_path / "run"), tmp_path)
    assert json.loads((tmp_path / "team.json").read_text())["options"] == {"width": 6}
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path), f"{inspect.getfile(WideDoors)}:WideDoors"])
    player = runpy.run_path(str(EXAMPLE), run_name="__main__")
    assert capsys.readouterr().out.splitlines()[-1].startswith("return ")
    with pytest.raises(ValueError, match="trained on 6 numbers, and got 4"):
        player["mean_return"](player["team"], WideDoors())


def test_a_file_of_the_users_is_not_replaced(tmp_path):
    (tmp_path / "team.json").write_text(json.dumps({"mine": 1}))
    with pytest.raises(ValueError, match="is in the way"):
        export_team("signal", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["team.json"]
