"""Other people's PettingZoo and Gymnasium environments, on our channel and in our trainer."""

from typing import TYPE_CHECKING

from marl_comm.core.support.lazy import lazy_names

if TYPE_CHECKING:
    from marl_comm.adapters.foreign.making import foreign_env, foreign_worlds
    from marl_comm.adapters.foreign.names import is_foreign
    from marl_comm.adapters.foreign.wrapper import add_channel

__all__ = ["add_channel", "foreign_env", "foreign_worlds", "is_foreign"]

_HOMES = {
    "add_channel": "wrapper",
    "foreign_env": "making",
    "foreign_worlds": "making",
    "is_foreign": "names",
}
__getattr__ = lazy_names(__name__, _HOMES)
