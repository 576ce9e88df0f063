"""Writes methods.md and settings.md into docs/baselines/.

The values come from the registered parts and catalog.toml, and the prose from
docs/baselines/prose.toml. Run it with no arguments.
"""

import dataclasses
import json
import tomllib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from marl_comm.analysis.output.pages import table
from marl_comm.baselines.config.catalog import baseline, baselines, catalog_entries
from marl_comm.baselines.config.registry import ALGORITHMS, LOSSES, REGISTRIES
from marl_comm.baselines.config.settings import UNLISTED, Config, RuntimeConfig
from marl_comm.core.support.settings import Settings

FOLDER = Path(__file__).parent / "baselines"
NOTICE = "<!-- Written by docs/build_baselines.py from the code and prose.toml; edit those. -->\n"
HEADER = ("Flag", "Default", "Meaning")


def texts() -> dict[Path, str]:
    """What each page should hold."""
    prose = tomllib.loads((FOLDER / "prose.toml").read_text("utf-8"))
    pages = {"methods.md": methods_page(prose), "settings.md": settings_page(prose)}
    return {FOLDER / name: NOTICE + "\n\n".join(page) + "\n" for name, page in pages.items()}


def methods_page(prose: Mapping[str, Any]) -> Iterator[str]:
    """A section for each method, and then one table of how they differ from their papers."""
    methods = {algo: prose[algo] for algo in baselines()} | prose["parts"]
    yield from ("# Methods", prose["pages"]["methods"].strip())
    for name, method in methods.items():
        summary = "" if name in prose["parts"] else _from_catalog(name)
        yield from (f"## {name}", summary + method["about"].strip(), method["paper"])
        yield f"```sh\nmarl-comm train {method['command']}\n```"
    rows = [
        (f"[`{name}`](#{name})" * (number == 0), *line.split(" | "))
        for name, method in methods.items()
        for number, line in enumerate(method.get("differences", "").splitlines())
    ]
    yield from ("## How ours differ from their papers", prose["pages"]["differences"].strip())
    yield table(("Method", "The paper, or its code", "Ours"), rows)


def settings_page(prose: Mapping[str, Any]) -> Iterator[str]:
    """Each class's own settings, under the updates or parts that take them."""
    about = prose["pages"]["settings"].format(mappo=_assigned(baseline("mappo").settings))
    yield from ("# Settings", about.strip())
    sections = {"Every update": list(_rows(Config))}
    takers: dict[type[Config], list[str]] = defaultdict(list)  # a class may serve two kinds of part
    for registry in REGISTRIES:
        parts = registry.all()
        kinds = {base for part in parts.values() for base in part.Config.__mro__}
        for kind in sorted((k for k in kinds - {Config} if issubclass(k, Config)), key=_lineage):
            names = ", ".join(
                f"`{n}`" for n, part in parts.items() if issubclass(part.Config, kind)
            )
            if registry is ALGORITHMS:
                sections.setdefault(f"Update {names}", []).extend(_rows(kind))
            else:
                takers[kind].append(f"{registry.kind} {names}")
    listed = {row[0] for rows in sections.values() for row in rows}
    of_parts = [
        row
        for kind, names in takers.items()
        for row in _rows(kind, f"{' and '.join(names).capitalize()}: ")
        if row[0] not in listed
    ]
    sections |= {"Parts": of_parts, "The machine": list(_rows(RuntimeConfig))}
    for title, rows in sections.items():
        yield from (f"## {title}", table(HEADER, rows))
    yield "These are flags and keywords only, and cannot be given in a config file."
    weights = {f"{name}_weight": loss.weight for name, loss in LOSSES.all().items()}
    yield "## Weights of the losses"
    yield f"`tune` tries from a tenth to ten times each default: {_assigned(weights)}."


def _lineage(kind: type) -> list[str]:
    return [base.__name__ for base in reversed(kind.__mro__)]


def _rows(kind: type[Settings], opening: str = "") -> Iterator[tuple[str, str, str]]:
    for field in dataclasses.fields(kind):
        if field.name in kind.__annotations__ and field.name not in UNLISTED:
            meaning = opening + kind.docs()[field.name]
            if search := kind.search(field.name):
                between = " to " if isinstance(search, tuple) else ", "
                meaning += f". Tuned over {between.join(f'`{_text(x)}`' for x in search)}"
            yield f"`--{field.name.replace('_', '-')}`", f"`{_text(field.default)}`", meaning


def _from_catalog(algo: str) -> str:
    """Its summary, the baseline that it is built on, and what it asks of the channel."""
    entry, base = baseline(algo), catalog_entries()[algo].get("base")
    text = f"{entry.summary}. "
    if base:
        asks = f", and by default its channel has {_assigned(entry.asks)}" * bool(entry.asks)
        text += f"It is built on `{base}`{asks}. "
    return text


def _assigned(values: Mapping[str, object]) -> str:
    return ", ".join(f"`{name}={_text(value)}`" for name, value in values.items())


def _text(value: object) -> str:
    """As a flag takes it."""
    if value is None:
        return "none"
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))


if __name__ == "__main__":
    for path, text in texts().items():
        path.write_text(text, encoding="utf-8")
