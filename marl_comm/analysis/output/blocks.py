"""Texts, figures and tables in no format yet; and from them one HTML page, or files for a paper."""

import base64
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from html import escape
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

from marl_comm.analysis.output import latex
from marl_comm.analysis.output.charts import LATEX, Style
from marl_comm.analysis.output.paths import file_stem


@dataclass(frozen=True)
class Chart:
    """A figure that is yet to be drawn."""

    draw: Callable[[Figure, Style], None]
    height: float  # inches

    def render(self, style: Style, kinds: Collection[str]) -> dict[str, bytes]:
        """As each kind of picture."""
        return style.render(lambda figure: self.draw(figure, style), (8, self.height), kinds)


class Text(NamedTuple):
    """A heading or a paragraph."""

    kind: str  # h2, h3, p or note
    text: str


class Picture(NamedTuple):
    """A figure, with the name of its file."""

    name: str
    description: str
    chart: Chart


class Table(NamedTuple):
    """A table, with the name of its file."""

    name: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


Block = Text | Picture | Table
Blocks = Iterator[Block]


def as_files(
    blocks: Iterable[Block], out: Path, kinds: Collection[str], style: Style
) -> dict[Path, bytes]:
    """Each figure as each kind of picture, and for "tex" each table, by its path in `out`."""
    written: dict[Path, bytes] = {}
    for number, block in enumerate(blocks):
        if isinstance(block, Text):
            continue
        if isinstance(block, Picture):
            versions = block.chart.render(style, [kind for kind in kinds if kind != LATEX])
        else:
            table = block.header, block.rows
            versions = {LATEX: latex.as_latex(table, style)} if LATEX in kinds else {}
        for kind, data in versions.items():
            path = out / f"{file_stem(block.name)}.{kind}"
            written[path.with_stem(f"{path.stem}_{number}") if path in written else path] = data
    return written


def html_page(title: str, body: str) -> str:
    """A page that needs no other file."""
    parts = [
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        _tag("title", title),
    ]
    return "\n".join([*parts, body, "</html>\n"])


def html_body(title: str, about: str, findings: Iterable[str], blocks: Iterable[Block]) -> str:
    """A page's content, with a style that reaches nothing around it."""
    style = (files(__package__) / "page.css").read_text(encoding="utf-8")
    parts = [
        f"<style>\n{style}</style>",
        '<div class="marl-comm tex2jax_ignore mathjax_ignore">',  # a $ in a name is no formula
        _tag("h1", title),
        _html(Text("note", about)),
        f"<ul>{''.join(_tag('li', finding) for finding in findings)}</ul>",
        *map(_html, blocks),
        "</div>",
    ]
    return "\n".join(parts)


def _html(block: Block) -> str:
    if isinstance(block, Picture):
        png = base64.b64encode(block.chart.render(Style(), ["png"])["png"]).decode()
        return f'<img alt="{escape(block.description)}" src="data:image/png;base64,{png}">'
    if isinstance(block, Table):
        lines = ["".join(_tag("th", cell) for cell in block.header)]
        lines += ["".join(_tag("td", cell) for cell in row) for row in block.rows]
        body = "\n".join(f"<tr>{line}</tr>" for line in lines)
        return f'<div class="table"><table>\n{body}\n</table></div>'
    return f'<p class="note">{escape(block.text)}</p>' if block.kind == "note" else _tag(*block)


def _tag(name: str, text: str) -> str:
    return f"<{name}>{escape(text)}</{name}>"
