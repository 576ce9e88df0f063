"""Copies of a foreign environment as the `Worlds` that trainers and viewers take."""

import logging
import numbers
import warnings
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import cached_property, partial
from typing import Any

import numpy as np
from pettingzoo import ParallelEnv

from marl_comm.adapters.codec import fit_move
from marl_comm.adapters.foreign.bridge import Bridge
from marl_comm.adapters.foreign.copies import open_copies
from marl_comm.adapters.foreign.env_copy import EnvCopy
from marl_comm.adapters.foreign.from_dicts import GymnasiumFacade
from marl_comm.adapters.foreign.generators import callers_generators_kept
from marl_comm.adapters.foreign.independence import Independence
from marl_comm.adapters.foreign.infos import HEADLINES, EpisodeInfos, Metric, find_facts, read_fact
from marl_comm.adapters.foreign.probe import EnvProbe
from marl_comm.adapters.foreign.random_play import RandomPlay
from marl_comm.core.batch import require_worlds_memory, restore_arrays
from marl_comm.core.jit import rng
from marl_comm.core.jit.actions import ActionValidator
from marl_comm.core.play.episodes import MOST_WORLDS
from marl_comm.core.scene import Picture, Scene
from marl_comm.core.support.errors import whole_number
from marl_comm.core.worlds import Step

ENDLESS = 10_000  # steps after which a scored episode with no limit is taken never to end

_log = logging.getLogger("marl_comm")


