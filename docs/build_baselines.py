"""Writes the settings and a page for each baseline into docs/baselines/.

The tables come from the registered parts and catalog.toml, and the prose from
docs/baselines/prose.toml. Run it with no arguments.
"""

import dataclasses
import json
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from marl_comm import Channel
from marl_comm.analysis.output.pages import table
from marl_comm.baselines.config.catalog import baseline, baselines
from marl_comm.baselines.config.compose import all_settings
from marl_comm.baselines.config.registry import ALGORITHMS, LOSSES, REGISTRIES
from marl_comm.baselines.config.settings import UNLISTED, Config, RuntimeConfig
from marl_comm.core.support.settings import Settings

FOLDER = Path(__file__).parent / "baselines"
NOTICE = "<!-- Written by docs/build_baselines.py from the code and prose.toml; edit those. -->\n"
SIGNS = {"ge": "≥", "gt": ">", "le": "≤", "lt": "<"}
CHANNELS = {"task": "Its kind of message is the task's own.", "off": "It has no channel."}

PAGE = """# {algo}

{summary}.

{about}

## Command

```sh
{commands}
```

## Settings

{channel} It takes these values, and the [defaults](settings.md) of its update for the rest.
[Adapting to the task](../tuning.md#defaults-that-adapt) can change any but those that define the
method: {defining}.

{settings}

## How it differs from the paper

{paper}

{differences}

[All baselines](README.md) · [Ranking](../ranking.md)
"""

PART_PAGE = """# {name}

{about}

## Command

```sh
{commands}
```

[The settings](settings.md) have its flags.

## How it differs from the paper

{paper}

{differences}

[All baselines](README.md)
"""


def texts() -> dict[Path, str]:
    """What each page should hold."""
    prose = tomllib.loads((FOLDER / "prose.toml").read_text("utf-8"))
    written = {f"{algo}.md": baseline_page(algo, prose[algo]) for algo in baselines()}
    written["settings.md"] = settings_page(prose["settings"]["about"])
    for name, of_part in prose["parts"].items():
        written[f"{name}.md"] = PART_PAGE.format(name=name, **_filled(of_part))
    return {FOLDER / name: NOTICE + text for name, text in written.items()}


def baseline_page(algo: str, prose: Mapping[str, Any]) -> str:
    """One baseline's entry in the catalog, with its prose."""
    entry = baseline(algo)
    docs = all_settings()
    rows = [(_flag(name), _value(value), docs[name]) for name, value in entry.settings.items()]
    if isinstance(entry.channel, str):
        channel = CHANNELS[entry.channel]
    else:
        channel = f"Its messages are those of `{Channel(**entry.channel)}`."
    if entry.asks:
        asked = " ".join(f"--channel.{name} {value}" for name, value in entry.asks.items())
        channel += f" Where you and the task say nothing, it asks for `{asked}`."
    rows += [(_flag(n), f"{_value(v)}, with rounds", docs[n]) for n, v in entry.with_rounds.items()]
    defining = ", ".join(map(_flag, dict.fromkeys(["update", *entry.defines, *entry.with_rounds])))
    return PAGE.format(
        defining=defining,
        algo=algo,
        summary=entry.summary,
        channel=channel,
        settings=table(("Flag", "Value", "Meaning"), rows),
        **_filled(prose),
    )


def _filled(prose: Mapping[str, Any]) -> dict[str, str]:
    commands = "\n".join(f"marl-comm train {words}" for words in prose["commands"])
    return {n: prose[n].strip() for n in ("about", "paper", "differences")} | {"commands": commands}


def settings_page(about: str) -> str:
    """Each class's own settings, and the defaults that it changes."""
    blocks = ["# Settings", about.strip()]
    header, titles = ("Flag", "Default", "Range", "Searched", "Meaning"), {Config: "Every update"}
    for registry in REGISTRIES:
        parts = registry.all()
        lineages = {base for part in parts.values() for base in part.Config.__mro__}
        for kind in sorted((k for k in lineages if issubclass(k, Config)), key=_lineage):
            names = ", ".join(
                f"`{n}`" for n, part in parts.items() if issubclass(part.Config, kind)
            )
            noun = "Update" if registry is ALGORITHMS else registry.kind.capitalize()
            titles.setdefault(kind, f"{noun} {names}")
    for kind, title in titles.items():
        blocks += [f"## {title}", table(header, _own_rows(kind))]
    if losses := LOSSES.all():
        names = {f"{name}_weight": loss for name, loss in losses.items()}
        rows = [
            (_flag(n), _value(loss.weight), "≥ 0", "a tenth to ten times", all_settings()[n])
            for n, loss in names.items()
        ]
        blocks += ["## Weights of the losses", table(header, rows)]
    return "\n\n".join([*blocks, "## The machine", table(header, _own_rows(RuntimeConfig))]) + "\n"


def _lineage(kind: type) -> list[str]:
    return [base.__name__ for base in reversed(kind.__mro__)]


def _own_rows(kind: type[Settings]) -> Iterable[tuple[str, ...]]:
    for field in dataclasses.fields(kind):
        if field.name in kind.__annotations__ and field.name not in UNLISTED:
            bounds = ", ".join(f"{SIGNS[sign]} {n}" for sign, n in kind.bounds(field.name).items())
            search, doc = kind.search(field.name) or [], kind.docs()[field.name]
            searched = (" to " if isinstance(search, tuple) else ", ").join(map(_value, search))
            yield _flag(field.name), _value(field.default), bounds, searched, doc


def _flag(name: str) -> str:
    return f"`--{name.replace('_', '-')}`"


def _value(value: object) -> str:
    """As a flag takes it."""
    text = value if isinstance(value, str) else json.dumps(value, separators=(",", ":"))
    return "`none`" if value is None else f"`{text}`"


if __name__ == "__main__":
    for path, text in texts().items():
        path.write_text(text, encoding="utf-8")
