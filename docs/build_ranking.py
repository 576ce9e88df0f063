"""Writes the tables of ranking.md and benchmark.md, and the pictures of the ranking.

The stored results come from benchmarks/suite.py. Run it with no arguments.
"""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path

from marl_comm.analysis.compare.verdict_charts import differences
from marl_comm.analysis.output.blocks import Picture, Table
from marl_comm.analysis.output.charts import Style
from marl_comm.analysis.output.pages import with_tables
from marl_comm.analysis.ranking.board import Board
from marl_comm.analysis.ranking.sections import ranking_table, tasks_table, tracks_picture
from marl_comm.baselines.benchmark.suite import load_suite
from marl_comm.envs import make_task

DOCS = Path(__file__).parent
PAGES = (DOCS / "ranking.md", DOCS / "benchmark.md")
SUITE = load_suite()


@cache
def board(track: str) -> Board:
    return Board(SUITE, track)


def _linked(method: str) -> str:
    return f"[`{method}`](baselines/methods.md#{method.partition('+')[0]})"


def _rows(table: Table) -> Iterator[Sequence[str]]:
    yield table.header
    yield from ([_linked(method), *cells] for method, *cells in table.rows)


def ideas(track: str) -> Iterator[Sequence[str]]:
    return _rows(ranking_table(board(track), "ideas"))


def learners(track: str) -> Iterator[Sequence[str]]:
    return _rows(ranking_table(board(track), "learners"))


def by_task(track: str) -> Iterator[Sequence[str]]:
    return _rows(tasks_table(board(track)))


def cannot() -> Iterator[Sequence[str]]:
    yield ["Method", "Task", "Why it cannot"]
    for task, own in SUITE.tasks.items():
        yield from ([_linked(algo), f"`{task}`", why] for algo, why in own.cannot.items())


def suite() -> Iterator[Sequence[str]]:
    yield ["Task", "Options", "Steps", "Random", "Score 0", "Score 1"]
    for task, own in SUITE.tasks.items():
        name, metric = task.rpartition("-v")[0], make_task(task).headline
        marks = (f"{mark:g}" for mark in (own.random, own.silent, own.best))
        options = ", ".join(f"`{key}={value}`" for key, value in own.options.items())
        yield [f"`{name}`, {metric}", options, f"{own.steps / 1e6:g}M", *marks]


TABLES = {"suite": suite, "cannot": cannot} | {
    f"{track}_{table.__name__}": partial(table, track)
    for track in SUITE.tracks
    for table in (ideas, learners, by_task)
}


def pictures() -> dict[str, Picture]:
    """The two tracks side by side, and each one's differences from `mappo`."""
    boards = [board(track) for track in SUITE.tracks]
    leads = {f"ranking_{b.track}": differences(b.verdicts, b.track) for b in boards}
    return {"ranking": tracks_picture(boards)} | leads


def texts() -> dict[Path, str]:
    """What each page should hold."""
    return {page: with_tables(page.read_text("utf-8"), TABLES) for page in PAGES}


if __name__ == "__main__":
    for path, text in texts().items():
        path.write_text(text, encoding="utf-8")
    for name, picture in pictures().items():
        (DOCS / f"{name}.png").write_bytes(picture.chart.render(Style(), ["png"])["png"])
