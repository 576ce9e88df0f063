"""Rules that the grid tasks share. A cell is an array (x, y), with y down."""

import numpy as np

from marl_comm.core.jit.compiler import rule
from marl_comm.core.jit.rng import randint
from marl_comm.core.jit.rows import put_one_hot, put_pair, read_one_hot

STAY, LEFT, RIGHT, UP, DOWN = range(5)
MOVES = ("stay", "left", "right", "up", "down")
KEYS = {"left": LEFT, "right": RIGHT, "up": UP, "down": DOWN}
X, Y = 0, 1


@rule
def step_of(move: int) -> tuple[int, int]:
    """How far a move goes along x and along y."""
    return int(move == RIGHT) - int(move == LEFT), int(move == DOWN) - int(move == UP)


@rule
def wrap(coordinate: int, side: int) -> int:
    """Bring back a coordinate that is less than a side off the grid."""
    if coordinate < 0:
        return coordinate + side
    return coordinate - side if coordinate >= side else coordinate


@rule
def walk_wrapping(cell: np.ndarray, move: int, side: int) -> None:
    """Move, leaving by one edge to come in by the other."""
    dx, dy = step_of(move)
    cell[X], cell[Y] = wrap(cell[X] + dx, side), wrap(cell[Y] + dy, side)


@rule
def walk_within(cell: np.ndarray, move: int, side: int) -> None:
    """Move, unless an edge is in the way."""
    dx, dy = step_of(move)
    cell[X], cell[Y] = min(max(cell[X] + dx, 0), side - 1), min(max(cell[Y] + dy, 0), side - 1)


@rule
def shortest(difference: int, side: int) -> int:
    """A difference of two coordinates, taken the short way round."""
    if 2 * difference > side:
        return difference - side
    return difference + side if 2 * difference <= -side else difference


@rule
def offset(start: np.ndarray, end: np.ndarray, side: int) -> tuple[int, int]:
    """From one cell to another on a grid that wraps, the short way round."""
    return shortest(end[X] - start[X], side), shortest(end[Y] - start[Y], side)


@rule
def wrapped_distance(start: np.ndarray, end: np.ndarray, side: int) -> int:
    """The moves between two cells on a grid that wraps."""
    dx, dy = offset(start, end, side)
    return abs(dx) + abs(dy)


@rule
def distance(start: np.ndarray, end: np.ndarray) -> int:
    """The moves between two cells, without wrapping."""
    return abs(end[X] - start[X]) + abs(end[Y] - start[Y])


@rule
def same(cell: np.ndarray, other: np.ndarray) -> bool:
    """Whether two cells are one."""
    return cell[X] == other[X] and cell[Y] == other[Y]


@rule
def towards(dx: int, dy: int) -> int:
    """The move that shortens an offset, along x first."""
    if dx:
        return RIGHT if dx > 0 else LEFT
    if dy:
        return DOWN if dy > 0 else UP
    return STAY


@rule
def place(cell: np.ndarray, rng: np.ndarray, side: int) -> None:
    """Draw a cell uniformly."""
    cell[X] = randint(rng, side)
    cell[Y] = randint(rng, side)


@rule
def shared(cells: np.ndarray, index: int, count: int) -> bool:
    """Whether another of the first `count` cells is the same as this one."""
    found = False
    for other in range(count):
        found |= other != index and same(cells[index], cells[other])
    return found


@rule
def place_apart(cells: np.ndarray, index: int, count: int, rng: np.ndarray, side: int) -> None:
    """Draw one of `cells` uniformly among those that the first `count` leave free."""
    while True:
        place(cells[index], rng, side)
        if not shared(cells, index, count):
            return


@rule
def scatter(cells: np.ndarray, rng: np.ndarray, side: int) -> None:
    """Draw distinct cells uniformly."""
    for index in range(len(cells)):
        place_apart(cells, index, index, rng, side)


@rule
def number_of(cell: np.ndarray, side: int) -> int:
    """A cell's number, counting along each row from the top left."""
    return cell[Y] * side + cell[X]


@rule
def name(x: int, y: int, side: int) -> int:
    """The message by which scripts name a cell. In two words, it is the row and the column."""
    return 1 + y * side + x


@rule
def named(message: int, side: int) -> tuple[int, int]:
    """The (x, y) that a message names."""
    return (message - 1) % side, (message - 1) // side


@rule
def put_scaled(row: np.ndarray, at: int, cell: np.ndarray, side: int) -> int:
    """Write a cell as two numbers, from -1 at one edge to 1 at the other."""
    return put_pair(row, at, 2 * cell[X] / (side - 1) - 1, 2 * cell[Y] / (side - 1) - 1)


@rule
def read_scaled(row: np.ndarray, at: int, cell: np.ndarray, side: int) -> None:
    """Fill `cell` from what `put_scaled` wrote."""
    for axis in range(2):
        cell[axis] = int((row[at + axis] + 1) * (side - 1) / 2 + 0.5)


@rule
def put_column_and_row(row: np.ndarray, at: int, cell: np.ndarray, side: int) -> int:
    """Write a cell as two one-hots."""
    return put_one_hot(row, put_one_hot(row, at, cell[X], side), cell[Y], side)


@rule
def read_column_and_row(row: np.ndarray, at: int, side: int) -> tuple[int, int]:
    """The (x, y) that `put_column_and_row` wrote."""
    return read_one_hot(row, at, side), read_one_hot(row, at + side, side)


@rule
def window_index(dx: int, dy: int, vision: int) -> int:
    """An offset's place in the square of cells within `vision`, row by row; -1 outside it."""
    if abs(dx) > vision or abs(dy) > vision:
        return -1
    return (dy + vision) * (2 * vision + 1) + dx + vision


@rule
def seen_at(cell: np.ndarray, other: np.ndarray, vision: int) -> int:
    """The `window_index` of `other` as seen from `cell`, without wrapping."""
    return window_index(other[X] - cell[X], other[Y] - cell[Y], vision)


@rule
def window_offset(index: int, vision: int) -> tuple[int, int]:
    """The offset of a place in a window."""
    return index % (2 * vision + 1) - vision, index // (2 * vision + 1) - vision


@rule
def put_positions(position: np.ndarray, cells: np.ndarray) -> None:
    """Tell the channel where the agents are, given cells that start with theirs."""
    for agent in range(len(position)):
        put_pair(position[agent], 0, cells[agent, X], cells[agent, Y])


def require_room(pieces: int, size: int) -> None:
    """Refuse more pieces than half the cells, beyond which free cells are slow to draw."""
    if 2 * pieces > size**2:
        raise ValueError(
            f"{pieces} pieces would fill more than half of a {size} x {size} grid; "
            "raise size, or use fewer"
        )
