"""One task as every method of a comparison meets it, and the run that each one gets there."""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from marl_comm.baselines.benchmark.methods import PLAIN, Method
from marl_comm.baselines.benchmark.suite import Suite, SuiteTask
from marl_comm.baselines.config.catalog import SHAPE, Baseline, baseline
from marl_comm.baselines.config.environment import env_config, full_name
from marl_comm.baselines.config.objective import check_can_be_ranked
from marl_comm.baselines.config.plan import Plan
from marl_comm.baselines.config.request import Request
from marl_comm.baselines.runner.planning import new_plan
from marl_comm.baselines.sweep.grid import folder_name
from marl_comm.core.channel import MESSAGE_SIZES, Channel
from marl_comm.core.support.errors import unknown, whole_number
from marl_comm.core.support.wording import keyword

_REAL = 32  # bits of a number that is not rounded
_WIDEST = 16  # numbers, for a method that leaves its message to the task

_log = logging.getLogger("marl_comm")


@dataclass(frozen=True)
class Setup:
    """The experiment and the budget. Without a track, the task keeps its own channel."""

    suite: Suite
    track: str | None
    budget: str
    asked: Request  # the task, its options, time limit and partners, and the user's channel
    steps: int
    marks: SuiteTask | None = None  # where it is the suite's task, whose scale then holds
    is_standard: bool = False  # just as the suite has it, so that it may be stored
    trials: int = 0  # of the search that its methods get first
    message: Mapping[str, int] = field(default_factory=dict)
    """Without a track, the sizes for the methods that leave their message to the task."""

    @property
    def task(self) -> str:
        return self.asked.task

    @property
    def folder(self) -> str:
        return f"{self.track or 'own'}-{self.budget}/{folder_name(self.task)}"

    def why_unable(self, method: Method) -> str | None:
        """Why the method cannot do this task by its very definition, if the suite says so."""
        return self.marks.cannot.get(method.algo) if self.marks else None

    def untuned_run(self, method: Method) -> tuple[Request, Plan]:
        """A method's run before any tuning. Refuses one of which no message fits the track."""
        refusals = []
        for channel in self._channels(method):
            key = _shorter_key(baseline(method.algo), channel) if self.track else {}
            request = replace(
                self.asked,
                algo=method.algo,
                preset="none",
                silent=method.changes.get("silent", False),
                channel=channel,
                settings={"steps": self.steps} | key | method.settings,
            )
            try:
                return request, new_plan(request)
            except (TypeError, ValueError) as error:
                refusals.append(error)
        where = f" on the {self.track} track" if self.track else ""
        raise ValueError(f"{method.name} cannot run {self.task}{where}: {refusals[0]}")

    def _channels(self, method: Method) -> Iterator[dict[str, Any]]:
        """On a track, its own shape of message cut to the bits; or else numbers, and then words."""
        given = {**self.asked.channel_fields(), **method.channel}
        if not (method.talks and self.track):
            if self.message and _leaves_message_open(method, given):
                yield {**self.message, **given}
            yield given if method.talks else method.channel
            return
        for name in sorted(method.channel.keys() - set(SHAPE)):
            raise ValueError(
                f"on a track, channel.{name} is the same for every method; leave it out of "
                f"{method.name}, or name a {keyword('task')} and no {keyword('track')}"
            )
        track, own = self.suite.tracks[self.track], baseline(method.algo).channel
        sizes = {n: given.pop(n) for n in MESSAGE_SIZES if n in given}
        if sizes.keys() - {"length"}:
            shapes = [Channel(**sizes)]
        elif isinstance(own, dict):
            shapes = [Channel(**own | sizes)]
        else:
            env = env_config(self.task, self.asked.options)
            words = replace(env.own_channel(words=True), **sizes)
            shapes = [words] if sizes else [Channel(vector=_WIDEST), words]
        for shape in shapes:
            yield _within(shape, track.bits) | {"rounds": track.rounds, "loss": track.loss} | given


def suite_setup(suite: Suite, track: str, budget: str, task: str) -> Setup:
    """One task of the suite, unchanged."""
    if track not in suite.tracks:
        raise ValueError(unknown("track", track, suite.tracks))
    marks = suite.tasks[task]
    asked = Request(task=task, options=dict(marks.options))
    return Setup(
        suite, track, budget, asked, marks.steps, marks, True, suite.budgets[budget].trials
    )


