"""Importing the modules that a user names, and remembering them for other processes."""

import sys
from importlib import import_module
from pathlib import Path

_imported: list[str] = []


def import_user_module(name: str) -> None:
    """Import a module by name, or a .py file by path."""
    path = Path(name).expanduser().resolve()
    is_file = path.suffix == ".py"
    if is_file and not path.is_file():
        raise ValueError(f"--import: there is no file {name}")
    sys.path.append(str(path.parent if is_file else Path.cwd()))
    try:
        module = import_module(path.stem if is_file else name)
    except ImportError as error:
        raise ValueError(f"--import {name} failed: {error}") from error
    if is_file and Path(getattr(module, "__file__", None) or "").resolve() != path:
        raise ValueError(f"--import {name}: another module is called {path.stem}; rename the file")
    _imported.append(module.__name__)


def user_imports() -> list[str]:
    """The modules that `import_user_module` has imported."""
    return [name for name in dict.fromkeys(_imported) if name in sys.modules]
