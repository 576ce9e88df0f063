"""Watching a team in a window."""

import pygame

from marl_comm.viewer import window
from marl_comm.viewer.draw import Canvas
from marl_comm.viewer.frame import Captions, draw_full
from marl_comm.viewer.playback import Playback

FPS = 60
SPEEDS = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0)
SHARED_HELP = (
    ("N", "next episode"),
    ("M", "mute"),
    ("V", "an agent's view"),
    ("H", "help"),
    ("Esc", "quit"),
)
_LONGEST_FRAME = 0.1  # seconds; after a stall the show goes on, and does not race to catch up
_LINGER = 1.5  # seconds on an episode's last frame


class Watch:
    """Runs a show against the clock, under the keyboard's control."""

    def __init__(self, show: Playback, speed: float = 1.0) -> None:
        if not SPEEDS[0] <= speed <= SPEEDS[-1]:
            raise ValueError(f"speed must be from {SPEEDS[0]:g} to {SPEEDS[-1]:g}, not {speed:g}")
        self.show, self.speed = show, speed
        self.paused, self.helping, self.open = False, True, True
        self._owed = 0.0  # seconds of the world's time that have not been played yet
        self._placed: Canvas | None = None  # where the scene was last drawn

    def run(self) -> None:
        """Open the window, and return when it is closed."""
        window.open_window(self.show.worlds.spec.name)
        clock = pygame.time.Clock()
        try:
            self.redraw()
            while self.open:
                self.frame(clock.tick(FPS) / 1000)
        finally:
            window.close_window()

    def frame(self, seconds: float) -> None:
        """Take the keys, play for `seconds`, and draw if anything may have changed."""
        events = pygame.event.get()
        for event in events:
            self.handle(event)
        moved = not self.paused and self.advance(min(seconds, _LONGEST_FRAME))
        if events or moved:
            self.redraw()

    def redraw(self) -> None:
        """Draw the window as it is sized now."""
        if surface := window.window_surface():
            self._placed = draw_full(
                surface, self.show.worlds, self.show.transcript, self.captions()
            )
            pygame.display.flip()

    def handle(self, event: pygame.event.Event) -> None:
        """Act on one event of the window."""
        if event.type == pygame.QUIT:
            self.open = False
        elif event.type == pygame.KEYDOWN:
            self._press_shared(event.key, bool(event.mod & pygame.KMOD_SHIFT))
            self.press(event.key)

    def press(self, key: int) -> None:
        """The keys that only watching has."""
        if key == pygame.K_SPACE:
            self.paused = not self.paused
        elif key == pygame.K_RIGHT:
            self.paused = True
            if self.show.ended:
                self.next_episode()
            else:
                self.show.finish_call()
        elif key == pygame.K_UP:
            self.speed = min((speed for speed in SPEEDS if speed > self.speed), default=self.speed)
        elif key == pygame.K_DOWN:
            self.speed = max((speed for speed in SPEEDS if speed < self.speed), default=self.speed)

    def advance(self, seconds: float) -> bool:
        """Play on for `seconds` of the clock. Returns whether the world changed."""
        show = self.show
        self._owed += seconds * self.speed
        if show.ended:
            if lingered := self._owed >= _LINGER:
                self.next_episode()
            return lingered
        ticks, self._owed = divmod(self._owed, show.tick_seconds)
        for _ in range(int(ticks)):
            show.tick()
        return ticks > 0

    def next_episode(self, seed: int | None = None) -> None:
        """Leave this episode for a new one."""
        self.show.restart(seed)
        self._owed = 0.0

    def captions(self) -> Captions:
        """The words around the world."""
        show = self.show
        pace = [f"speed x{self.speed:g}"] * (self.speed != 1) + ["paused"] * self.paused
        stride = "one round or step" if show.worlds.spec.channel.rounds else "one step"
        own = (("Space", "pause"), ("Right", stride), ("Up Down", "speed"))
        keys = own + SHARED_HELP if self.helping else ()
        return Captions(show.status(), show.badges() + pace, show.verdict(), keys)

    def _press_shared(self, key: int, shift: bool) -> None:
        worlds = self.show.worlds
        if key == pygame.K_ESCAPE:
            self.open = False
        elif key == pygame.K_p:
            self.paused = not self.paused
        elif key == pygame.K_h:
            self.helping = not self.helping
        elif key == pygame.K_n:
            self.next_episode()
        elif key == pygame.K_m:
            worlds.link.muted = not worlds.link.muted
        elif key == pygame.K_v:
            views = [None, *range(len(worlds.spec.agents))]
            place = views.index(self.show.transcript.agent) + (-1 if shift else 1)
            self.show.see_as(views[place % len(views)])
