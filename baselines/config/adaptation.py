"""Settings that adapt to a task, from its spec and its traits."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from marl_comm.baselines.config.registry import HEADS
from marl_comm.baselines.config.traits import MOVES, Traits
from marl_comm.core.worlds import Spec

_STEPS, _AGENT_STEPS = 1_000_000, 20_000_000  # a run takes the fewer of these
_AGENTS_AT_ONCE = 2560  # over all worlds
_ITERATIONS, _MOST_WORLDS = 2500, 4096  # a longer run gets more worlds, up to so many
_OUTSIDE = {"steps": 200_000, "num_envs": 64, "eval_episodes": 32}
_LARGE_TEAM, _MANY_SLOTS, _MOST_IDS = 8, 4, 64
_SHORT, _LONG = 8, 20  # moves of an episode
_UNROLL = 16  # moves
_REPLAYED = 64  # moves of each world, at least
_LARGE_READING = 20.0


class Adaptation(NamedTuple):
    """Values that go together, and what in the task calls for them."""

    reason: str
    values: dict[str, Any]
    yields_to: tuple[str, ...] = ()  # other settings whose choice it would undo


def adapt(
    spec: Spec,
    traits: Traits,
    usual: Mapping[str, Any],
    is_free: Callable[[str, Any], bool],
    outside: bool,
) -> Iterator[Adaptation]:
    """What changes `usual`, which has each setting of the run. Later ones override earlier ones.

    `is_free` says whether a setting may take a value. An adaptation is left out whole where its
    first setting is missing or not free, or where one that it yields to is not free.
    """
    # Each rule reads the values as the rules before it left them, and comes after all that change
    # what it reads. So a run that is given its adapted values, as by `tune`, adapts no further.
    usual = dict(usual)
    rules = itertools.chain(
        _budget(spec, traits, usual, outside),
        _rewards(traits),
        _horizon(traits, usual),
        _exploration(spec, traits, usual),
        _crowds(spec, traits, usual),
        _networks(spec, traits, usual, outside),
        _unrolls(traits, usual),
    )
    for reason, values, yields_to in rules:
        free = {name: value for name, value in values.items() if is_free(name, value)}
        first = next(iter(values))
        if first in usual and first in free and all(is_free(n, usual.get(n)) for n in yields_to):
            usual.update(free)
            yield Adaptation(reason, free)


def _budget(
    spec: Spec, traits: Traits, usual: Mapping[str, Any], outside: bool
) -> Iterator[Adaptation]:
    agents, worlds = len(spec.agents), usual["num_envs"]
    steps = int(float(f"{min(_STEPS, _AGENT_STEPS / agents):.1g}"))
    yield Adaptation(f"{agents} agent{'s' * (agents > 1)}", {"steps": steps})
    if traits.length <= _SHORT:
        yield Adaptation("short episodes", {"steps": min(steps, _STEPS // 2)})
    if agents >= _LARGE_TEAM:
        fit = 2 ** max(2, int(math.log2(_AGENTS_AT_ONCE / agents)))
        yield Adaptation(f"{agents} agents", {"num_envs": min(worlds, fit, 128)})
        yield Adaptation(f"{agents} agents", {"epochs": 1})
    elif usual["update"] == "ppo" and not outside:
        yield from _long_runs(usual)
    if "replay_size" in usual:
        held = max(usual["replay_size"], _REPLAYED * worlds)
        yield Adaptation(f"{worlds} worlds", {"replay_size": held})
    if outside:
        slow = "an outside environment steps slowly"
        for name, most in _OUTSIDE.items():
            yield Adaptation(slow, {name: min(most, usual[name])})
        if worlds > _OUTSIDE["num_envs"]:
            share = math.sqrt(_OUTSIDE["num_envs"] / worlds)
            yield Adaptation("fewer worlds", {"lr": float(f"{usual['lr'] * share:.2g}")})


def _long_runs(usual: Mapping[str, Any]) -> Iterator[Adaptation]:
    """A larger batch costs less for each step, and has little enough noise to look further on."""
    excess = usual["steps"] / (usual["num_envs"] * usual["rollout"] * _ITERATIONS)
    if excess > 1 and usual["num_envs"] < _MOST_WORLDS:
        worlds = min(usual["num_envs"] * 2 ** math.ceil(math.log2(excess)), _MOST_WORLDS)
        yield Adaptation("a long run", {"num_envs": worlds, "gamma": max(usual["gamma"], 0.97)})


def _rewards(traits: Traits) -> Iterator[Adaptation]:
    if traits.largest_reading > _LARGE_READING:
        yield Adaptation(f"readings up to {traits.largest_reading:.2g}", {"normalise": True})
    if traits.reward_size and not 0.03 <= traits.reward_size <= 10:
        scale = 10.0 ** -round(math.log10(traits.reward_size))
        values = {"reward_scale": scale}
        yield Adaptation(f"rewards of about {traits.reward_size:.1g}", values, ("reward_clip",))
    if traits.for_others:
        yield Adaptation("an agent's moves pay its team-mates", {"team_reward": True})


def _horizon(traits: Traits, usual: Mapping[str, Any]) -> Iterator[Adaptation]:
    if traits.turnover:  # the state has each seat, and says little of whoever sits in it now
        yield Adaptation("agents come and go", {"gamma": 0.9})
        yield Adaptation("agents come and go", {"gae_lambda": 0.7})
        yield Adaptation("agents come and go", {"critic": "view"}, ("critic_moves",))
        yield Adaptation("agents come and go", {"epochs": 1})
        yield Adaptation("agents come and go", {"num_envs": min(usual["num_envs"], 128)})
    elif traits.lasting:
        yield Adaptation("an episode's length is its score", {"gamma": 0.99})
        if usual["update"] == "ppo":  # a fault shows only many steps later
            yield Adaptation("an episode's length is its score", {"gae_lambda": 0.95})
    elif traits.sparse and traits.usual_length <= _SHORT < traits.length:
        # While success is rare, playing on is worth more than a try that may end the episode.
        yield Adaptation("most episodes end early, with nothing", {"gamma": 0.8})
    elif traits.sparse and traits.length > _LONG:
        gamma = 0.99 if traits.length >= MOVES or usual["update"] == "ppo" else 0.97
        yield Adaptation("the reward ends a long episode", {"gamma": max(gamma, usual["gamma"])})


def _exploration(spec: Spec, traits: Traits, usual: Mapping[str, Any]) -> Iterator[Adaptation]:
    pair = traits.length <= _SHORT and spec.largest_team == 2
    naming = pair and not (usual["message_policy"] or usual["freeze"])  # with no language given
    steered = {"entropy_target": 0.8}
    if usual["update"] in ("a2c", "vtrace"):  # with small rollouts, a team settles before it talks
        steered = {"entropy_target": 0.85, "entropy": 0.01}
    elif traits.sparse and traits.length > _LONG:
        # Under a bonus that has yet to grow, each agent keeps to the first way that paid.
        steered = {"entropy_target": 1.0, "entropy": 2.0}
    elif traits.sparse and traits.length > 1 and naming:
        # Most moves of a naming game do not matter. They would meet any target by themselves,
        # while the listener grew sure of a wrong name.
        steered = {"entropy": 0.5}
    if "entropy_target" in steered or not usual.get("entropy_target"):
        yield Adaptation(
            "no entropy bonus was tuned for this task", steered, ("entropy", "entropy_end")
        )
    if usual["message_policy"] and usual["communicator"]:
        # From messages that begin far apart, their noise cannot find what a listener understands.
        yield Adaptation("messages learn as actions", {"message_gain": 0.3})
    if traits.length > _SHORT and usual["positive_signalling"]:
        wasted = "most of what each sees is not worth a word"
        yield Adaptation(wasted, {"positive_signalling": False})
    if pair and usual["message_head"] == "quantised":
        # A naming game, where a grid would give two like things one word.
        words = {"message_head": "gumbel", "signalling_weight": 0.2}
        if naming:  # every word is kept in use before any speaker is asked to be sure of one
            words |= {"signalling_weight": 3.0, "signalling_certainty": 0.0}
            words |= {"signalling_certainty_rise": 1.0}
        yield Adaptation("words in short episodes", words, ("code_levels",))
    if "replay_size" in usual:
        if spec.channel.on and traits.length <= _SHORT:
            # The temperature follows an agent's moves, which tell nothing of a speaker's words.
            words = {"boltzmann": 0.0, "epsilon_start": 1.0, "epsilon_decay": 0.9}
            words |= {"action_gap": 0.9, "muon_scale": 10.0}
            yield Adaptation("words in short episodes", words, ("epsilon_start",))
    elif usual.get("boltzmann") and traits.sparse and traits.length > _SHORT:
        # Values that have seen no reward are no guide, and a language is lost without a target.
        rare = "the reward ends a long episode"
        yield Adaptation(rare, {"epsilon_start": 1.0, "epsilon_decay": 0.6}, ("boltzmann",))
        yield Adaptation(rare, {"target_every": 8})
        yield Adaptation(rare, {"forecast": "team"})


def _networks(
    spec: Spec, traits: Traits, usual: Mapping[str, Any], outside: bool
) -> Iterator[Adaptation]:
    if usual["network"]:
        return
    sharers = max(Counter(zip(spec.teams, spec.roles, strict=True)).values())
    # PettingZoo's agents have names. A compiled task's views say who is who, or hide it on purpose.
    if outside and usual["sharing"] != "none" and 1 < sharers <= _MOST_IDS and not traits.turnover:
        yield Adaptation("like agents share a network", {"agent_ids": True})
    relays = spec.channel.on and spec.slots < spec.largest_team - 1 and traits.length <= _SHORT
    if relays and usual["memory"] == "after_talk" and not spec.channel.rounds:
        # What an agent says can depend on what it has heard only if its memory comes first.
        yield Adaptation("news must be passed on", {"memory": "gru"})
    if spec.channel.num_messages == 2 and usual["predict_state"]:
        # The one bit would go to whatever halves the state, and not to what the moves need.
        one_bit = "a message is one bit"
        yield Adaptation(one_bit, {"predict_state": False}, ("state_prediction_weight",))
    recalls = usual["memory"] == "none" and not traits.turnover
    if recalls and 1 < traits.length <= _SHORT:
        short = f"episodes of {traits.length} moves"
        size = 64 if "replay_size" in usual else 32
        values = {"memory": "gru", "memory_size": size, "hidden": (64,), "message_from": "actor"}
        yield Adaptation(short, values, ("stack", "previous_action"))
    elif recalls and traits.length > _SHORT and not spec.channel.rounds:
        yield Adaptation("long episodes", {"previous_action": True}, ("memory",))
    few = 2 < len(spec.agents) < _LARGE_TEAM and not traits.turnover
    if few and traits.length <= _SHORT and usual.get("critic") in ("state", "state_view"):
        yield Adaptation("short episodes", {"critic_moves": True}, ("critic",))
    if spec.slots >= _MANY_SLOTS and usual["reader"] == "concat":
        yield Adaptation(f"{spec.slots} speakers", _reader(spec, usual), ("key_size", "queries"))


def _crowds(spec: Spec, traits: Traits, usual: Mapping[str, Any]) -> Iterator[Adaptation]:
    """An agent in a crowd needs to know who is in its way, and nothing else of the state."""
    shared_learner = usual["communicator"] or usual["update"] == "ppo"
    if not (traits.turnover and len(spec.agents) >= _LARGE_TEAM and shared_learner):
        return
    crowd = "many agents come and go"
    yield Adaptation(crowd, {"hidden": (128, 96, 64)})
    if usual["memory"] == "after_talk":  # without it, the networks pass over empty seats
        yield Adaptation(crowd, {"memory": "none"})
    if usual.get("entropy_target"):
        yield Adaptation(crowd, {"entropy_target": 0.3})
    if not spec.controls:
        yield Adaptation(crowd, {"predict_reward": True})
    if usual["reader"] == "pooled" and spec.channel.vector >= 16 and not _is_embedded(usual):
        asking = {"reader": "sink_attention", "key_size": 12, "queries": 2}
        yield Adaptation(crowd, asking, ("key_size", "queries"))
    yield Adaptation(crowd, {"predict_state": False}, ("state_prediction_weight",))


def _unrolls(traits: Traits, usual: Mapping[str, Any]) -> Iterator[Adaptation]:
    """A memory's gradient reaches back only over the steps that an update takes in a row."""
    if usual["memory"] == "none":
        return
    if "sequence_length" not in usual:
        least = min(traits.length, _UNROLL)
        yield Adaptation("agents have a memory", {"rollout": max(usual["rollout"], least)})
    elif traits.length <= _SHORT:
        for name in ("sequence_length", "n_step"):
            yield Adaptation(f"episodes of {traits.length} moves", {name: traits.length})


def _is_embedded(usual: Mapping[str, Any]) -> bool:
    return bool(usual["message_head"]) and HEADS[usual["message_head"]].has_embedding()


def _reader(spec: Spec, usual: Mapping[str, Any]) -> dict[str, Any]:
    """Attention needs room for a key, in a message whose size is the channel's."""
    vector = spec.channel.vector
    if vector and (vector < 8 or _is_embedded(usual)):
        return {"reader": "mean"}
    return {"reader": "sink_attention", "key_size": min(8, vector // 2 or 8), "queries": 2}
