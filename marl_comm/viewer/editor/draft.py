"""A level that is being edited: its history, its file, and the copy that outlives a crash."""

import copy
import itertools
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import tomli_w

from marl_comm.core.support.claims import claimed
from marl_comm.core.support.errors import whole_number
from marl_comm.core.support.files import write_atomically, write_bytes
from marl_comm.core.support.text import decode_text
from marl_comm.envs.geo.levels.files import expanded, load_level, read_levels
from marl_comm.envs.geo.levels.toml_format import FORMAT, level_parts
from marl_comm.envs.geo.levels.toml_writer import levels_as_toml
from marl_comm.viewer.editor.patching import patched, tables_of

_NEW = f"""format = {FORMAT}
time_limit = 60 # seconds
circle = {{ x = 200, y = 720 }}
square = {{ x = 400, y = 710 }}
"""


class Draft:
    """`level` is the table as it stands. Change it, and then `commit`."""

    def __init__(self, path: Path | str, index: int = 1) -> None:
        self.path, self.index = expanded(path), whole_number("--index", index, 1)
        self.notice = ""
        """What the user should know of the last thing that was done."""
        self._source: bytes | None = None  # the file as it was last seen; None if it is yet to be
        self._text = self._read()
        self._saved = tables_of(self._text)[self.index - 1]
        try:
            level_parts(self._saved, "")
        except ValueError as error:
            raise ValueError(f"{path}, level {index}: {error}") from None
        self.level, self._history, self._place = copy.deepcopy(self._saved), [self._saved], 0
        self._recover()

    @property
    def unsaved(self) -> bool:
        return self.level != self._saved

    @property
    def backup(self) -> Path:
        """A level file with the unsaved work. Its name keeps it out of a folder's levels."""
        return self.path.with_name(f".{self.path.name}.{self.index}.unsaved")

    def as_toml(self) -> str:
        """A file of this level alone."""
        return tomli_w.dumps({"format": FORMAT} | self.level)

    def commit(self) -> None:
        """Make the changes so far one step of the history."""
        if self.level != self._history[self._place]:
            self._history[self._place + 1 :] = [copy.deepcopy(self.level)]
            self._place += 1
            self.back_up()

    def go(self, steps: int) -> None:
        """Undo with -1, redo with 1, or drop what is not yet committed with 0."""
        self._place = min(max(self._place + steps, 0), len(self._history) - 1)
        self.level = copy.deepcopy(self._history[self._place])
        self.back_up()

    def back_up(self) -> bool:
        """Returns whether nothing would be lost now."""
        if not self.unsaved:
            self.discard_backup()
            return True
        try:
            write_bytes(self.backup, self.as_toml().encode())
        except OSError as error:
            self.notice = f"No backup is kept: {_cause(error)}."
            return False
        return True

    def discard_backup(self) -> None:
        with suppress(OSError):
            self.backup.unlink()

    def save(self) -> bool:
        """Into the file, or beside it if that would lose a change. Returns whether it is saved."""
        backup, name = self.backup, self.path.name
        try:
            try:
                self._write(self.path, *self._merged())
                self.notice = f"Saved {self.path}."
            except ValueError as reason:
                with claimed(_names(self.path, self.path.stem)) as free:
                    self._write(free, self.as_toml(), 1, None)
                self.notice = f"Saved as {self.path}, and left {name} alone, since {reason}."
        except OSError as error:
            self.notice = f"Not saved: {_cause(error)}. The file is as it was; fix that, and save."
            return False
        with suppress(OSError):
            backup.unlink()
        return True

    def _read(self) -> str:
        if not self.path.exists() and self.index == 1:
            if self.path.suffix.lower() != ".toml":
                raise ValueError(f"there is no {self.path}; end a new level file's name in .toml")
            self.notice = f"A new level. Ctrl+S writes {self.path}."
            return _NEW
        if self.path.is_file() and self.index == 1 and not self.path.stat().st_size:
            self._source = b""
            return _NEW
        if self.index > (count := len(read_levels(self.path))):
            raise ValueError(f"{self.path} has no level {self.index}; choose from 1 to {count}")
        self._source = self.path.read_bytes()
        if not decode_text(self._source, "replace").lstrip().startswith("<"):
            return decode_text(self._source)
        text = levels_as_toml([load_level(self.path, self.index)])
        names = _names(self.path, f"{self.path.stem}-{self.index}")
        self.path, self.index = next(path for path in names if not path.exists()), 1
        self._source, self.notice = (
            None,
            f"An XML file is never changed. Ctrl+S writes {self.path}.",
        )
        return text

    def _recover(self) -> None:
        if not self.backup.exists():
            return
        try:
            [level] = tables_of(decode_text(self.backup.read_bytes()))
            level_parts(level, "")
        except (OSError, ValueError) as error:
            raise ValueError(f"{self.backup} holds unsaved work, but {error}; move it") from None
        self.level = level
        self.commit()
        if self.unsaved:
            self.notice = "Unsaved work is back. Ctrl+Z shows the level as the file has it."

    def _merged(self) -> tuple[str, int, bytes | None]:
        """The file as it is now, with this level; its index there; and the file's bytes."""
        now, text, index = None, self._text, self.index
        if self.path.exists():
            if not os.access(self.path, os.W_OK):
                raise ValueError("it is read-only")
            now = self.path.read_bytes()
        if now is not None and now != self._source:
            try:
                tables = tables_of(text := decode_text(now))
                if tables[index - 1 : index] != [self._saved]:
                    index = 1 + tables.index(self._saved)
            except (ValueError, TypeError, AttributeError):
                raise ValueError("another program has changed this level in it") from None
        return patched(text, index - 1, self.level), index, now

    def _write(self, path: Path, text: str, index: int, before: bytes | None) -> None:
        data = (text.replace("\n", "\r\n") if before and b"\r" in before else text).encode()

        def fill(partial: Path) -> None:
            partial.write_bytes(data)
            if before is not None:
                shutil.copymode(path, partial)

        write_atomically(path.resolve(), fill)  # through a link, and not over it
        self.path, self.index, self._source, self._text = path, index, data, text
        self._saved = tables_of(text)[index - 1]


def _names(beside: Path, stem: str) -> Iterator[Path]:
    names = itertools.chain([f"{stem}.toml"], (f"{stem}-{n}.toml" for n in itertools.count(2)))
    return map(beside.with_name, names)


def _cause(error: OSError) -> str:
    cause = error.__cause__ if isinstance(error.__cause__, OSError) else error
    return cause.strerror or str(cause)
