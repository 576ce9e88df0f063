"""The suites that every built-in task and baseline passes, for running on your own."""

import contextlib
import copy
import importlib.util
import io
import numbers
import pickle
import random
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.utils.env_checker import check_env, data_equivalence
from pettingzoo import test as zoo

from marl_comm.adapters.encodings import ENCODINGS, PRIORITIES
from marl_comm.adapters.gym import TeamEnv
from marl_comm.adapters.parallel import TaskEnv, TurnEnv, parallel_env
from marl_comm.core.cuda.joined import JoinedWorlds, card_index
from marl_comm.core.cuda.trial import TRIAL_WORLDS
from marl_comm.core.play.smoke_test import lint_task
from marl_comm.core.support.errors import require_extra
from marl_comm.core.support.lazy import lazy_names
from marl_comm.core.support.task_errors import TaskError, is_users
from marl_comm.envs.registry import cpu_env, make_task

if TYPE_CHECKING:
    from marl_comm.baselines.checks.baseline import check_baseline

__all__ = ["check_baseline", "check_task"]
__getattr__ = lazy_names("marl_comm", {"check_baseline": "baselines.checks.baseline"}, "baselines")

STEPS = (
    24  # moves of most checks; episodes are cut to half of this, so that each check sees some end
)
_NOT_OPTIONS = ("channel", "max_cycles", "actions", "render_mode")

Make = Callable[..., TaskEnv]


def check_task(task_id: str, *, device: str = "cpu", **options: Any) -> None:
    """Raise `AssertionError` unless the task behaves as other libraries expect of it.

    Looks for mistakes in the rules, and runs PettingZoo's and Gymnasium's own tests, then ours.
    Keywords are those of `parallel_env`. The pictures are checked only where pygame is installed.
    With `device="cuda"` the task must also compile for a GPU, which needs no card. Where there is
    one, its first steps there must equal the CPU's.
    """
    _check_rules(task_id, options)
    if card_index(device) is not None:
        _check_on_card(task_id, device, options)
    for check in CHECKS:
        try:
            with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()):
                warnings.simplefilter("ignore")  # PettingZoo's advice on style, such as on names
                check(partial(parallel_env, task_id, **options))
        except (AssertionError, TaskError) as error:
            raise AssertionError(f"{task_id} fails this check: {check.__doc__} {error}") from error


def _check_rules(task_id: str, keywords: dict[str, Any]) -> None:
    """The trial that `train` gives a user's task, with no benefit of the doubt."""
    task = make_task(task_id, **_task_options(keywords))
    if not is_users(type(task)):
        return
    try:
        suspicions = lint_task(task, task_id, keywords.get("channel"))
    except TaskError as error:
        suspicions = [str(error)]
    if suspicions:
        raise AssertionError(f"{task_id} fails the trial of its rules, at " + "\n".join(suspicions))


def _check_on_card(task_id: str, device: str, keywords: dict[str, Any]) -> None:
    require_extra("cuda", "checking a task for a GPU")
    from marl_comm.core.cuda.card import NoCardError
    from marl_comm.core.cuda.compiling import compile_step

    env = cpu_env(task_id, TRIAL_WORLDS, channel=keywords.get("channel"), **_task_options(keywords))
    env.reset(seed=0)
    try:
        try:
            JoinedWorlds([env], device)
        except NoCardError:
            compile_step(env)
    except TaskError as error:
        raise AssertionError(f"{task_id} cannot run on a GPU, at {error}") from error


def _task_options(keywords: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if name not in _NOT_OPTIONS}


def _pettingzoo(make: Make) -> None:
    """PettingZoo's API, seed and state tests pass."""
    zoo.parallel_api_test(make(), STEPS)
    zoo.api_test(TurnEnv(_brief(make)), 4)
    zoo.parallel_seed_test(partial(_brief, make), STEPS)
    zoo.seed_test(lambda: TurnEnv(make()), 4)
    zoo.state_test(TurnEnv(make()), make(), 2)


