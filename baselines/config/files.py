"""Reading the files that users name: their TOML settings, and those of task options."""

import hashlib
import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

from marl_comm.core.support.text import decode_text

FORMAT = 1
_MAX_BYTES = 2**20


def read_toml(path: Path | str) -> dict[str, Any]:
    """The file's tables, less its optional `format` key."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    if path.stat().st_size > _MAX_BYTES:
        raise ValueError(f"{path} is over 1 MiB, which no file of settings needs")
    try:
        text = decode_text(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    try:
        table = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{path} is not valid TOML: {error}{_culprit(text, error)}") from None
    version = table.pop("format", FORMAT)
    if type(version) is not int or version < 1:
        raise ValueError(f"{path} has format {version!r}; write format = {FORMAT}")
    if version > FORMAT:
        raise ValueError(
            f"{path} has format {version!r}, and this marl-comm reads {FORMAT}; upgrade marl-comm"
        )
    return table


def _culprit(text: str, error: tomllib.TOMLDecodeError) -> str:
    """The line at fault, escaped so that curly quotes and no-break spaces show."""
    if not (found := re.search(r"at line (\d+)", str(error))):
        return ""
    line = text.split("\n")[int(found[1]) - 1]
    return f", in {line[:80]!a}"


def files_at(path: Path, wanted: Callable[[Path], bool] = Path.is_file) -> list[Path]:
    """The file that an option names or, for a folder, the wanted ones that lie directly in it."""
    if not path.is_dir():
        return [path]
    return sorted(file for file in path.glob("[!.]*") if file.is_file() and wanted(file))


def content_digest(path: Path, wanted: Callable[[Path], bool] = Path.is_file) -> str:
    """The SHA-256 of a file, or of the names and contents of a folder's wanted files."""
    if not path.is_dir():
        return hashlib.sha256(path.read_bytes()).hexdigest()
    listing = [(file.name, content_digest(file)) for file in files_at(path, wanted)]
    return hashlib.sha256(repr(listing).encode()).hexdigest()
