"""A Sphinx extension that fills api.md with the names that reference.md lists.

Docstrings here are plain text with names in backticks, and a field is described by `setting` or
by the comment beside it. This turns both into what autodoc reads.
"""

import ast
import dataclasses
import inspect
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import Any

from sphinx.ext.napoleon import Config
from sphinx.ext.napoleon.docstring import GoogleDocstring

from marl_comm.core.support.settings import Settings

RETURNED = {"marl_comm.core.batch": ["BatchEnv"], "marl_comm.core.worlds": ["Step", "Spec"]}
"""Classes that users are handed, and never import."""

_CODE_OR_MARKUP = re.compile(r"(`[^`]+`)(\w?)|[*|@\\]|_(?!\w)")


def public_names() -> dict[str, list[str]]:
    """By module, as the table in reference.md lists them."""
    names = defaultdict(list)
    table = Path(__file__).with_name("reference.md").read_text("utf-8")
    for module, listed in re.findall(r"^\| `(marl_comm[\w.]*)` \|([^|]*)\|", table, re.M):
        names[module] += re.findall(r"`([A-Za-z_]\w*)`", listed)
    return names


def sections() -> Iterator[str]:
    """A section for each module. A name that several modules have is described in the first."""
    first, *others = ({module: names} for module, names in public_names().items())
    seen: list[object] = []
    for group in (first, RETURNED, *others):
        directives, repeated = [], []
        for module, names in group.items():
            directives.append(f".. currentmodule:: {module}")
            values = {name: _imported(module, name) for name in names}
            # A module comes last, since it becomes the current one.
            for name, value in sorted(values.items(), key=lambda item: inspect.ismodule(item[1])):
                if value in seen:
                    repeated.append(f"`{name}`")
                else:
                    directives.append(_directive(name, value))
                    seen.append(value)
        yield "## What `batch_env` returns" if group is RETURNED else f"## {module}"
        if repeated:
            yield f"It also has {', '.join(repeated)}, described above."
        yield "```{eval-rst}\n" + "\n\n".join(directives) + "\n```"


def _imported(module: str, name: str) -> object:
    try:
        return getattr(import_module(module), name)
    except ImportError:  # it needs a library that autodoc mocks
        return name


def _directive(name: str, value: object) -> str:
    """The names load lazily, so each is described by itself and not with its module."""
    if inspect.ismodule(value):
        return f".. rubric:: {name}\n\n.. automodule:: {value.__name__}\n   :members:"
    if name[0].isupper():
        return f".. autoclass:: {name}\n   :members:"
    return f".. autofunction:: {name}"


def escaped(text: str) -> str:
    """Plain text as reStructuredText, in which * and | are markup and RUN@best is an address."""

    def escape(found: re.Match[str]) -> str:
        if found[1]:
            return found[1] + (found[2] and rf"\ {found[2]}")
        return f"\\{found[0]}"

    return _CODE_OR_MARKUP.sub(escape, text)


def field_lines(kind: type) -> Iterator[str]:
    """A list of the fields that autodoc would leave out."""
    if issubclass(kind, Settings):
        for field in dataclasses.fields(kind):
            if field.name in kind.__annotations__:
                yield f"- `{field.name}={field.default!r}`: {kind.docs()[field.name]}"
    elif dataclasses.is_dataclass(kind) or issubclass(kind, tuple):
        source = textwrap.dedent(inspect.getsource(kind))
        (definition,) = ast.parse(source).body
        for node, after in pairwise([*definition.body, None]):
            if isinstance(node, ast.AnnAssign):
                comment = source.splitlines()[node.end_lineno - 1].partition("  # ")[2]
                if issubclass(kind, tuple) and isinstance(after, ast.Expr):  # autodoc skips these
                    comment = " ".join(after.value.value.split())
                if comment:
                    yield f"- `{ast.unparse(node.target)}`: {comment}"


def _fill_page(_: Any, page: str, source: list[str]) -> None:
    if page == "docs/api":
        source[0] += "\n" + "\n\n".join(sections())


def _convert(_: Any, what: str, name: str, value: Any, __: Any, lines: list[str]) -> None:
    fields = list(field_lines(value)) if isinstance(value, type) and what == "class" else []
    text = escaped("\n".join([*lines, "", *fields, ""]))
    # Napoleon would take an attribute's words before a colon for its type.
    is_attribute = what in ("attribute", "data", "property")
    lines[:] = text.split("\n") if is_attribute else GoogleDocstring(text, Config()).lines()


def _signature(_: Any, what: str, name: str, value: Any, *__: Any) -> tuple[str, None] | None:
    """`Settings.__new__` takes any keywords, so as to refuse a misspelt one by name."""
    if isinstance(value, type) and issubclass(value, Settings):
        fields = (f"{field.name}={field.default!r}" for field in dataclasses.fields(value))
        return f"(*, {', '.join(fields)})", None
    return None


def _is_skipped(_: Any, what: str, name: str, value: Any, *__: Any) -> bool | None:
    """A named tuple gives each field a docstring that says nothing."""
    return str(getattr(value, "__doc__", "")).startswith("Alias for field number") or None


def setup(app: Any) -> None:
    app.connect("source-read", _fill_page)
    app.connect("autodoc-process-docstring", _convert)
    app.connect("autodoc-process-signature", _signature)
    app.connect("autodoc-skip-member", _is_skipped)
