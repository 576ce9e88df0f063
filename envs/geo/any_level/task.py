"""The task `geo_any`, and its options."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Literal

import numpy as np

from marl_comm.core.channel import Channel
from marl_comm.core.level_replay import LevelPool
from marl_comm.core.scene import Scene
from marl_comm.core.support.errors import require_memory
from marl_comm.core.support.settings import setting
from marl_comm.core.task import Record, Rules
from marl_comm.envs.geo.any_level import adaptive, rules, view
from marl_comm.envs.geo.any_level.script import RECALL_OR_CHASE
from marl_comm.envs.geo.base import GeoTask
from marl_comm.envs.geo.generator import SECONDS, Generated, generate_many, numbers_with
from marl_comm.envs.geo.generator.diamonds import LONGEST_PLAN, MOST_DIAMONDS
from marl_comm.envs.geo.generator.layouts import MOST_PLATFORMS
from marl_comm.envs.geo.levels.files import expanded
from marl_comm.envs.geo.levels.model import MAX_DIAMONDS, Level, steps_in
from marl_comm.envs.geo.levels.sets import is_level_file, load_levels
from marl_comm.envs.geo.physics import BODIES, HEIGHT, WIDTH, centre
from marl_comm.envs.geo.picture import draw_world
from marl_comm.envs.geo.rules import world_fields
from marl_comm.envs.geo.solver.planner import Planner
from marl_comm.envs.geo.solver.start_states import (
    PlannedOptions,
    Trajectory,
    search_trajectories,
    starts_along,
)
from marl_comm.envs.geo.stages import TableSize, level_in, stage_tables

MAX_LEVELS = 2**16

_SMALL = TableSize(256, MOST_PLATFORMS, 16, 1)
_NO_PLAN = np.zeros((0, 2), np.int8)
_TEAMS = {"any": None, "both": BODIES, "circle": ("circle",), "square": ("square",)}
_MIX = [BODIES, ("circle",), BODIES, ("square",), ("circle",)]  # of the levels that evolve
_MAX_LARGE = 2**14  # stages that `_SMALL` has no room for; NumPy's records end at 2 GiB


@dataclass(frozen=True, kw_only=True)
class AnyOptions(PlannedOptions):
    diamond_slots: int = setting(
        MOST_DIAMONDS, "How many of the nearest diamonds a view shows", ge=1, le=MAX_DIAMONDS
    )
    path: Path | None = setting(None, "A level file, or a folder of them; by default, generated")
    index: int | tuple[int, ...] | None = setting(
        None, "Only this level or these, counted from 1; by default all"
    )
    sight: Literal["shared", "split"] = setting(
        "shared", "Whether both bodies see a diamond, or one of them, drawn each episode"
    )
    split: Literal["train", "test"] = setting("train", "Which generated levels; none is in both")
    levels: int = setting(64, "How many levels are generated", ge=1, le=MAX_LEVELS)
    curriculum_levels: int = setting(
        0,
        "How many more are generated, and mirrored too, where there is a curriculum",
        ge=0,
        le=MAX_LEVELS,
        training_aid=True,
        yields_to="levels",
    )
    bodies: Literal["any", "both", "circle", "square"] = setting(
        "any", "Only generated levels with both bodies, or with this one alone"
    )
    level_seed: int = setting(0, "The seed of the generated levels", ge=0)
    adapt: Literal["none", "replay", "evolve"] = setting(
        "none",
        "replay favours the levels that are sometimes won; evolve also makes and mutates its own",
        training_aid=True,
    )
    patience: int | None = setting(
        None,
        "Skip to the time limit after this many steps without a diamond",
        ge=1,
        le=10**9,
        training_aid=True,
    )
    finish_bonus: float = setting(
        0.0, "A reward for the last diamond, beside its own", ge=0, training_aid=True
    )

    def check(self) -> None:
        super().check()
        object.__setattr__(self, "path", self.path and expanded(self.path))
        if self.index == () or min(self.indices, default=1) < 1:
            raise ValueError(f"index counts levels from 1, as in 3 or [1, 4]; not {self.index}")
        if self.path and self.split == "test":
            raise ValueError("split applies to generated levels; remove it, or path")
        if self.bodies != "any" and (self.path or self.indices):
            raise ValueError("bodies is for generated levels; with path or index, set it to any")
        if self.adapt == "evolve" and (self.path or self.indices):
            raise ValueError(
                "levels that evolve are generated; with path or index, adapt is replay"
            )
        if (
            max(self.levels + 2 * self.further_levels + self.evolving, len(self.indices))
            > MAX_LEVELS
        ):
            raise ValueError(
                f"a task holds at most {MAX_LEVELS:,} levels, and curriculum_levels count twice; "
                "ask for fewer"
            )

    def for_people(self) -> dict[str, Any]:
        """A file says who sees its diamonds. With one body, a person might only look on."""
        if self.path:
            return {"sight": "shared"}
        return {} if self.indices else {"bodies": "both"}

    @property
    def further_levels(self) -> int:
        """The `curriculum_levels` that are in use."""
        return self.curriculum_levels if self.curriculum and not (self.path or self.indices) else 0

    @property
    def evolving(self) -> int:
        """How many levels evolve, beside the others."""
        return adaptive.EVOLVING if self.adapt == "evolve" else 0

    @property
    def indices(self) -> list[int]:
        """The chosen levels, in order; none if all are."""
        return [self.index] if isinstance(self.index, int) else sorted(set(self.index or ()))


class AnyLevel(GeoTask):
    """Generated levels, or any set of your own, behind one observation.

    **Rules.** The circle rolls and jumps. The square slides, and grows taller or flatter. Each
    episode draws a level. Half of the generated ones have one body, and the other agent is then
    out of play. See [any level](../any-level.md).

    **View.** Each sees its role, its own body, its partner, 24 rays, the ground around it, and the
    nearest platforms and diamonds. The circle also sees the arc of its flight, or of a jump from
    here. With `sight="split"`, each diamond is seen by one body only.

    **Without talk.** Both see all that matters, unless `sight="split"`. The scripted team needs no
    talk: it knows each generated level by sight, and replays the plan that came with it. On other
    levels it heads for the nearest diamond, and often falls short.

    **Shipped teams.** Beside the silent generalist there are `geo_any@partner`, which plans and
    points, and `geo_any@words`, whose square's words say in part which way its nearest diamond
    lies. See [any level](../any-level.md#which-team-plays).

    **How ours differs.** The physics and the generator are our own. The square does not tilt, and
    the circle cannot push it, so scores do not compare with those of the game's competitions.
    """

    Options = AnyOptions
    script = RECALL_OR_CHASE
    pointing_area = (WIDTH, HEIGHT)
    reads_file = staticmethod(is_level_file)

    def setup(self) -> None:
        options = self.options
        self.roles, self.channel = BODIES, Channel(symbols=4)
        self._own = load_levels(options.path, set(options.indices)) if options.path else {}
        self._chosen = list(self._own) or options.indices
        own = [level for _, level in self._own.values()]
        stages = len(self._chosen) or options.levels + 2 * options.further_levels
        stages += sum(level.mirror for level in own)
        pairs = [level for level in own if len(level.starts) == 2]
        if options.sight == "split":
            self.hides_goals = bool(pairs) if own else options.bodies in ("any", "both")
        else:
            self.hides_goals = any(d.seen_by != BODIES for level in pairs for d in level.diamonds)
        self._size = _table_size(own, stages + options.evolving)
        self._aided = bool(options.adapt != "none" or options.patience or options.finish_bonus)
        self.world = world_fields(self._size.diamonds, np.int32)
        self.world |= adaptive.FIELDS if self._aided else {}
        if options.evolving:
            team = _TEAMS[options.bodies]
            self.level_pool = adaptive.evolving_pool(stages, [team] if team else _MIX)
        elif options.adapt == "replay":
            self.level_pool = LevelPool(range(stages), "stage")
        self._set_controls()
        seconds = max((level.time_limit for level in own), default=SECONDS)
        self.max_cycles = steps_in(seconds, self.ticks)
        self.view = view.view_parts(options.diamond_slots)
        self.state_size = sum(self.view.values())
        game = adaptive if self._aided else rules
        step = game.step_discrete if self.controls is None else game.step_continuous
        observe = view.observe_pixels if self.image_shape else view.observe
        self.rules = Rules(game.reset, step, observe)

    @cached_property
    def _numbers(self) -> list[int]:
        options = self.options
        team, count = _TEAMS[options.bodies], options.levels + options.further_levels
        return self._chosen or numbers_with(options.level_seed, options.split, team, count)

    @cached_property
    def _levels(self) -> list[list[Generated]]:
        """Each level's stages. Made only when needed, since making a task compiles nothing."""
        options = self.options
        if self._own:
            levels = [Generated(level, _NO_PLAN) for _, level in self._own.values()]
        else:
            levels = generate_many(options.level_seed, options.split, self._numbers)
        plain = len(levels) - options.further_levels
        return [
            [one, one.mirrored()] if one.level.mirror or place >= plain else [one]
            for place, one in enumerate(levels)
        ]

    @cached_property
    def _plans(self) -> list[np.ndarray]:
        """Each stage's, as [step, body]. Those of users' levels are empty."""
        return [plan for stages in self._levels for _, plan in stages]

    @cached_property
    def stages(self) -> list[Level]:  # type: ignore[override]
        return [stage for stages in self._levels for stage, _ in stages]

    @cached_property
    def params(self) -> dict[str, Any]:  # type: ignore[override]
        room, stages = self._size.stages, self.stages

        def column(values: Sequence[Any], dtype: type, size: int = room) -> np.ndarray:
            return np.pad(np.array(values, dtype), (0, size - len(values)))

        plans = np.zeros((room, LONGEST_PLAN, 2), np.int8)  # [stage, step, body]
        for stage, plan in enumerate(self._plans):
            plans[stage, : len(plan)] = plan
        evolving = self.options.evolving
        steps = [steps_in(stage.time_limit, self.ticks) for stage in stages]
        steps += [self.max_cycles] * evolving
        ends = np.cumsum([len(level) for level in self._levels]).tolist()
        split = self.options.sight == "split"
        blind = split or self.options.view == "local"
        return {
            **self._shared_params(),
            "split_sight": split,
            "levels": len(self._levels),
            "first_stage": column([0, *ends], np.int64, room + 1),  # [level], and then the end
            "steps": column(
                [s if s < self.max_cycles else rules.NO_LIMIT for s in steps], np.int32
            ),
            "hides": column(
                [blind or _hides(stage) for stage in stages] + [blind] * evolving, np.bool_
            ),
            "plan_length": column([len(plan) for plan in self._plans], np.int64),
            "plans": plans,
            **stage_tables(stages, self._size),
            **(self._params_of_aids() if self._aided else {}),
        }

    def _params_of_aids(self) -> dict[str, Any]:
        return {
            "adapts": self.level_pool is not None,
            "deck": (self.level_pool or LevelPool(range(1))).deck(),
            "patience": self.options.patience or rules.NO_LIMIT,
            "last_step": self.max_cycles - 1,
            "finish_bonus": float(self.options.finish_bonus),
        }

    def eased_starts(self) -> np.ndarray:
        """Worlds along each level's plan."""
        trajectories = (
            search_trajectories(self.stages)
            if self._own
            else map(_trajectory, self.stages, self._plans)
        )
        return starts_along(trajectories, self)

    def level_labels(self) -> dict[int, str]:
        """The name of each level, by its index."""
        names = [label for label, _ in self._own.values()]
        names = names or [stages[0].level.name for stages in self._levels]
        return dict(zip(self._numbers, names, strict=True))

    def level_of(self, worlds: np.recarray) -> np.ndarray:
        """The index of each world's level."""
        firsts = self.params["first_stage"][: len(self._numbers)]
        return np.array(self._numbers)[np.searchsorted(firsts, worlds.stage, "right") - 1]

    def facts(self, worlds: np.recarray) -> dict[str, np.ndarray]:
        counts = self.params["diamond_count"][worlds.stage]
        left = (worlds.taken == 0) & (np.arange(worlds.taken.shape[1]) < counts[:, None])
        facts = {"diamonds left": left.sum(1), "aboard": worlds.riding.astype(np.int64)}
        for body, name in enumerate(BODIES):
            offsets = worlds.diamond_at - np.stack(centre(worlds, body), -1)[:, None]
            nearest = np.where(left, (offsets**2).sum(-1), np.inf).argmin(1)
            to_the_right = offsets[np.arange(len(worlds)), nearest, 0] > 0
            facts[f"{name}'s nearest diamond is to its right"] = to_the_right.astype(np.int64)
        return facts

    def scene(self, world: Record, agent: int | None = None) -> Scene:
        return draw_world(world, SimpleNamespace(**self.params), self.level_at(world), agent)

    def level_at(self, world: Record) -> Level:
        if world.stage < len(self.stages):
            return self.stages[world.stage]
        return level_in(SimpleNamespace(**self.params), world.stage)

    def steps_allowed(self, world: Record, agent: int | None = None) -> int | None:
        steps = int(self.params["steps"][world.stage])
        return None if steps == rules.NO_LIMIT else steps


def _table_size(own: Sequence[Level], stages: int) -> TableSize:
    """One of a few sizes, since each has its own compiled driver."""
    small = all(
        len(level.platforms) <= _SMALL.platforms
        and len(level.diamonds) <= _SMALL.diamonds
        and all(len(diamond.places) <= _SMALL.places for diamond in level.diamonds)
        for level in own
    )
    if stages > (limit := MAX_LEVELS if small else _MAX_LARGE):
        raise ValueError(f"a task holds at most {limit:,} such levels; choose some with index")
    room = _SMALL.stages
    while room < stages:
        room *= 4
    size = (_SMALL if small else TableSize())._replace(stages=room)
    each = sum(table.nbytes for table in stage_tables([], size._replace(stages=1)).values())
    require_memory(3 * room * each, f"{stages:,} levels", "use fewer")
    return size


def _hides(level: Level) -> bool:
    """Whether a body may be unable to see something, or may see a diamond that is gone."""
    starts = level.starts.values()
    odd_start = any(not start.sees_partner or start.final_below is not None for start in starts)
    return odd_start or any(diamond.seen_by != BODIES for diamond in level.diamonds)


def _trajectory(level: Level, plan: np.ndarray) -> Trajectory:
    planner = Planner(level)
    return Trajectory.along(planner, planner.draw_start(), plan)
