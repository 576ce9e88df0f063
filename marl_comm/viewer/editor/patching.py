"""Changing one level in a TOML file's text, and leaving the rest as its author wrote it."""

import difflib
import json
import re
import tomllib
from collections import Counter
from typing import Any

import tomlkit
from tomlkit.items import AoT, Table

Values = dict[str, Any]  # a level's table, as plain values

_HEADER = r"[ \t]*\[\[?[ \t]*[A-Za-z\"'][^\n]*"
_LINES_AND_HEADER = re.compile(rf"^((?:[ \t]*(?:#[^\n]*)?\n)*)({_HEADER})$", re.MULTILINE)
_COMMENT = re.compile(r"^[ \t]*(#[^\n]*)", re.MULTILINE)
_TAG = "\N{OBJECT REPLACEMENT CHARACTER}"
_TAGGED_HEADER = re.compile(rf"^([^\n]*) #{_TAG}(\d+)$", re.MULTILINE)


def tables_of(text: str) -> list[Values]:
    """Each level's table, without the file's own `format`."""
    document = tomllib.loads(text)
    document.pop("format", None)
    return document.get("levels", [document])


def patched(text: str, index: int, level: Values) -> str:
    """The text with `level` in place of that at `index`, from 0. Every line of comment stays."""
    tagged, comments = _without_leading_comments(text if text.endswith("\n") else text + "\n")
    document, wanted = tomlkit.parse(tagged), tables_of(text)
    _patch_table(document["levels"][index] if "levels" in document else document, level)
    result = _with_leading_comments(tomlkit.dumps(document), comments)
    # Those within something that was deleted go to the end.
    lost = Counter(_COMMENT.findall(text)) - Counter(_COMMENT.findall(result))
    result += "".join(f"{comment}\n" for comment in lost.elements())
    wanted[index] = level
    if list(map(_filled, tables_of(result))) != list(map(_filled, wanted)):
        raise ValueError("its layout cannot be kept")
    return result


def _filled(level: Values) -> Values:
    return {key: value for key, value in level.items() if value != []}


def _without_leading_comments(text: str) -> tuple[str, list[str]]:
    """tomlkit gives the lines above a header to the table before, and would delete them with it.

    So they are set aside, and each header is tagged with their number.
    """
    comments: list[str] = []

    def tag(found: re.Match[str]) -> str:
        comments.append(found[1])
        return f"{found[2]} #{_TAG}{len(comments) - 1}"

    return _LINES_AND_HEADER.sub(tag, text), comments


def _with_leading_comments(text: str, comments: list[str]) -> str:
    """Those of a table that is gone go above the next."""
    kept = {int(found[2]) for found in _TAGGED_HEADER.finditer(text)}
    carried = ""
    for number, lines in enumerate(comments):
        if number in kept:
            comments[number], carried = carried + lines, ""
        elif lines.strip():
            carried += lines
    return _TAGGED_HEADER.sub(lambda found: comments[int(found[2])] + found[1], text) + carried


def _patch_table(table: Any, wanted: Values) -> None:
    for key in [key for key in table if key not in wanted and key != "format"]:
        del table[key]
    for key, value in wanted.items():
        if key not in table:
            if value != []:
                table[key] = _item(value)
        elif table[key] == value:
            continue
        elif isinstance(value, dict):
            _patch_table(table[key], value)
        elif _holds_tables(value):
            _patch_array(table[key], value)
        elif value == [] and isinstance(table[key], AoT):
            del table[key]
        else:
            table[key] = value


def _patch_array(array: Any, wanted: list[Values]) -> None:
    old, new = ([json.dumps(t, sort_keys=True) for t in each] for each in (array.unwrap(), wanted))
    changes = difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    for _, first, stop, new_first, new_stop in reversed(changes):
        paired = min(stop - first, new_stop - new_first)
        for offset in range(paired):
            _patch_table(array[first + offset], wanted[new_first + offset])
        for at in reversed(range(first + paired, stop)):
            del array[at]
        for at, values in enumerate(wanted[new_first + paired : new_stop], first + paired):
            array.insert(at, _table(values) if isinstance(array, AoT) else _item(values))


def _holds_tables(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, dict) for item in value)


def _table(values: Values) -> Table:
    table = tomlkit.table()
    table.trivia.indent = "\n"
    table.update({key: _item(value) for key, value in values.items()})
    return table


def _item(value: Any) -> Any:
    """Inline, since that fits in any table, wherever it stands in the file."""
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({key: _item(own) for key, own in value.items()})
        return table
    if _holds_tables(value):
        array = tomlkit.array()
        array.extend(map(_item, value))
        return array.multiline(True)
    return value