def any_setup(
    suite: Suite,
    track: str | None,
    budget: str,
    asked: Request,
    steps: int | None,
    methods: Sequence[Method],
) -> Setup:
    """For a task that the user names. On a track, one of the suite's begins as the suite has it."""
    asked = replace(asked, task=full_name(asked.task))
    if track is not None and track not in suite.tracks:
        raise ValueError(unknown("track", track, suite.tracks))
    if len(env_config(asked.task).tasks) > 1:
        raise ValueError(f"{asked.task} is a mix; name its tasks one by one")
    steps = steps if steps is None else whole_number("steps", steps, 1)
    if track and asked.task in suite.tasks:
        usual = suite_setup(suite, track, budget, asked.task)
        same_task = not (asked.options or asked.partner) and asked.max_cycles is None
        return replace(
            usual,
            asked=asked.over(usual.asked),
            steps=steps or usual.steps,
            marks=usual.marks if same_task else None,
            is_standard=same_task and not asked.channel and steps in (None, usual.steps),
            trials=0,
        )
    check_can_be_ranked(plain := new_plan(replace(asked, algo=PLAIN)))
    setup = Setup(suite, track, budget, asked, steps or plain.config.steps)
    return setup if track else _with_equal_messages(_with_equal_rounds(setup, methods), methods)


def tuned_if_whole(setups: Sequence[Setup]) -> list[Setup]:
    """A search is for the whole suite, so a comparison on only some of its tasks has none."""
    suite, budget = setups[0].suite, setups[0].budget
    whole = {setup.task for setup in setups if setup.is_standard} == suite.tasks.keys()
    return [replace(x, trials=suite.budgets[budget].trials * whole * x.is_standard) for x in setups]


def _with_equal_rounds(setup: Setup, methods: Sequence[Method]) -> Setup:
    """Rounds that one method asks for would otherwise be credited to its idea."""
    given = setup.asked.channel_fields()
    askers = [m for m in methods if m.talks and "rounds" in baseline(m.algo).asks]
    rounds = {
        setup.untuned_run(method)[1].env.channel.rounds: method.name
        for method in askers
        if "rounds" not in {**given, **method.channel}
    }
    if not (most := max(rounds, default=0)):
        return setup
    _log.info(
        "On %s every method that talks has rounds=%d, as %s has", setup.task, most, rounds[most]
    )
    return replace(setup, asked=replace(setup.asked, channel={**given, "rounds": most}))


def _with_equal_messages(setup: Setup, methods: Sequence[Method]) -> Setup:
    """A wider message would be credited to its idea too. The first method with its own decides."""
    for method in methods:
        if method.talks and isinstance(baseline(method.algo).channel, dict):
            sizes = setup.untuned_run(method)[1].env.channel.changed()
            return replace(
                setup, message={name: sizes[name] for name in MESSAGE_SIZES if name in sizes}
            )
    return setup


def _leaves_message_open(method: Method, given: Mapping[str, Any]) -> bool:
    chosen = isinstance(baseline(method.algo).channel, dict) or given.keys() & MESSAGE_SIZES
    return method.talks and not chosen


def _shorter_key(entry: Baseline, channel: Mapping[str, Any]) -> dict[str, int]:
    """A message that was cut to its attention key would have no room for a value."""
    numbers, key = channel.get("vector", 0), (entry.settings | entry.fixed).get("key_size", 0)
    cut = isinstance(entry.channel, dict) and 0 < numbers < entry.channel.get("vector", 0)
    return {"key_size": numbers // 2} if cut and key >= numbers else {}


def _within(shape: Channel, bits: int) -> dict[str, Any]:
    """Numbers are rounded, and then fewer. Words are fewer, and then from a smaller vocabulary."""
    if shape.vector:
        numbers = min(shape.vector, bits)
        each = bits // numbers
        return {"vector": numbers} | ({"bits": each} if each < _REAL else {})
    symbols = min(shape.symbols, 2**bits)
    room = int(bits / math.log2(symbols)) if symbols > 1 else shape.length
    return {"symbols": symbols, "length": min(shape.length, room)}
