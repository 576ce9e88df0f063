"""The lever-pulling game."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from marl_comm.core import scene as draw
from marl_comm.core.channel import Channel
from marl_comm.core.jit.compiler import rule
from marl_comm.core.jit.rng import randint
from marl_comm.core.jit.rows import put, put_one_hot, read_one_hot
from marl_comm.core.scene import Anchor, Disc, Line, Rect, Scene, Text
from marl_comm.core.support.errors import MAX_JOINT_ACTIONS
from marl_comm.core.support.settings import setting
from marl_comm.core.support.wording import counted
from marl_comm.core.task import Record, Rules, Script, Sight, Task, TaskOptions

NUMBER, DIGITS = 0, 1  # in a view


@rule
def reset(world: Record, params: Record) -> None:
    drawn = 0
    while drawn < params.agents:
        world.numbers[drawn] = randint(world.rng, params.pool)
        drawn += _is_first(world.numbers, drawn)


@rule
def _is_first(values: np.ndarray, index: int) -> bool:
    """Whether no earlier value equals this one."""
    first = True
    for earlier in range(index):
        first &= values[earlier] != values[index]
    return first


@rule
def step(world: Record, params: Record, moves: np.ndarray, reward: np.ndarray) -> bool:
    if world.t < params.talk_steps:
        return False
    for agent in range(params.agents):
        world.pulled[agent] = moves[agent]
        own = moves[agent] == _rank(world.numbers, agent)
        world.levers += own if params.ranked else _is_first(moves, agent)
    for agent in range(params.agents):
        reward[agent] += world.levers / params.agents
    world.success = world.levers == params.agents
    return True


@rule
def _rank(values: np.ndarray, index: int) -> int:
    lower = 0
    for other in range(len(values)):
        lower += values[other] < values[index]
    return lower


@rule
def observe(world: Record, params: Record, sight: Sight) -> None:
    now, steps = min(world.t, params.talk_steps), params.talk_steps + 1
    put_one_hot(sight.state, params.agents, now, steps)
    for agent in range(params.agents):
        view, number = sight.views[agent], world.numbers[agent]
        at = put(view, NUMBER, 2 * number / (params.pool - 1) - 1)
        put(sight.state, agent, view[NUMBER])
        for bit in range(params.bits - 1, -1, -1):
            at = put(view, at, 2 * (number >> bit & 1) - 1)
        put_one_hot(view, at, now, steps)


@rule
def _own_number(view: np.ndarray, params: Record) -> int:
    return int((view[NUMBER] + 1.0) * (params.pool - 1) / 2 + 0.5)


@rule
def _digit(number: int, place: int, params: Record) -> int:
    """Counting places from the most significant."""
    for _ in range(params.talk_steps - 1 - place):
        number //= params.radix
    return number % params.radix


@rule
def pull_by_rank(
    view: np.ndarray, heard: np.ndarray, memory: Record, params: Record
) -> tuple[int, int]:
    """Say one digit a step, then pull the lever that is the number's rank in the team."""
    number, rank = _own_number(view, params), 0
    now = read_one_hot(view, DIGITS + params.bits, params.talk_steps + 1)
    for slot in range(len(heard) if now else 0):
        if not memory.lead[slot]:
            theirs = heard[slot] - 1 if heard[slot] else randint(memory.rng, params.radix)
            memory.lead[slot] = _digit(number, now - 1, params) - theirs
        rank += memory.lead[slot] > 0
    if now < params.talk_steps:
        return 0, 1 + _digit(number, now, params)
    return rank, 0


@rule
def pull_by_number(
    view: np.ndarray, heard: np.ndarray, memory: Record, params: Record
) -> tuple[int, int]:
    return _own_number(view, params) * params.agents // params.pool, 0


@dataclass(frozen=True, kw_only=True)
class LeverOptions(TaskOptions):
    agents: int = setting(5, "Agents, and also levers", ge=2, le=64)
    pool: int = setting(500, "Numbers that the agents are drawn from", ge=2, le=100_000)
    talk_steps: int = setting(2, "Steps before the pull", ge=1, le=32)
    ranked: bool = setting(False, "Count a lever only if it is the rank of its puller's number")

    @property
    def radix(self) -> int:
        """The fewest words that spell any number in the time."""
        return next(words for words in itertools.count(2) if words**self.talk_steps >= self.pool)

    def check(self) -> None:
        if self.pool < self.agents:
            raise ValueError(
                f"{self.agents} agents cannot be drawn from a pool of {self.pool}; raise pool"
            )
        if self.agents * (1 + self.radix) > MAX_JOINT_ACTIONS:
            raise ValueError(
                f"spelling a number below {self.pool:,} in this time takes {self.radix:,} words, "
                f"which makes over {MAX_JOINT_ACTIONS:,} actions; lower pool or raise talk_steps"
            )


