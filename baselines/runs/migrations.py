"""Reading the files of earlier formats as today's. All that only old runs need is here.

Commit 45ae699 wrote format 1, f94ffdf format 2, and 7112005 format 3. Each step takes one format
to the next.
"""

import contextlib
import copy
import functools
import itertools
import json
import re
from collections.abc import Mapping
from importlib import resources
from typing import Any

from marl_comm.adapters.foreign.names import is_foreign
from marl_comm.baselines.config.compose import all_settings
from marl_comm.baselines.config.plan import Plan
from marl_comm.envs import make_task

Record = dict[str, Any]

# For each format, the values under which its runs go on as they did, of settings that came later.
# A setting that none of a run's parts has is passed over.
_LACKED: dict[int, dict[str, Any]] = {
    1: {"optimiser": "adam"},
    2: {},
    3: {"schedule_history": False},
}

# Format 1 stored these whether or not the run had their parts.
_OF_SOME_PARTS = ("temperature", "dru_sigma", "key_size", "pool")

# Format 1 digested 1.0 and 1 differently. These are the fields that it wrote as reals.
_REALS = {"lr", "lr_end", "gamma", "max_grad_norm", "reward_scale", "message_gain", "temperature"}
_REALS |= {"dru_sigma", "gae_lambda", "entropy", "entropy_end", "value_weight", "clip"}
_REALS |= {"value_clip", "rho_max", "trace_max", "epsilon_start", "epsilon_end", "epsilon_decay"}
_REALS |= {"eval_epsilon", "updates_per_step", "loss", "burst", "noise", "flip", "jumble"}
_REALS |= {"radius", "cost"}
_MOST_IN_DOUBT = 8


def upgrade_record(stored: Mapping[str, Any]) -> Record:
    """A `run.json`, or the description of a copied team, as today's format has it.

    Its `implicit` holds the settings that apply only if the run has their parts.
    """
    record = dict(stored) | {
        n: copy.deepcopy(stored[n]) for n in ("options", "channel", "settings")
    }
    record["implicit"] = {}
    for version, step in enumerate((_record_1_to_2, _record_2_to_3, _record_3_to_4), 1):
        if stored["format"] <= version:
            record["implicit"] = _LACKED[version] | record["implicit"]
            step(record)
    return record


def _record_1_to_2(record: Record) -> None:
    settings, channel = record["settings"], record["channel"]
    if (channel["symbols"] or channel["vector"]) and settings["update"] != "dqn":
        of_vectors = "vector" if settings["dru_sigma"] is None else "bits"
        settings["message_head"] = "gumbel" if channel["symbols"] else of_vectors
    record["implicit"] |= {n: settings.pop(n) for n in _OF_SOME_PARTS if n in settings}


def _record_2_to_3(record: Record) -> None:
    for settings in (record["settings"], record["implicit"]):
        if settings.get("dru_sigma", 0.0) is None:
            settings["dru_sigma"] = 0.0
    if record["settings"]["gate"] and record["channel"]["symbols"] != 1:
        record["settings"]["gate_entropy"] = True
    if is_foreign(str(record["task"])):
        record["options"] = _outside_options(record["options"])


def _record_3_to_4(record: Record) -> None:
    """It has no digests of the user's code, so `RunFolder.code` gives None."""


def _outside_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """How formats 1 and 2 read an outside environment, in today's options."""
    teams = options.get("teams") or "auto"
    return dict(options) | {
        "teams": "equal" if teams == "auto" else teams,
        "read_images": "painted" if options.get("read_images") else False,
        "read_metrics": False,
        "mask_method": "",
    }


def upgrade_asked(stored: Mapping[str, Any], asked: Mapping[str, Any]) -> dict[str, Any]:
    """The options of a request to resume, where it repeats those that began an old run."""
    if stored["format"] > 2 or not is_foreign(str(stored["task"])):
        return dict(asked)
    had, now = stored["options"], _outside_options(stored["options"])
    return {n: now[n] if n in had and had[n] == value else value for n, value in asked.items()}


def was_usual(name: str, stored: Plan) -> bool:
    """Formats 1 and 2 did not keep who chose a value. Could their release have, by itself?"""
    value, table, task = stored.flat().get(name), _earlier_values(), stored.env.task
    if is_foreign(task) and (option := name.removeprefix("task.")) in _outside_options({}):
        return value in (_outside_options({})[option], *["painted"] * (option == "read_images"))
    if name not in table:  # if it is a setting, it came later
        return name in all_settings()
    value = list(value) if isinstance(value, tuple) else value
    for usual, algos, tasks in table[name]:
        listed = task.removesuffix("-v0") in tasks.split()
        if usual == value and stored.algo in algos.split() and listed != tasks.startswith("but"):
            return True
    return value is None and name not in stored.flat()  # of a part that it lacks


@functools.cache
def _earlier_values() -> dict[str, list[tuple[Any, str, str]]]:
    """By setting: a value, the baselines that took it, and on which tasks, or all "but" which."""
    return json.loads(resources.files(__package__).joinpath("earlier_values.json").read_bytes())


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


def upgrade_state(state: Any, kind: str, version: int) -> Any:
    """The state of a "policy", a "checkpoint" or a copied "team" of that format, as today's."""
    if version <= 1:
        state = _state_1_to_2(state)
        if kind == "checkpoint":
            state["algorithm"]["buffers"] = {}
    if version <= 3 and kind == "checkpoint":
        _state_3_to_4(state)
    return state


def _state_3_to_4(checkpoint: Any) -> None:
    """In place, for the run's own process and each of its workers."""
    source = checkpoint["source"]
    for worker in (checkpoint | source | source.get("first", {}), *source.get("others", [])):
        replay = worker["algorithm"].get("replay")
        for rollout in replay if isinstance(replay, list) else ():
            if isinstance(rollout, dict) and rollout.keys() == {"frames", "finals", "truncations"}:
                for batch in (rollout["frames"], rollout["finals"]):
                    batch.setdefault("priority", batch["previous"][..., :0])
                    batch["cut"] = batch["present"] & ~batch["finished"] & batch["ended"][..., None]
        if collector := worker.get("collector"):
            if talk := collector.setdefault("talk", {}):
                talk.setdefault("summed", talk["origin"] < -1)
            for team in (collector["actors"], *(collector.get("partners") or {}).get("teams", [])):
                if said := len(team.get("spoken", ())):  # its last inbox now comes with the move
                    inbox = team["begun"]["inbox"]
                    team["begun"]["inbox"] = inbox[:, :, : inbox.shape[2] // said * (said - 1)]


def _state_1_to_2(state: Any) -> Any:
    if isinstance(state, list):
        return [_state_1_to_2(item) for item in state]
    if not isinstance(state, dict):
        return state
    return {_renamed(name): _state_1_to_2(item) for name, item in state.items()}


def _renamed(name: str) -> str:
    name = re.sub(r"^brains(\.\d+)\.scores\.", r"networks\1.logits.", name)
    name = re.sub(r"^brains\.", "networks.", name)
    return {"sight": "obs", "tally": "pending"}.get(name, name)
