"""The compile cache, which must never run old code."""

import os
import subprocess
import sys
import types

import pytest

from marl_comm.core.jit.compiler import compile_entry
from marl_comm.core.jit.fingerprint import Fingerprint

HELPER = """
from numba.extending import register_jitable

GAIN = {gain}

@register_jitable
def amplify(x):
    return x {operator} GAIN
"""

MAIN = """
import logging, sys
from marl_comm.core.jit.compiler import compile_entry, rule
from helper import amplify

@rule
def middle(x):
    return amplify(x)

def entry(x):
    return middle(x)

logging.basicConfig(stream=sys.stdout, level=logging.INFO, format="%(message).9s")
print(compile_entry(entry, (0,), "the entry")(10))
"""

IMPORTS = """
import collections, enum, math, types, numba, numpy as np
from numba.extending import overload, register_jitable
from marl_comm.core.jit.compiler import rule
"""


@pytest.mark.slow
def test_the_cache_is_used_until_a_helper_changes_or_a_file_is_cut_short(tmp_path):
    (tmp_path / "main.py").write_text(MAIN)

    def run(gain, operator):
        (tmp_path / "helper.py").write_text(HELPER.format(gain=gain, operator=operator))
        variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        command = [sys.executable, "-B", tmp_path / "main.py"]
        return subprocess.check_output(command, env=variables, text=True).split()

    assert run(2, "*") == ["Compiling", "20"]
    assert run(3, "+") == ["Compiling", "13"]
    for file in tmp_path.rglob("*.nb?"):
        file.write_bytes(b"")
    assert run(3, "+") == ["Compiling", "13"]
    assert run(3, "+") == ["13"]


def defined(source):
    module = types.ModuleType("users_module")
    exec(compile(IMPORTS + source, "users_module.py", "exec"), vars(module))
    return module


@pytest.mark.parametrize(
    ("source", "old", "new"),
    [
        ("@register_jitable\ndef h(x): return x + {}", 1, 2),
        ("@register_jitable(fastmath={})\ndef h(x): return x", False, True),
        ("@numba.njit\ndef h(x): return x + {}", 1, 2),
        ("@numba.njit(error_model={!r})\ndef h(x): return x", "numpy", "python"),
        ("@numba.vectorize\ndef h(x): return x + {}", 1, 2),
        ("def h(x): pass\n@overload(h)\ndef _(x): return lambda x: x + {}", 1, 2),
        ("h = {}", "math.sin", "math.cos"),
        ("h = {}", "np.floor", "np.ceil"),
        ("h = {}", "np.int8", "np.int16"),
        ("h = {}", "numba.int8", "numba.int16"),
        ("h = np.dtype({!r})", "i1", "i2"),
        ("h = {}", "b'a'", "b'b'"),
        ("h = {}", "1j", "2j"),
        ("h = {}", "((1, 2), (3,))", "((1,), (2, 3))"),
        ("h = enum.Enum('E', 'A B').{}", "A", "B"),
        ("h = enum.Enum('E', dict(A={}))", 1, 2),
        ("h = collections.namedtuple('P', {!r})(1, 2)", "x y", "y x"),
        ("K = {}\n@rule\ndef h(x): return sum([K for _ in range(x)])", 1, 2),
        ("@rule\ndef h(x, *, k={}): return x + k", 1, 2),
        ("@rule\ndef h({0}, {1}): return {0} - {1}", "ab", "ba"),
        ("@rule\ndef f(): return 1\n@rule\ndef g(): return 2\nh = f, g, {}", "f", "g"),
        (
            "a, b = map(types.ModuleType, 'ab')\na.__file__ = b.__file__ = 'a.py'\n"
            "a.b, b.K = b, {}\n@rule\ndef h(): return a.b.K",
            1,
            2,
        ),
    ],
)
def test_every_kind_of_edit_changes_the_fingerprint(source, old, new):
    def digest(value):
        text = source.format(*value) if "{0}" in source else source.format(value)
        return Fingerprint(defined(f"{text}\ndef entry(x): return h(x)").entry).digest

    assert digest(old) == digest(old) != digest(new)


@pytest.mark.parametrize("decorator", ["rule", "numba.njit"])
def test_a_constant_that_changes_within_a_process_is_compiled_anew(decorator):
    notebook = defined(
        f"GAIN = 2\n@{decorator}\ndef inner(x): return x * GAIN\n"
        "@rule\ndef outer(x): return inner(x)\ndef entry(x): return outer(x)"
    )
    assert compile_entry(notebook.entry, (0,), "the entry")(10) == 20
    notebook.GAIN = 3
    assert compile_entry(notebook.entry, (0,), "the entry")(10) == 30
