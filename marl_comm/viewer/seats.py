"""A person's part of the keyboard, turned into one agent's moves and messages."""

import time
from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pygame

from marl_comm.adapters.foreign.worlds import ForeignWorlds
from marl_comm.core.batch import BatchEnv
from marl_comm.core.worlds import Spec
from marl_comm.viewer.panel import Legend
from marl_comm.viewer.pointers import pointing_area

_DIRECTIONS = ("left", "right", "up", "down")
_MENU_STRIDES = {"left": -1, "right": 1, "up": 10, "down": -10}
_PRIORITIES = {"high": 1.0, "even": 0.0, "low": -1.0}
_MOST_LISTED = 5  # named words, in the help
_TYPING_SECONDS = 0.8  # digits this close together are one message


@dataclass(frozen=True)
class Layout:
    """Which keys are one person's."""

    directions: Mapping[int, str]
    go: tuple[int, ...]  # waits a step, or plays the move that was chosen from a menu
    digits: Mapping[int, str]
    dial: Mapping[int, int]  # to the message before, or after
    address: tuple[int, ...]  # to the next listener, on an addressed channel
    priority: tuple[int, ...]  # to the next priority, on a channel with a capacity
    labels: Mapping[str, str]  # for the help: each direction, and each other field


def _layout(
    directions: Sequence[int],
    go: int,
    digits: str,
    dial: tuple[int, int],
    address: int,
    priority: int,
    labels: str,
) -> Layout:
    names = (*_DIRECTIONS, "go", "digits", "dial", "address", "priority", "point")
    return Layout(
        dict(zip(directions, _DIRECTIONS, strict=True)),
        (go,),
        {getattr(pygame, f"{digits}{digit}"): digit for digit in "0123456789"},
        {dial[0]: -1, dial[1]: 1},
        (address,),
        (priority,),
        dict(zip(names, labels.split("|"), strict=True)),
    )


LEFT_HAND = _layout(
    (pygame.K_a, pygame.K_d, pygame.K_w, pygame.K_s),
    pygame.K_SPACE,
    "K_",
    (pygame.K_q, pygame.K_e),
    pygame.K_TAB,
    pygame.K_r,
    "A|D|W|S|Space||Q E|Tab|R|Click",
)
RIGHT_HAND = _layout(
    (pygame.K_LEFT, pygame.K_RIGHT, pygame.K_UP, pygame.K_DOWN),
    pygame.K_RETURN,
    "K_KP_",
    (pygame.K_COMMA, pygame.K_PERIOD),
    pygame.K_SLASH,
    pygame.K_SEMICOLON,
    "Left|Right|Up|Down|Enter|Pad |, .|/|;|Right click",
)
BOTH_HANDS = Layout(
    {**LEFT_HAND.directions, **RIGHT_HAND.directions},
    LEFT_HAND.go + RIGHT_HAND.go,
    {**LEFT_HAND.digits, **RIGHT_HAND.digits},
    {**LEFT_HAND.dial, **RIGHT_HAND.dial},
    LEFT_HAND.address + RIGHT_HAND.address,
    LEFT_HAND.priority + RIGHT_HAND.priority,
    {**LEFT_HAND.labels, **{way: RIGHT_HAND.labels[way] for way in _DIRECTIONS}},
)


