"""Two test-only tasks, and a baseline that learns on them without a run folder."""

import dataclasses
import os
import shutil
import sys
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Literal

import numpy as np
import pytest
import torch

from marl_comm import Channel, register_task
from marl_comm.baselines.algorithms.base import make_algorithm
from marl_comm.baselines.config.catalog import baseline
from marl_comm.baselines.config.compose import unused_settings
from marl_comm.baselines.config.plan import make_plan
from marl_comm.baselines.config.request import Request
from marl_comm.baselines.policy import Policy
from marl_comm.baselines.rollout.collector import Collector
from marl_comm.baselines.rollout.playing import TrainedTeam
from marl_comm.baselines.runs.logs import read_csv
from marl_comm.core.play.episodes import play_episodes
from marl_comm.envs import registry
from marl_comm.tasks import Rules, Task, TaskOptions, chance, randint, rule, uniform

CUES = 3
IN_VIEW, IN_MASK, IN_IMAGE = range(3)
MOST_AGENTS, NOISE = 5, 3


@rule
def draw_cue(world, params):
    world.cue = randint(world.rng, CUES)


@rule
def judge_answer(world, params, moves, reward):
    if world.t < params.wait:
        return False
    answer = params.first + params.stride * moves.flat[1]
    world.success = abs(answer - (world.cue - 1) / 2) < 0.2
    reward[0] += world.success
    reward[1] += world.success
    return True


@rule
def show_cue(world, params, sight):
    for agent in range(2):
        sight.views[agent, 0] = world.t >= params.wait
    sight.state[0] = world.t >= params.wait
    sight.state[1 + world.cue] = 1
    for cue in range(CUES):
        shown = cue == world.cue and world.t == 0
        if params.place == IN_VIEW:
            sight.views[params.seer, 1 + cue] = shown
        elif params.place == IN_MASK:
            sight.mask[params.seer, cue] = shown
        else:
            sight.image[params.seer, 3 * cue, 3 * cue, 0] = 255 * shown


@dataclass(frozen=True, kw_only=True)
class ProbeOptions(TaskOptions):
    seer: int = 1
    place: Literal["view", "mask", "image"] = "view"
    wait: int = 0
    control: Literal["names", "ends", "continuous"] = "names"


class Probe(Task):
    """The `seer` is shown a cue once. After `wait` steps, agent 1 must point at it.

    The cues lie at -0.5, 0 and 0.5. A move names one, or is a point of [-1, 1]: any, or only the
    middle and the ends.
    """

    Options = ProbeOptions
    roles = ("bystander", "pointer")
    moves = ("left", "middle", "right", "never right, always allowed")
    view = {"pointing": 1, "cue": CUES}
    state_size = 1 + CUES
    world = {"cue": np.int64, "success": np.bool_}
    rules = Rules(draw_cue, judge_answer, show_cue)
    channel = Channel(symbols=4)
    metrics = ("success",)
    max_cycles = 10

    def setup(self):
        options = self.options
        lines = {"names": (-0.5, 0.5), "ends": (-1.0, 1.0), "continuous": (0.0, 1.0)}
        first, stride = lines[options.control]
        place = ("view", "mask", "image").index(options.place)
        self.params = {"seer": options.seer, "place": place, "wait": options.wait}
        self.params |= {"first": first, "stride": stride}
        self.masked = place == IN_MASK
        self.image_shape = (8, 8) if place == IN_IMAGE else None
        if options.control == "continuous":
            self.controls = np.linspace(-1, 1, len(self.moves))[:, None]


@rule
def stir(world, params):
    for agent in range(params.agents):
        world.entered[agent] = world.away[agent] and chance(world.rng, 0.5)
        leaves = not world.away[agent] and chance(world.rng, params.churn)
        world.away[agent] = leaves or (world.away[agent] and not world.entered[agent])
        for column in range(NOISE):
            world.noise[agent, column] = uniform(world.rng, -1, 1)


@rule
def pay_and_stir(world, params, moves, reward):
    for agent in range(params.agents):
        reward[agent] += params.pay * (not world.away[agent])
    stir(world, params)
    return chance(world.rng, params.stop)


@rule
def show_noise(world, params, sight):
    for agent in range(params.agents):
        noise = world.noise[agent]
        sight.views[agent, 0] = sight.active[agent] = not world.away[agent]
        sight.views[agent, 1] = sight.entered[agent] = world.entered[agent] != 0
        sight.mask[agent, 0] = noise[0] > 0
        sight.position[agent, 0], sight.position[agent, 1] = noise[1], noise[2]
        for column in range(NOISE):
            sight.views[agent, 2 + column] = noise[column]
            sight.state[column] += noise[column] / params.agents
            if params.pixels:
                sight.image[agent, column, 2 * column, column] = int(127 * (1 + noise[column]))


