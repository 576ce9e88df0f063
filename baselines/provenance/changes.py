"""Stopping where a stored result is of other code, or of another registration, than today's."""

import json
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from marl_comm.baselines.config.catalog import baseline, baselines, catalog_entries
from marl_comm.baselines.config.draft import USERS
from marl_comm.baselines.config.plan import Plan
from marl_comm.baselines.provenance.reach import Digests, reached_code
from marl_comm.core.support.wording import keyword, switch

ACCEPT = "accept_code_change"

_first_read: dict[Path, tuple[object, bytes]] = {}  # with what loaded the module at that time


class UserCode:
    """The user's files as they are at one moment, so that all runs of a command store the same.

    With `accept`, a change is no refusal. With `in_memory`, a file counts as this process first
    saw it, since an edit does not reach a module that has been imported.
    """

    def __init__(self, accept: bool = False, in_memory: bool = False) -> None:
        if not isinstance(accept, bool):
            raise TypeError(f"{ACCEPT} must be true or false, not {accept!r}")
        self.accept, self._in_memory = accept, in_memory
        self._sources: dict[Path, bytes] = {}
        self._digests: dict[Any, Digests] = {}

    def of(self, plan: Plan) -> Digests:
        """The digests of the code that this run reaches."""
        key = plan.env.task, type(plan.config), frozenset(plan.trained_partners())
        if key not in self._digests:
            self._digests[key] = reached_code(plan, self._read)
        return self._digests[key]

    def check(self, stored: Digests | None, plan: Plan, holder: str) -> list[str]:
        """What has changed since `holder` stored its digests, if that is accepted."""
        changed = changed_code(stored, self.of(plan))
        if changed and not self.accept:
            raise ValueError(
                f"{spell_changed(changed)} changed since {holder} began, so its results are of "
                f"other code; use another {keyword('out')}, or pass {switch(ACCEPT)} to go on"
            )
        return changed

    def _read(self, path: Path, module: ModuleType | None) -> bytes:
        if path not in self._sources:
            source = path.read_bytes()
            if loader := getattr(module, "__loader__", None):  # a reload brings a new one
                if _first_read.get(path, (None,))[0] is not loader:
                    _first_read[path] = loader, source
                # Other processes import a module anew, but get a script's code from this one.
                if self._in_memory or getattr(module, "__name__", "") == "__main__":
                    source = _first_read[path][1]
            self._sources[path] = source
        return self._sources[path]


def changed_code(stored: Digests | None, now: Digests) -> list[str]:
    """A file that was only renamed is the same. Nothing can be told of a run with no digests."""
    return [] if stored is None else [name for name in now if now[name] not in stored.values()]


def spell_changed(names: list[str]) -> str:
    """Such as "mine.py and 2 more have"."""
    more = f" and {len(names) - 3} more" * (len(names) > 3)
    return f"{', '.join(names[:3])}{more} {'has' if len(names) == 1 else 'have'}"


def registration(plan: Plan) -> dict[str, Any] | None:
    """What `register_baseline` has decided of a run, as JSON. None for a built-in baseline."""
    if plan.algo in catalog_entries() or plan.algo not in baselines():
        return None
    entry, rounds = baseline(plan.algo), plan.env.channel.rounds > 0
    values = {name: entry.settings[name] for name in entry.defines if name in entry.settings}
    values |= {"update": entry.update} | entry.fixed | (entry.with_rounds if rounds else {})
    shape = entry.channel if isinstance(entry.channel, dict) else {}
    values |= {f"channel.{name}": value for name, value in (shape | entry.asks).items()}
    values |= {"channel": "off"} if entry.channel == "off" else {}
    kept = {name: value for name, value in values.items() if plan.sources.get(name) not in USERS}
    return json.loads(json.dumps(kept, default=str))


def check_registration(stored: Mapping[str, Any] | None, plan: Plan, holder: str) -> None:
    """Refuse to go on under a baseline's name, if that now stands for other settings."""
    if stored is None or (now := registration(plan)) is None:
        return
    for name in {**stored, **now}:
        if (name in stored, stored.get(name)) != (name in now, now.get(name)):
            had, has = (f"{name} = {x[name]}" if name in x else f"no {name}" for x in (stored, now))
            raise ValueError(
                f"{plan.algo} is now registered with {has}, and {holder} began with {had}; "
                f"register it as it was, or use another {keyword('out')}"
            )
