"""Closing a copy of a foreign environment without harm to the others, or to our window."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_log = logging.getLogger("marl_comm")


def close_copy(env: Any) -> None:
    """A `close()` that fails must not cost a run its results, nor leave the other copies open."""
    try:
        with _pygame_kept():
            if close := getattr(env, "close", None):
                close()
    except NotImplementedError:
        pass
    except Exception as error:
        _log.warning("%s could not close a copy of itself: %s", type(env).__name__, error)


@contextmanager
def _pygame_kept() -> Iterator[None]:
    """Many `close()` methods shut down all of pygame, with every window and font of the process."""
    modules: list[Any] = [sys.modules.get(name) for name in ("pygame", "pygame.display")]
    quits = [(module, module.quit) for module in modules if hasattr(module, "quit")]
    try:
        for module, _ in quits:
            module.quit = lambda: None
        yield
    finally:
        for module, quit_ in quits:
            module.quit = quit_
