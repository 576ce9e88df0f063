"""Changing what agents hear, to see what follows from it."""

import copy
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from marl_comm.analysis.protocol.corpus import studied_agents
from marl_comm.analysis.protocol.information import mutual_information
from marl_comm.core.play.partners import filled_in
from marl_comm.core.worlds import Action, Step, Team, Worlds

MAX_ALTERNATIVES = 32  # inboxes tried in each state


class SwappedTeam:
    """A team whose every message is replaced by the same agent's in another running episode.

    Listeners hear messages as often as before, and of the usual kinds, but about another world.
    With `only`, just that agent's messages are replaced.
    """

    def __init__(self, worlds: Worlds, team: Team, only: int | None = None) -> None:
        self._link, self._team = worlds.link, team
        self._agents = list(range(len(worlds.spec.agents))) if only is None else [only]

    def act(self, step: Step) -> Action:
        """The team's own moves, with swapped messages.

        A priority goes with its message, since who gets through can tell of the world too.
        """
        action = filled_in(step, *self._team.act(step))
        may_speak = step.active & self._link.wires.speaks & ~step.ended[:, None]
        for part in (part for part in action[1:] if part is not None):
            own = part.copy()
            part[:, self._agents] = 0
            for agent in self._agents:
                envs = np.flatnonzero(may_speak[:, agent])
                if len(envs) > 1:  # the last episode to run has nobody to swap with, and is silent
                    part[envs, agent] = own[np.roll(envs, 1), agent]
        return action


def causal_influence(
    worlds: Worlds, team: Team, *, stride: int = 1, seed: int | None = None
) -> dict[int, dict[str, Any]]:
    """How much its inbox decides each studied listener's next move, after Lowe et al. (2019).

    In every `stride`-th step of one batch of episodes, each listener keeps its view and memory
    and is given, in turn, the inboxes that it has in the other worlds; with rounds, those of all
    the calls of that move. The influence is the mutual information between what it is given and
    its move. Agents that never hear are left out.
    """
    rng, agents = np.random.default_rng(seed), studied_agents(worlds.spec)
    probes: dict[int, dict[int, np.ndarray]] = {agent: {} for agent in agents}
    step, number, rounds = worlds.reset(seed), 0, worlds.spec.channel.rounds
    earliest = 0 if rounds else 1  # the first move that anything can be heard before
    while not step.ended.all():
        probed = number >= earliest and (number - earliest) % stride == 0
        before, calls = copy.deepcopy(team) if probed and rounds else team, []
        for _ in range(rounds):
            calls.append(_kept(step))
            step = worlds.step(*team.act(step))
        if probed:
            for agent, bits in _probe([*calls, _kept(step)], before, agents, rng).items():
                probes[agent][number] = bits
        step, number = worlds.step(*team.act(step)), number + 1
    return {
        agent: {
            "bits": float(np.concatenate(list(by_step.values())).mean()),
            "steps": list(by_step),
            "bits_by_step": [float(bits.mean()) for bits in by_step.values()],
            "worlds_by_step": [len(bits) for bits in by_step.values()],
        }
        for agent, by_step in probes.items()
        if by_step
    }


def _kept(step: Step) -> Step:
    """With copies of all that an exchange changes and a team reads."""
    own = {name: getattr(step, name).copy() for name in ("vector", "entered", "round")}
    return dataclasses.replace(step, **own)


def _probe(
    calls: Sequence[Step], team: Team, agents: list[int], rng: np.random.Generator
) -> dict[int, np.ndarray]:
    """For each agent that hears anything in a move, the influence in each world where it plays.

    `team` is as it was before the first of the move's `calls`, whose inboxes are overwritten.
    """
    *exchanges, moving = calls
    inbox, playing = moving.spec.layout["inbox"], moving.active & ~moving.ended[:, None]
    heard = {
        agent: np.stack([call.vector[playing[:, agent], agent, inbox] for call in calls], 1)
        for agent in agents
    }
    options = {agent: _alternatives(rows, rng) for agent, rows in heard.items() if rows.any()}
    responses: dict[int, list[np.ndarray]] = {agent: [] for agent in options}
    # No agent sees another's observation, so all can be given an alternative at once.
    for turn in range(max((len(chances) for _, chances in options.values()), default=0)):
        remaining = [agent for agent, (rows, _) in options.items() if turn < len(rows)]
        for agent in remaining:
            for call, other in zip(calls, options[agent][0][turn], strict=True):
                call.vector[:, agent, inbox] = other
        twin = copy.deepcopy(team) if exchanges else team
        for call in exchanges:
            twin.act(call)
        policy = _move_chances(twin, moving)
        for agent in remaining:
            responses[agent].append(policy[playing[:, agent], agent])
    return {
        agent: mutual_information(np.stack(responses[agent], axis=1) * chances[:, None])
        for agent, (_, chances) in options.items()
    }


def _alternatives(inboxes: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Distinct inboxes and their chances: exact if there are few, else of a sample."""
    distinct, counts = np.unique(inboxes, axis=0, return_counts=True)
    if len(distinct) > MAX_ALTERNATIVES:
        sample = rng.choice(inboxes, MAX_ALTERNATIVES, replace=False)
        distinct, counts = np.unique(sample, axis=0, return_counts=True)
    return distinct, counts / counts.sum()


def _move_chances(team: Team, step: Step) -> np.ndarray:
    """[env, agent, move], leaving the team's memory as it was.

    A team that gives no probabilities is asked to act. Continuous axes are cut into thirds.
    """
    if hasattr(team, "move_probabilities") and not step.spec.controls:
        return team.move_probabilities(step).astype(np.float64)
    # A copy draws the same random numbers each time, so chance cannot pass for influence.
    moves = copy.deepcopy(team).act(step)[0]
    if step.spec.controls:
        thirds = np.digitize(moves, (-1 / 3, 1 / 3))
        return np.eye(3**step.spec.controls)[thirds @ 3 ** np.arange(step.spec.controls)]
    return moves[..., None] == np.arange(step.spec.num_moves)
