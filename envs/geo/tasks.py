"""The square-and-circle tasks."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from marl_comm.core.scene import GREY, Scene, Text
from marl_comm.core.support.settings import setting
from marl_comm.core.task import Record
from marl_comm.envs.geo.base import GeoOptions, GeoTask
from marl_comm.envs.geo.dark import MEET_AT_THE_WALL
from marl_comm.envs.geo.forage import FORAGE
from marl_comm.envs.geo.levels.files import EXAMPLE, expanded, load_level
from marl_comm.envs.geo.levels.model import Level
from marl_comm.envs.geo.physics import BODIES, CIRCLE, WIDTH, centre
from marl_comm.envs.geo.routes import Routes
from marl_comm.envs.geo.solver.start_states import PlannedOptions, search_trajectories, starts_along
from marl_comm.envs.geo.talk import NAME_THE_DROP
from marl_comm.envs.geo.texts import landed_for_good


class Basic(GeoTask):
    """An open floor, and one diamond that either body can reach.

    **Rules.** The circle rolls and jumps. The square slides, and grows taller or flatter. Both
    start on one side of the floor, and the diamond is low on the other.
    """

    level_file = "basic"


class Lift(GeoTask):
    """The circle must jump from the raised square to reach a diamond.

    **Rules.** The diamond is too high for a jump from the floor, or from a square that has not
    grown. So the circle boards the square, the square grows tall, and the circle jumps.
    """

    level_file = "lift"
    aim = "Reach the diamond: the circle boards the square, which grows tall, and then jumps."


class Dome(GeoTask):
    """One diamond is under a dome, and one is on its roof.

    **Rules.** The dome's doors are 60 px high, so only the flat square gets in. The circle
    reaches the roof only from the raised square.
    """

    level_file = "dome"


class Split(GeoTask):
    """The two part ways, for a diamond each.

    **Rules.** One diamond is on a ledge that only the circle can jump onto. The other is behind
    a gap of 60 px that only the flat square can pass.
    """

    level_file = "split"


class Towers(GeoTask):
    """Three diamonds lie above and behind two towers.

    **Rules.** A diamond floats over each tower, and one lies behind the second. The circle gets
    onto the first tower only from the raised square. The flat square can pass under both.
    """

    level_file = "towers"


class Guide(GeoTask):
    """The square sees which of four shafts holds the diamond, and the circle must drop into it.

    **Rules.** The circle starts on a perch over four shafts. A drop is final: the episode ends
    when the circle takes the diamond, or lands without it. The square is walled off below.

    **View.** Each sees its role, its own body and eight rays. The square also sees the diamond and
    the circle. The circle sees neither the diamond nor the square.

    **Without talk.** Nothing that the circle sees or earns before it drops depends on the diamond
    or on the square, so it is right 1 time in 4.
    """

    level_file = "guide"
    aim = "The square names the shaft that holds the diamond, and the circle drops into it."
    script = NAME_THE_DROP
    words = ("shaft 1", "shaft 2", "shaft 3", "shaft 4")  # from the left
    silent_ceiling = 1 / 4

    def facts(self, worlds: np.recarray) -> dict[str, np.ndarray]:
        return {"shaft": self.place_of(worlds, 0)}

    def scene(self, world: Record, agent: int | None = None) -> Scene:
        scene = super().scene(world, agent)
        places = enumerate(self.stages[0].diamonds[0].places, 1)
        scene.add(*(Text(place.middle[0], 325, str(number), 48, GREY) for number, place in places))
        return scene

    def outcome_text(self, world: Record, agent: int | None = None) -> str:
        level = self.stages[0]
        wanted, taken = (self.words[place] for place in _drops(world, level, CIRCLE))
        if world.success:
            return f"The circle dropped into {taken}, and found the diamond."
        if landed_for_good(world, level):
            return f"The circle dropped into {taken}, but the diamond was in {wanted}."
        return f"The time ran out. The diamond was in {wanted}."


class Exchange(GeoTask):
    """Each must choose one of three drops, and sees only where the other's diamond is.

    **Rules.** The circle has the upper half and the square the lower, each with three drops and
    a diamond in one of them. A drop is final, and the episode ends when both have landed.

    **View.** Each sees its role, its own body, eight rays, and the other's diamond, which seems to
    stay until its own drop is made. Neither sees the other.

    **Reward.** The team earns 1 for each diamond, and succeeds with both. An agent's reward is held
    back until its own drop is made.

    **Without talk.** Nothing that an agent sees or earns before it drops depends on its own diamond
    or on its partner, so each is right 1 time in 3. If each takes the drop that matches the other's
    diamond, they are right in the same episodes, and so succeed 1 time in 3.
    """

    level_file = "exchange"
    aim = "Each tells the other which drop holds its diamond, and then takes its own drop."
    script = NAME_THE_DROP
    words = ("left drop", "middle drop", "right drop")
    silent_ceiling = 1 / 3

    def facts(self, worlds: np.recarray) -> dict[str, np.ndarray]:
        return {
            "circle's drop": self.place_of(worlds, 0),
            "square's drop": self.place_of(worlds, 1),
        }

    def outcome_text(self, world: Record, agent: int | None = None) -> str:
        misses = []
        for body, name in enumerate(BODIES):
            wanted, taken = (self.words[place] for place in _drops(world, self.stages[0], body))
            if not world.taken[body]:
                choice = f"took the {taken}" if world.landed[body] else "ran out of time"
                misses.append(f"The {name} {choice}; its diamond was in the {wanted}.")
        return " ".join(misses) or "Each took the drop that held its diamond."


def _drops(world: Record, level: Level, body: int) -> tuple[int, int]:
    """Of the places of a body's diamond: the one that holds it, and the one nearest the body."""
    xs = np.array([place.middle[0] for place in level.diamonds[body].places])
    wanted, taken = world.diamond_at[body, 0], centre(world, body)[0]
    return int(np.abs(xs - wanted).argmin()), int(np.abs(xs - taken).argmin())


