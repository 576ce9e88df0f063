"""`render()` for every interface. The viewer, and with it pygame, loads on first use."""

from typing import Any

import numpy as np
from gymnasium import logger

from marl_comm.core.support.errors import require_extra, unknown
from marl_comm.core.worlds import Worlds

RENDER_MODES = ["human", "rgb_array"]


class Screen:
    """Draws one of some worlds. A copy leaves the window behind and opens its own."""

    def __init__(self, mode: str | None) -> None:
        if mode is not None:
            if mode not in RENDER_MODES:
                raise ValueError(unknown("render_mode", mode, RENDER_MODES))
            require_extra("render", f"render_mode={mode!r}")
        self.mode = mode
        self._renderer: Any = None

    def render(self, worlds: Worlds, env: int = 0) -> np.ndarray | None:
        """The frame as uint8 [height, width, 3], or None if it went to a window."""
        if self.mode is None:
            logger.warn("render() needs a render_mode; pass render_mode='rgb_array' or 'human'")
            return None
        if self._renderer is None:
            from marl_comm.viewer.render import Renderer

            self._renderer = Renderer(self.mode)
        return self._renderer.render(worlds, env)

    def close(self) -> None:
        """Close the window, if there is one."""
        if self._renderer is not None:
            self._renderer.close()
            self._renderer = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.mode,)
