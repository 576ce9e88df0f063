"""The frame rate of `marl-comm play`, and the time from a key to the frame that shows its move.

    python benchmarks/viewer_latency.py [TASK or RUN ...]
    python benchmarks/viewer_latency.py --editor     a drag in each frame, while the solver searches

Without a screen, run it under `xvfb-run -a`. Keys enter the window's event queue at random
moments, so the keyboard's own delay and the monitor's are not counted.
"""

import argparse
import random
import shutil
import tempfile
import threading
import time
from contextlib import closing
from pathlib import Path

import numpy as np

import marl_comm
from marl_comm.cli.edit import trained_team
from marl_comm.core.teams import ScriptedTeam
from marl_comm.envs.geo.levels.files import EXAMPLE
from marl_comm.viewer.editor import things
from marl_comm.viewer.editor.draft import Draft
from marl_comm.viewer.editor.editor import Editor
from marl_comm.viewer.editor.solving import BackgroundSolver
from marl_comm.viewer.play import Play
from marl_comm.viewer.watch import FPS
from marl_comm.viewer.window import open_window, require_display

import pygame  # isort: skip  (after the viewer, which silences its greeting)


class TimedPlay(Play):
    """Notes when each frame is taken up, how long its work takes, and each key's delay."""

    def __init__(self, task: str) -> None:
        if Path(task).is_dir():
            policy = marl_comm.load_policy(task)
            env = policy.make_worlds(autoreset=False)
            partner = policy.team(env)
        else:
            env = marl_comm.batch_env(task, autoreset=False)
            partner = ScriptedTeam(env, 0)
        super().__init__(env, partner, [0], seed=0)
        self.starts: list[float] = []
        self.work: list[float] = []
        self.delays: list[float] = []
        self._pressed: list[float] = []

    def handle(self, event: pygame.event.Event) -> None:
        super().handle(event)
        if event.type == pygame.KEYDOWN and hasattr(event, "at"):
            self._pressed.append(event.at)

    def frame(self, seconds: float) -> None:
        self.starts.append(time.perf_counter())
        super().frame(seconds)
        now = time.perf_counter()
        self.work.append(now - self.starts[-1])
        if self.seats[0].tapped is None:  # the move has been played and drawn
            self.delays += [now - at for at in self._pressed]
            self._pressed.clear()
        if self.show.ended:
            self.next_episode()


def press_keys(play: TimedPlay, presses: int) -> None:
    while not play.starts:
        time.sleep(0.1)
    for _ in range(presses):
        key = random.choice((pygame.K_LEFT, pygame.K_RIGHT))
        pygame.event.post(
            pygame.event.Event(pygame.KEYDOWN, key=key, mod=0, at=time.perf_counter())
        )
        time.sleep(random.uniform(0.05, 0.15))
        pygame.event.post(pygame.event.Event(pygame.KEYUP, key=key))
    pygame.event.post(pygame.event.Event(pygame.QUIT))


def time_the_editor(frames: int = 600) -> None:
    """The level has no plan, so the solver is busy throughout."""
    with tempfile.TemporaryDirectory() as scratch, closing(BackgroundSolver()) as solver:
        draft = Draft(shutil.copy(EXAMPLE, Path(scratch, "level.toml")))
        things.add(draft.level, "diamond", (20, 20))
        open_window("timing")
        editor, clock = Editor(draft, trained_team, solver, Path(scratch)), pygame.time.Clock()
        starts, work = [], []
        for frame in range(frames):
            turn, angle = frame % 60, frame / 60 * 2 * np.pi
            at = editor.screen.pixel((120 + 60 * np.cos(angle), 555 + 200 * np.sin(angle)))
            kind = {1: pygame.MOUSEBUTTONDOWN, 0: pygame.MOUSEBUTTONUP}.get(
                turn, pygame.MOUSEMOTION
            )
            at = editor.screen.pixel((180, 555)) if turn < 2 else at
            pygame.event.post(pygame.event.Event(kind, pos=at, button=pygame.BUTTON_LEFT))
            seconds = clock.tick(FPS) / 1000
            starts.append(time.perf_counter())
            editor.frame(seconds)
            work.append(time.perf_counter() - starts[-1])
        assert draft.unsaved and solver.solution(editor.appraisal.file) is None
    median, worst = np.percentile(work[60:], [50, 99]) * 1000
    print(f"{1 / np.diff(starts[60:]).mean():.0f} frames a second; {median:.1f} / {worst:.1f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tasks", nargs="*", default=["geo_lift", "hidden_reward", "swarm_push"])
    parser.add_argument("--presses", type=int, default=100)
    parser.add_argument("--editor", action="store_true")
    args = parser.parse_args()
    require_display("this benchmark")
    if args.editor:
        time_the_editor()
        return
    print("| Task | Frames a second | Work a frame, median / 99% | Key to frame, median / worst |")
    print("|---|---|---|---|")
    for task in args.tasks:
        play = TimedPlay(task)
        threading.Thread(target=press_keys, args=(play, args.presses), daemon=True).start()
        play.run()
        rate = 1 / np.diff(play.starts).mean()
        work = "{:.1f} / {:.1f} ms".format(*np.percentile(play.work, [50, 99]) * 1000)
        delay = "{:.0f} / {:.0f} ms".format(*np.percentile(play.delays, [50, 100]) * 1000)
        print(f"| `{task}` | {rate:.0f} | {work} | {delay} |")


if __name__ == "__main__":
    main()
