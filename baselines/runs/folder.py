"""A run folder, from which alone the team and its environment are rebuilt."""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from marl_comm.baselines.config.plan import Plan
from marl_comm.baselines.config.registry import UnregisteredError
from marl_comm.baselines.config.validate import check_as_asked
from marl_comm.baselines.provenance.changes import UserCode, registration
from marl_comm.baselines.provenance.reach import Digests
from marl_comm.baselines.runs.files import (
    check_format,
    load_state,
    locked,
    read_header,
    write_bytes,
)
from marl_comm.baselines.runs.logs import read_csv, write_growing
from marl_comm.baselines.runs.migrations import Record, upgrade_asked, whole_numbers
from marl_comm.baselines.runs.record import copies_of, run_ids, to_plan, to_record
from marl_comm.core.support.files import write_all
from marl_comm.core.support.text import decode_text
from marl_comm.core.support.wording import keyword, switch

_DAMAGE = (AttributeError, KeyError, TypeError, ValueError)


def run_name(plan: Plan, label: str = "") -> str:
    """The usual name of a run's folder: TASK-ALGO[-silent][-LABEL]-SEED."""
    task = re.sub(r"[^\w+]", "_", plan.env.task.replace("-v0", ""))
    silent = "" if plan.env.channel.on else "silent"
    return "-".join(filter(None, [task, plan.algo, silent, label, str(plan.seed)]))


