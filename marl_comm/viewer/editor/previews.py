"""Trying a level from within the editor. The games run in a process of their own."""

import os
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from marl_comm.core.support.processes import how_it_ended
from marl_comm.core.worlds import Team, Worlds
from marl_comm.envs.geo.levels.files import EXAMPLE
from marl_comm.envs.geo.solver.solutions import PlanTeam, level_env
from marl_comm.viewer.compiling import compiling_in_view
from marl_comm.viewer.display import Display
from marl_comm.viewer.line import Beat, Ended, Line, Progress
from marl_comm.viewer.play import Play
from marl_comm.viewer.playback import OneStart, Playback
from marl_comm.viewer.watch import Watch

TrainedTeam = Callable[[Path], tuple[Worlds, Team]]
"""From a level file to one world and its team."""

_EXPECTED = (ValueError, OSError, ImportError)


class Request(NamedTuple):
    """W watches the plan, T the trained team, and P plays the first body beside it."""

    key: str
    level: Path
    plan: list[list[int]] | None = None


class Previews:
    """The editor's end. Nothing here waits."""

    def __init__(self, module: str) -> None:
        """`module.serve` calls `serve_previews`. It begins to compile at once."""
        self._module = module
        self.display: Display | None = None  # of the game that was asked for, once it runs
        self.asked_at: float | None = None  # while that game loads
        self._start()

    def ask(self, request: Request) -> None:
        """In place of any other."""
        self.stop()
        if self._line.hung_up.is_set():
            self.close()
            self._start()
        self._line.send(request)
        self.asked_at = time.monotonic()

    def stop(self) -> None:
        """Leave the game, or give up waiting for it."""
        if self.display or self.asked_at:
            self._line.send(Ended())
            self._abandoned += 1
        self.display = self.asked_at = None

    def poll(self, patience: float = 0.0) -> str:
        """Take the game's messages. Returns why it could not be shown, if so."""
        error, gone = "", self._line.hung_up.is_set()
        for message in self._line.received(patience):
            if isinstance(message, Progress):
                self.doing = message.text
            if self._abandoned:
                self._abandoned -= isinstance(message, Ended)
            elif isinstance(message, Ended):
                self.display, self.asked_at, error = None, None, message.error
            elif self.asked_at and isinstance(message, Beat):
                self.display, self.asked_at, self.doing = Display(self._line), None, "Loading"
            if self.display:
                self.display.take(message)
        if gone and (self.display or self.asked_at):
            self.display = self.asked_at = None
            return f"the game has stopped, with {how_it_ended(self._process.wait())}"
        return error

    def close(self) -> None:
        self._process.kill()
        self._line.close()
        self._process.wait()

    def _start(self) -> None:
        self._line, self._process = Line.to_child(self._module)
        self._abandoned, self.doing = 0, "Loading"  # games whose end has not yet been heard


def serve_previews(trained: TrainedTeam) -> None:
    """The games' process. It answers each request with one `Ended`, and ends with the editor."""
    line = Line.to_parent()
    line.on_hang_up(lambda: os._exit(0))
    warnings.simplefilter("ignore")  # the editor shows them
    with compiling_in_view(line):
        if not line.waiting:  # compiles while the user draws
            with suppress(*_EXPECTED):
                _load(Request("P", EXAMPLE), trained).show.finish_call()
        line.send(Progress("Loading"))
        while True:
            if isinstance(request := next(line.received(1.0), None), Request):
                line.send(_show(request, trained, line))


def _show(request: Request, trained: TrainedTeam, line: Line) -> Ended:
    try:
        game = _load(request, trained)
        game.leave = "back to the editor"
        game.prepare()
        game.run(line)
    except _EXPECTED as error:
        return Ended(str(error))
    return Ended()


def _load(request: Request, trained: TrainedTeam) -> Watch:
    if request.plan:
        return Watch(OneStart(level_env(request.level, 1), PlanTeam(request.plan), 0))
    worlds, team = trained(request.level)
    if request.key == "T":
        return Watch(Playback(worlds, team))
    return Play(worlds, team, [int(worlds.reset().active[0].argmax())])