class DarkLift(GeoTask):
    """A lift in which neither sees the other, and only the square sees the diamond.

    **Rules.** The diamond is too high for a jump from the floor, or from a square that has not
    grown. So the circle boards the square, the square grows tall, and the circle jumps.

    **View.** Each sees its role, its own body and eight rays, which pass through the partner. The
    square also sees the diamond.

    **Without talk.** A convention is enough: the two meet at a wall, and after a fixed wait the
    square carries the circle to the diamond. Talk only saves time, since the circle can say that
    it is aboard.
    """

    level_file = "dark_lift"
    aim = "Unseen by each other, meet at a wall; the square then carries the circle to the diamond."
    script = MEET_AT_THE_WALL
    words_text = "The circle says 1 once it is aboard the square."

    def facts(self, worlds: np.recarray) -> dict[str, np.ndarray]:
        eighth = (worlds.diamond_at[:, 0, 0] * 8 // WIDTH).astype(np.int64)
        return {"diamond's eighth of the width": eighth, "aboard": worlds.riding.astype(np.int64)}


@dataclass(frozen=True, kw_only=True)
class SoloOptions(GeoOptions):
    level: int | None = setting(
        None,
        "The level to play, 1 being the easiest; by default a random one each episode",
        ge=1,
        le=5,
    )


class _Solo(GeoTask):
    """One body plays a set of levels.

    **View.** It sees its role, its own body, the diamonds that are left, and eight rays to what
    blocks it.

    **Reward.** It earns 1 for each diamond, and succeeds when none is left.

    **Who hears whom.** There is one agent, and no channel.

    **Without talk.** There is nobody to talk to.
    """

    Options = SoloOptions

    def levels(self) -> Sequence[tuple[Level, Routes]]:
        levels = super().levels()
        return levels if self.options.level is None else [levels[self.options.level - 1]]


class CircleAlone(_Solo):
    """The circle alone, on five levels.

    **Rules.** The circle rolls and jumps, and cannot steer in the air. The levels are a hop to one
    diamond, steps, towers, gaps and floors. In the last two, a fall cannot be undone.
    """

    level_file = "circle"


class SquareAlone(_Solo):
    """The square alone, on five levels.

    **Rules.** The square slides, and grows taller or flatter. The levels are a reach for one
    diamond, steps, towers, gaps and floors. It cannot climb, so no fall can be undone.
    """

    level_file = "square"


@dataclass(frozen=True, kw_only=True)
class LevelOptions(PlannedOptions):
    path: Path | None = setting(None, "A TOML or XML level file; by default a bundled example")
    index: int = setting(1, "Which level of the file, counted from 1", ge=1)

    def check(self) -> None:
        super().check()
        object.__setattr__(self, "path", self.path and expanded(self.path))


class UserLevel(GeoTask):
    """A level of your own, from a TOML file or from the official game's XML.

    **Rules.** The circle rolls and jumps. The square slides, and grows taller or flatter. The file
    says which of them play, and where the platforms and the diamonds are. The scripted team has
    no route for your level: it heads for the nearest diamond, and often falls short. So a
    curriculum's starts come from the plans of [the solver](../any-level.md).

    **Who hears whom.** Each hears the other. A level with one body has no channel.

    **Without talk.** Both see all that matters, unless the file hides something.

    **How ours differs.** The physics is our own, and elevators are refused. The official square
    can tilt and ours cannot, so the official levels in which it must tip over a step cannot be
    finished.
    """

    Options = LevelOptions
    script = FORAGE

    def levels(self) -> Sequence[tuple[Level, Routes]]:
        return [(load_level(self.options.path or EXAMPLE, self.options.index), {})]

    def eased_starts(self) -> np.ndarray:
        """Worlds along the solver's plans, since the scripted team has no route."""
        return starts_along(search_trajectories(self.stages), self)
