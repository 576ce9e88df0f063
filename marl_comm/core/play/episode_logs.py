"""Episodes that people played, kept as files, from which they can be played again exactly."""

import hashlib
import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, Self
from uuid import uuid4

import numpy as np
import pydantic

from marl_comm.core.batch import BatchEnv
from marl_comm.core.play.episodes import begin_round
from marl_comm.core.support.claims import claimed
from marl_comm.core.support.files import write_bytes
from marl_comm.core.support.text import decode_text
from marl_comm.core.worlds import Action, Step, Team, Worlds

FORMAT = 1
_PATTERN = "episode-*.json"
_FILE = "file"  # the one key of an option's value that stands for a path within the log's folder


class _Model(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid")


class Setting(_Model):
    """All that it takes to make the world again."""

    task: str
    options: dict[str, Any]
    channel: dict[str, Any]
    max_cycles: int | None

    def options_in(self, folder: Path) -> dict[str, Any]:
        """With the paths of the folder's own copies."""
        options = dict(self.options)
        for name, value in self.options.items():
            if isinstance(value, dict) and value.keys() == {_FILE}:
                options[name] = folder / str(value[_FILE])
                if not options[name].resolve().is_relative_to(folder.resolve()):
                    raise ValueError(f"the log in {folder} names a file outside it, for {name}")
        return options


class Held(_Model):
    """What all agents did for some ticks in a row, or in one exchange."""

    seconds: float  # by the clock, since the episode was shown
    ticks: int = pydantic.Field(ge=1)
    moves: list[Any]
    messages: list[Any] | None = None
    priorities: list[float] | None = None
    muted: bool = False


class Key(_Model):
    seconds: float
    tick: int  # how many had been played
    key: str
    down: bool


class Episode(_Model):
    """One file."""

    format: Literal[1] = 1
    kind: Literal["marl-comm episode"] = "marl-comm episode"
    setting: Setting
    seed: int = pydantic.Field(ge=0)
    players: dict[str, str]  # by agent: "person", or what else played it
    words: list[str] = []  # the names under which the channel's words were shown
    finished: bool = False
    steps: int = 0
    metrics: dict[str, float | None] = {}
    keys: list[Key] = []
    actions: list[Held] = []


def is_log(path: Path) -> bool:
    """Whether it is a folder of logged episodes, or is meant as one of them."""
    return any(path.glob(_PATTERN)) if path.is_dir() else path.suffix == ".json"


def read_episodes(path: Path) -> list[Episode]:
    """One file, or a folder's in the order that they were played."""
    files = sorted(path.glob(_PATTERN), key=lambda f: (len(f.name), f)) if path.is_dir() else [path]
    episodes = list(map(_read, files))
    for file, episode in zip(files, episodes, strict=True):
        if episode.setting != episodes[0].setting:
            raise ValueError(f"{file} is of another task or setting than {files[0].name}; move it")
    return episodes


def _read(file: Path) -> Episode:
    try:
        data = json.loads(decode_text(file.read_bytes()))
        if (
            isinstance(data, dict)
            and isinstance(data.get("format"), int)
            and data["format"] > FORMAT
        ):
            raise ValueError(f"its format, {data['format']}, is newer than this marl-comm's")
        return Episode.model_validate(data)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except ValueError as error:
        cause = str(error)
    raise ValueError(f"{file} cannot be read as an episode of play --log ({cause})")


class LogFolder:
    """Takes further episodes of one setting, and never replaces one."""

    def __init__(self, path: Path, setting: Setting, reads: Callable[[Path], bool]) -> None:
        """Files that options name are copied: of a folder, those that the task `reads`."""
        self.path, copies, options = path, dict[Path, bytes](), dict(setting.options)
        for name, source in options.items():
            if isinstance(source, Path):
                inner = sorted(filter(Path.is_file, source.iterdir())) if source.is_dir() else []
                files = [file for file in inner if reads(file)] if source.is_dir() else [source]
                held = {file.relative_to(source.parent): file.read_bytes() for file in files}
                digest = hashlib.sha256(b"".join(held.values())).hexdigest()[:12]
                copies |= {path / "levels" / digest / own: data for own, data in held.items()}
                options[name] = {_FILE: f"levels/{digest}/{source.name}"}
        as_stored = setting.model_copy(update={"options": options}).model_dump_json()
        self.setting = Setting.model_validate_json(as_stored)
        if path.exists() and not path.is_dir():
            raise ValueError(f"{path} is a file; give --log a folder")
        if is_log(path) and read_episodes(path)[0].setting != self.setting:
            raise ValueError(f"{path} holds episodes of another task or setting; log elsewhere")
        # Before anyone plays, so that a folder that takes no file costs no episode.
        write_bytes(path / f".{uuid4().hex}", b"").unlink()
        for copy, data in copies.items():  # another player may be writing the same bytes there
            write_bytes(copy.with_name(f".{uuid4().hex}"), data).replace(copy)

    def add(self, episode: Episode) -> Path:
        """Under the next number that nobody else has taken."""
        first = 1 + len(list(self.path.glob(_PATTERN)))
        names = (self.path / f"episode-{number:04}.json" for number in itertools.count(first))
        with claimed(names) as file:
            return write_bytes(file, f"{episode.model_dump_json()}\n".encode())


class Replay:
    """The team that plays logged episodes again, in turn, in one world of their setting."""

    def __init__(self, worlds: Worlds, episodes: Sequence[Episode]) -> None:
        self._worlds, self.episodes, self._begun = worlds, episodes, 0
        self._held: Iterator[Held] = iter(())
        self._next: Held | None = None

    def finished_only(self) -> Self:
        """Without the episodes that were left part-way."""
        return type(self)(self._worlds, [own for own in self.episodes if own.finished])

    @property
    def spent(self) -> bool:
        """Whether all of the episode has been played."""
        return self._next is None

    def begin(self) -> Step:
        """Reset the world for the next episode. The first follows the last."""
        self.check()
        self._episode = self.episodes[self._begun % len(self.episodes)]
        self._begun += 1
        self._held = (own for own in self._episode.actions for _ in range(own.ticks))
        self._next = next(self._held, None)
        return self._worlds.reset(self._episode.seed)

    def next_action(self) -> Action:
        """For one tick, or one exchange."""
        if (held := self._next) is None:
            raise self._mismatch()
        self._next, self._worlds.link.muted = next(self._held, None), held.muted
        parts = [held.moves, held.messages, *filter(None, [held.priorities])]
        return tuple(None if own is None else np.array([own]) for own in parts)  # type: ignore[return-value]

    def act(self, step: Step) -> Action:
        """Plays all of a step but its last tick, and gives the action for that."""
        action = self.next_action()
        while isinstance(self._worlds, BatchEnv) and self._worlds.tick(action[0]):
            action = self.next_action()
        return action

    def check(self) -> None:
        """Refuse an episode that has ended otherwise than it was logged."""
        last = self._worlds.last
        if self._begun and last.ended[0]:
            same = np.isclose(last.metrics["return"][0], self._episode.metrics.get("return") or 0)
            if not (self.spent and self._episode.finished and same):
                raise self._mismatch()

    def _mismatch(self) -> ValueError:
        return ValueError(
            f"the episode with seed {self._episode.seed} does not play out as it was logged; its "
            "file has been edited, or the task's rules have changed"
        )


def begin_episodes(worlds: Worlds, team: Team, seed: int | None, first: int | None = None) -> Step:
    """Reset the worlds, to a score's episodes from `first` on if given. A replay knows its own."""
    if isinstance(team, Replay):
        return team.begin()
    return worlds.reset(seed) if first is None else begin_round(worlds, seed, first)
