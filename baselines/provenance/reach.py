"""From the parts and the environment of a run to the user's code that they lean on."""

import site
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial
from importlib.machinery import PathFinder
from importlib.util import resolve_name
from pathlib import Path
from types import FunctionType, MethodType, ModuleType
from typing import Any

import gymnasium
import pettingzoo

from marl_comm.adapters.foreign.loading import load_factory
from marl_comm.adapters.foreign.names import gymnasium_id, pettingzoo_kind
from marl_comm.baselines.config.compose import chosen_parts
from marl_comm.baselines.config.plan import Plan
from marl_comm.baselines.config.registry import is_built_in
from marl_comm.baselines.provenance import live
from marl_comm.baselines.provenance.syntax import Import, digest_of, summarise
from marl_comm.envs.registry import task_class

Digests = dict[str, str]  # by file, or by function or class where there is no file
Read = Callable[[Path, ModuleType | None], bytes]

_FRAMEWORKS = ("gymnasium", "pettingzoo")  # of these, only an environment's own file counts


def is_installed(path: Path) -> bool:
    """Whether this file is Python's own, or of an installed package."""
    return "site-packages" in path.parts or any(map(path.is_relative_to, _installed()))


def reached_code(plan: Plan, read: Read) -> Digests:
    """The digests of all that the run reaches. Imports its environment, and nothing else."""
    reach, named = _Reach(read), dict[str, Any]()
    for config in (plan.config, *(team.plan.config for team in plan.trained_partners())):
        named |= {f"the {r.kind} {name}": part for r, name, part in chosen_parts(config)}
    if not plan.env.trust_name:
        named |= {f"the task {task}": task_class(task) for task in plan.env.tasks}
    named = {label: kind for label, kind in named.items() if not is_built_in(kind)}
    for root in [*named.values(), *(_makers(plan.env.task) if plan.env.trust_name else ())]:
        reach.meet(root, is_root=True)
    # One name may be given to another class of the same file.
    classes = {label: digest_of(f"{label} {kind.__qualname__}") for label, kind in named.items()}
    return reach.digests() | classes


def _makers(task: str) -> Iterator[Any]:
    """An environment's function, the module that was named, and what a registry has for its id."""
    factory = load_factory(task)
    module, _, name = task.rpartition(":")
    yield (isinstance(factory, partial) and _entry_point(gymnasium_id(name) or name)) or factory
    if module.endswith(".py"):
        place = Path(module).resolve()
        yield from (one for one in list(sys.modules.values()) if _file(one, module) == place)
    elif module != "__main__":
        yield sys.modules.get(module)


def _entry_point(name: str) -> Any:
    """What Gymnasium or PettingZoo makes this id with, if either knows it."""
    kind = pettingzoo_kind(name)
    registry = getattr(pettingzoo, f"{kind}_registry") if kind else gymnasium.registry
    entry = getattr(registry.get(name), "entry_point", None)
    return Import(entry.partition(":")[0]) if isinstance(entry, str) else entry


