"""What a Python file does, apart from its layout, its docstrings and the lines that start runs."""

import ast
import functools
import hashlib
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

# What these calls ask for is stored with each run, and compared value by value.
_DRIVERS = {"train", "run_sweep", "tune", "benchmark", "plan_run", "register_baseline"}
_DRIVERS |= {"load_policy", "results_table", "check_baseline", "plot"}
_HARMLESS = {"range", "list", "tuple", "dict", "sorted", "int", "float", "str", "Path", "Channel"}
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_BLOCKS = (ast.If, ast.For, ast.While, ast.With)
_LAYOUT = ("ctx", "kind", "type_comment", "type_ignores")


class Import(NamedTuple):
    """`from ..module import names`, or a plain import if there are no names."""

    module: str
    names: tuple[str, ...] = ()
    level: int = 0


class Summary(NamedTuple):
    """Of one file."""

    digest: str
    imports: tuple[Import, ...] = ()
    reads: frozenset[str] = frozenset()  # every name that it reads
    texts: tuple[str, ...] = ()  # its strings, of which some may name an environment


def digest_of(text: str | bytes) -> str:
    """Short enough to read, and long enough never to meet another by chance."""
    data = text if isinstance(text, bytes) else text.encode(errors="backslashreplace")
    return hashlib.sha256(data).hexdigest()[:16]


@functools.lru_cache(maxsize=1024)
def summarise(source: bytes, shared: frozenset[str] = frozenset()) -> Summary:
    """The same under every Python. Other files may read the `shared` names, so those count."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (SyntaxError, ValueError):  # a compiled extension, or a file in mid-edit
        return Summary(digest_of(source))
    for node in ast.walk(tree):
        for field in ("body", "orelse", "finalbody"):
            if isinstance(body := getattr(node, field, None), list):
                body[:] = [line for line in body if not _does_nothing(line)]
    _Driving(tree, shared).strip(tree)
    constants = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
    texts = tuple(value for value in constants if isinstance(value, str))
    return Summary(digest_of(_spelt(tree)), tuple(_imports(tree)), frozenset(_names(tree)), texts)


class _Driving:
    """Takes out the calls that start runs, with what only feeds them or uses their results."""

    def __init__(self, tree: ast.Module, shared: frozenset[str]) -> None:
        self._shared, self._functions, self._modules = shared, set[str](), set[str]()
        for node in ast.walk(tree):
            for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
                if (getattr(node, "module", None) or alias.name).split(".")[0] == "marl_comm":
                    is_driver = alias.name in _DRIVERS
                    (self._functions if is_driver else self._modules).add(_bound(alias))

    def strip(self, scope: Any) -> set[str]:
        """Returns the names that were read by what it took out of this scope."""
        fed, results = set[str](), set[str]()
        if not self._functions | self._modules:
            return fed
        for body, line in list(_lines(scope)):
            if isinstance(line, ast.FunctionDef) and line.body:
                fed |= self.strip(line)
                if not line.body:  # it did nothing but drive, so a call of it does no more
                    self._functions.add(line.name)
                    fed |= _names(line)
                    body.remove(line)
        while found := next(
            (pair for pair in _lines(scope) if self._goes(pair[1], scope, fed, results)), None
        ):
            body, line = found
            if not isinstance(line, _BLOCKS) and self._drives(line, results):
                results |= _names(line, ast.Store)
            fed |= _names(line)
            body.remove(line)
        return fed

    def _goes(self, line: ast.stmt, scope: ast.AST, fed: set[str], results: set[str]) -> bool:
        if isinstance(line, _BLOCKS):
            return bool(fed) and not line.body and not getattr(line, "orelse", None)
        if self._drives(line, results):
            return True
        if isinstance(line, ast.Expr):
            return bool(fed) and ast.unparse(line).startswith("print(")
        if isinstance(line, ast.Import | ast.ImportFrom):
            fed = fed | self._functions | self._modules
            line.names = [
                alias for alias in line.names if not self._idle({_bound(alias)}, scope, fed)
            ]
            return not line.names
        if isinstance(line, ast.Assign | ast.AnnAssign):
            targets = line.targets if isinstance(line, ast.Assign) else [line.target]
            plain = all(isinstance(target, ast.Name) for target in targets)
            harmless = all(getattr(call.func, "id", "") in _HARMLESS for call in _calls(line))
            return plain and harmless and self._idle(_names(line, ast.Store), scope, fed)
        return False

    def _idle(self, names: set[str], scope: ast.AST, fed: set[str]) -> bool:
        """Whether only driving read these."""
        if any(isinstance(node, ast.Global | ast.Nonlocal) for node in getattr(scope, "body", ())):
            return False
        return names <= fed and not names & (self._shared | _names(scope))

    def _drives(self, line: ast.stmt, results: set[str]) -> bool:
        if not isinstance(line, ast.Expr | ast.Assign | ast.AnnAssign | ast.Return):
            return False
        for call in _calls(line):
            root = called = call.func
            while isinstance(root, ast.Attribute):
                root = root.value
            name = getattr(root, "id", "")
            if (
                name in self._functions
                if root is called
                else (name in self._modules and getattr(called, "attr", "") in _DRIVERS)
            ):
                return True
        return isinstance(line, ast.Expr) and bool(_names(line) & results)


def _lines(scope: Any) -> Iterator[tuple[list[ast.stmt], ast.stmt]]:
    """Each statement of a scope, with the list that holds it."""
    for field in ("body", "orelse", "finalbody"):
        for line in (body := getattr(scope, field, [])):
            yield body, line
            if not isinstance(line, _SCOPES):
                yield from _lines(line)


def _does_nothing(line: ast.AST) -> bool:
    is_text = isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant)
    return is_text or isinstance(line, ast.Pass)


def _calls(node: ast.AST) -> Iterator[ast.Call]:
    return (inner for inner in ast.walk(node) if isinstance(inner, ast.Call))


def _names(node: ast.AST, use: type = ast.Load) -> set[str]:
    return {n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, use)}


def _bound(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _imports(tree: ast.AST) -> Iterator[Import]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (Import(alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield Import(node.module or "", tuple(alias.name for alias in node.names), node.level)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            texts = (getattr(argument, "value", None) for argument in node.args[:1])
            yield from (Import(text) for text in texts if isinstance(text, str))


def _spelt(node: Any) -> str:
    """`ast.dump`, less the empty fields, of which each Python has more."""
    if isinstance(node, list):
        return f"[{','.join(map(_spelt, node))}]"
    if not isinstance(node, ast.AST):
        return ascii(node)
    fields = [(n, v) for n, v in ast.iter_fields(node) if n not in _LAYOUT and v not in (None, [])]
    return f"{type(node).__name__}({','.join(f'{n}={_spelt(v)}' for n, v in fields)})"