def _max_cycles(make: Make) -> None:
    """PettingZoo's max-cycles test passes, if random play lasts the 4 steps that it takes."""

    channel = make().channel.replace(rounds=0)  # that test takes each call for a move

    def seeded(**limit: int) -> TaskEnv:
        env = make(channel=channel, **limit)
        env.reset(seed=0)
        for index, agent in enumerate(env.possible_agents):
            env.action_space(agent).seed(index)
        return env

    env = seeded(max_cycles=4)
    env.reset()
    for _ in range(4):
        if not env.agents:
            return
        env.step({agent: env.action_space(agent).sample() for agent in env.agents})
    zoo.max_cycles_test(SimpleNamespace(parallel_env=seeded, env=lambda **k: TurnEnv(seeded(**k))))


def _exchanges(make: Make) -> None:
    """In a channel's rounds the world stands still, and only messages cost anything."""
    env = _brief(make)
    env.reset(seed=6)
    spec, step, calls = env.batch.spec, env.batch.last, 0
    while spec.channel.rounds and env.agents:
        before, exchanging = env.state(), env.batch.link.exchanging
        _, rewards, *_ = env.step(_random_actions(env))
        calls += 1
        if exchanging:
            assert np.array_equal(before, env.state()), "The state changed in an exchange."
            assert spec.channel.cost or not any(rewards.values()), "An exchange paid a reward."
        if not env.agents:
            assert calls == step.metrics["length"][0] * spec.channel.calls, "A move was cut short."


def _gymnasium(make: Make) -> None:
    """Gymnasium's check_env passes."""
    check_env(TeamEnv(make()), skip_render_check=True)


def _seeds(make: Make) -> None:
    """A seed fixes every episode that follows, faults included, and no global generator moves."""
    channel = make().channel
    lossy = partial(make, channel=channel.replace(loss=0.5) if channel.on else channel)
    before = _global_generators()
    first, second = (_record(_brief(lossy), seed=1) for _ in range(2))
    assert data_equivalence(first, second, exact=True), "Two runs from one seed differ."
    assert data_equivalence(before, _global_generators()), "A global generator was used."


