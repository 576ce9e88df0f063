"""What some agents said in many episodes, with the situation in which they said it."""

from dataclasses import dataclass
from itertools import islice, product, zip_longest
from typing import NamedTuple

import numpy as np

from marl_comm.adapters.foreign.worlds import ForeignWorlds
from marl_comm.analysis.protocol.knowledge import Knowledge
from marl_comm.core.batch import BatchEnv
from marl_comm.core.play.episode_logs import begin_episodes
from marl_comm.core.worlds import Spec, Team, Worlds

MAX_STUDIED = 6  # agents
MAX_FACTS = 48
_MOST_ROLES = 3  # that one speaker is studied with, on an addressed channel
_ENOUGH_STEPS = 60_000  # of all worlds together; no new batch begins past this


@dataclass(frozen=True)
class Corpus:
    """One agent's chances to speak in one call of a move, taken or not. Arrays are [sample, ...].

    On an addressed channel it is of what one role is told, and a sample is of one such listener.
    """

    episode: np.ndarray
    step: np.ndarray  # moves so far
    message: np.ndarray  # the message's number, 1 for any vector, or 0 for silence
    vector: np.ndarray  # [sample, number]; without numbers on a channel of words
    move: np.ndarray  # made in the same step
    facts: dict[str, np.ndarray]  # as they were when it spoke
    episodes: int  # that were played
    probed: np.ndarray  # [row]: the samples for which a listener's knowledge was kept
    knowledge: np.ndarray  # [row, feature]
    sent: np.ndarray  # how many messages, to all of the role
    crowded: np.ndarray  # whether others took the capacity
    call: int
    to: str | None  # the role
    addresses: int  # of that role, or 1


class Call(NamedTuple):
    """What the team did in one call, as it left the agents: after the budget and the bits."""

    moves: np.ndarray | None  # [env, agent, ...]; None in an exchange
    message: np.ndarray  # [env, agent, address]; one address unless the channel is addressed
    vector: np.ndarray  # [env, agent, address, number]
    priority: np.ndarray  # [env, agent]
    crowded: np.ndarray  # [env, agent]


class _Stream(NamedTuple):
    """Which corpus."""

    speaker: int
    call: int
    to: str | None


def studied_agents(spec: Spec) -> list[int]:
    """The first few agents, taking each role in turn."""
    by_role: dict[str, list[int]] = {}
    for agent, role in enumerate(spec.roles):
        by_role.setdefault(role, []).append(agent)
    in_turn = (agent for row in zip_longest(*by_role.values()) for agent in row)
    return sorted([agent for agent in in_turn if agent is not None][:MAX_STUDIED])


def gather(worlds: Worlds, team: Team, episodes: int, seed: int | None) -> dict[int, list[Corpus]]:
    """The corpora of each studied agent that may speak, from whole batches of about `episodes`.

    A message that could not be acted on before its episode ended is left out: nothing shapes it.
    So is a call in which the agent is always silent, if it has another.
    """
    spec, rng = worlds.spec, np.random.default_rng(seed)
    listeners = _listeners(spec)
    knowledge = Knowledge(worlds, rng)
    rows: dict[_Stream, list[dict[str, np.ndarray]]] = {stream: [] for stream in listeners}
    shared: list[dict[str, np.ndarray]] = []
    lengths, count = [], 0
    for first in range(0, episodes, worlds.num_envs):
        if count >= _ENOUGH_STEPS:
            break
        step, length = (
            begin_episodes(worlds, team, None if first else seed),
            np.zeros(worlds.num_envs, int),
        )
        while not step.ended.all():
            running = np.flatnonzero(~step.ended)
            free = (step.active & worlds.link.wires.speaks)[running]
            facts = hidden_facts(worlds)
            row = {"episode": first + running, "step": length[running]}
            row |= {f"fact {name}": facts[name][running] for name in islice(facts, MAX_FACTS)}
            for call in range(spec.channel.calls):
                knowledge.see(step)
                played = play_call(worlds, team)
                knowledge.hear_own(played.message, played.vector)
                for stream in (stream for stream in listeners if stream.call == call):
                    speaker, among = stream.speaker, listeners[stream]
                    listener, linked = _draw_listener(worlds, running, speaker, among, rng)
                    probed = np.flatnonzero(free[:, speaker] & linked)
                    knowledge.keep(stream, count + probed, running[probed], listener[probed])
                    own = _said(spec, played, running, speaker, listener, among)
                    rows[stream].append(own | {"free": free[:, speaker]})
            assert played.moves is not None
            shared.append(row | {"move": played.moves[running][:, studied_agents(spec)]})
            length[running] += 1
            count += len(running)
        lengths.append(length)

    found: dict[int, list[Corpus]] = {}
    table, length = _joined(shared), np.concatenate(lengths)
    for stream, own_rows in rows.items():
        own = _joined(own_rows)
        waits = spec.channel.delay + (stream.call == spec.channel.rounds)
        kept = own["free"] & (table["step"] + waits < length[table["episode"]])
        if kept.any():
            own["move"] = table["move"][:, studied_agents(spec).index(stream.speaker)]
            addresses = int(listeners[stream].sum()) if stream.to else 1
            corpus = _corpus(table | own, kept, len(length), knowledge, stream, addresses)
            found.setdefault(stream.speaker, []).append(corpus)
    return {
        agent: [part for part in parts if part.sent.any()] or parts[:1]
        for agent, parts in found.items()
    }


