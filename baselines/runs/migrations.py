"""Reading the files of format 1 as today's."""

import contextlib
import copy
import itertools
import re
from collections.abc import Mapping
from typing import Any

from marl_comm.envs import make_task

# The values of later settings under which a run of format 1 goes on as it would have.
_OLD_BEHAVIOUR: dict[str, Any] = {"optimiser": "adam"}

# Format 1 digested 1.0 and 1 differently. These are the fields that it wrote as reals.
_REALS = {"lr", "lr_end", "gamma", "max_grad_norm", "reward_scale", "message_gain", "temperature"}
_REALS |= {"dru_sigma", "gae_lambda", "entropy", "entropy_end", "value_weight", "clip"}
_REALS |= {"value_clip", "rho_max", "trace_max", "epsilon_start", "epsilon_end", "epsilon_decay"}
_REALS |= {"eval_epsilon", "updates_per_step", "loss", "burst", "noise", "flip", "jumble"}
_REALS |= {"radius", "cost"}
_MOST_IN_DOUBT = 8


def upgrade_settings(record: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings of a `run.json`, and the defaults for those that its format lacks."""
    settings, channel = dict(record["settings"]), record["channel"]
    if record["format"] > 1:
        return settings, {}
    if (channel["symbols"] or channel["vector"]) and settings["update"] != "dqn":
        of_vectors = "vector" if settings["dru_sigma"] is None else "bits"
        settings["message_head"] = "gumbel" if channel["symbols"] else of_vectors
    return settings, _OLD_BEHAVIOUR


def as_first_written(record: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A `run.json` of format 1, with its numbers as they may have been before it was saved anew."""
    spelt = whole_numbers(copy.deepcopy(record))
    with contextlib.suppress(AttributeError, KeyError, TypeError, ValueError):
        for table in (spelt["settings"], spelt["channel"]):
            table |= {n: float(v) for n, v in table.items() if n in _REALS and v is not None}
        return [spelt | {"options": one} for one in _spellings(spelt["task"], spelt["options"])]
    return [spelt]


def _spellings(task: str, options: dict[str, Any]) -> list[dict[str, Any]]:
    """Our tasks declare their options' types. An outside environment's may be either."""
    plain = {name: value for name, value in options.items() if not isinstance(value, dict)}
    with contextlib.suppress(ValueError):
        typed = make_task(task.split("+")[0], **plain).options.as_dict()
        return [options | {name: typed[name] for name in plain}]
    whole = [name for name, value in plain.items() if type(value) is int][:_MOST_IN_DOUBT]
    either = itertools.product(*((plain[name], float(plain[name])) for name in whole))
    return [options | dict(zip(whole, values, strict=True)) for values in either]


def whole_numbers(value: Any) -> Any:
    """JSON with each 1.0 as 1, which editors and formatters take to be the same."""
    if isinstance(value, dict):
        return {name: whole_numbers(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [whole_numbers(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def upgrade_state(state: Any) -> Any:
    """A policy's or a checkpoint's state, under today's names."""
    if isinstance(state, list):
        return [upgrade_state(item) for item in state]
    if not isinstance(state, dict):
        return state
    return {_renamed(name): upgrade_state(item) for name, item in state.items()}


def _renamed(name: str) -> str:
    name = re.sub(r"^brains(\.\d+)\.scores\.", r"networks\1.logits.", name)
    name = re.sub(r"^brains\.", "networks.", name)
    return {"sight": "obs", "tally": "pending"}.get(name, name)
