"""Tables as LaTeX, for `\\input` in a document that uses the booktabs package."""

import re
from collections.abc import Callable, Iterable, Sequence

from marl_comm.core.support.files import MARK

_OF_NAMES = ("Task", "Team", "Method", "Against")
_ESCAPES = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {mark: f"{{{mark}}}" for mark in "[*"}  # which would be taken as part of the \\ before them
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\`{}",
        "≥": r"$\geq$",
    }
)


def escape(text: str) -> str:
    """Text that LaTeX sets as it is."""
    return " ".join(text.split()).translate(_ESCAPES).replace("--", "-{}-")


def tabular(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """One `tabular`, with its first column set left and the others right."""
    first, *rest = (" & ".join(map(_cell, line)) + r" \\" for line in (header, *rows))
    lines = [
        f"% {MARK}. Needs \\usepackage{{booktabs}}.",
        f"\\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}",
        *(r"\toprule", first, r"\midrule", *rest, r"\bottomrule", r"\end{tabular}"),
    ]
    return "\n".join(lines) + "\n"


def as_latex(
    cells: tuple[Sequence[str], Sequence[Sequence[str]]], relabel: Callable[[str], str] = str
) -> bytes:
    """With the header relabelled, and the columns that hold names."""
    header, rows = cells
    names = [place == 0 or title in _OF_NAMES for place, title in enumerate(header)]
    named = [
        [relabel(x) if is_name else x for x, is_name in zip(row, names, strict=True)]
        for row in rows
    ]
    return tabular([relabel(cell) for cell in header], named).encode()


def _cell(text: str) -> str:
    return re.sub(r"(?<![\w}-])-(?=\d)", "$-$", escape(text))  # a minus, not a hyphen
