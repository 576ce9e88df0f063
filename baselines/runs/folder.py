"""A run folder, and `run.json`, from which alone the team and its environment are rebuilt."""

import hashlib
import json
import platform
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from importlib import metadata
from pathlib import Path
from typing import Any

import marl_comm
from marl_comm.baselines.config.environment import EnvConfig
from marl_comm.baselines.config.plan import Plan
from marl_comm.baselines.config.settings import CONFIGS
from marl_comm.baselines.runs.files import FORMAT, check_format, load_state, write_atomically
from marl_comm.core.channel import Channel

_PACKAGES = ("torch", "numpy", "numba", "gymnasium", "pettingzoo")
_IDENTITY = ("task", "options", "channel", "max_cycles", "algo", "seed", "settings")


def run_name(plan: Plan, label: str = "") -> str:
    """The usual name of a run's folder: TASK-ALGO[-silent][-LABEL]-SEED."""
    task = re.sub(r"[^\w+]", "_", plan.env.task.replace("-v0", ""))
    silent = "" if plan.env.channel.on else "silent"
    return "-".join(filter(None, [task, plan.algo, silent, label, str(plan.seed)]))


class RunFolder:
    """The files of one run. Reading a folder imports nothing that it names."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        self.description = self.path / "run.json"
        self.policy = self.path / "policy.safetensors"
        self.checkpoint = self.path / "checkpoint.safetensors"
        self.metrics = self.path / "metrics.csv"
        self.events = self.path / "events.out.tfevents.0.marl-comm"
        self.curve = self.path / "curve.png"  # written last, so it marks a finished run
        self._results = (self.checkpoint, self.policy, self.metrics, self.events, self.curve)
        self._copies = self.path / "files"
        self._lock = self.path / ".lock"

    @property
    def holds_run(self) -> bool:
        """Whether a run has begun here."""
        return self.description.exists()

    @property
    def finished(self) -> bool:
        """Whether the run has trained to its end and written everything."""
        return self.holds_run and self.policy.exists() and self.curve.exists()

    @property
    def run_id(self) -> str:
        """A digest of the plan, which the run's other files carry too."""
        record = self._record()
        text = json.dumps([record.get(name) for name in _IDENTITY], sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Make the folder, and keep other trainers out. The lock dies with its process."""
        import filelock

        if self.path.exists() and not self.path.is_dir():
            raise ValueError(f"{self.path} is a file; name a folder for the run")
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self._lock, timeout=0)
        try:
            lock.acquire()
        except filelock.Timeout:
            raise ValueError(
                f"another process is training in {self.path}; wait for it, or use another folder"
            ) from None
        try:
            yield
        finally:
            lock.release()

    def begin(self, plan: Plan, *, overwrite: bool = False) -> None:
        """Write the plan and copy its files in. Of what is there, removes only a run's files."""
        old = self._results[::-1]
        if not overwrite and (found := [p for p in (self.description, *old) if p.exists()]):
            raise ValueError(
                f"{self.path} already holds a run's {found[0].name}; pass --resume to go on with "
                "it, --overwrite to replace it, or another --out"
            )
        env = plan.env
        files = {n: value for n, value in env.options.items() if isinstance(value, Path)}
        copies = {
            name: {"file": f"files/{name}{path.suffix}", "sha256": _digest(path)}
            for name, path in files.items()
        }
        record = {
            "format": FORMAT,
            "task": env.task,
            "options": {**env.options, **copies},
            "channel": env.channel.as_dict(),
            "max_cycles": env.max_cycles,
            "algo": plan.algo,
            "seed": plan.seed,
            "settings": plan.config.as_dict(),
            "versions": {"marl-comm": marl_comm.__version__, "python": platform.python_version()}
            | {name: metadata.version(name) for name in _PACKAGES},
        }
        try:
            text = json.dumps(record, indent=2) + "\n"
        except TypeError as error:
            raise TypeError(f"a run can only store options that JSON can hold: {error}") from None
        for path in old:
            path.unlink(missing_ok=True)
        for name, path in files.items():
            self._copies.mkdir(exist_ok=True)
            write_atomically(self.path / copies[name]["file"], partial(shutil.copyfile, path))
        write_atomically(self.description, lambda path: path.write_text(text, "utf-8"))

    def plan(self) -> Plan:
        """The plan that the run was begun with."""
        record = self._record()
        try:
            options = {name: self._option(value) for name, value in record["options"].items()}
            channel, settings = Channel(**record["channel"]), record["settings"]
            env = EnvConfig(str(record["task"]), options, channel, record["max_cycles"])
            config = CONFIGS[settings["update"]](**settings)
            return Plan(env, str(record["algo"]), config, int(record["seed"]))
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            reason = f"run.json has no {error}" if isinstance(error, KeyError) else error
            raise ValueError(f"the run in {self.path} is damaged: {reason}") from None

    def load_checkpoint(self) -> dict[str, Any] | None:
        """The state to go on from, or None if the run has saved nothing yet."""
        if self.checkpoint.exists():
            return load_state(self.checkpoint, "checkpoint", self.run_id)
        if self.policy.exists():
            raise ValueError(
                f"{self.checkpoint} is missing, and starting again would lose the policy "
                "beside it; restore it, or pass --overwrite"
            )
        return None

    def read_changed(self, seen: dict[str, Any]) -> dict[str, bytes]:
        """The files that have changed since `seen`, which is brought up to date.

        They come in the order of writing, so a copy that is cut short can still be resumed.
        """
        changed = {}
        for path in (*sorted(self._copies.glob("[!.]*")), self.description, *self._results):
            if path.exists():
                name, stat = path.relative_to(self.path).as_posix(), path.stat()
                if seen.get(name) != (stamp := (stat.st_ino, stat.st_mtime_ns, stat.st_size)):
                    seen[name], changed[name] = stamp, path.read_bytes()
        return changed

    def write_all(self, files: Mapping[str, bytes]) -> None:
        """Take in what `read_changed` gave for another copy of this run."""
        for name, content in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(self.path / name, partial(Path.write_bytes, data=content))

    def _option(self, value: Any) -> Any:
        if isinstance(value, dict) and value.keys() == {"file", "sha256"}:
            path = self._copies / Path(value["file"]).name
            if not path.is_file() or _digest(path) != value["sha256"]:
                raise ValueError(f"{path} is missing or has changed; put the run's own back")
            return path
        return value

    def _record(self) -> dict[str, Any]:
        if not self.holds_run:
            raise ValueError(f"{self.path} is not a run folder: it has no run.json")
        try:
            record = json.loads(self.description.read_bytes())
        except ValueError as error:
            raise ValueError(f"{self.description} is cut short or is not JSON: {error}") from None
        check_format(record.get("format") if isinstance(record, dict) else None, self.description)
        return record


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
