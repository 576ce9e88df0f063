"""A protocol report in files: one HTML page that needs nothing else, its JSON, and its figures."""

import base64
import json
from collections.abc import Collection, Mapping, Sequence
from html import escape
from importlib.resources import files
from pathlib import Path
from typing import Any

from marl_comm.analysis.compare.tables import as_latex
from marl_comm.analysis.output.charts import LATEX, Style, check_formats
from marl_comm.analysis.output.paths import file_stem, output_file, output_folder
from marl_comm.analysis.protocol.findings import findings, is_of_log
from marl_comm.analysis.protocol.measures import FORMAT
from marl_comm.analysis.protocol.report_sections import Picture, Table, Text, sections
from marl_comm.core.support.files import check_output, write_all

Data = Mapping[str, Any]

_TITLE = "What the team of {} says"
_KEYS = {"format", "task", "metric", "scores", "faults", "speakers", "listeners"}


def write_report(report: Data, out: Path | str) -> tuple[Path, Path]:
    """Write what `analyze` returned as the page `out`, and as JSON beside it. Returns both."""
    out = check_report_path(out)
    page, data = report_page(report), json.dumps(report) + "\n"
    write_all({out: page.encode(), out.with_suffix(".json"): data.encode()})
    return out, out.with_suffix(".json")


def read_report(path: Path | str) -> dict[str, Any]:
    """What `analyze` returned, from the JSON that `write_report` or the command wrote."""
    return _parse(Path(path).expanduser().read_bytes(), str(path))


def write_figures(
    report: Data,
    out: Path | str,
    *,
    formats: Collection[str] = ("pdf", "png", LATEX),
    size: Sequence[float] | None = None,
    labels: Mapping[str, str] | None = None,
) -> list[Path]:
    """Write each figure of a report in the folder `out`, and for "tex" each table. Returns them.

    `size` is a width and a height in inches. `labels` replaces any of the figures' texts.
    """
    out, style = output_folder(out, "the figures"), Style(size, labels)
    kinds, written = check_formats(formats), dict[Path, bytes]()
    for number, block in enumerate(sections(_checked(report, "this report"))):
        if isinstance(block, Text):
            continue
        if isinstance(block, Picture):
            versions = block.chart.render(style, [kind for kind in kinds if kind != LATEX])
        else:
            versions = (
                {LATEX: as_latex((block.header, block.rows), style)} if LATEX in kinds else {}
            )
        for kind, data in versions.items():
            path = out / f"{file_stem(block.name)}.{kind}"
            path = path.with_stem(f"{path.stem}_{number}") if path in written else path
            written[check_output(path)] = data
    style.warn_of_unused()
    return write_all(written)


def check_report_path(out: Path | str) -> Path:
    """`out`, if a page and its JSON can be written there."""
    title = f"<title>{_TITLE.partition('{')[0]}".encode()
    out = output_file(out, ["html"], "a report", lambda data: title in data)
    check_output(out.with_suffix(".json"), _is_report)
    return out


def _is_report(data: bytes) -> bool:
    try:
        return bool(_parse(data, ""))
    except ValueError:
        return False


def _parse(data: bytes, name: str) -> dict[str, Any]:
    try:
        report = json.loads(data)
    except ValueError as error:
        raise ValueError(f"{name} is cut short or is not JSON: {error}") from None
    return dict(_checked(report, name))


def _checked(report: object, name: str) -> Data:
    if isinstance(report, Mapping) and isinstance(version := report.get("format"), int):
        if version > FORMAT:
            raise ValueError(
                f"{name} has format {version}, and this marl-comm reads up to {FORMAT}; upgrade it"
            )
        if report.keys() >= _KEYS:
            return report
    raise ValueError(f"{name} is not a report of marl-comm analyze")


def report_page(report: Data) -> str:
    """The page for what `analyze` returns."""
    body = report_body(report)
    parts = [
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        _tag("title", _TITLE.format(report["task"])),
    ]
    return "\n".join([*parts, body, "</html>\n"])


def report_body(report: Data) -> str:
    """The page's content, with a style that reaches nothing around it."""
    report = _checked(report, "this report")
    style = (files(__package__) / "report.css").read_text(encoding="utf-8")
    seed = f", with seed {report['seed']}" * (not is_of_log(report))
    about = (
        f"{report['team']}. {report['channel']}. Each score is over {report['episodes']:,} "
        f"episodes from normal starts{seed}. Return is an episode's reward sum, averaged over "
        "agents."
    )
    parts = [
        f"<style>\n{style}</style>",
        '<div class="marl-comm tex2jax_ignore mathjax_ignore">',  # a $ in a name is no formula
        _tag("h1", _TITLE.format(report["task"])),
        _html(Text("note", about)),
        f"<ul>{''.join(_tag('li', finding) for finding in findings(report))}</ul>",
        *map(_html, sections(report)),
        "</div>",
    ]
    return "\n".join(parts)


def _html(block: Text | Picture | Table) -> str:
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
