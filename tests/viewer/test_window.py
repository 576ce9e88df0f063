"""A real window on an X server of the test's own, with real key presses."""

import subprocess
import sys

import pygame
import pytest

import marl_comm
from marl_comm.core.scene import INK, YELLOW
from marl_comm.core.teams import RandomTeam, ScriptedTeam
from marl_comm.viewer import window
from marl_comm.viewer.play import Play
from marl_comm.viewer.render import Renderer

from .xserver import PATIENCE, focus, pixels_of, screenshot, shown, until, xdotool

BADGE = 1000  # pixels; more than a spinner has


@pytest.mark.slow
def test_the_watch_command_pauses_and_quits(screen):
    command = [sys.executable, "-m", "marl_comm.cli", "watch", "signal", "--team", "scripted"]
    # The speaker's objects, which may be yellow too, are hidden from the listener.
    with subprocess.Popen([*command, "--task.wait", "1000", "--as", "listener"]) as watch:
        try:
            until(lambda: watch.poll() is not None or pixels_of(YELLOW) > BADGE)
            assert watch.poll() is None
            focus()
            badges = pixels_of(YELLOW)
            xdotool("key", "space")
            until(lambda: pixels_of(YELLOW) > badges)
            xdotool("key", "Escape")
            assert watch.wait(PATIENCE) == 0
        finally:
            watch.kill()


def test_a_person_moves_speaks_and_resizes(screen):
    env = marl_comm.batch_env("geo_lift", autoreset=False, max_cycles=10**6)
    play = Play(env, ScriptedTeam(env, 0), [0], seed=0)
    start = env.scene().anchors[0]

    def said():
        return [(one.sender, one.content) for one in play.show.transcript.now]

    with shown(play) as refresh:
        handle = focus()
        xdotool("keydown", "Left")
        until(lambda: env.scene().anchors[0].x < start.x - 10, refresh)
        xdotool("keyup", "Left", "key", "3")
        until(lambda: (0, (3,)) in said(), refresh)
        assert not play.seats[0].ready
        xdotool("windowsize", handle, 700, 420)
        until(lambda: window.window_surface().get_size() == (700, 420), refresh)
        until(lambda: window.window_surface().get_at((699, 419))[:3] == INK, refresh)


def test_a_person_addresses_a_word_in_an_exchange(screen):
    channel = marl_comm.Channel(symbols=2, rounds=1, addressed=True, capacity=1)
    env = marl_comm.batch_env("hallway", channel=channel, autoreset=False)
    play = Play(env, RandomTeam(0), [0], seed=0)
    with shown(play) as refresh:
        focus()
        xdotool("key", "2", "Tab", "space")
        until(lambda: play.show.transcript.now, refresh)
        assert env.link.sent()[0][0, 0].tolist() == [2, 0]
        xdotool("key", "space")
        until(lambda: play.show.steps, refresh)


STUCK = """
import ctypes, signal
from marl_comm.viewer.display import game_window
signal.signal(signal.SIGINT, signal.{handler})
with game_window("stuck", ["Something to read."]):
    while True:
        ctypes.PyDLL(None).usleep(500_000)  # which keeps the GIL, as an import of torch does
"""


@pytest.mark.slow
@pytest.mark.parametrize("handler", ["default_int_handler", "SIG_IGN"])  # as in a background job
def test_the_window_lives_and_can_be_closed_while_its_game_is_stuck(screen, handler):
    with subprocess.Popen([sys.executable, "-c", STUCK.format(handler=handler)]) as game:
        try:
            until(lambda: pixels_of(INK))
            pictures = set()
            until(lambda: len(pictures) > 2, lambda: pictures.add(screenshot().tobytes()))
            focus()
            xdotool("key", "Escape")
            assert game.wait(PATIENCE) == 0
        finally:
            game.kill()


def test_human_rendering_opens_a_window_that_can_be_closed(screen):
    env, renderer = marl_comm.batch_env("geo_lift", autoreset=False), Renderer("human")
    env.reset(seed=0)
    until(lambda: pixels_of(INK), lambda: renderer.render(env))
    pygame.event.post(pygame.event.Event(pygame.QUIT))
    for _ in range(2):
        renderer.render(env)
    assert window.window_surface() is None
