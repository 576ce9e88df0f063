"""`team.json`: all that a program needs to know to play the exported files."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any, cast

from marl_comm.adapters.foreign.forms import action_form, observation_form
from marl_comm.adapters.foreign.from_gymnasium import MASK_METHOD
from marl_comm.adapters.foreign.making import own_options
from marl_comm.adapters.foreign.worlds import ForeignWorlds
from marl_comm.baselines.export.graph import MoveGraph, Port
from marl_comm.baselines.policy import Policy
from marl_comm.core.support.files import MARK
from marl_comm.core.worlds import ROUND, Spec

FORMAT = 2

_MEANINGS = {
    "observation": "The numbers of the agent's observation, in their own units, padded with zeros",
    "image": "The agent's picture, as [height, width, channel]",
    "inbox": "What arrived, as [exchange, slot, flag + message]; zeros where nothing has yet",
    "mask": "The moves that are allowed",
    "memory": "Zeros at an episode's start, and then the last move's next_memory",
    "agent": "The agent's index",
    "move": "The number of a choice, or axes from -1 to 1",
    "messages": "As [exchange, address, flag + message], ready to be put into an inbox's slot",
    "priority": "Of each exchange's message, on a channel with a capacity",
    "next_memory": "The memory for the next move",
}
_OF_NOISE = "Fresh draws for each move, or zeros for the likeliest choice"


def describe(policy: Policy, graphs: Mapping[str, MoveGraph], files: Mapping[int, str]) -> Any:
    """`graphs` are by their files' names, and `files` by the index of each exported agent."""
    spec, any_graph = policy.net.spec, next(iter(graphs.values()))
    agents: dict[str, Any] = {
        spec.agents[index]: {"index": index, "file": file, "slots": _slots(spec, index)}
        for index, file in sorted(files.items())
    }
    env, outside = policy.plan.env, dict[str, Any]()
    if env.trust_name:
        with closing(cast(ForeignWorlds, policy.make_worlds())) as worlds:
            method = env.options.get("mask_method", MASK_METHOD)
            outside = {"interface": worlds.interface, "mask_method": method}
        outside["options"] = own_options(env.options)
        for agent in agents.values():
            seat = worlds.seats[agent["index"]]
            agent |= {"observation": observation_form(seat), "action": action_form(seat)}
    return {
        "note": MARK,
        "format": FORMAT,
        "task": env.task,
        **outside,
        "max_cycles": env.max_cycles,
        "algo": policy.plan.algo,
        "greedy": policy.plan.config.greedy,
        "channel": spec.channel.as_dict(),
        "hearing": _hearing(spec) if outside or not spec.listed else None,
        "observation_parts": {name: size for name, size in spec.view.items() if name != ROUND},
        "inputs": {name: _input(name, port) for name, port in any_graph.ports.items()},
        "outputs": {name: _MEANINGS[name] for name in any_graph.outputs},
        "agents": agents,
    }


def _input(name: str, port: Port) -> dict[str, Any]:
    entry = {"shape": list(port.shape), "type": str(port.dtype).removeprefix("torch.")}
    if name.endswith("_noise"):
        return entry | {"meaning": _OF_NOISE, "distribution": port.distribution}
    return entry | {"meaning": _MEANINGS[name]}


def _hearing(spec: Spec) -> list[list[str]]:
    """The groups of agents who hear each other."""
    pairs = list(zip(spec.agents, spec.talk_teams, strict=True))
    return [
        [name for name, its_team in pairs if its_team == team]
        for team in dict.fromkeys(spec.talk_teams)
    ]


def _slots(spec: Spec, listener: int) -> list[dict[str, Any]] | None:
    """Who fills each slot of an inbox; None where that changes from step to step."""
    if spec.listed or spec.channel.topology == "exponential":
        return None
    return [
        {"from": spec.agents[mate], "address": max(0, int(spec.address_of[mate, listener]))}
        for mate in spec.senders[listener]
        if mate >= 0
    ]
