"""Writes docs/story.gif: a level is drawn in the editor, and then played beside the partner.

The mouse is scripted, and the circle is a simulated player: the partner's own circle at the keys.
"""

import os
import tempfile
from collections.abc import Iterator
from contextlib import chdir, closing
from pathlib import Path

import numpy as np
import pygame

from marl_comm.cli.edit import trained_team
from marl_comm.core.scene import INK, WHITE, Point
from marl_comm.viewer import window
from marl_comm.viewer.draw import to_array
from marl_comm.viewer.editor.draft import Draft
from marl_comm.viewer.editor.editor import Editor
from marl_comm.viewer.editor.previews import Previews
from marl_comm.viewer.editor.solving import BackgroundSolver
from marl_comm.viewer.frame import draw_frame
from marl_comm.viewer.play import Play
from marl_comm.viewer.video import Shot, write_gif

OUT = Path(__file__).resolve().with_name("story.gif")
SIZE, FRAME, SEED = (880, 496), 0.05, 0
KEYS = {1: pygame.K_LEFT, 2: pygame.K_RIGHT, 3: pygame.K_UP}
CURSOR = np.array([(0, 0), (0, 18), (5, 14), (13, 13)])


class Hand:
    """A mouse and keys, with a picture after each thing that they do."""

    def __init__(self, editor: Editor) -> None:
        self._editor, self._at = editor, (640.0, 400.0)

    def shot(self, seconds: float = FRAME) -> Shot:
        pygame.event.post(pygame.Event(pygame.MOUSEMOTION, pos=self._pixel()))
        self._editor.frame()
        surface = pygame.display.get_surface()
        assert surface
        corners = (CURSOR + self._pixel()).tolist()
        pygame.draw.polygon(surface, INK, corners)
        pygame.draw.aalines(surface, WHITE, True, corners)
        return to_array(surface), seconds

    def move(self, to: Point) -> Iterator[Shot]:
        for x, y in np.linspace(self._at, to, 9)[1:].tolist():
            self._at = x, y
            yield self.shot()

    def drag(self, start: Point, end: Point | None = None) -> Iterator[Shot]:
        yield from self.move(start)
        pygame.event.post(pygame.Event(pygame.MOUSEBUTTONDOWN, pos=self._pixel(), button=1))
        yield from self.move(end) if end else ()
        pygame.event.post(pygame.Event(pygame.MOUSEBUTTONUP, pos=self._pixel(), button=1))
        yield self.shot(0.3)

    def _pixel(self) -> tuple[int, int]:
        return self._editor.screen.pixel(self._at)


def drawing(editor: Editor, solver: BackgroundSolver) -> Iterator[Shot]:
    hand = Hand(editor)
    editor.press("J")
    yield hand.shot(0.4)
    yield from hand.drag((900, 330), (1240, 370))
    yield from hand.drag((40, 540), (330, 580))
    editor.press("2")
    yield from hand.drag((120, 470))
    yield from hand.drag((1010, 260))
    while editor.selected and editor.selected.who != "square":
        editor.press("B")
    while not solver.solution(editor.appraisal.file):
        pygame.time.wait(50)
    yield hand.shot(1.5)


def playing(level: Path) -> Iterator[Shot]:
    worlds, partner = trained_team(level, SEED)
    player, play = trained_team(level, SEED + 1)[1], Play(worlds, partner, [0], SEED)
    while not play.show.ended:
        key = KEYS.get(int(player.act(worlds.last)[0][0, 0]), pygame.K_SPACE)
        play.handle(pygame.Event(pygame.KEYDOWN, key=key, mod=0))
        for tick in range(1, 1 + worlds.spec.ticks):
            play.show.tick()
            if tick % 8 == 0:
                draw_frame(pygame.display.get_surface(), play.frame())
                yield to_array(pygame.display.get_surface()), 2.0 if play.show.ended else 0.08
                if play.show.ended:
                    break
        play.handle(pygame.Event(pygame.KEYUP, key=key))
    print(play.show.banner(0).text, "after", play.show.steps, "steps")


def story(folder: Path, solver: BackgroundSolver, previews: Previews) -> Iterator[Shot]:
    editor = Editor(Draft(folder / "my_level.toml"), previews, solver, folder / "scratch")
    yield from drawing(editor, solver)
    yield from playing(editor.appraisal.file)


if __name__ == "__main__":
    os.environ["SDL_VIDEODRIVER"] = "dummy"
    window.open_window("the story")
    pygame.display.set_mode(SIZE)
    with (
        tempfile.TemporaryDirectory() as scratch,
        chdir(scratch),  # the editor shows its paths
        closing(BackgroundSolver()) as searching,
        closing(Previews("marl_comm.cli.edit")) as games,
    ):
        shots = story(Path(), searching, games)
        write_gif(OUT, shots, 1 / FRAME)
