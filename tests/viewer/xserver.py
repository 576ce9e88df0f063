"""Driving a real window."""

import os
import subprocess
import time

import numpy as np
from PIL import ImageGrab

PATIENCE = 90  # seconds; enough for a cold compile on a busy machine


def xdotool(*words):
    return subprocess.run(["xdotool", *map(str, words)], capture_output=True, text=True).stdout


def until(condition, meanwhile=lambda: None):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        meanwhile()
        time.sleep(0.01)
    return found


def focus():
    handle = until(lambda: xdotool("search", "--onlyvisible", "--class", ".").strip())
    xdotool("windowfocus", "--sync", handle)
    return handle


def pixels_of(colour):
    shot = np.array(ImageGrab.grab(xdisplay=os.environ["DISPLAY"]).convert("RGB"))
    return int((shot == colour).all(-1).sum())
