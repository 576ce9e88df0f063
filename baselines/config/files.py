"""Reading the TOML files that users write."""

import codecs
import re
import tomllib
from pathlib import Path
from typing import Any

FORMAT = 1
_MAX_BYTES = 2**20


def read_toml(path: Path | str) -> dict[str, Any]:
    """The file's tables, less its optional `format` key. Takes UTF-8 and UTF-16."""
    path = Path(path)
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    if path.stat().st_size > _MAX_BYTES:
        raise ValueError(f"{path} is over 1 MiB, which no file of settings needs")
    data = path.read_bytes()
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
        text = text.replace("\r\n", "\n").replace("\r", "\n")
        table = tomllib.loads(text)
    except UnicodeDecodeError as error:
        raise ValueError(f"{path} is not UTF-8 at byte {error.start}; save it as UTF-8") from None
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
