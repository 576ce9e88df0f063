"""What a run needs from this machine's disk, packed for a node that cannot see it."""

import importlib.abc
import importlib.util
import pickle
import site
import sys
import sysconfig
from dataclasses import dataclass
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, Self

from ray import cloudpickle

import marl_comm
from marl_comm.baselines.config.environment import EnvConfig, is_foreign
from marl_comm.core.compiler import rule, rules_of
from marl_comm.envs.registry import BUILT_IN, register_task, task_class, task_ids


class _Module(NamedTuple):
    path: str  # on the machine that it came from, for tracebacks
    source: bytes
    is_package: bool


@dataclass(frozen=True)
class CodeBundle:
    """The user's level files, modules and registered tasks."""

    version: str
    files: dict[str, tuple[str, bytes]]  # for each option that names a file: its name and content
    modules: dict[str, _Module]
    tasks: bytes  # pickled, since they can be loaded only once the modules are there

    @classmethod
    def pack(cls, env: EnvConfig) -> Self:
        paths = {name: path for name, path in env.options.items() if isinstance(path, Path)}
        files = {name: (name + path.suffix, path.read_bytes()) for name, path in paths.items()}
        own = [task for task in env.tasks if task not in BUILT_IN]
        classes = {task: task_class(task) for task in own if not is_foreign(task)}
        # A script cannot be imported again, so its code travels by value and without decorators.
        rules = rules_of("__main__") if classes else []
        tasks = cloudpickle.dumps((classes, rules))
        return cls(marl_comm.__version__, files, _users_modules() if own else {}, tasks)

    def unpack(self, folder: Path) -> dict[str, Path]:
        """Register the tasks and write the files. Returns the options that name those files."""
        if self.version != marl_comm.__version__:
            raise ValueError(
                f"a node has marl-comm {marl_comm.__version__}, and the run {self.version}; "
                "install the same on every node"
            )
        _FINDER.modules |= self.modules
        if _FINDER not in sys.meta_path:
            sys.meta_path.append(_FINDER)  # last, so that whatever is installed comes first
        classes, rules = pickle.loads(self.tasks)
        for function in rules:
            rule(function)
        for task_id in classes.keys() - task_ids():
            register_task(task_id, classes[task_id])
        for name, content in self.files.values():
            (folder / name).write_bytes(content)
        return {option: folder / name for option, (name, _) in self.files.items()}


def _users_modules() -> dict[str, _Module]:
    """The Python files that have been imported from outside the installed packages."""
    installed = [sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()]
    modules = {}
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__")
        if name.partition(".")[0] in ("marl_comm", "__main__") or not isinstance(file, str):
            continue
        path = Path(file)
        if path.suffix == ".py" and path.is_file() and not any(map(path.is_relative_to, installed)):
            modules[name] = _Module(file, path.read_bytes(), path.name == "__init__.py")
            while name := name.rpartition(".")[0]:  # a folder needs no __init__.py
                modules.setdefault(name, _Module(name, b"", True))
    return modules


class _Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Imports modules from memory."""

    def __init__(self) -> None:
        self.modules: dict[str, _Module] = {}

    def find_spec(self, name: str, *_: Any, **__: Any) -> ModuleSpec | None:
        if name not in self.modules:
            return None
        return importlib.util.spec_from_loader(name, self, is_package=self.modules[name].is_package)

    def exec_module(self, module: ModuleType) -> None:
        module.__file__, source, _ = self.modules[module.__name__]
        exec(compile(source, module.__file__, "exec", dont_inherit=True), vars(module))


_FINDER = _Finder()
