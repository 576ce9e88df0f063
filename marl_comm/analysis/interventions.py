"""Changing what agents hear, to see what follows from it."""

import copy
import dataclasses
from typing import Any

import numpy as np

from marl_comm.analysis.corpus import studied_agents
from marl_comm.analysis.information import mutual_information
from marl_comm.core.worlds import Step, Team, Worlds

MAX_ALTERNATIVES = 32  # inboxes tried in each state


class SwappedTeam:
    """A team whose every message is replaced by the same agent's in another running episode.

    Listeners hear messages as often as before, and of the usual kinds, but about another world.
    With `only`, just that agent's messages are replaced.
    """

    def __init__(self, worlds: Worlds, team: Team, only: int | None = None) -> None:
        self._link, self._team = worlds.link, team
        self._agents = list(range(len(worlds.spec.agents))) if only is None else [only]

    def act(self, step: Step) -> tuple[np.ndarray, np.ndarray | None]:
        """The team's own moves, with swapped messages."""
        moves, messages = self._team.act(step)
        if messages is None:
            return moves, None
        swapped = messages.copy()
        swapped[:, self._agents] = 0
        may_speak = step.active & self._link.wires.speaks & ~step.ended[:, None]
        for agent in self._agents:
            envs = np.flatnonzero(may_speak[:, agent])
            if len(envs) > 1:  # the last episode to run has nobody to swap with, and is silent
                swapped[envs, agent] = messages[np.roll(envs, 1), agent]
        return moves, swapped


def causal_influence(
    worlds: Worlds, team: Team, *, stride: int = 1, seed: int | None = None
) -> dict[int, dict[str, Any]]:
    """How much its inbox decides each studied listener's next move, after Lowe et al. (2019).

    In every `stride`-th step of one round of episodes, each listener keeps its view and memory
    and is given, in turn, the inboxes that it has in the other worlds. The influence is the
    mutual information between that inbox and its move. Agents that never hear are left out.
    """
    rng, agents = np.random.default_rng(seed), studied_agents(worlds.spec)
    probes: dict[int, dict[int, np.ndarray]] = {agent: {} for agent in agents}
    step, number = worlds.reset(seed), 0
    while not step.ended.all():
        if number and (number - 1) % stride == 0:
            for agent, bits in _probe(step, team, agents, rng).items():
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


def _probe(
    step: Step, team: Team, agents: list[int], rng: np.random.Generator
) -> dict[int, np.ndarray]:
    """For each agent that hears anything now, the influence in each world in which it plays."""
    inbox, playing = step.spec.layout["inbox"], step.active & ~step.ended[:, None]
    heard = {agent: step.vector[playing[:, agent], agent, inbox] for agent in agents}
    options = {agent: _alternatives(rows, rng) for agent, rows in heard.items() if rows.any()}
    responses: dict[int, list[np.ndarray]] = {agent: [] for agent in options}
    # No agent sees another's observation, so all can be given an alternative at once.
    altered = dataclasses.replace(step, vector=step.vector.copy())
    for turn in range(max((len(chances) for _, chances in options.values()), default=0)):
        remaining = [agent for agent, (rows, _) in options.items() if turn < len(rows)]
        for agent in remaining:
            altered.vector[:, agent, inbox] = options[agent][0][turn]
        policy = _move_chances(team, altered)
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
    moves, _ = copy.deepcopy(team).act(step)
    if step.spec.controls:
        thirds = np.digitize(moves, (-1 / 3, 1 / 3))
        return np.eye(3**step.spec.controls)[thirds @ 3 ** np.arange(step.spec.controls)]
    return moves[..., None] == np.arange(step.spec.num_moves)
