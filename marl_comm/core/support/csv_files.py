"""Writing tables as CSV that a spreadsheet will not run."""

import csv
import io
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO

from marl_comm.core.support.files import write_atomically

Rows = Iterable[Iterable[object]]

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def encode_csv(rows: Rows, digits: int | None = None) -> bytes:
    """The file's bytes. Floats keep `digits` figures, or else all. None is an empty cell."""
    _write(text := io.StringIO(), rows, digits)
    return text.getvalue().encode()


def save_csv(path: Path, rows: Rows, digits: int | None = None) -> None:
    """Write `encode_csv` whole or not at all, a row at a time."""

    def write(partial: Path) -> None:
        with partial.open("w", newline="", encoding="utf-8") as file:
            _write(file, rows, digits)

    write_atomically(path, write)


def _write(file: TextIO, rows: Rows, digits: int | None) -> None:
    csv.writer(file).writerows([_cell(value, digits) for value in row] for row in rows)


def _cell(value: object, digits: int | None) -> object:
    """Users name their own tasks, agents and metrics, so any text may look like a formula."""
    if isinstance(value, str):
        return f"'{value}" if value.startswith(_FORMULA_STARTS) else value
    return f"{value:.{digits}g}" if digits and isinstance(value, float) else value
