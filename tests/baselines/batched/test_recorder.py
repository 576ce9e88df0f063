"""A recording, mapped over runs, computes what the function does for each."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from marl_comm.baselines.batched.operations import TraceError
from marl_comm.baselines.batched.recorder import Recorder

pytestmark = pytest.mark.usefixtures("no_slow_loops")

VIEWS = [
    lambda x: x,
    lambda x: x.T,
    lambda x: x[1:],
    lambda x: x[:, ::2],
    lambda x: x.detach()[None][0],
    lambda x: x.split(3)[-1],
    lambda x: x.unbind(1)[-1].unsqueeze(0),
]
WRITES = [
    lambda view, number: view.mul_(number),
    lambda view, number: view.copy_(number),
    lambda view, number: view.zero_(),
    lambda view, number: view.add_(number.double()).tanh_(),
    lambda view, number: view.masked_fill_(view > number, 0.5),
]
STEPS = st.tuples(
    st.integers(0, 2), st.lists(st.sampled_from(VIEWS), max_size=2), st.sampled_from(WRITES)
)


def replayed(function, rows):
    """`function` is recorded on the first row, and run on all."""
    recorder, results = Recorder(torch.zeros(1)), {}
    with recorder.recording():
        recorder.pause("end", {"result": function(recorder.take("x", rows[0]))})
    run = recorder.program().batched(rows.device, lambda piece, _: piece)
    run({"x": rows}, lambda _, handed: results.update(handed))
    return results["result"]


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(steps=st.lists(STEPS, max_size=5))
def test_writes_through_any_views_are_followed(steps):
    def function(x):
        held = [x.clone(), torch.ones(4, 4), x.new_zeros(4, 4)]
        earlier = [one.T for one in held]  # views that the writes must reach
        for index, views, write in steps:
            view = held[index]
            for take in views:
                view = take(view)
            write(view, x.sum() + earlier[index - 1][1, 2])
        return torch.stack([x, *earlier])

    rows = torch.randn(3, 4, 4, generator=torch.Generator().manual_seed(0))
    assert_close(replayed(function, rows), torch.stack(list(map(function, rows))))


def test_a_tensor_that_changes_behind_the_states_back_is_refused():
    total = torch.zeros(2)
    with pytest.raises(TraceError, match="state_dict leaves out"):
        replayed(lambda x: total.add_(x), torch.ones(3, 2))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: torch.tensor([x[0], 1.0]),
        lambda x: torch.nn.functional.leaky_relu(x, x[0]),
        lambda x: x * math.exp(x[0]),
        lambda x: torch.from_numpy(np.asarray(x)),
    ],
)
def test_no_read_by_the_host_is_frozen_unnoticed(function):
    with pytest.raises(TraceError, match="reads a tensor"):
        replayed(function, torch.ones(3, 2))


def test_draws_by_chances_that_differ_between_runs_are_refused():
    with pytest.raises(TraceError, match="bernoulli"):
        replayed(torch.bernoulli, torch.rand(3, 2))