class _Reach:
    def __init__(self, read: Read) -> None:
        self._read = read
        self._files: dict[Path, tuple[str, bytes]] = {}  # with its module's name, and its source
        self._packages: set[str] = set()  # installed ones that a part or the environment is of
        self._shared: set[str] = set()  # names that one file takes from another
        self._seen: dict[int, Any] = {}
        self._live: list[Any] = []

    def meet(self, thing: Any, is_root: bool = False) -> None:
        """Follow anything to its code. A root counts even where it is installed."""
        if thing is None or (id(thing) in self._seen and not is_root):
            return
        self._seen[id(thing)], is_root = thing, is_root or _is_environment(thing)
        if isinstance(thing, str):  # as in gymnasium.make("Mine-v0")
            self.meet(_entry_point(thing.rpartition(":")[2]), is_root=True)
        elif isinstance(thing, Import):
            self._add(thing.module, is_root)
        elif isinstance(thing, ModuleType):
            self._add(thing.__name__, is_root, thing)
        elif isinstance(thing, partial):
            self.meet(thing.func, is_root)
            for argument in (*thing.args, *thing.keywords.values()):
                self.meet(argument)
        elif isinstance(thing, MethodType):
            self.meet(thing.__self__, is_root)
        elif isinstance(thing, FunctionType | type):
            self._meet_code(thing, is_root)
        else:
            self.meet(type(thing), is_root)
            self.meet(getattr(thing, "__dict__", {}).get("__wrapped__"), is_root)

    def digests(self) -> Digests:
        codes = (code for thing in self._live for code in live.code_within(thing))
        state = {name for code in codes for name in live.changed_by(code)}
        found = {}
        for path, (name, source) in self._files.items():
            depth = name.count(".") + 1 + (path.stem == "__init__")
            label = "/".join(path.parts[-depth:])
            label = path.as_posix() if label in found else label
            found[label] = summarise(source, frozenset(self._shared)).digest
        for thing in self._live:
            label = f"{thing.__qualname__} in {thing.__module__}"
            found[label] = digest_of(found.get(label, "") + live.spelt(thing, state, self.meet))
        return found

    def _meet_code(self, thing: Any, is_root: bool) -> None:
        name = str(thing.__module__)
        module = sys.modules.get(name)
        ours = name.partition(".")[0] in ("marl_comm", *sys.stdlib_module_names)
        path = _file(module)
        # A lambda's name as a task holds its code, and its file is that of the call of `train`.
        if thing.__name__ == "<lambda>" and is_root:
            live.spelt(thing, set(), self.meet)
        elif path is None and not ours and not hasattr(module, "__path__"):
            if (
                module is None or module.__spec__ is None or name == "__main__"
            ) and thing not in self._live:
                self._live.append(thing)
                live.spelt(thing, set(), self.meet)
        else:
            held = [_held(cell) for cell in getattr(thing, "__closure__", None) or ()]
            wraps = [value for value in held if isinstance(value, FunctionType | type)]
            self._add(name, is_root and not wraps, module)
            for inner in wraps:  # as PettingZoo's parallel_env does
                self.meet(inner, is_root)
            for base in getattr(thing, "__bases__", ()):
                self.meet(base)

    def _add(self, name: str, is_root: bool = False, module: ModuleType | None = None) -> None:
        package, module = name.partition(".")[0], module or sys.modules.get(name)
        if package == "marl_comm" or (path := _file(module) if module else _found(name)) is None:
            return
        if is_installed(path) and package not in self._packages:
            if not is_root or package in sys.stdlib_module_names:
                return
            self._packages |= {package} - {*_FRAMEWORKS}
        if path in self._files:
            return
        self._files[path] = name, (source := self._read(path, module))
        summary = summarise(source)
        within = name if path.stem == "__init__" else name.rpartition(".")[0]
        for one in summary.imports:
            with suppress(ImportError):  # a relative import that leads nowhere
                self._follow(resolve_name("." * one.level + one.module, within), one.names)
        for text in () if is_installed(path) else summary.texts:
            self.meet(text)
        for used in sorted(summary.reads & vars(module).keys()) if module else ():
            if isinstance(value := getattr(module, used), ModuleType | FunctionType | type):
                self.meet(value)  # which may have come by other means than an import

    def _follow(self, name: str, members: tuple[str, ...]) -> None:
        steps = name.split(".")
        for count in range(len(steps) if members else 1, len(steps) + 1):
            self._add(".".join(steps[:count]))
        for member in members:
            self._add(f"{name}.{member}")
        if _file(sys.modules.get(name)) in self._files:
            whole = vars(sys.modules[name]) if members in ((), ("*",)) else members
            self._shared |= set(whole)


def _is_environment(thing: Any) -> bool:
    """Whether it is an environment's class or module, which a user's function may only wrap."""
    if isinstance(thing, ModuleType):
        return "parallel_env" in vars(thing) or "raw_env" in vars(thing)
    kinds = gymnasium.Env, pettingzoo.ParallelEnv, pettingzoo.AECEnv
    is_class = isinstance(thing, type) and issubclass(thing, kinds)
    return is_class and thing.__module__.partition(".")[0] not in _FRAMEWORKS


@cache
def _installed() -> list[str]:
    return [sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages()]


def _file(module: Any, ending: str = "") -> Path | None:
    file = getattr(module, "__dict__", {}).get("__file__")
    if isinstance(file, str) and file.endswith(Path(ending).name) and Path(file).is_file():
        return Path(file).resolve()
    return None


def _found(name: str) -> Path | None:
    """Where a module lies that has not been imported, such as one that a function imports."""
    places, spec = None, None
    for step in name.split("."):
        if not step or not (spec := PathFinder.find_spec(step, places)):
            return None
        places = list(spec.submodule_search_locations or ())
    return Path(spec.origin).resolve() if spec and spec.origin else None


def _held(cell: Any) -> Any:
    with suppress(ValueError):  # not yet assigned
        return cell.cell_contents
