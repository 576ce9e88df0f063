"""The window's side of a game: it draws the frames that it is sent, and sends back the keys."""

import _thread
import signal
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pygame

from marl_comm.core.support.processes import how_it_ended
from marl_comm.viewer import window
from marl_comm.viewer.compiling import compiling_in_view
from marl_comm.viewer.draw import Canvas
from marl_comm.viewer.frame import Frame, draw_frame
from marl_comm.viewer.line import POLL, Beat, Ended, Input, Line, Loading, Opened, Progress
from marl_comm.viewer.waiting import draw_loading, draw_waiting
from marl_comm.viewer.watch import Watch

_STALL = 0.4  # seconds without a beat, after which the window says that it is waiting
_WAITING_FRAME = 1 / 30
_UNSEEN = (pygame.KEYDOWN, pygame.KEYUP, pygame.TEXTINPUT, pygame.MOUSEMOTION)  # until answered
_THINKING = "Waiting for the other agents"


class Display:
    """Give `take` each message of the game, and call `refresh` every few milliseconds."""

    def __init__(self, line: Line, loading: Loading | None = None) -> None:
        self._line, self._loading = line, loading
        self.open = True  # until Esc is pressed, or the window is closed
        self.frame: Frame | None = None
        self._beats: deque[Beat] = deque()
        self._placed: Canvas | None = None  # where the scene was last drawn
        self._heard, self._drawn = time.monotonic(), 0.0
        self._doing, self._stalled = "Loading", False

    def take(self, message: Any) -> None:
        """Note one message of the game."""
        if isinstance(message, Beat):
            self._beats.append(message)
            self._heard, self._doing = time.monotonic(), _THINKING
        elif isinstance(message, Progress):
            self._doing = message.text
        elif isinstance(message, Ended):
            self.open = False

    def refresh(self) -> None:
        """Pass on the keys, and draw if anything has changed."""
        events, now = pygame.event.get(), time.monotonic()
        for event in events:
            self._forward(event)
        changed = any(event.type not in _UNSEEN for event in events)
        while self._beats and self._beats[0].due <= now:
            if frame := self._beats.popleft().frame:
                self.frame, changed = frame, True
        stalled = not self.frame or now - self._heard > _STALL
        changed |= now - self._drawn > _WAITING_FRAME if stalled else self._stalled
        if changed and (surface := window.window_surface()):
            self._drawn, self._stalled = now, stalled
            self._draw(surface, now - self._heard)
            pygame.display.flip()

    def _draw(self, surface: pygame.Surface, waited: float) -> None:
        if self.frame:
            self._placed = draw_frame(surface, self.frame)
        elif self._loading:
            draw_loading(surface, *self._loading)
        if self._stalled:
            draw_waiting(surface, self._doing, waited)

    def _forward(self, event: pygame.event.Event) -> None:
        """A key from before the first frame would begin a game that nobody has seen."""
        if event.type == pygame.QUIT or getattr(event, "key", None) == pygame.K_ESCAPE:
            self.open &= event.type == pygame.KEYUP
        elif self._placed and event.type in (pygame.KEYDOWN, pygame.KEYUP):
            fields = {"key": event.key, "mod": getattr(event, "mod", 0)}
            self._line.send(Input(event.type, fields))
        elif self._placed and self._placed.scale and event.type == pygame.MOUSEBUTTONDOWN:
            fields = {"button": event.button, "point": self._placed.point(*event.pos)}
            self._line.send(Input(event.type, fields))


def serve() -> None:
    """The window's process. It ends with the game's."""
    line = Line.to_parent()
    line.wait()
    if line.hung_up.is_set():  # the command was refused before there was a window
        return
    first = next(line.received())
    try:
        window.open_window(first.title)
        display = Display(line, first)
        display.refresh()
        line.send(Opened())
        while display.open and not line.hung_up.is_set():
            for message in line.received(POLL):
                display.take(message)
            display.refresh()
        line.send(Ended())
    except (TypeError, ValueError, pygame.error) as error:
        line.send(Ended(f"the window cannot draw this: {error}"))
    finally:
        window.close_window()
        line.close()


class GameWindow:
    """A window in a process of its own, as the game sees it."""

    def __init__(self, line: Line) -> None:
        self._line = line
        self._loading, self._lock, self.given_up = True, threading.Lock(), False
        line.on_hang_up(self._stop_loading)

    def run(self, game: Watch) -> None:
        """Show the game, and return when the window is closed."""
        game.prepare()
        self._line.wait()  # for `Opened`
        self.loaded()
        game.run(self._line)

    def loaded(self) -> None:
        """From now on, closing the window interrupts nothing."""
        with self._lock:
            self._loading = False

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """A script's background job ignores Ctrl-C, and so would ignore `interrupt_main`."""
        if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
            yield
            return
        signal.signal(signal.SIGINT, self._raise_if_given_up)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.SIG_IGN)

    def _raise_if_given_up(self, *_: object) -> None:
        if self.given_up:
            raise KeyboardInterrupt

    def _stop_loading(self) -> None:
        with self._lock:
            if self._loading:
                self.given_up = True
                _thread.interrupt_main()


@contextmanager
def game_window(title: str, paragraphs: Sequence[str] = ()) -> Iterator[GameWindow]:
    """Opens at once, with these to read. Closing it while the game loads leaves this context."""
    line, process = Line.to_child(__name__)
    opened = GameWindow(line)
    try:
        try:
            line.send(Loading(title, paragraphs))
            with opened.interruptible(), compiling_in_view(line):
                yield opened
        finally:
            opened.loaded()
    except KeyboardInterrupt:
        if not opened.given_up:
            raise
        for message in line.received():
            if isinstance(message, Ended) and message.error:
                raise ValueError(message.error) from None
    finally:
        line.send(Ended())  # a process that the game has forked may keep the pipe open
        line.close()
        code = process.wait()
    if code:
        raise OSError(f"the window has stopped, with {how_it_ended(code)}")
