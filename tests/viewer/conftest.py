import shutil
import subprocess

import pytest

from marl_comm.viewer import window


@pytest.fixture
def screen(monkeypatch):
    """An X server of the test's own."""
    if not (shutil.which("Xvfb") and shutil.which("xdotool")):
        pytest.skip("needs Xvfb and xdotool")
    command = ["Xvfb", "-displayfd", "1", "-screen", "0", "1400x900x24", "-nolisten", "tcp"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    with subprocess.Popen([*command, "-noreset"], **pipes) as server:
        try:
            monkeypatch.setenv("DISPLAY", f":{int(server.stdout.readline())}")
            monkeypatch.setenv("SDL_VIDEODRIVER", "x11")
            window.close_window()
            yield
        finally:
            window.close_window()
            server.terminate()
