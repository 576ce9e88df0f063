"""Shortening a plan by small random edits, each kept if the plan still works and is no worse."""

import numpy as np

from marl_comm.core.jit.compiler import borrowed, rule
from marl_comm.core.jit.rng import chance, randint
from marl_comm.core.task import Record
from marl_comm.envs.geo.solver.search import play_step, random_move

BEST, TRIAL = range(2)

_SPAN = 8  # the most steps that one edit covers
_CUT_BOTH, _CUT_ONE, _OVERWRITE = range(3)


def shorten(
    searches: np.ndarray, plans: np.ndarray, traces: np.ndarray, tables: np.ndarray
) -> None:
    """Play the trial plan, and then edits of it while the budget lasts.

    `plans` is [best or trial, step, body], and `traces` has the worlds before each of their steps,
    and after the last. The search's `limit` is the length of the plan, before and after.
    """
    plans, traces = borrowed(plans), borrowed(traces)
    search, params = searches[0], tables[0]
    start, best_cost = 0, np.inf
    while True:
        traces[TRIAL, start] = traces[BEST, start]
        end, over = start, False
        while end < search.limit and not over:
            traces[TRIAL, end + 1] = traces[TRIAL, end]
            over = play_step(traces[TRIAL, end + 1], params, plans[TRIAL, end], search.reward)
            end += 1
            late = traces[TRIAL, end].diamonds < traces[BEST, max(end - _SPAN, 0)].diamonds
            over = over or (late and best_cost < np.inf)
        search.budget -= end - start + 1
        cost = end + _changes(plans[TRIAL], end) / (2 * end)
        if best_cost == np.inf or (traces[TRIAL, end].success and cost <= best_cost):
            for step in range(start, end):
                traces[BEST, step + 1] = traces[TRIAL, step + 1]
                for body in range(2):
                    plans[BEST, step, body] = plans[TRIAL, step, body]
            search.limit, best_cost = end, cost
        if search.budget <= 0:
            return
        start = _edit(search, plans[BEST], plans[TRIAL])


@rule
def _changes(plan: np.ndarray, length: int) -> int:
    """How often a body changes its move. Of two plans as long, the steadier is the better."""
    count = 0
    for step in range(1, length):
        for body in range(2):
            count += plan[step, body] != plan[step - 1, body]
    return count


@rule
def _edit(search: Record, best: np.ndarray, trial: np.ndarray) -> int:
    """Write an edit of the best plan as the trial. Returns the first step that may differ."""
    rng, length = search.rng, search.limit
    kind, start = randint(rng, 3), randint(rng, length)
    span = 1 + randint(rng, 1 + randint(rng, _SPAN))
    if chance(rng, 0.1):  # a whole detour
        span = 1 + randint(rng, length - start)
    chosen = randint(rng, 2) if search.moving[0] and search.moving[1] else int(search.moving[1])
    move = random_move(rng, chosen)
    # A cut puts a body ahead of its plan, so half of them come with a change of its moves.
    patch = start if kind == _OVERWRITE else start + randint(rng, 2 * _SPAN)
    patched = span if kind == _OVERWRITE else randint(rng, 2) * (1 + randint(rng, _SPAN // 2))
    for body in range(2):
        cut = span if kind == _CUT_BOTH or (kind == _CUT_ONE and body == chosen) else 0
        for step in range(length):
            trial[step, body] = best[min(step + cut * (step >= start), length - 1), body]
            if body == chosen and patch <= step < patch + patched:
                trial[step, body] = move
    return start
