"""Parts by name. The built-in ones come in by the same door as a user's."""

from __future__ import annotations

import dataclasses
import re
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from marl_comm.baselines.config.settings import Config, RuntimeConfig
from marl_comm.core.support.errors import unknown
from marl_comm.core.worlds import Spec

if TYPE_CHECKING:
    from marl_comm.baselines.algorithms.base import Algorithm
    from marl_comm.baselines.losses.base import AuxiliaryLoss
    from marl_comm.baselines.models.agent import AgentNetwork
    from marl_comm.baselines.models.communicators import Communicator
    from marl_comm.baselines.models.critics import Critic
    from marl_comm.baselines.models.encoders import Encoder
    from marl_comm.baselines.models.message_heads import MessageHead
    from marl_comm.baselines.models.readers import Reader

IMPORT_HINT = "for one of your own, pass --import with the module that registers it"

# The keywords and flags of `train`, which no setting may be named as.
_RESERVED = {"task", "algo", "out", "seed", "options", "channel", "silent", "max_cycles", "config"}
_RESERVED |= {"resume", "overwrite", "report", "callbacks", "init", "partner", "debug", "help"}
_RESERVED |= {"preset", "check", "accept_code_change"}


class UnregisteredError(ValueError):
    """A name that no part or baseline has been registered under."""


class Part:
    """What a run can choose by name."""

    kind: ClassVar[str]  # as messages call it
    Config: ClassVar[type[Config]] = Config
    """A dataclass that adds this part's own settings, each made with `setting`."""
    unused: ClassVar[tuple[str, ...]] = ()
    """Settings of `Config` that have no effect beside this part. Giving one is refused."""

    @classmethod
    def check(cls, spec: Spec, config: Any) -> None:
        """Raise `ValueError`, with the fix, if this part cannot work with that task or config."""


P = TypeVar("P", bound=Part)


class Registry(Generic[P]):
    """The parts of one kind. `setting` chooses among them, and `home` defines the built-in ones.

    Parts that are `in_actors` shape the actors by all their own settings.
    """

    def __init__(self, kind: str, setting: str, home: str, *, in_actors: bool = False) -> None:
        self.in_actors = in_actors
        self.kind, self.setting, self._home = kind, setting, f"marl_comm.baselines.{home}"
        self._parts: dict[str, type[P]] = {}

    def register(self, name: str, part: type[P]) -> None:
        """Make a class available by name. A name of your own can be registered again."""
        check_name(self.kind, name)
        if not isinstance(part, type) or getattr(part, "kind", None) != self.kind:
            raise TypeError(f"{part!r} is not a subclass of the base class of a {self.kind}")
        _check_settings(part)
        known = self._parts if is_built_in(part) else self.all()  # which would import all of ours
        if is_built_in(held := known.get(name)) and held is not part:
            raise ValueError(f"the {self.kind} {name} is built in; choose another name")
        self._parts[name] = part

    def all(self) -> dict[str, type[P]]:
        """Every part by name, the built-in ones first."""
        import_module(self._home)
        import_module("marl_comm.baselines.methods")
        import_module("marl_comm.baselines.geo")
        return self._parts

    def __getitem__(self, name: object) -> type[P]:
        if not isinstance(name, str) or name not in self.all():
            noun = "update" if self.setting == "update" else self.kind
            raise UnregisteredError(f"{unknown(noun, name, self.all())} ({IMPORT_HINT})")
        return self._parts[name]


ALGORITHMS: Registry[Algorithm] = Registry("algorithm", "update", "algorithms")
ENCODERS: Registry[Encoder] = Registry("encoder", "encoder", "models.encoders", in_actors=True)
HEADS: Registry[MessageHead] = Registry(
    "message head", "message_head", "models.message_heads", in_actors=True
)
READERS: Registry[Reader] = Registry("reader", "reader", "models.readers", in_actors=True)
CRITICS: Registry[Critic] = Registry("critic", "critic", "models.critics")
LOSSES: Registry[AuxiliaryLoss] = Registry("loss", "losses", "losses")
NETWORKS: Registry[AgentNetwork] = Registry("network", "network", "models.networks", in_actors=True)
COMMUNICATORS: Registry[Communicator] = Registry(
    "communicator", "communicator", "models.communicators", in_actors=True
)

REGISTRIES: tuple[Registry[Any], ...] = (
    ALGORITHMS,
    ENCODERS,
    HEADS,
    READERS,
    CRITICS,
    LOSSES,
    NETWORKS,
    COMMUNICATORS,
)

register_algorithm = ALGORITHMS.register
register_encoder = ENCODERS.register
register_message_head = HEADS.register
register_reader = READERS.register
register_critic = CRITICS.register
register_loss = LOSSES.register
register_network = NETWORKS.register
register_communicator = COMMUNICATORS.register


def is_built_in(part: type | None) -> bool:
    """Whether this class is one of the package's own."""
    return part is not None and part.__module__.startswith("marl_comm.")


def check_name(kind: str, name: object) -> None:
    """A name becomes part of flags, columns and folder names."""
    if not (isinstance(name, str) and re.fullmatch(r"[a-z][a-z0-9_]*", name)) or name == "none":
        raise ValueError(f"a {kind}'s name is a lower-case word such as 'my_idea', not {name!r}")


def _check_settings(part: type[Part]) -> None:
    kind, label = part.Config, f"{part.__name__}.Config"
    if not (isinstance(kind, type) and issubclass(kind, Config)):
        raise TypeError(f"{label} must be a subclass of marl_comm.parts.Config, not {kind!r}")
    if "__dataclass_fields__" not in vars(kind):
        raise TypeError(f"put @dataclass(frozen=True, kw_only=True) above {kind.__name__}")
    for field in dataclasses.fields(kind):
        if field.name in _RESERVED or field.name in RuntimeConfig.docs():
            raise ValueError(f"{label} has {field.name}, which is a keyword of train; rename it")
        if field.default is dataclasses.MISSING:
            raise ValueError(f"{label} gives {field.name} no default; use setting(default, doc)")
