"""What a channel carries and how it fails. `link.py` puts it to work."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from marl_comm.core.support.settings import Settings, setting

MAX_MESSAGES = 2**31 - 1
MAX_ADDRESSED_TEAM = 256  # its messages grow with the square of its size
MESSAGE_SIZES = ("symbols", "length", "vector")
_SHAPE = (*MESSAGE_SIZES, "addressed", "topology")
_OF_SYMBOLS = ("symbols", "length", "flip")
_OF_VECTORS = ("vector", "noise", "bits")


@dataclass(frozen=True, kw_only=True, repr=False)
class Channel(Settings):
    """A channel of words (`symbols`) or of real numbers (`vector`), with its faults.

    Faults apply in this order: budget, capacity, bits, delay, range, loss, noise or flip, jumble,
    and a clip to [-1, 1].
    """

    noun: ClassVar[str] = "channel field"

    symbols: int = setting(0, "Size of the vocabulary; words are one-hot", ge=0, le=65_535)
    length: int = setting(1, "Words in a message", ge=1, le=31)
    vector: int = setting(0, "Real numbers in a message; all zeros is silence", ge=0, le=4096)
    loss: float = setting(0.0, "Chance that a link drops a message", ge=0, le=1)
    burst: float | None = setting(None, "Mean length of an outage, in calls", ge=1)
    noise: float = setting(0.0, "Gaussian sigma added to each number", ge=0)
    flip: float = setting(0.0, "Chance that a word becomes a random one", ge=0, le=1)
    jumble: float = setting(0.0, "Chance that a message is mixed up with others", ge=0, le=1)
    delay: int = setting(0, "Extra moves in flight", ge=0, le=1024)
    radius: float | None = setting(None, "How far a message carries, in the task's units", gt=0)
    nearest: int | None = setting(None, "Hear only this many nearest agents", ge=1, le=4095)
    bits: int | None = setting(None, "Round each number to this many bits", ge=1, le=24)
    budget: int | None = setting(None, "Messages an agent may send an episode", ge=0, lt=2**31)
    cost: float = setting(0.0, "Reward charged for each message sent", ge=0)
    rounds: int = setting(0, "Exchanges of messages before each move", ge=0, le=31)
    addressed: bool = setting(False, "An action holds a message for each team-mate")
    capacity: int | None = setting(
        None, "Senders of a team that get through at once, by priority", ge=1, le=4095
    )
    topology: Literal["all", "exponential"] = setting(
        "all", "Hear all at once, or one at a time: 1, 2, 4... places away"
    )

    @classmethod
    def off(cls) -> "Channel":
        """No messages and no inbox."""
        return cls()

    @property
    def on(self) -> bool:
        """Whether there are messages at all."""
        return bool(self.symbols or self.vector)

    @property
    def num_messages(self) -> int:
        """How many messages of words there are. They count from 1, since 0 is silence."""
        return self.symbols**self.length

    @property
    def width(self) -> int:
        """The numbers that a message takes in an inbox slot, after the "received" flag."""
        return self.vector or self.symbols * self.length

    @property
    def calls(self) -> int:
        """The calls of `step` that make a move: the exchanges, and the call that moves."""
        return 1 + self.rounds

    def shape(self) -> dict[str, Any]:
        """The fields that a method chooses: what a message is, and whom it listens to.

        The others, such as the faults, `rounds` and `capacity`, are the experiment's.
        """
        return {name: getattr(self, name) for name in _SHAPE}

    def muted(self) -> "Channel":
        """The same spaces, with every message lost."""
        return self.replace(loss=1.0) if self.on else self

    def adjusted(self, **changes: Any) -> "Channel":
        """Like `replace`, but a change to the other kind of message drops this kind's fields."""
        kept = self.changed()
        for kind, fields in (("symbols", _OF_VECTORS), ("vector", _OF_SYMBOLS)):
            if changes.get(kind):
                kept = {name: value for name, value in kept.items() if name not in fields}
        return Channel(**(kept | changes))

    def words(self, message: int) -> tuple[int, ...]:
        """The words of a message, each from 1 to `symbols`; none for silence."""
        places = reversed(range(self.length if message else 0))
        return tuple((message - 1) // self.symbols**place % self.symbols + 1 for place in places)

    def check(self) -> None:
        given = self.changed()
        if self.symbols and self.vector:
            raise ValueError("a channel carries symbols or a vector, not both; set one to 0")
        if given and not self.on:
            raise ValueError(
                f"channel field {next(iter(given))} needs messages to act on; "
                "set symbols or vector too"
            )
        foreign = _OF_SYMBOLS if self.vector else _OF_VECTORS
        for name in given.keys() & foreign:
            kind, other = ("symbols", "a vector") if self.vector else ("a vector", "symbols")
            raise ValueError(f"channel field {name} applies to {kind}, not to {other}; remove it")
        if self.flip and self.symbols == 1:
            raise ValueError("flip needs at least 2 symbols, since one word has no other to become")
        if self.num_messages > MAX_MESSAGES:
            raise ValueError(
                f"{self.symbols} symbols of length {self.length} make more than "
                f"{MAX_MESSAGES:,} messages; lower one of them"
            )
        if self.addressed and self.topology == "exponential":
            raise ValueError(
                "under topology='exponential' an agent hears one peer at a time, so there is "
                "nobody to choose between; remove addressed"
            )
        if self.burst is not None:
            self._check_burst(self.burst)

    def _check_burst(self, burst: float) -> None:
        if not self.loss:
            raise ValueError("burst is the length of an outage, so it needs a loss above 0")
        if self.loss < 1 and burst < (least := self.loss / (1 - self.loss)) - 1e-9:
            raise ValueError(
                f"outages of {burst:g} calls cannot add up to a loss of {self.loss:g}; "
                f"set burst to at least {least:.3g}"
            )

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={value!r}" for name, value in self.changed().items())
        return f"Channel({fields})" if self.on else "Channel.off()"
