"""A run's config: one flat, checked set of the settings of all the parts that it names."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import Any

from marl_comm.baselines.config.registry import ALGORITHMS, LOSSES, REGISTRIES, Registry
from marl_comm.baselines.config.settings import Config
from marl_comm.core.support.settings import setting, validated

_Choice = tuple[Registry[Any], str, Any]  # with a part's name and class

# The learner's losses are not among `losses`, where a method's own would take their place.
_OF_THE_LEARNER = {
    "positive_signalling": "signalling",
    "predict_state": "state_prediction",
    "predict_reward": "reward_prediction",
}


def make_config(given: Mapping[str, Any], defaults: Mapping[str, Any] | None = None) -> Config:
    """`given` over `defaults`. A default that no chosen part has is passed over."""
    values = {**(defaults or {}), **given}
    kind = _config_class(tuple(_choices(values)))
    for name in given.keys() - kind.docs().keys():
        if owners := [label for label, docs in _settings_by_part() if name in docs]:
            raise ValueError(f"setting {name} is for {' or '.join(owners)}, which this run lacks")
    taken = (kind.docs().keys() | given.keys()) & values.keys()
    return kind(**{name: values[name] for name in taken})


def all_settings() -> dict[str, str]:
    """The description of each setting of every registered part."""
    return {name: doc for _, docs in _settings_by_part() for name, doc in docs.items()}


def all_config_classes() -> list[type[Config]]:
    """The class that holds each registered part's settings."""
    return [part.Config for registry in REGISTRIES for part in registry.all().values()]


def chosen_parts(config: Config) -> list[_Choice]:
    """Each part that a config names."""
    return list(type(config)._choices)  # type: ignore[attr-defined]


def actor_settings(config: Config) -> set[str]:
    """Those under which its actors' weights mean what they do."""
    within = [part for registry, _, part in chosen_parts(config) if registry.in_actors]
    of_parts = {name for part in within for name in part.Config.docs()} - Config.docs().keys()
    return of_parts | config.marked("shapes_actors").keys()


def learning_settings() -> set[str]:
    """Those that are tuned for one update, and need not suit another."""
    updates = [part.Config for part in ALGORITHMS.all().values()]
    of_updates = {
        name
        for kind in updates
        for name in kind.docs().keys() - kind.marked("shapes_actors").keys()
    }
    return (of_updates - Config.docs().keys()) | Config.marked("of_update").keys()


def unused_settings(values: Mapping[str, Any]) -> dict[str, str]:
    """Those that a part among these values makes no use of, each with that part's title."""
    return {
        unused: f"the {name} {registry.kind}"
        for registry, name, part in _choices(values)
        for unused in part.unused
    }


def _choices(values: Mapping[str, Any]) -> Iterator[_Choice]:
    base = ALGORITHMS[values.get("update", Config.update)].Config
    for registry in REGISTRIES:
        if (key := registry.setting) in base.docs():
            named: Any = values.get(key, getattr(base, key))
            if registry is LOSSES:
                named = validated(base, key, named)
                for switch, loss in _OF_THE_LEARNER.items():
                    if validated(base, switch, values.get(switch, False)):
                        named = (*named, loss)
            for name in dict.fromkeys(named) if registry is LOSSES else [named]:
                if name is not None or getattr(base, key) is not None:
                    yield registry, name, registry[name]


@functools.cache
def _config_class(choices: tuple[_Choice, ...]) -> type[Config]:
    """The algorithm's class comes first among the bases, so its defaults stand."""
    kinds = list(dict.fromkeys(part.Config for *_, part in choices))
    bases = tuple(k for k in kinds if not any(o is not k and issubclass(o, k) for o in kinds))
    losses = {name: part for registry, name, part in choices if registry is LOSSES}
    weights = [(f"{name}_weight", float, _weight(name, part)) for name, part in losses.items()]
    _refuse_clashes(bases, [name for name, *_ in weights])

    def check(config: Config) -> None:
        for base in bases:
            base.check(config)

    namespace = {
        "parts": {registry.setting: part for registry, _, part in choices} | {"losses": losses},
        "_choices": choices,
        "check": check,
        "__reduce__": lambda config: (make_config, (config.as_dict(),)),
    }
    return dataclasses.make_dataclass(
        "RunConfig", weights, bases=bases, namespace=namespace, frozen=True, kw_only=True
    )


def _refuse_clashes(bases: tuple[type[Config], ...], weights: list[str]) -> None:
    """Two parts may share a setting by inheriting it, and no other way."""
    origins: dict[str, object] = dict.fromkeys(weights, "a loss's weight")
    for base in bases:
        for name in base.docs():
            first = next(k for k in reversed(base.__mro__) if name in vars(k))
            changes = base is not bases[0] and getattr(base, name) != getattr(first, name)
            if origins.setdefault(name, first) is not first or (
                changes and name in bases[0].docs()
            ):
                raise ValueError(
                    f"{base.__name__} declares {name}, which another part of the run has too; "
                    "rename it, or give its value in the baseline's settings"
                )


def _settings_by_part() -> Iterator[tuple[str, Mapping[str, str]]]:
    for registry in REGISTRIES:
        for name, part in registry.all().items():
            docs = dict(part.Config.docs())
            if registry is LOSSES:
                docs[f"{name}_weight"] = _weight_doc(name)
            yield f"the {name} {'update' if registry is ALGORITHMS else registry.kind}", docs


def _weight(name: str, loss: Any) -> float:
    usual = float(loss.weight)
    return setting(
        usual, _weight_doc(name), ge=0, search=(usual / 10, usual * 10) if usual else None
    )


def _weight_doc(name: str) -> str:
    return f"Weight of the {name} loss"
