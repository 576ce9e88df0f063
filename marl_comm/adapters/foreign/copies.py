"""Making many copies of a foreign environment."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from marl_comm.adapters.foreign.contents import innermost
from marl_comm.adapters.foreign.env_copy import EnvCopy, Handling
from marl_comm.adapters.foreign.generators import callers_generators_kept
from marl_comm.core.support.errors import require_memory
from marl_comm.core.support.memory import used_memory

_SAMPLE = 64  # copies that are made before the memory of all is judged


@callers_generators_kept()
def open_copies(
    make: Callable[[], Any], count: int, handling: Handling, name: str
) -> list[EnvCopy]:
    """All of them or, after an error, none that is still open."""
    copies: list[EnvCopy] = []
    before = used_memory()
    with ExitStack() as on_error:
        for number in range(count):
            if number == _SAMPLE:
                size = (used_memory() - before) / number * (count - number)
                require_memory(size, f"{count:,} copies of {name}", "use fewer worlds")
            copies.append(EnvCopy.made(make, number, handling))
            on_error.callback(copies[-1].close)
        on_error.pop_all()
    return copies


def is_one_object(copy: EnvCopy, make: Callable[[], Any]) -> bool:
    """Whether `make` gives the environment of `copy` again, also inside new wrappers."""
    other = EnvCopy.made(make)
    if same := innermost(other.env) is innermost(copy.env):
        other.disown()
    other.close()
    return same
