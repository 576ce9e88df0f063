"""The private parts of Numba that the package uses are still there, and do what they did."""

import numba
import pytest
from numba.extending import intrinsic

from marl_comm.core.jit import numba_private
from marl_comm.core.jit.compiler import rule


@pytest.mark.parametrize(
    ("owner", "name"), numba_private.PRIVATE_NAMES, ids=lambda x: x if type(x) is str else ""
)
def test_numba_still_has_the_private_part(owner, name):
    assert hasattr(owner, name), "see core/jit/numba_private.py"


@pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")
@pytest.mark.parametrize("decorate", [numba.njit, intrinsic, numba.vectorize])
def test_a_decorator_still_keeps_its_function_where_we_look(decorate):
    assert numba_private.wrapped_by(decorate(lambda x: x))


def test_a_rules_overload_is_still_found_and_can_be_forgotten():
    @rule
    def double(x):
        return 2 * x

    [(_, options)] = numba_private.overloads_of(double)
    assert options.items() >= numba_private.WITH_RUNTIME.items()
    numba_private.forget_overloads(double)