def hidden_facts(worlds: Worlds) -> dict[str, np.ndarray]:
    """Copies of the task's facts as they are now, each as [env]."""
    if isinstance(worlds, BatchEnv):
        facts = worlds.task.facts(worlds.worlds)
    else:
        facts = worlds.facts() if isinstance(worlds, ForeignWorlds) else {}
    return {name: np.array(values) for name, values in facts.items()}


def play_call(worlds: Worlds, team: Team) -> Call:
    """Have the team make one call of `step`."""
    exchanging, channel = worlds.link.exchanging, worlds.spec.channel
    moves, messages, *priorities = team.act(worlds.last)
    worlds.step(moves, messages, *priorities)
    said, crowded = worlds.link.sent()
    said = said.reshape(*crowded.shape, max(1, worlds.spec.addresses), -1)
    message = np.array(said.any(-1), np.int64) if channel.vector else said[..., 0]
    claim = priorities[0] if priorities and priorities[0] is not None else np.zeros(crowded.shape)
    vector = said[..., : channel.vector].astype(np.float32)
    return Call(None if exchanging else np.array(moves), message, vector, np.array(claim), crowded)


def _listeners(spec: Spec) -> dict[_Stream, np.ndarray]:
    """For each corpus, bool [agent]: those whom its messages may be for."""
    roles, found = np.array(spec.roles), {}
    for speaker in studied_agents(spec):
        audiences: dict[str | None, np.ndarray] = {None: np.ones(len(roles), bool)}
        if spec.addresses:
            mates = spec.address_of[speaker] >= 0
            named = list(dict.fromkeys(roles[mates].tolist()))[:_MOST_ROLES]
            audiences = {role: mates & (roles == role) for role in named}
        for call, (role, among) in product(range(spec.channel.calls), audiences.items()):
            found[_Stream(speaker, call, role)] = among
    return found


def _draw_listener(
    worlds: Worlds, running: np.ndarray, speaker: int, among: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """One for each world, and whether it was linked to the speaker. Those that were go first."""
    linked = (worlds.link.wires.sender[running] == speaker).any(-1) & among
    listener = (among * (linked + 1 + rng.random(linked.shape))).argmax(1)
    return listener, linked.any(1)


def _said(
    spec: Spec,
    played: Call,
    running: np.ndarray,
    speaker: int,
    listener: np.ndarray,
    among: np.ndarray,
) -> dict[str, np.ndarray]:
    address = spec.address_of[speaker, listener] if spec.addresses else 0
    every = spec.address_of[speaker, among] if spec.addresses else [0]
    return {
        "message": played.message[running, speaker, address],
        "vector": played.vector[running, speaker, address],
        "sent": np.count_nonzero(played.message[running, speaker][:, every], axis=1),
        "crowded": played.crowded[running, speaker],
    }


def _joined(rows: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}


def _corpus(
    table: dict[str, np.ndarray],
    kept: np.ndarray,
    episodes: int,
    knowledge: Knowledge,
    stream: _Stream,
    addresses: int,
) -> Corpus:
    """The `kept` rows of the table."""
    facts = {
        name.removeprefix("fact "): values[kept]
        for name, values in table.items()
        if name.startswith("fact ")
    }
    probed, features = knowledge.of_listeners(stream)
    return Corpus(
        episode=table["episode"][kept],
        step=table["step"][kept],
        message=table["message"][kept],
        vector=table["vector"][kept],
        move=table["move"][kept],
        facts=facts,
        episodes=episodes,
        probed=(np.cumsum(kept) - 1)[probed[kept[probed]]],
        knowledge=features[kept[probed]],
        sent=table["sent"][kept],
        crowded=table["crowded"][kept],
        call=stream.call,
        to=stream.to,
        addresses=addresses,
    )