class Lever(Task):
    """Five strangers must each pull a different lever.

    **Rules.** The 5 agents have distinct numbers, drawn from a pool of 500. They talk for two
    steps, in which moves do nothing. In the third each pulls one of 5 levers, and the episode
    terminates.

    **View.** The agent's own number, and the step.

    **Reward.** Shared: the number of distinct levers pulled, divided by 5. Success is all 5.

    **Who hears whom.** Everyone hears everyone.

    **Without talk.** Random pulls earn 0.672. The best that one shared policy can do is to split
    the pool evenly among the levers, for 0.674. Do not give each agent a policy of its own, or its
    name as an input: that alone solves the task. With `ranked`, the lowest number must pull the
    first lever, and so on. Then names are of no use, and no silent team earns over 0.504.

    **Source.** Sukhbaatar, Szlam and Fergus (2016).

    **How ours differs.** The paper's network looks each number up in a table. Our view gives it
    scaled to [-1, 1], which shows order, and as 9 binary digits of -1 or 1, which tell neighbours
    apart. The two rounds of talk are steps of the environment, not layers of a network.
    """

    Options = LeverOptions
    rules = Rules(reset, step, observe)
    silent_script = Script(pull_by_number)
    metrics = ("success", "levers")
    step_seconds = 1.0

    def setup(self) -> None:
        agents, pool, talk_steps = self.options.agents, self.options.pool, self.options.talk_steps
        bits, radix = (pool - 1).bit_length(), self.options.radix
        self.roles = ("agent",) * agents
        self.moves = tuple(f"pull lever {lever + 1}" for lever in range(agents))
        self.max_cycles = talk_steps + 1
        self.view = {"number": 1, "digits": bits, "step": self.max_cycles}
        self.state_size = agents + self.max_cycles
        self.world = {
            "numbers": (np.int64, (agents,)),
            "pulled": (np.int64, (agents,)),
            "levers": np.int64,  # how many of those that were pulled count
            "success": np.bool_,
        }
        self.params = {"agents": agents, "pool": pool, "talk_steps": talk_steps}
        self.params |= {"bits": bits, "radix": radix, "ranked": self.options.ranked}
        self.channel = Channel(symbols=radix)
        self.words_text = (
            f"Each spells its number in base {radix}, a digit a step, with word 1 for the digit 0. "
            "The lowest number then pulls lever 1, and so on."
        )
        self.script = Script(pull_by_rank, {"lead": (np.int64, (agents - 1,))})
        best = _likeliest_ranks if self.options.ranked else _even_shares
        self.silent_ceiling = best(agents, pool) / (agents * math.comb(pool, agents))

    def facts(self, worlds: np.recarray) -> dict[str, np.ndarray]:
        ranks = worlds.numbers.argsort(1).argsort(1)
        return {f"rank of {name}": ranks[:, who] for who, name in enumerate(self.agents)}

    def scene(self, world: Record, agent: int | None = None) -> Scene:
        scene, agents = Scene(16, 10), len(self.roles)
        unit = min(1.0, 5 / agents)
        xs = [8 + 3 * unit * (place - (agents - 1) / 2) for place in range(agents)]
        pulled = world.pulled.tolist() if world.over else []
        for who, x in enumerate(xs):
            seen = agent in (None, who)
            if pulled:
                scene.add(Line((x, 2.8), (xs[pulled[who]], 6.5), 0.1 * unit, draw.hue(who)))
            scene.add(Disc(x, 2.8, 0.9 * unit, draw.hue(who)))
            scene.add(
                Text(x, 2.8, str(world.numbers[who]) if seen else "?", 0.6 * unit, draw.WHITE)
            )
            scene.anchors[who] = Anchor(x, 2.8, 0.9 * unit, draw.hue(who))
        for lever, x in enumerate(xs):
            _draw_lever(scene, x, unit, lever, lever in pulled)
        left = self.options.talk_steps - world.t
        coming = f"steps of talk left: {left}" if left else "time to pull"
        scene.add(Text(8, 9.3, f"{world.levers} of {agents} levers" if pulled else coming, 0.55))
        return scene

    def goal_text(self, world: Record, agent: int | None = None) -> str:
        steps = counted(self.options.talk_steps, "step")
        lever = (
            "a lever, in the order of your numbers" if self.options.ranked else "a different lever"
        )
        return (
            f"Talk for {steps}, and then each pull {lever}.\n"
            "An agent sees only its own number. Only its last move counts."
        )

    def outcome_text(self, world: Record, agent: int | None = None) -> str:
        if not world.over:
            return "The time ran out before the levers were pulled."
        if self.options.ranked:
            return f"{world.levers} of {len(self.roles)} pulled the lever of their number's rank."
        if world.success:
            return "Each pulled a different lever."
        return f"Some chose alike, so only {world.levers} of {len(self.roles)} levers were pulled."


def _even_shares(agents: int, pool: int) -> int:
    """The levers that count, summed over all teams, if each lever has an even share of the pool."""
    shares = (len(range(lever, pool, agents)) for lever in range(agents))
    return sum(math.comb(pool, agents) - math.comb(pool - share, agents) for share in shares)


def _likeliest_ranks(agents: int, pool: int) -> int:
    """The same with `ranked`, if each number goes for its likeliest rank."""
    ranks = ((number, (number + 1) * agents // (pool + 1)) for number in range(pool))
    return sum(math.comb(n, r) * math.comb(pool - 1 - n, agents - 1 - r) for n, r in ranks)


def _draw_lever(scene: Scene, x: float, unit: float, lever: int, pulled: bool) -> None:
    knob = (x, 6.5) if pulled else (x - 0.8 * unit, 6.7)
    scene.keep_clear.append(Rect(x - 1.2 * unit, 6.2, 2.1 * unit, 2.3, draw.MIST))
    scene.add(Line((x, 7.9), knob, 0.16 * unit, draw.INK))
    scene.add(Disc(*knob, 0.32 * unit, draw.GREEN if pulled else draw.GREY))
    scene.add(Rect(x - 0.9 * unit, 7.7, 1.8 * unit, 0.8, draw.MIST, rounding=0.2 * unit))
    scene.add(Text(x, 8.1, str(lever + 1), 0.5 * unit))