class ForeignWorlds:
    """Steps its copies one after another, and otherwise behaves as a `BatchEnv` does.

    A foreign environment cannot be saved without pickling it. So each copy's episode is kept as
    its seed and its moves, and is played again to load it or to draw it.
    """

    def __init__(
        self,
        make: Callable[..., ParallelEnv],
        probe: EnvProbe,
        trial: RandomPlay,
        independence: Independence,
        num_envs: int,
        *,
        autoreset: bool = True,
        max_cycles: int | None = None,
    ) -> None:
        spec = self.spec = probe.spec
        self.num_envs, self.autoreset = whole_number("num_envs", num_envs, 1), autoreset
        require_worlds_memory(spec, num_envs, spec.slots)
        self._make, self.seats, self._trial = make, probe.seats, trial
        self._handling, self._fault = independence
        self._reported, self._warns_of_success = probe.reported, True
        copies = open_copies(make, self.num_envs, self._handling, spec.name)
        self._bridge = Bridge(copies, probe, autoreset=autoreset)
        self._bridge.max_cycles, self._bridge.only_finite = max_cycles, True
        self._unwarned = max_cycles is None and not autoreset  # that episodes are being cut
        if self._unwarned:  # whoever waits for every world to end must not wait for ever
            self._bridge.max_cycles = max(ENDLESS, _own_limit(self._bridge.envs[0].env) + 1)
        self.link, self.last, self.channel = self._bridge.link, self._bridge.last, spec.channel
        team = (num_envs, len(spec.agents))
        if spec.controls:
            self._moves = ActionValidator("moves", (*team, spec.controls))
        else:
            self._moves = ActionValidator("moves", team, spec.num_moves)
        self._returns = np.zeros(team)
        self._episodes = np.zeros((num_envs, 2), np.uint64)  # a key, and the episodes begun
        self._played: list[list[np.ndarray]] = [[] for _ in range(num_envs)]
        self._infos: dict[int, EpisodeInfos] = {}
        self._drawable: set[int] = set()

    def reset(self, seed: int | None = None) -> Step:
        """Begin a new episode in every world. Without a seed, the streams go on."""
        if seed is not None or not self._begun:
            self._episodes[:, :1] = rng.streams(seed, rng.TASK, self.num_envs)
            self._episodes[:, 1] = 0
            self.link.seed(seed)
        return self._begin_all()

    def reset_to(self, seed: int | None, first: int) -> Step:
        """Begin a seed's episodes from number `first` on, which are the same for any `num_envs`."""
        rounds, places = np.divmod(first + np.arange(self.num_envs), MOST_WORLDS)
        self._episodes[:, :1] = rng.streams(seed, rng.TASK, MOST_WORLDS)[places]
        self._episodes[:, 1] = rounds
        if not first:
            self.link.seed(seed)
        return self._begin_all()

    def close(self) -> None:
        """Close every copy. That also happens once the worlds are dropped."""
        self._fault = f"these worlds of {self.spec.name} are closed; make new ones"
        for copy in self._bridge.envs:
            copy.close()

    def step(self, moves: Any, messages: Any = None, priorities: Any = None) -> Step:
        """One call, as for `BatchEnv.step`. A move that an agent lacks is its first."""
        if not self._begun:
            raise ValueError("call reset() before the first step")
        if self._fault:
            raise ValueError(self._fault)
        exchanging = self.link.exchanging
        if not exchanging:
            self._moves.take(moves)
        self.link.take(messages, priorities)
        if exchanging:
            self.link.exchange()
            self._returns += self.last.reward
        else:
            self._advance(self._moves.values.copy())
        return self.last

    def facts(self) -> dict[str, np.ndarray]:
        """What a message might be about: the facts in the infos, each as whole numbers [env]."""
        return {
            name: np.array([read_fact(infos, *source) for infos in self._infos.values()])
            for name, source in self._facts.items()
        }

    def menu(self, agent: int) -> tuple[list[str], np.ndarray | None]:
        """One agent's moves for a person: their names and, if continuous, their [move, axis]."""
        names, axes = self.seats[agent].moves.menu()
        if axes is None:
            return names, None
        return names, np.pad(axes, [(0, 0), (0, self.spec.controls - axes.shape[1])])

    @property
    def interface(self) -> str:
        """The API of the environment itself: "parallel", or a `GymnasiumFacade`'s."""
        env = self._bridge.envs[0].env
        return env.interface if isinstance(env, GymnasiumFacade) else "parallel"

    def scene(self, env: int = 0, agent: int | None = None) -> Scene:
        """The environment's own picture or, for an agent that sees pixels, those."""
        if agent is not None and (frame := self.seats[agent].frame):
            pixels = self.last.image[env, agent][tuple(map(slice, frame))].copy()
        else:
            pixels = self._picture(env)
        if pixels.shape[2] != 3:
            pixels = pixels[..., :1].repeat(3, axis=2)
        return Scene(pixels.shape[1], pixels.shape[0], [Picture(pixels)])

    def state_dict(self) -> dict[str, np.ndarray]:
        """Copies of all that `load_state_dict` needs to go on identically."""
        played = np.array([moves for episode in self._played for moves in episode])
        state = {name: array.copy() for name, array in self._arrays().items()}
        return state | {"played": played.astype(self._moves.values.dtype)}

    def load_state_dict(self, state: Mapping[str, np.ndarray]) -> None:
        """Go on from a `state_dict`, by playing each world's episode again."""
        restore_arrays(self._arrays(), state)
        episodes = np.split(state["played"], np.cumsum(state["steps"])[:-1])
        self._played = [list(episode) for episode in episodes]
        if not self._begun:
            return
        for env in range(self.num_envs):
            self._replay(env)
            self._bridge.show(env)
        active = self.last.active
        views = np.s_[active, : self.spec.world_view_size]
        same = np.array_equal(self.last.vector[views], state["vector"][views])
        if same and np.array_equal(self.last.image[active], state["image"][active]):
            restore_arrays(self._arrays(), state)
        else:
            _log.warning("%s does not repeat from a seed; its episodes begin anew.", self.spec.name)
            self.reset()

    @cached_property
    def _facts(self) -> dict[str, tuple[Any, Any]]:
        with closing(self._trial):
            return find_facts(self._trial.episodes())

    @property
    def _begun(self) -> bool:
        return bool(self._episodes[0, 1])

    def _arrays(self) -> dict[str, np.ndarray]:
        return self._bridge.arrays() | {"returns": self._returns, "episodes": self._episodes}

    def _seed(self, env: int) -> int:
        return int(np.random.SeedSequence(self._episodes[env].tolist()).generate_state(1)[0] >> 1)

    @callers_generators_kept()
    def _advance(self, moves: np.ndarray) -> None:
        step = self.last
        live = [env for env in range(self.num_envs) if self.autoreset or not step.ended[env]]
        self._bridge.step({env: self._actions(env, moves[env]) for env in live})
        self._returns += step.reward
        for env in live:
            self._played[env].append(moves[env])
            self._infos[env].note(self._bridge.envs[env])
            if step.ended[env]:
                self._end(env)

    @callers_generators_kept()
    def _begin_all(self) -> Step:
        if self._fault:
            raise ValueError(self._fault)
        self.last.clear_results()
        for env in range(self.num_envs):
            self._begin(env)
        return self.last

    def _begin(self, env: int) -> None:
        self._episodes[env, 1] += np.uint64(1)
        self._returns[env], self._played[env] = 0, []
        self._bridge.begin(env, self._seed(env))
        self._infos[env] = EpisodeInfos(self._bridge.envs[env])

    def _end(self, env: int) -> None:
        step, returns, teams = self.last, self._returns[env], np.array(self.spec.teams)
        if self._unwarned and self._bridge.steps[env] == self._bridge.max_cycles:
            self._unwarned = False
            warnings.warn(
                f"an episode of {self.spec.name} had not ended after {self._bridge.max_cycles:,} "
                "steps, and was cut there; choose the limit with --max-cycles, or max_cycles=",
                stacklevel=1,
            )
        step.metrics["return"][env] = returns.mean()
        step.metrics["length"][env] = self._bridge.steps[env]
        for team, name in enumerate(self.spec.metrics[2 : 3 + teams.max()] if teams.any() else ()):
            step.metrics[name][env] = returns[teams == team].mean()
        if self._reported is not None:
            self._report(env, self._reported)
        if self.autoreset:
            self._begin(env)

    def _report(self, env: int, metrics: tuple[Metric, ...]) -> None:
        reported = self._infos[env].reported()
        for metric in metrics:
            score = self._infos[env].score(metric, reported.get(metric.key, {}))
            self.last.metrics[metric.name][env] = score
        unscored = [key for key in HEADLINES if key in reported and self.spec.headline == "return"]
        if unscored and self._warns_of_success:
            self._warns_of_success = False
            keys = ",".join([*unscored, *(metric.key for metric in metrics)])
            warnings.warn(
                f"{self.spec.name} reports {unscored[0]}, which is not among its metrics; to score "
                f"it, set the option read_metrics to {keys!r}, or report it in every episode",
                stacklevel=1,
            )

    def _actions(self, env: int, moves: np.ndarray) -> dict[Any, Any]:
        copy = self._bridge.envs[env]
        present = set(copy.env.agents)
        return {
            seat.agent: seat.act(fit_move(seat.move, move), copy)
            for seat, move in zip(self.seats, moves, strict=True)
            if seat.agent in present
        }

    @callers_generators_kept()
    def _replay(self, env: int) -> None:
        """Bring a copy to where its episode stands."""
        copy = self._bridge.envs[env]
        copy.reset(self._seed(env))
        self._infos[env] = EpisodeInfos(copy)
        for moves in self._played[env]:
            if copy.agents:
                copy.step(self._actions(env, moves))
                self._infos[env].note(copy)

    def _picture(self, env: int) -> np.ndarray:
        envs = self._bridge.envs
        if env not in self._drawable:
            if "rgb_array" not in getattr(envs[env].env, "metadata", {}).get("render_modes", ()):
                raise ValueError(f"{self.spec.name} has no 'rgb_array' render mode to draw it with")
            if getattr(envs[env].env, "render_mode", None) != "rgb_array":
                with closing(envs[env]):
                    envs[env] = self._drawable_copy(env)
            self._replay(env)
            self._drawable.add(env)
        try:
            return np.ascontiguousarray(np.atleast_3d(envs[env].env.render()), np.uint8)
        except Exception as error:  # such as RWARE's, which needs OpenGL and a display
            raise ValueError(f"{self.spec.name} could not draw itself: {error}") from error

    def _drawable_copy(self, env: int) -> EnvCopy:
        try:
            return EnvCopy.made(partial(self._make, render_mode="rgb_array"), env, self._handling)
        except TypeError:  # a lambda takes no keywords, so the mode is set afterwards
            copy = EnvCopy.made(self._make, env, self._handling)
            inner = getattr(copy.env, "env", copy.env)
            getattr(inner, "unwrapped", inner).render_mode = "rgb_array"
            return copy


def _own_limit(env: ParallelEnv) -> int:
    limit = getattr(env.unwrapped, "max_cycles", None)
    return int(limit) if isinstance(limit, numbers.Integral) else 0
