"""Writes the tables of ranking.md and benchmark.md, and the pictures of the ranking.

The stored results come from benchmarks/suite.py. Run it with no arguments.
"""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path

from marl_comm.analysis.output.blocks import Picture, Table
from marl_comm.analysis.output.charts import Style
from marl_comm.analysis.output.pages import with_tables
from marl_comm.analysis.ranking.board import Board
from marl_comm.analysis.ranking.sections import SCALE, ranking_table, tracks_picture
from marl_comm.baselines.benchmark.suite import load_suite
from marl_comm.envs import make_task

DOCS = Path(__file__).parent
PAGES = (DOCS / "ranking.md", DOCS / "benchmark.md")
SUITE, BUDGET = load_suite(), "full"


@cache
def board(track: str) -> Board:
    return Board(SUITE, track, BUDGET, [])


def _linked(method: str) -> str:
    return f"[`{method}`](baselines/{method.partition('+')[0]}.md)"


def _rows(table: Table) -> Iterator[Sequence[str]]:
    yield table.header
    yield from ([_linked(method), *cells] for method, *cells in table.rows)


def ranking(track: str) -> Iterator[Sequence[str]]:
    return _rows(ranking_table(board(track)))


def by_task(track: str) -> Iterator[Sequence[str]]:
    return _rows(board(track).standings.by_task(track))


def suite() -> Iterator[Sequence[str]]:
    yield ["Task", "Options", "Steps", "Random", "Score 0", "Score 1"]
    for task, own in SUITE.tasks.items():
        name, metric = task.rpartition("-v")[0], make_task(task).headline
        marks = (f"{mark:g}" for mark in (own.random, own.silent, own.script))
        options = ", ".join(f"`{key}={value}`" for key, value in own.options.items())
        yield [f"`{name}`, {metric}", options, f"{own.steps / 1e6:g}M", *marks]


TABLES = {"suite": suite} | {
    f"{track}_{table.__name__}": partial(table, track)
    for track in SUITE.tracks
    for table in (ranking, by_task)
}


def pictures() -> dict[str, Picture]:
    """The two tracks side by side, and each one's chances of improvement."""
    boards = [board(track) for track in SUITE.tracks]
    chances = {f"ranking_{b.track}": b.standings.pictures("", SCALE)[-1] for b in boards}
    return {"ranking": tracks_picture(boards)} | chances


def texts() -> dict[Path, str]:
    """What each page should hold."""
    return {page: with_tables(page.read_text("utf-8"), TABLES) for page in PAGES}


if __name__ == "__main__":
    for path, text in texts().items():
        path.write_text(text, encoding="utf-8")
    for name, picture in pictures().items():
        (DOCS / f"{name}.png").write_bytes(picture.chart.render(Style(), ["png"])["png"])
