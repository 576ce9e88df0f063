"""Novelty search over copies of a world, after Go-Explore (Ecoffet et al., 2019).

An archive holds worlds, as a tree of the moves that led to them. The search goes back to a
promising one, plays on at random, and archives each world that is new in some coarse respect.

The generator searches too, so a change to what is drawn here changes the levels of `geo_any`.
"""

import numpy as np

from marl_comm.core.jit.compiler import borrowed, rule
from marl_comm.core.jit.rng import chance, randint, random
from marl_comm.core.task import Record
from marl_comm.envs.geo.physics import CIRCLE, SQUARE
from marl_comm.envs.geo.rules import DOWN, IDLE, step_discrete

ROLLOUT = 24  # steps played from a world of the archive
ANY = -1
UNSEEN = np.iinfo(np.int32).max

NODE = {
    "parent": np.int32,
    "steps": np.int32,  # from the start
    "picks": np.int32,  # times that it was gone back to
    "rode": np.bool_,  # the circle has stood on the square on the way here
    "moves": (np.int8, (ROLLOUT, 2)),  # [step, body]: from the parent
    "held": (np.int8, (2,)),  # [body]: the last of those
}
SEARCH = {
    "rng": (np.uint64, (1,)),
    "size": np.int64,  # nodes in the archive
    "found": np.int64,  # the node that has every diamond; 0 while none has
    "budget": np.int64,  # steps left to play
    "limit": np.int64,  # the most steps that a plan may have
    "haste": np.float64,  # how strongly it prefers worlds that were reached soon
    "first": np.int64,  # a diamond to take before any other, or `ANY`
    "moving": (np.bool_, (2,)),  # [body]: it is not kept idle
    "reward": (np.float32, (2,)),  # only somewhere for the rules to write
}

_TOURNAMENT = 12
_KEEP = 0.8  # the chance that a body repeats its move
_DIAMOND_WORTH, _RIDE_WORTH = 2.5, 2.0
_SOONER = 0.8  # a known place is archived again if it is reached in this share of the steps
_PRIME = 0x2545F4914F6CDD1D


def explore(
    searches: np.ndarray,
    nodes: np.ndarray,
    worlds: np.ndarray,
    soonest: np.ndarray,
    tables: np.ndarray,
) -> None:
    """Grow the archive until a plan is found, the budget is spent or there is no room.

    `worlds` is [node]. `soonest` is a hash table of the fewest steps to each key, and its length
    is a power of two.
    """
    nodes, worlds, soonest = borrowed(nodes), borrowed(worlds), borrowed(soonest)
    search, params = searches[0], tables[0]
    while search.budget > 0 and search.size + ROLLOUT < len(nodes):
        origin = _pick(search, nodes, worlds)
        _branch(nodes, worlds, origin, search.size)
        for _ in range(ROLLOUT):
            node, world = nodes[search.size], worlds[search.size]
            search.budget -= 1
            if node.steps >= search.limit:
                break
            for body in range(2):
                if search.moving[body] and not chance(search.rng, _KEEP):
                    node.held[body] = random_move(search.rng, body)
                node.moves[node.steps - nodes[node.parent].steps, body] = node.held[body]
            over = play_step(world, params, node.held, search.reward)
            node.steps += 1
            node.rode = node.rode or world.riding
            if world.success:
                search.found = search.size
                search.size += 1
                return
            if over or (world.diamonds and search.first != ANY and not world.taken[search.first]):
                break
            if _is_new(soonest, world, params, node.steps):
                search.size += 1
                _branch(nodes, worlds, search.size - 1, search.size)


@rule
def play_step(world: Record, params: Record, moves: np.ndarray, reward: np.ndarray) -> bool:
    """Every tick of a step, as the environment plays them. `moves` is [body]."""
    for _ in range(params.ticks):  # noqa: SIM110 (Numba has no `any` over a generator)
        if step_discrete(world, params, moves, reward):
            return True
    return False


@rule
def random_move(rng: np.ndarray, body: int) -> int:
    """One of the moves that a body has."""
    return IDLE + randint(rng, DOWN + (body == SQUARE))


@rule
def _branch(nodes: np.ndarray, worlds: np.ndarray, parent: int, child: int) -> None:
    worlds[child], nodes[child] = worlds[parent], nodes[parent]
    nodes[child].parent, nodes[child].picks = parent, 0


@rule
def _pick(search: Record, nodes: np.ndarray, worlds: np.ndarray) -> int:
    best, most = 0, -1.0
    for _ in range(_TOURNAMENT):
        index = randint(search.rng, search.size)
        worth = random(search.rng) / (1 + nodes[index].picks)
        worth /= (1 + search.haste * nodes[index].steps) ** 2
        worth *= _DIAMOND_WORTH ** np.int64(worlds[index].diamonds)
        worth *= _RIDE_WORTH if worlds[index].riding else 1.0
        if worth > most:
            best, most = index, worth
    nodes[best].picks += 1
    return best


@rule
def _is_new(soonest: np.ndarray, world: Record, params: Record, steps: int) -> bool:
    """Note the world's keys, and say whether any is new or is reached much sooner."""
    taken = 0
    for diamond in range(params.diamond_count[0]):
        taken = _key(taken, float(world.taken[diamond]), 0.0, 0.0, 0.0)
    x, y, spin = world.circle_x, world.circle_y, world.spin / 0.8 + 0.5
    at, foot, height = world.square_x, world.square_foot, world.square_height
    circle = _key(taken + CIRCLE, x / 40, y / 60, spin, 1.0 * world.circle_grounded)
    square = _key(taken + SQUARE, at / 30, foot / 40, height / 35, world.square_vx / 2 + 0.5)
    both = _key(taken + 2, x / 160, y / 160, at / 160, foot / 160)
    ride = _key(
        _key(taken + 3, at / 60, foot / 40, height / 35, spin), (x - at) / 40, 0.0, 0.0, 0.0
    )
    new = False
    for key in (circle, square, both, ride if world.riding else both):
        slot = (key >> 20) & (len(soonest) - 1)
        if steps < _SOONER * soonest[slot]:
            soonest[slot], new = steps, True
    return new


@rule
def _key(key: int, a: float, b: float, c: float, d: float) -> int:
    """A hash of a key and of the whole parts of four numbers."""
    key *= _PRIME
    for number in (a, b, c, d):
        key = (key ^ (key >> 29) ^ int(number + 2.0**20)) * _PRIME
    return key
