"""How a run goes about its experiment: the shape of a message, training aids and settings."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from marl_comm.baselines.config.adaptation import adapt
from marl_comm.baselines.config.catalog import (
    SHAPE,
    Baseline,
    baseline,
    baselines,
    plain_baseline,
    preset_lines,
)
from marl_comm.baselines.config.compose import (
    actor_settings,
    learning_settings,
    make_config,
    unused_settings,
)
from marl_comm.baselines.config.environment import EnvConfig
from marl_comm.baselines.config.experiment import Experiment, first_trained, yielding
from marl_comm.baselines.config.registry import ALGORITHMS
from marl_comm.baselines.config.request import Request
from marl_comm.baselines.config.saved import SavedTeam
from marl_comm.baselines.config.settings import Config
from marl_comm.baselines.config.sources import (
    ADAPTED,
    BASELINE,
    FILE,
    IMPLIED,
    PARTNER,
    PRESET,
    START,
    TASK,
    Layers,
)
from marl_comm.baselines.config.traits import traits_of
from marl_comm.core.channel import Channel
from marl_comm.core.support.wording import keyword

_OF_A_KIND = ("symbols", "length", "vector")


@dataclass(frozen=True)
class Method:
    """A baseline, as a request wants it on one task."""

    request: Request
    task: str
    algo: str
    start: SavedTeam | None

    @property
    def entry(self) -> Baseline:
        """What the catalog says of it."""
        return baseline(self.algo)

    @property
    def update(self) -> Any:
        """The name of the update that the run learns by."""
        start = self.start
        usual = start.config.update if start and start.algo == self.algo else self.entry.update
        return self.request.settings.get("update", usual)

    def shape(self, experiment: Experiment) -> Layers:
        """The kind and size of a message. With none, the run is silent."""
        request, shape = self.request, Layers()
        given = {name: v for name, v in request.channel_fields().items() if name in SHAPE}
        if request.silent:
            shape.lay({"symbols": 0, "vector": 0}, request.source("silent"))
        elif self.start:
            shape.lay(_shape_of(self.start.env.channel), START)
        elif not isinstance(request.channel, Channel):
            self._lay_usual_shape(shape, experiment)
        shape.drop(["vector"] if given.get("symbols") else [])
        shape.drop(["symbols", "length"] if given.get("vector") else [])
        shape.lay(given, lambda name: request.source(f"channel.{name}"))
        if self.entry.channel == "off" and any(map(shape.values.get, ("symbols", "vector"))):
            raise ValueError(
                f"{self.algo} sends no messages; drop the channel, or choose mappo or a3c3"
            )
        return shape

    def aids(self, experiment: Experiment, channel: Channel) -> dict[str, Any]:
        """The preset's training aids, of those that the experiment leaves open."""
        settled = {*experiment.options.values, *yielding(experiment.env, experiment.options)}
        options = self._preset(self._conditions(channel)).get("options", {})
        known = experiment.env.unaided()
        return {name: v for name, v in options.items() if name in known and name not in settled}

    def config(self, env: EnvConfig, partnered: bool) -> tuple[Config, dict[str, str]]:
        """Every setting, and the sources of those that are not defaults."""
        request, settings = self.request, self._usual(env)
        algorithm = ALGORITHMS[self.update]
        inherited, optional = self._inherited(), dict(request.optional)
        if "message_head" in optional:
            settings.lay({"message_head": optional.pop("message_head")}, FILE)
        has_head = env.channel.on and not algorithm.words_are_actions
        if not has_head and "message_head" not in self.entry.fixed:
            settings.drop(["message_head"])
        chosen = settings.values | inherited | optional | dict(request.settings)
        implied = algorithm.defaults(env.spec(), chosen, partnered)
        defining = self.entry.defining(env.channel.rounds > 0)
        firm = {name for name in defining if settings.sources.get(name) == BASELINE}
        news = {n: v for n, v in implied.items() if n not in firm and v != settings.values.get(n)}
        settings.lay(news, IMPLIED)
        self._check_start_is_this_method(settings.values, env.channel)
        tuned = self._preset(self._conditions(env.channel)).keys() - {"channel", "options"}
        if request.preset != "plain" and not tuned:
            self._adapt(env, settings, inherited | optional)
        settings.lay(inherited, START)
        settings.lay(optional, FILE)
        unused = unused_settings(settings.values | dict(request.settings))
        for name in unused.keys() & request.settings.keys():
            raise ValueError(f"{unused[name]} makes no use of the setting {name}; leave it out")
        settings.drop(unused)
        config = make_config(request.settings, settings.values)
        settings.lay(request.settings, request.source)
        return config, {n: source for n, source in settings.sources.items() if n in config.docs()}

    def _adapt(self, env: EnvConfig, settings: Layers, theirs: Mapping[str, Any]) -> None:
        """Fit the settings to a task that has no preset. `theirs` are a start's or a file's."""
        given = self.request.settings
        values = settings.values | dict(theirs) | dict(given)
        usual = make_config(given, values).as_dict()
        chosen = {*theirs, *given, *unused_settings(values)}
        if chosen >= usual.keys() - Config.marked("one_run").keys():
            return  # a start of the same method on the same task has decided them all
        entry, rounds, outside = self.entry, env.channel.rounds > 0, env.trust_name is not None

        def is_free(name: str, value: Any) -> bool:
            return name not in chosen and entry.allows(name, value, rounds)

        for reason, news, _ in adapt(env.spec(), traits_of(env), usual, is_free, outside):
            changed = {n: v for n, v in news.items() if v != settings.values.get(n, usual.get(n))}
            settings.lay(changed, f"{ADAPTED}: {reason}")

    def _lay_usual_shape(self, shape: Layers, experiment: Experiment) -> None:
        env, own = experiment.env, self.entry.channel
        if own == "off" or env.spec().largest_team == 1:
            shape.lay({"symbols": 0, "vector": 0}, BASELINE if own == "off" else TASK)
            return
        if isinstance(own, str):
            shape.lay(_shape_of(env.own_channel(ALGORITHMS[self.update].words_are_actions)), TASK)
        else:
            shape.lay(own, BASELINE)
        conditions = {self.update, *["rounds"] * experiment.has_rounds}
        if tuned := self._preset(conditions).get("channel"):
            shape.drop(_OF_A_KIND)
            shape.lay({name: size for name, size in tuned.items() if name in SHAPE}, PRESET)
        talks = any(map(shape.values.get, ("symbols", "vector")))
        if talks and (spoken := _spoken(experiment)) is not None:
            shape.drop(SHAPE)
            shape.lay(_shape_of(spoken), PARTNER)

    def _conditions(self, channel: Channel) -> set[str]:
        kind = "words" if channel.symbols else "vectors" if channel.vector else "silent"
        return {kind, self.update, *["rounds"] * (channel.rounds > 0)}

    def _lender(self) -> str | None:
        """Under another update than its own, the baseline that says how to learn by that one."""
        ALGORITHMS[self.update]  # refuses an unknown name
        return None if self.update == self.entry.update else plain_baseline(self.update)

    def _borrowing(self, own: Mapping[str, Any], lent: Mapping[str, Any]) -> dict[str, Any]:
        """`own`, with the settings of learning as `lent` has them."""
        borrowed = learning_settings() - self.entry.defining(rounds=True)
        kept = {name: value for name, value in own.items() if name not in borrowed}
        return kept | {name: value for name, value in lent.items() if name in borrowed}

    def _preset(self, conditions: set[str]) -> dict[str, Any]:
        """The task's lines for this run, less whatever would make it another method."""
        if self.request.preset in ("none", "plain"):
            return {}
        own = preset_lines(self.task, self.algo, conditions)
        if lender := self._lender():
            own = self._borrowing(own, preset_lines(self.task, lender, conditions))
        shared = preset_lines(self.task, "all", conditions)
        if self.entry.adapts and not lender:
            shared = {name: value for name, value in shared.items() if name == "options"}
        lines, rounds = shared | own, "rounds" in conditions
        return {name: v for name, v in lines.items() if self.entry.allows(name, v, rounds)}

    def _usual(self, env: EnvConfig) -> Layers:
        """The baseline's settings and its preset's."""
        entry, settings = self.entry, Layers()
        own = entry.settings
        if lender := self._lender():
            own = self._borrowing(own, baseline(lender).settings)
        settings.lay(own, BASELINE)
        tuned = self._preset(self._conditions(env.channel))
        settings.lay({n: v for n, v in tuned.items() if n not in ("channel", "options")}, PRESET)
        settings.lay(env.implied_settings, IMPLIED)
        settings.lay(entry.fixed, BASELINE)
        settings.lay(entry.with_rounds if env.channel.rounds else {}, BASELINE)
        return settings

    def _inherited(self) -> dict[str, Any]:
        """All of its start's settings or, on another task or method, those of its networks."""
        if not (start := self.start):
            return {}
        config = start.config
        weights = {f"{name}_weight" for name in config.losses}
        same_method = (start.algo, config.update) == (self.algo, self.update)
        if same_method and start.env.task == self.task:
            kept = config.docs().keys() - config.marked("one_run").keys()
            if config.message_policy and not start.partnered:  # so it was asked for
                kept.add("message_policy")
        else:
            kept = actor_settings(config) | (
                {"update", "losses", *weights} if same_method else set()
            )
        if "losses" in self.request.settings:
            kept -= weights
        return {name: value for name, value in config.as_dict().items() if name in kept}

    def _check_start_is_this_method(self, usual: Mapping[str, Any], channel: Channel) -> None:
        """A start's networks go on as they are, so they must be those that the run is named for."""
        start, entry, rounds = self.start, self.entry, channel.rounds > 0
        if not start or start.algo == self.algo:
            return
        theirs = start.config.as_dict()
        ours = make_config({}, {**usual, "update": self.update}).as_dict()
        defining = (entry.defining(rounds) & actor_settings(start.config)) & ours.keys()
        for name in sorted(defining - self.request.settings.keys()):
            # A variant that defines the start's baseline would make the run that baseline.
            allowed = entry.allows(name, theirs[name], rounds) and not _defines(start, name)
            if theirs[name] != ours[name] and not allowed:
                raise ValueError(
                    f"{self.algo} has {name} = {ours[name]}, and the networks of "
                    f"{self.request.init.name} have {theirs[name]}; leave out {keyword('algo')} "
                    f"to go on with them, or {keyword('init')} to train {self.algo}"
                )


def _defines(team: SavedTeam, name: str) -> bool:
    if team.algo not in baselines():
        return False
    entry = baseline(team.algo)
    return name in entry.defines and entry.settings.get(name) == getattr(team.config, name)


def _spoken(experiment: Experiment) -> Channel | None:
    """The channel of the first trained partner or, failing one, of a talking script."""
    if trained := first_trained(experiment.partners):
        return trained.env.channel
    scripted = any("scripted" in pool for pool in experiment.partners.values())
    task = experiment.env.make_task() if scripted else None
    return task.channel if task and task.channel.symbols else None


def _shape_of(channel: Channel) -> dict[str, Any]:
    return {name: value for name, value in channel.changed().items() if name in SHAPE}