class MessageInput:
    """The message that a person has chosen. It is said in every call until it is changed.

    On a vector channel, message 2k - 1 is +1 in the k-th number and message 2k is -1 there.
    Where a message is a place, it is `place`, and none can be typed.
    """

    def __init__(
        self, spec: Spec, agent: int, words: Sequence[str] = (), points: bool = False
    ) -> None:
        self.words, self.points = words, points
        self.place: np.ndarray | None = None
        self._channel = channel = spec.channel
        self._addresses = spec.addresses
        mates = np.flatnonzero(spec.address_of[agent] >= 0) if spec.addresses else ()
        self._listeners = ["all", *(spec.agents[mate] for mate in mates)]
        self._listener = 0  # an address, counted from 1; or 0 for all
        self._priorities = deque(_PRIORITIES)
        self.count = 0 if points else 2 * channel.vector or channel.num_messages
        self.number = 0
        self._typed, self._typed_at = "", 0.0

    def type(self, digit: str) -> None:
        """Choose by digits: a message's number, or one digit for each of its words. 0 hushes."""
        now = time.monotonic()
        longer = self._typed + digit if now - self._typed_at < _TYPING_SECONDS else digit
        for typed in (longer, digit):
            if (number := self._parse(typed)) is not None:
                self.number, self._typed, self._typed_at = number, typed, now
                return

    def dial(self, stride: int) -> None:
        """Go through silence and all the messages in order."""
        self.number = (self.number + stride) % (1 + self.count)

    def readdress(self) -> None:
        """Go through speaking to all, and to each team-mate alone."""
        self._listener = (self._listener + 1) % len(self._listeners)

    def change_priority(self) -> None:
        """Go through the priorities, from the highest."""
        self._priorities.rotate(-1)

    @property
    def priority(self) -> float:
        """As `Worlds.step` takes it."""
        return _PRIORITIES[self._priorities[0]]

    def message(self) -> int | np.ndarray:
        """As `Worlds.step` takes it."""
        said: int | np.ndarray = self.number
        if self._channel.vector:
            said = vector = np.zeros(self._channel.vector) if self.place is None else self.place
            if self.number:
                vector[(self.number - 1) // 2] = 1 if self.number % 2 else -1
        if not self._addresses:
            return said
        chosen = np.arange(1, 1 + self._addresses) == self._listener
        return np.multiply.outer(chosen | (not self._listener), said)

    def text(self) -> str:
        """The chosen message, to be read."""
        if self._channel.vector:
            said = f"{'+1' if self.number % 2 else '-1'} in number {(self.number + 1) // 2}"
        elif self.words:
            said = self.words[self.number - 1]
        else:
            said = " ".join(map(str, self._channel.words(self.number)))
        return f"{said} to {self._listeners[self._listener]}" if self._addresses else said

    def choices(self) -> dict[str, str]:
        """What the "address" and "priority" keys have chosen, where the channel has them."""
        address = {"address": f"speak to: {self._listeners[self._listener]}"}
        priority = {"priority": f"priority: {self._priorities[0]}"}
        return (address if self._addresses else {}) | (priority if self._channel.capacity else {})

    def typeable(self) -> int:
        """The highest number that can be typed."""
        return self.count if self._channel.length == 1 else min(self._channel.symbols, 9)

    def _parse(self, typed: str) -> int | None:
        symbols, length = self._channel.symbols, self._channel.length
        if length == 1 or typed == "0":
            return int(typed) if int(typed) <= self.count else None
        words = [int(digit) for digit in typed.ljust(length, "1")]
        if len(words) > length or not all(1 <= word <= symbols for word in words):
            return None
        return 1 + sum((word - 1) * symbols**place for place, word in enumerate(reversed(words)))


class Seat:
    """One person playing one agent.

    Where the task's direction keys reach all of the agent's moves, the keys are the moves.
    Otherwise they choose from a menu, and the go key plays the choice.
    """

    def __init__(
        self, env: BatchEnv | ForeignWorlds, agent: int, layout: Layout, words: Sequence[str] = ()
    ) -> None:
        self.agent, self.name = agent, env.spec.agents[agent]
        self.voice = MessageInput(env.spec, agent, words, pointing_area(env) is not None)
        self._layout, self._moves = layout, dict[str, int]()
        self._names: Sequence[str]
        self._mask: np.ndarray | None = None  # bool [move], as the worlds rewrite it
        if isinstance(env, BatchEnv):
            task = env.task
            self._idle, self._controls = task.idle, task.controls
            self._names = task.moves_of(task.roles[agent])
            self._moves = {way: move for way, move in task.keys.items() if move < len(self._names)}
            self.has_menu = not {*range(len(self._names))} <= {task.idle, *self._moves.values()}
        else:
            self._idle, self.has_menu = 0, True
            self._names, self._controls = env.menu(agent)
            if self._controls is None:  # a masked move is safe only in our own tasks
                self._mask = env.last.mask[0, agent, : len(self._names)]
        self._choice = self._idle
        self._held: dict[int, int] = {}  # each key with its move, the latest last
        self.tapped: int | None = None  # a move that is pressed but not yet played
        self.spoken = False  # the go key is pressed for an exchange that is not yet played

    @property
    def ready(self) -> bool:
        """Whether the person has given a move."""
        return self.tapped is not None or bool(self._held)

    @property
    def choice(self) -> str:
        """The name of the move that the menu is at."""
        return self._names[self._allowed(self._choice)]

    def takes(self, key: int) -> bool:
        """Whether the key is this person's."""
        own = self._layout
        return key in (
            *own.directions,
            *own.go,
            *own.digits,
            *own.dial,
            *own.address,
            *own.priority,
        )

    def press(self, key: int, in_exchange: bool = False) -> None:
        """Take a key, if it is this person's. While an exchange waits, the go key only speaks."""
        layout, way = self._layout, self._layout.directions.get(key)
        if key in layout.digits:
            self.voice.type(layout.digits[key])
        elif key in layout.dial:
            self.voice.dial(layout.dial[key])
        elif key in layout.address:
            self.voice.readdress()
        elif key in layout.priority:
            self.voice.change_priority()
        elif key in layout.go and in_exchange:
            self.spoken = True
        elif key in layout.go:
            self.tapped = self._held[key] = self._choice
        elif way and self.has_menu:
            stride = _MENU_STRIDES[way]
            moved = (self._allowed(self._choice) + stride) % len(self._names)
            self._choice = self._allowed(moved, 1 if stride > 0 else -1)
        elif way and way in self._moves:
            self.tapped = self._held[key] = self._moves[way]

    def release(self, key: int) -> None:
        """Let go of a key."""
        self._held.pop(key, None)

    def clear(self) -> None:
        """Forget the last episode's choices."""
        self.tapped, self._choice, self.voice.number = None, self._idle, 0
        self.spoken, self.voice.place = False, None

    def take_move(self) -> int | np.ndarray:
        """The move for one tick. A tap counts even if the key is up again by now."""
        moves = [*self._held.values(), *([] if self.tapped is None else [self.tapped])]
        moves, self.tapped = moves or [self._idle], None
        if self._controls is None:
            return self._allowed(moves[-1])
        return self._controls[list(set(moves))].sum(0).clip(-1, 1)

    def speaking(self) -> str:
        """The prompt for an exchange."""
        return f"{self.name}: choose a word or none, then {self._layout.labels['go']}"

    def legend(self, by_turns: bool) -> Legend:
        """The on-screen help."""
        labels = self._layout.labels
        if self.has_menu:
            rows = [(f"{labels['left']} {labels['right']}", "choose a move")]
            rows += [(f"{labels['up']} {labels['down']}", "ten at a time")] * (
                len(self._names) > 10
            )
            rows += [(labels["go"], self.choice)]
        else:
            rows = [(labels[way], self._names[move]) for way, move in self._moves.items()]
            rows += [(labels["go"], "wait a step")] * by_turns
        if self.voice.points:
            rows += [(self._layout.labels["point"], "point; again to stop")]
        if self.voice.count:
            rows += self._word_rows(labels["digits"])
            rows += [(labels["dial"], "previous, next word")]
            rows += [(labels[key], chosen) for key, chosen in self.voice.choices().items()]
        return Legend(f"You are {self.name}", rows)

    def _word_rows(self, prefix: str) -> list[tuple[str, str]]:
        words, every = self.voice.words, f"{prefix}1-{self.voice.typeable()}"
        if not words:
            return [(every, "say a word; 0 to hush")]
        listed = [(f"{prefix}{number}", f'say "{word}"') for number, word in enumerate(words, 1)]
        brief = [(every, f'say "{words[0]}", ...')]
        return [*(listed if len(words) <= _MOST_LISTED else brief), (f"{prefix}0", "hush")]

    def _allowed(self, move: int, way: int = 1) -> int:
        """That move, or the next along the menu that is not masked."""
        if self._mask is None:
            return move
        order = (move + way * np.arange(len(self._mask))) % len(self._mask)
        return int(order[self._mask[order].argmax()])