class RunFolder:
    """The files of one run. Reading a folder imports nothing that it names."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path).expanduser()
        self.description = self.path / "run.json"
        self.policy = self.path / "policy.safetensors"
        self.best = self.path / "best.safetensors"
        self.checkpoint = self.path / "checkpoint.safetensors"
        self.metrics = self.path / "metrics.csv"
        self.events = self.path / "events.out.tfevents.0.marl-comm"
        self.curve = self.path / "curve.png"

    @property
    def holds_run(self) -> bool:
        """Whether a run has begun here."""
        return self.description.exists()

    @property
    def finished(self) -> bool:
        """Whether the run has trained to its end and written everything, as its policy says."""
        with suppress(OSError, *_DAMAGE):  # what is damaged is not finished
            header, record = read_header(self.policy, "policy"), self._record()
            steps = max([record["settings"]["steps"], *record.get("extended_to", ())])
            if "extended_to" in record:  # the policy may still be that of an earlier end
                return header.get("finished", False) and header["steps"] >= steps
            if header["format"] > 1:
                return header["finished"]
            # Format 1 wrote its checkpoint, policy, log and picture in turn, and shipped a score.
            with suppress(OSError, *_DAMAGE):
                if read_header(self.checkpoint, "checkpoint")["state"]["status"]["steps"] < steps:
                    return False
            if self.curve.exists() or (self.path / "score.json").exists():
                return True
            return any(row["steps"] >= steps for row in read_csv(self.metrics))
        return False

    @property
    def run_id(self) -> str:
        """A digest of the plan, which the run's other files carry too."""
        return run_ids(self._record())[0]

    def snapshot(self, steps: int) -> Path:
        """Where the team is kept as it was at these steps."""
        return self.path / "snapshots" / f"{steps}.safetensors"

    def snapshots(self) -> list[int]:
        """The steps at which a team has been kept."""
        stems = (path.stem for path in self.snapshot(0).parent.glob("*.safetensors"))
        return sorted(int(stem) for stem in stems if stem.isdecimal())

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Make the folder, keep other trainers out, and remove a killed one's temporary files."""
        with locked(self.path):
            for name in ("*.safetensors", self.metrics.name, self.curve.name, "events.out"):
                for folder in (self.path, self.snapshot(0).parent):
                    for file in folder.glob(f".{name}*.partial*"):
                        file.unlink(missing_ok=True)
            yield

    def begin(self, plan: Plan, *, overwrite: bool = False, code: UserCode | None = None) -> None:
        """Write the plan and copy its files in. Of what is there, removes only a run's files."""
        check_as_asked(plan)
        results = self._results()[::-1]
        found = [path for path in (self.description, *results) if path.exists()]
        if found and not self._has_runs_file():
            raise ValueError(
                f"the run would write {found[0]}, which is already there and is not a run's; "
                f"move it, or use another {keyword('out')}"
            )
        if found and not overwrite:
            raise ValueError(
                f"{self.path} already holds a run's {found[0].name}; pass {switch('resume')} to "
                f"go on with it, {switch('overwrite')} to replace it, or another {keyword('out')}"
            )
        record, copies = to_record(plan)
        record |= {"code": (code or UserCode()).of(plan), "registered": registration(plan)}
        old_copies = self._copies(less_found=True)
        paths = {name: self.path / name for name in copies}
        if theirs := [n for n, path in paths.items() if path.exists() and path not in old_copies]:
            record["found"] = theirs  # in place already, so perhaps the user's only copy
        for name, data in copies.items():
            self._refuse_to_replace(self.path / name, data, copies, old_copies)
        # The run that is replaced may be the one that this starts from, so nothing goes until the
        # copies are safe. The description then takes its place by a rename, which needs no room.
        staged = self.path / f".{self.description.name}.next"
        write_all({paths[name]: data for name, data in copies.items()} | {staged: _encoded(record)})
        for path in (*results, *set(old_copies) - set(paths.values())):
            path.unlink(missing_ok=True)
        staged.replace(self.description)

    def extend(self, steps: int) -> None:
        """Have a finished run go on to `steps` in all. Its team so far stays, as a snapshot."""
        record = self._record()
        record["extended_to"] = [*record.get("extended_to", ()), steps]  # not part of `run_id`
        kept = {self.snapshot(self.plan().config.steps): self.policy.read_bytes()}
        write_all(kept | {self.description: _encoded(record)})

    @property
    def code(self) -> Digests | None:
        """The digests of the user's code that it last went on with. Format 3 kept none."""
        record = self._record()
        with suppress(*_DAMAGE):
            return dict([record, *record.get("code_changes", ())][-1]["code"])
        return None

    @property
    def registered(self) -> dict[str, Any] | None:
        """What `register_baseline` decided of it, if the baseline is the user's."""
        return found if isinstance(found := self._record().get("registered"), dict) else None

    def note_code_change(self, changed: list[str], code: Digests) -> None:
        """Record that the user has accepted other code, and how far the run had come."""
        record, steps = self._record(), 0
        with suppress(OSError, *_DAMAGE):
            steps = read_header(self.policy, "policy")["steps"]
        change = {"steps": steps, "changed": changed, "code": code}
        record["code_changes"] = [*record.get("code_changes", ()), change]
        write_bytes(self.description, _encoded(record))

    def plan(self) -> Plan:
        """The plan that the run was begun with, and any steps that were added at its end."""
        record = self._record()
        try:
            return to_plan(record, self.path)
        except UnregisteredError as error:
            raise UnregisteredError(f"the run in {self.path} needs an {error}") from None
        except _DAMAGE as error:
            reason = f"run.json has no {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"the run in {self.path} is damaged: {reason}") from None

    def upgraded(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """Options that are asked of this run, as its plan has them today."""
        return upgrade_asked(self._record(), options)

    def load(self, path: Path, kind: str) -> Any:
        """The state in one of its files."""
        return load_state(path, kind, run_ids(self._record()))

    def load_checkpoint(self) -> dict[str, Any] | None:
        """The state to go on from, or None if the run has saved nothing yet."""
        if self.checkpoint.exists():
            return self.load(self.checkpoint, "checkpoint")
        if self.policy.exists():
            raise ValueError(
                f"{self.checkpoint} is missing, and starting again would lose the policy "
                f"beside it; restore it, or pass {switch('overwrite')}"
            )
        return None

    def read_inputs(self) -> dict[str, bytes]:
        """The files that `plan` needs, for `write_all`."""
        paths = (*self._copies(), self.description)
        return {path.relative_to(self.path).as_posix(): path.read_bytes() for path in paths}

    def read_changed(self, seen: dict[str, Any]) -> dict[str, bytes]:
        """The results that have changed since `seen`, which is brought up to date.

        They come in the order of writing, so a copy that is cut short can still be resumed.
        """
        changed = {}
        for path in self._results():
            if path.exists():
                name, stat = path.relative_to(self.path).as_posix(), path.stat()
                if seen.get(name) != (stamp := (stat.st_ino, stat.st_mtime_ns, stat.st_size)):
                    seen[name], changed[name] = stamp, path.read_bytes()
        return changed

    def write_all(self, files: Mapping[str, bytes]) -> None:
        """Take in files of another copy of this run."""
        for name, data in files.items():
            (write_growing if name == self.events.name else write_bytes)(self.path / name, data)

    def _results(self) -> list[Path]:
        """The policy is last, since it says whether the run is finished."""
        logs = (self.metrics, self.events, self.curve)
        return [
            *map(self.snapshot, self.snapshots()),
            self.checkpoint,
            self.best,
            *logs,
            self.policy,
        ]

    def _copies(self, less_found: bool = False) -> list[Path]:
        with suppress(*_DAMAGE):
            record = self._record()
            spared = record.get("found", []) if less_found else []
            return [self.path / name for name in copies_of(record) if name not in spared]
        return []

    def _has_runs_file(self) -> bool:
        """Whether any file here is surely a run's. Other programs use some of the same names."""
        for path, kind in ((self.policy, "policy"), (self.checkpoint, "checkpoint")):
            with suppress(OSError, *_DAMAGE):
                return bool(read_header(path, kind))
        with suppress(OSError, *_DAMAGE):
            return self._record().keys() >= {"task", "channel", "settings"}
        return False

    def _refuse_to_replace(
        self, path: Path, data: bytes, copies: Mapping[str, bytes], old: list[Path]
    ) -> None:
        """The same bytes may stay, as after a start that was cut short."""
        strangers = [path] if path.exists() and (path.is_dir() or path.read_bytes() != data) else []
        if path.parent.parent != self.path:  # a copied folder must hold nothing else
            ours = {self.path / name for name in copies}
            strangers += [file for file in path.parent.glob("[!.]*") if file not in ours]
        for stranger in set(strangers) - set(old):
            raise ValueError(
                f"the run would keep its own copy at {stranger}, which is already there and is "
                f"not a run's; move it, or use another {keyword('out')}"
            )

    def _record(self) -> Record:
        if not self.holds_run:
            raise ValueError(f"{self.path} is not a run folder: it has no run.json")
        try:
            record = json.loads(decode_text(self.description.read_bytes()))
        except ValueError as error:
            raise ValueError(f"{self.description} is cut short or is not JSON: {error}") from None
        version = record.get("format") if isinstance(record, dict) else None
        check_format(whole_numbers(version), self.description)
        return record


def _encoded(record: Record) -> bytes:
    return (json.dumps(record, indent=2) + "\n").encode()