def _copies(make: Make) -> None:
    """A copy goes on identically, but copies made before the first reset differ."""
    frozen = pickle.dumps(make())
    twins = [pickle.loads(frozen) for _ in range(2)]
    for twin in twins:
        twin.reset()
    assert twins[0].batch.worlds.rng != twins[1].batch.worlds.rng, "They share a random stream."
    env = _brief(make)
    _record(env, seed=2, steps=1)
    twins = [copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    expected = _record(env)
    for twin in twins:
        assert data_equivalence(expected, _record(twin), exact=True), "A copy went its own way."


def _spaces(make: Make) -> None:
    """Through a whole episode of unmasked random play, all that is returned is as promised."""
    env = make()
    kept: list[tuple[Any, Any]] = []
    obs, infos = env.reset(seed=3, options={"unknown": 1})
    assert all(info.keys() <= {"action_mask"} for info in infos.values()), "A reset gave infos."
    while True:
        _check_shown(env, obs, infos)
        if len(kept) < STEPS:
            kept.append(((obs, infos), copy.deepcopy((obs, infos))))
        if not env.agents:
            break
        obs, rewards, terminated, truncated, infos = env.step(_random_actions(env))
        assert np.isfinite(list(rewards.values())).all(), "A reward is not finite."
    for agent, info in infos.items():
        assert terminated[agent] != truncated[agent], "An end is terminated or truncated, not both."
        assert info["TimeLimit.truncated"] == truncated[agent], "The time limit's flag is wrong."
        assert info.keys() >= set(env.batch.spec.metrics), "The last info lacks a metric."
    assert all(data_equivalence(*pair, exact=True) for pair in kept), "A result was overwritten."
    parts = [id(part) for (obs, infos), _ in kept for part in (obs, infos, *infos.values())]
    assert len(set(parts)) == len(parts), "A dict was returned twice."


def _encodings(make: Make) -> None:
    """Every action encoding that fits gives the same episodes."""
    expected = _record(_brief(make), seed=4)
    for name in ENCODINGS:
        try:
            env = _brief(partial(make, actions=name))
        except ValueError:
            continue
        played = _record(env, seed=4)
        for wanted, got in zip(expected, played, strict=True):  # but for the infos' masks
            assert data_equivalence(wanted[:-1], got[:-1], exact=True), f"{name!r} differs."


def _pictures(make: Make) -> None:
    """Frames are drawn with no display and change, and an environment that drew can be copied."""
    if importlib.util.find_spec("pygame") is None:
        return

    def offscreen(render_mode: str) -> TurnEnv:
        turns = TurnEnv(make(render_mode="rgb_array"))
        turns.metadata["render_modes"] = ["rgb_array"]  # a window would play in real time
        return turns

    zoo.render_test(offscreen)
    env = make(render_mode="rgb_array")
    env.reset(seed=5)
    first = np.asarray(env.render())
    frames = (np.asarray(env.render()) for _ in _play(env, STEPS))
    assert any(not np.array_equal(first, frame) for frame in frames), "The picture never changes."
    twin = pickle.loads(pickle.dumps(env))
    assert np.array_equal(twin.render(), np.asarray(env.render())), "A copy draws another picture."
    for agent in {0, len(env.possible_agents) - 1}:
        assert env.batch.scene(0, agent).shapes, f"Agent {agent}'s own scene is empty."


CHECKS = (
    _spaces,
    _pettingzoo,
    _max_cycles,
    _exchanges,
    _gymnasium,
    _seeds,
    _copies,
    _encodings,
    _pictures,
)


def _check_shown(env: TaskEnv, obs: dict[str, Any], infos: dict[str, Any]) -> None:
    assert env.state_space.contains(env.state()), f"The state is out of bounds: {env.state()}"
    for agent, seen in obs.items():
        space = env.observation_space(agent)
        assert space.contains(seen), f"{agent}'s observation is out of bounds: {seen}"
        assert getattr(seen, "dtype", None) == space.dtype, f"{agent}'s dtype is wrong."
        for name, value in infos[agent].items():
            if name == "action_mask":
                env.action_space(agent).sample(value)
                assert env.codec.to_move_mask(agent, value).any(), f"{agent} has no move."
            else:
                assert isinstance(value, numbers.Real) and np.isfinite(float(value)), name


def _brief(make: Make) -> TaskEnv:
    env = make()
    env.max_cycles = min(env.max_cycles, STEPS // 2)
    return env


def _random_actions(env: TaskEnv, draw: np.random.Generator | None = None) -> dict[str, Any]:
    """Uniform moves, masked or not, messages and priorities: the same whatever the encoding."""
    spec, agents = env.batch.spec, len(env.agents)
    draw = draw or np.random.default_rng(int(env.batch.worlds.t[0]))
    moves: Any = draw.integers(spec.num_moves, size=agents)
    said = (agents, *spec.message_shape)
    messages: Any = draw.integers(
        1 + spec.channel.num_messages, size=said[: 1 + bool(spec.addresses)]
    )
    if spec.controls:
        moves = draw.uniform(-1, 1, (agents, spec.controls))
    if spec.channel.vector:
        messages = draw.uniform(-1, 1, said)
    priorities = draw.choice(PRIORITIES, agents) if spec.channel.capacity else [None] * agents
    chosen = zip(env.agents, moves, messages, priorities, strict=True)
    return {agent: env.codec.to_action(agent, *parts) for agent, *parts in chosen}


def _play(env: TaskEnv, steps: int) -> Iterator[tuple[Any, ...]]:
    """The state and the results of each step of random play, and of each reset on the way."""
    draw = np.random.default_rng(0)
    for _ in range(steps * env.channel.calls):
        results = env.step(_random_actions(env, draw)) if env.agents else env.reset()
        yield env.state(), *results


def _record(env: TaskEnv, seed: int | None = None, steps: int = STEPS) -> tuple[Any, ...]:
    start = () if seed is None else (env.reset(seed=seed),)
    return *start, *_play(env, steps)


def _global_generators() -> tuple[Any, ...]:
    return hash(random.getstate()), np.random.get_state()  # noqa: NPY002
