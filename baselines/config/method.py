"""How a run goes about its experiment: the shape of a message, training aids and settings."""

from collections.abc import Callable, Mapping
from typing import Any

from marl_comm.baselines.config.adaptation import adapt
from marl_comm.baselines.config.catalog import (
    SHAPE,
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
from marl_comm.baselines.config.draft import (
    ADAPTED,
    BASELINE,
    FILE,
    IMPLIED,
    PARTNER,
    PRESET,
    START,
    TASK,
    USERS,
    Draft,
)
from marl_comm.baselines.config.experiment import first_trained, yielding_aids
from marl_comm.baselines.config.registry import ALGORITHMS
from marl_comm.baselines.config.settings import Config
from marl_comm.baselines.config.traits import traits_of
from marl_comm.core.channel import MESSAGE_SIZES, Channel
from marl_comm.core.support.wording import entry, keyword

_KINDS = {"symbols": "words", "vector": "vectors"}
_OF_TRUNK = {"communicator": "plain", "memory": "after_talk"}
_NEEDS = {"flip": "symbols", "noise": "vector", "bits": "vector"}  # faults of one kind of message


def choose_message(draft: Draft) -> None:
    """The kind and size of a message, which complete the channel. With none, the run is silent."""
    request, channel = draft.request, draft.channel
    given = {name: v for name, v in request.channel_fields().items() if name in SHAPE}
    if request.silent:
        channel.set({"symbols": 0, "vector": 0}, request.source("silent"))
    elif draft.start:
        channel.set(_shape_of(draft.start.env.channel), START)
    elif not isinstance(request.channel, Channel):
        _set_usual_shape(draft)
    channel.drop(["vector"] if given.get("symbols") else [])
    channel.drop(["symbols", "length"] if given.get("vector") else [])
    channel.set(given, lambda name: request.source(f"channel.{name}"))
    if not (kind := next(filter(channel.values.get, _KINDS), None)):
        channel.drop([name for name, source in channel.sources.items() if source not in USERS])
    elif baseline(draft.algo).channel == "off":
        raise ValueError(
            f"{draft.algo} sends no messages; drop the channel, or choose mappo or a3c3"
        )
    for fault, needs in _NEEDS.items():
        unasked = channel.values.get(fault) and channel.sources[fault] not in USERS
        if unasked and kind not in (None, needs):
            raise ValueError(
                f"the experiment has channel.{fault} = {channel.values[fault]}, which acts only "
                f"on {_KINDS[needs]}, so {draft.algo}'s {_KINDS[str(kind)]} would escape it; pass "
                f"{entry('channel', needs)}, or {entry('channel', fault, getattr(Channel, fault))} "
                "to do without"
            )
    draft.env = draft.env.changed(channel=Channel(**channel.values))


def _set_usual_shape(draft: Draft) -> None:
    env, channel, shape = draft.env, draft.channel, baseline(draft.algo).channel
    if shape == "off" or env.spec().largest_team == 1:
        channel.set({"symbols": 0, "vector": 0}, BASELINE if shape == "off" else TASK)
        return
    if isinstance(shape, str):
        channel.set(_shape_of(env.own_channel(ALGORITHMS[_update(draft)].words_are_actions)), TASK)
    else:
        channel.set(shape, BASELINE)
    if tuned := _preset(draft, by_message=False).get("channel"):
        channel.drop(MESSAGE_SIZES)
        channel.set({name: size for name, size in tuned.items() if name in SHAPE}, PRESET)
    if any(map(channel.values.get, _KINDS)) and (spoken := _partners_channel(draft)) is not None:
        channel.drop(SHAPE)
        channel.set(_shape_of(spoken), PARTNER)


def _partners_channel(draft: Draft) -> Channel | None:
    """That of the first trained partner or, failing one, of a talking script."""
    if trained := first_trained(draft):
        return trained.env.channel
    scripted = any("scripted" in pool for pool in draft.partners.values())
    task = draft.env.make_task() if scripted else None
    return task.channel if task and task.channel.symbols else None


def _shape_of(channel: Channel) -> dict[str, Any]:
    return {name: value for name, value in channel.changed().items() if name in SHAPE}


def choose_aids(draft: Draft) -> None:
    """The preset's training aids, of those that the experiment leaves open."""
    left = draft.env.unaided().keys() - {*draft.options.values, *yielding_aids(draft)}
    if aids := {n: value for n, value in _preset(draft).get("options", {}).items() if n in left}:
        draft.options.set(aids, PRESET)
        draft.env = draft.env.changed(**aids).spelt_out()


def choose_settings(draft: Draft) -> Config:
    """From the baseline, the preset, what is implied or adapted, the start, and last the user."""
    request, env, settings = draft.request, draft.env, draft.settings
    method, algorithm = baseline(draft.algo), ALGORITHMS[_update(draft)]
    given, optional, inherited = dict(request.settings), dict(request.optional), _inherited(draft)
    settings.set(_with_fallback(draft, lambda algo: baseline(algo).settings), BASELINE)
    tuned = {n: value for n, value in _preset(draft).items() if n not in ("channel", "options")}
    settings.set(tuned, PRESET)
    settings.set(env.implied_settings, IMPLIED)
    settings.set(method.fixed | (method.with_rounds if env.channel.rounds else {}), BASELINE)
    if "message_head" in optional:
        settings.set({"message_head": optional.pop("message_head")}, FILE)
    has_head = env.channel.on and not algorithm.words_are_actions
    if not has_head and "message_head" not in method.fixed:
        settings.drop(["message_head"])
    chosen = settings.values | inherited | optional | given
    if chosen.get("network"):  # which has its own way to talk and to remember
        settings.drop([n for n, value in _OF_TRUNK.items() if settings.values.get(n) == value])
    implied = algorithm.defaults(env.spec(), chosen, bool(draft.partners))
    defining = method.defining(env.channel.rounds > 0)
    firm = {name for name in defining if settings.sources.get(name) == BASELINE}
    firm.discard("losses")  # to which a head only adds
    changed = {n: v for n, v in implied.items() if n not in firm and v != settings.values.get(n)}
    settings.set(changed, IMPLIED)
    _check_start_is_this_method(draft)
    if request.preset != "plain":
        _adapt(draft, tuned | inherited | optional)
    settings.set(inherited, START)
    settings.set(optional, FILE)
    unused = unused_settings(settings.values | given)
    for name in unused.keys() & given.keys():
        raise ValueError(f"{unused[name]} makes no use of the setting {name}; leave it out")
    settings.drop(unused)
    settings.set(given, request.source)
    return make_config(given, settings.values)


def _update(draft: Draft) -> Any:
    """The name of the update that the run learns by."""
    start, usual = draft.start, baseline(draft.algo).update
    usual = start.config.update if start and start.algo == draft.algo else usual
    return draft.request.settings.get("update", usual)


def _fallback(draft: Draft) -> str | None:
    """Under another update than its own, the baseline that says how to learn by that one."""
    ALGORITHMS[update := _update(draft)]  # refuses an unknown name
    return None if update == baseline(draft.algo).update else plain_baseline(update)


def _with_fallback(draft: Draft, values_of: Callable[[str], Mapping[str, Any]]) -> dict[str, Any]:
    """The values of the run's baseline, with the settings of learning as the fallback has them."""
    values, fallback = dict(values_of(draft.algo)), _fallback(draft)
    if fallback is None:
        return values
    learning = learning_settings() - baseline(draft.algo).defining(rounds=True)
    kept = {name: value for name, value in values.items() if name not in learning}
    return kept | {name: value for name, value in values_of(fallback).items() if name in learning}


def _preset(draft: Draft, by_message: bool = True) -> dict[str, Any]:
    """The task's lines for this run, less whatever would make it another method."""
    if draft.request.preset in ("none", "plain"):
        return {}
    task, method, fields = draft.env.task, baseline(draft.algo), draft.channel.values
    kind, rounds = next(filter(fields.get, _KINDS), ""), bool(fields.get("rounds"))
    conditions = {_update(draft), *["rounds"] * rounds, *[_KINDS.get(kind, "silent")] * by_message}
    own = _with_fallback(draft, lambda algo: preset_lines(task, algo, conditions))
    lines = preset_lines(task, "all", conditions) | own
    return {name: value for name, value in lines.items() if method.allows(name, value, rounds)}


def _adapt(draft: Draft, decided: Mapping[str, Any]) -> None:
    """Fit the settings to the task. A preset, a start or a file has `decided` some."""
    env, settings, given = draft.env, draft.settings, draft.request.settings
    values = {**settings.values, **decided, **given}
    usual = make_config(given, values).as_dict()
    chosen = {*decided, *given, *unused_settings(values)}
    if chosen >= usual.keys() - Config.marked("one_run").keys():
        return  # a start of the same method on the same task has decided them all
    method, rounds, outside = baseline(draft.algo), env.channel.rounds > 0, bool(env.trust_name)

    def is_free(name: str, value: Any) -> bool:
        return name not in chosen and method.allows(name, value, rounds)

    for reason, news, _ in adapt(env.spec(), traits_of(env), usual, is_free, outside):
        changed = {n: v for n, v in news.items() if v != settings.values.get(n, usual.get(n))}
        settings.set(changed, f"{ADAPTED}: {reason}")


def _inherited(draft: Draft) -> dict[str, Any]:
    """All of its start's settings or, on another task or method, those of its networks."""
    if not (start := draft.start):
        return {}
    config = start.config
    of_losses = {f"{name}_weight" for name in config.losses} | {"positive_signalling"}
    if config.positive_signalling:
        of_losses.add("signalling_weight")
    same_method = (start.algo, config.update) == (draft.algo, _update(draft))
    if same_method and draft.same_task:
        kept = config.docs().keys() - config.marked("one_run").keys()
        if config.message_policy and not start.partners:  # so it was asked for
            kept.add("message_policy")
    else:
        kept = actor_settings(config) | ({"update", "losses", *of_losses} if same_method else set())
    if "losses" in draft.request.settings:
        kept -= of_losses
    return {name: value for name, value in config.as_dict().items() if name in kept}


def _check_start_is_this_method(draft: Draft) -> None:
    """A start's networks go on as they are, so they must be those that the run is named for."""
    start, method, rounds = draft.start, baseline(draft.algo), draft.env.channel.rounds > 0
    if not start or start.algo == draft.algo:
        return
    theirs, other = start.config.as_dict(), start.algo in baselines() and baseline(start.algo)
    ours = make_config({}, {**draft.settings.values, "update": _update(draft)}).as_dict()
    defining = (method.defining(rounds) & actor_settings(start.config)) & ours.keys()
    for name in sorted(defining - draft.request.settings.keys()):
        # A variant that defines the start's baseline would make the run that baseline.
        is_other = other and name in other.defines and other.settings.get(name) == theirs[name]
        if theirs[name] != ours[name] and (
            is_other or not method.allows(name, theirs[name], rounds)
        ):
            raise ValueError(
                f"{draft.algo} has {name} = {ours[name]}, and the networks of "
                f"{draft.request.init.name} have {theirs[name]}; leave out {keyword('algo')} "
                f"to go on with them, or {keyword('init')} to train {draft.algo}"
            )