@dataclass(frozen=True, kw_only=True)
class BustleOptions(TaskOptions):
    agents: int = 3
    churn: float = 0.15  # the chance that an agent leaves
    stop: float = 0.1  # the chance that the rules end the episode
    pay: float = 1.0
    pixels: bool = False
    continuous: bool = False


class Bustle(Task):
    """Nothing to learn and all to get wrong: agents come and go, and see, stand and end at random.

    Two roles alternate, so the agents that share a network are not side by side.
    """

    Options = BustleOptions
    moves = ("masked at times", "second", "third")
    view = {"active": 1, "entered": 1, "noise": NOISE}
    state_size = NOISE
    world = {
        "away": (np.bool_, (MOST_AGENTS,)),
        "entered": (np.bool_, (MOST_AGENTS,)),
        "noise": (np.float32, (MOST_AGENTS, NOISE)),
    }
    rules = Rules(stir, pay_and_stir, show_noise)
    channel = Channel(symbols=3)
    masked = has_positions = True
    max_cycles = 7

    def setup(self):
        options = self.options
        self.roles = (("even", "odd") * MOST_AGENTS)[: options.agents]
        self.params = {n: getattr(options, n) for n in ("agents", "churn", "stop", "pay", "pixels")}
        self.image_shape = (6, 9) if options.pixels else None
        if options.continuous:
            self.controls = np.eye(3, 2)


def usable(algo, settings):
    """Those that a baseline's parts have a use for."""
    unused = unused_settings(baseline(algo).settings)
    return {name: value for name, value in settings.items() if name not in unused}


class Learner:
    """A baseline in its worlds. `unaware` replaces fields of the spec that its networks get."""

    SMALL = {"num_envs": 8, "rollout": 6, "hidden": [16], "message_hidden": [16], "memory_size": 16}

    def __init__(self, task, algo="mappo", *, unaware=None, seed=0, **given):
        names = [field.name for field in dataclasses.fields(Request)]
        asked = {name: given.pop(name) for name in names if name in given}
        if task in ("probe", "bustle"):  # each test chooses their parts itself
            asked.setdefault("preset", "plain")
        settings = usable(algo, self.SMALL) | given
        self.plan = make_plan(Request(task=task, algo=algo, seed=seed, settings=settings, **asked))
        self.config, self.worlds = self.plan.config, self.plan.env.worlds(settings["num_envs"])
        spec = dataclasses.replace(self.worlds.spec, **unaware or {})
        self.algorithm = make_algorithm(spec, self.config, seed)
        self.net, self.weights = self.algorithm.net, self.algorithm.optimiser.weights
        self.policy = Policy(self.plan, self.net, Path())
        self._collector = Collector(self.worlds, self.net, seed)

    def collect(self, progress=0.0):
        return self._collector.collect(self.config.rollout, self.algorithm.epsilon(progress))[0]

    def learn(self, rollout, progress=0.0):
        return self.algorithm.learn(self.algorithm.prepare(rollout, progress), progress)

    def log_probs(self, rollout):
        return self.net.evaluate_actions(self.net.unroll(rollout), rollout.played)[0]

    def train(self, rollouts):
        for done in range(rollouts):
            self.learn(self.collect(done / rollouts), done / rollouts)
        return self

    def shake(self):
        """Weights of some size: fresh ones give almost the same scores to every input."""
        generator = torch.Generator().manual_seed(0)
        self.weights += 0.2 * torch.randn(self.weights.shape, generator=generator)
        return self

    def success(self, *, muted=False):
        worlds = self.plan.env.worlds(600, autoreset=False)
        worlds.link.muted = muted
        team = TrainedTeam(self.net, worlds.spec, worlds.num_envs, seed=1, greedy=False)
        return play_episodes(worlds, team, worlds.num_envs, seed=1)["success"].mean()


@pytest.fixture
def probes(monkeypatch):
    """Both tasks, in a registry that no other tests see, and torch on one thread."""
    monkeypatch.setattr(registry, "_registered", {})
    monkeypatch.setattr(registry, "on_register", [])
    register_task("probe-v0", Probe)
    register_task("bustle-v0", Bustle)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture
def learner():
    return Learner


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A user's folder, with their own task imported from it and a file for each of its moods."""
    folder = tmp_path_factory.mktemp("home")
    shutil.copy(Path(__file__).parent / "distributed/own_task.py", folder)
    for mood in ("works", "raises", "crashes"):
        (folder / mood).write_text(f"{mood} {os.getpid()}")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(registry, "_registered", {})
        patch.setattr(registry, "on_register", [])
        patch.syspath_prepend(folder)
        import_module("own_task")
        yield folder
        del sys.modules["own_task"]


@pytest.fixture(scope="session")
def outcome():
    """A function that gives all of a run that must not depend on stops: weights and figures."""

    def of(folder):
        rows = read_csv(folder / "metrics.csv")
        figures = [{name: v for name, v in row.items() if name != "seconds"} for row in rows]
        return (folder / "policy.safetensors").read_bytes(), figures

    return of
