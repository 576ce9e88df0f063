"""Each compiled path gives what plain torch gives, forward and backward."""

import functools

import numpy as np
import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from marl_comm import Channel
from marl_comm.baselines.algorithms.optimiser import orthogonalise
from marl_comm.baselines.algorithms.ppo import surrogate_sums
from marl_comm.baselines.kernels import plain
from marl_comm.baselines.kernels.attention import attend
from marl_comm.baselines.kernels.categorical import choose, evaluate
from marl_comm.baselines.kernels.clipping import fused_sums
from marl_comm.baselines.kernels.scan import discounted_sums
from marl_comm.baselines.models import dialogue
from marl_comm.baselines.models.layers import MLP, GatedAverage, Memory, linear
from marl_comm.baselines.models.noise import gumbel
from marl_comm.baselines.models.readers import PooledReader

pytestmark = [
    pytest.mark.usefixtures("probes"),
    pytest.mark.skipif(not plain.enabled, reason="the kernels are turned off"),
]

QUICK = settings(max_examples=30, deadline=None, derandomize=True, phases=[Phase.generate])
SIZES = st.integers(1, 70)


def both_ways(compute, tolerance=1e-4):
    """`compute` gives outputs and leaves. Returns the outputs, once both paths agree."""
    results = []
    for enabled in (True, False):
        with pytest.MonkeyPatch.context() as patch, torch.random.fork_rng(devices=[]):
            patch.setattr(plain, "enabled", enabled)
            torch.manual_seed(0)
            outputs, leaves = compute()
            loss = sum((output * torch.randn(output.shape)).sum() for output in outputs)
            results.append(
                (outputs, leaves and torch.autograd.grad(loss, leaves, materialize_grads=True))
            )
    assert_close(*results, atol=tolerance, rtol=tolerance)
    return results[0][0]


def shaken(module):
    for parameter in module.parameters():
        parameter.data += 0.1 * torch.randn(parameter.shape)
    return module


@QUICK
@given(
    rows=st.integers(1, 60),
    widths=st.lists(SIZES, min_size=1, max_size=3),
    hidden=st.lists(SIZES, min_size=1, max_size=3),
    last=st.none() | SIZES,
    norm=st.booleans(),
    used=st.sampled_from([slice(2), slice(1), slice(1, 2)]),
)
def test_a_dense_stack(rows, widths, hidden, last, norm, used):
    hidden = [size + 3 * norm for size in hidden]  # a norm of two numbers magnifies their last bits

    def compute():
        mlp = shaken(MLP(sum(widths), hidden, layer_norm=norm))
        top = shaken(linear(hidden[-1], last or 1))
        whole = torch.randn(rows, 2, 3 + sum(widths), requires_grad=True)
        parts = list(whole[..., 3:].split(widths, -1))  # with gaps between their rows
        parts[0] = parts[0].detach() if len(parts) > 1 else parts[0]
        outputs = mlp.then(top, *parts)[used] if last else [mlp(*parts)]
        with torch.no_grad():
            unrecorded = mlp(*parts)
        return [*outputs, unrecorded], [whole, *mlp.parameters(), *top.parameters()]

    both_ways(compute)


@pytest.mark.parametrize("norm", [False, True])
def test_a_dense_stack_keeps_nan_and_refuses_other_sizes(norm):
    mlp = MLP(3, [20], layer_norm=norm)
    assert mlp(torch.tensor([[1.0, torch.nan, 0.0]])).isnan().all()
    with pytest.raises(RuntimeError, match="3 inputs was given 4"):
        mlp(torch.zeros(2, 4))


@QUICK
@given(kind=st.sampled_from(["gru", "lstm"]), rows=SIZES, inputs=SIZES, size=SIZES)
def test_a_memory(kind, rows, inputs, size):
    def compute():
        memory = shaken(Memory(kind, inputs, size))
        given = torch.randn(4, rows, inputs, requires_grad=True)
        state = torch.randn(rows, memory.state_size, requires_grad=True)
        states = memory.unroll(given, memory(3 * given[0], state), torch.rand(4, rows) < 0.3)
        return [states], [given, state, *memory.parameters()]

    both_ways(compute, 5e-4)


@QUICK
@given(
    rows=SIZES,
    slots=st.integers(1, 20),
    heads=st.integers(1, 3),
    keys=st.integers(0, 18),
    values=st.integers(0, 18),
    sink=st.booleans(),
    filled=st.sampled_from([0.0, 0.3, 1.0]),
)
def test_attention(rows, slots, heads, keys, values, sink, filled):
    def compute():
        inbox = torch.randn(rows, 2, slots, 1 + keys + values)
        inbox[..., 0] = torch.rand(rows, 2, slots) < filled
        queries = torch.randn(rows, 2, heads * keys, requires_grad=True)
        with torch.no_grad():
            unrecorded = attend(inbox, 30 * queries, heads, sink)
        return [attend(inbox.requires_grad_(), queries, heads, sink), unrecorded], [inbox, queries]

    both_ways(compute)


@QUICK
@given(rows=SIZES, choices=st.integers(2, 20), scale=st.sampled_from([0.1, 3.0, 50.0]))
def test_a_softmax_policy(rows, choices, scale):
    def compute():
        leaf = torch.randn(rows, 3, choices, requires_grad=True)
        logits = (scale * leaf).masked_fill(torch.arange(choices) == 1, -1e9)
        chosen, log_prob = choose(
            logits.detach(), gumbel(np.random.default_rng(0), logits.shape), True
        )
        assert (chosen != 1).all()
        return [chosen, log_prob, *evaluate(logits, chosen)], [leaf]

    both_ways(compute, 3e-4)


@QUICK
@given(shapes=st.lists(st.tuples(st.integers(16, 70), st.integers(16, 70)), min_size=1, max_size=3))
def test_orthogonalising(shapes):
    ends = np.cumsum([5] + [rows * columns for rows, columns in shapes])
    matrices = np.array([(offset, *shape) for offset, shape in zip(ends, shapes, strict=False)])

    def compute():
        orthogonalise(flat := torch.randn(ends[-1]), matrices)
        return [flat], []

    [flat] = both_ways(compute, 1e-3)
    singular = torch.linalg.svdvals(flat[ends[0] : ends[1]].view(shapes[0]))
    assert singular.median() > 0.6 and singular.max() < 1.5


@pytest.mark.parametrize("algo", ["mappo", "commnet", "tarmac", "ic3net"])
def test_a_whole_teams_gradient(learner, algo):
    channel = Channel(vector=6, loss=0.3, jumble=0.3, delay=1)
    keys = {"key_size": 2} if algo == "tarmac" else {}
    team = learner("bustle", algo, channel=channel, sharing="none", **keys).shake()
    rollout = team.collect()
    both_ways(lambda: ([team.log_probs(rollout)], list(team.net.parameters())), 1e-3)


@pytest.mark.parametrize("algo", ["commnet", "tarmac", "ic3net", "dial"])
@pytest.mark.parametrize(
    ("delay", "changes"),
    [(0, {}), (2, {"sharing": "none", "hidden": [9, 7]}), (1, {"encoder": "flat", "stack": 2})],
)
def test_a_compiled_dialogue(learner, algo, delay, changes):
    channel = Channel(vector=6, loss=0.3, delay=delay)
    keys = {"key_size": 2} if algo == "tarmac" else {}
    if algo == "dial":
        keys = {"hidden": [16], "memory": "gru", "communicator": None, "reader": "mean"}
        keys |= {"layer_norm": False}
    team = learner("bustle", algo, channel=channel, **keys | changes).shake()
    team.collect()
    rollout = team.collect()
    assert dialogue.takes(team.net, rollout.frames)

    def compute():
        output = team.net.unroll(rollout, with_next=bool(delay))
        return [output.logits, output.messages, output.hidden], list(team.net.parameters())

    def second_derivative():
        [logits, *_], leaves = compute()
        return torch.autograd.grad(logits.square().mean(), leaves, create_graph=True), leaves

    both_ways(compute, 1e-3)
    both_ways(second_derivative, 1e-3)


def test_the_dialogue_stands_back_where_its_inputs_want_a_gradient(learner):
    """It has none to give for them, so the unroll must go step by step."""
    team = learner("bustle", "tarmac", channel=Channel(vector=6)).shake()
    rollout = team.collect()
    assert dialogue.takes(team.net, rollout.frames)
    compiled = team.net.unroll(rollout, with_next=True).logits
    leaves = [rollout.frames.previous.requires_grad_(), rollout.frames.hidden.requires_grad_()]
    assert not dialogue.takes(team.net, rollout.frames)
    [logits] = both_ways(lambda: ([team.net.unroll(rollout, True).logits], leaves), 1e-3)
    assert_close(logits, compiled, atol=1e-4, rtol=1e-4)
    assert all(
        slope.any()
        for slope in torch.autograd.grad(team.net.unroll(rollout, True).logits.sum(), leaves)
    )


@pytest.mark.parametrize("change", ["hook", "weight", "layer", "parametrisation"])
def test_a_team_in_play_follows_a_change_to_its_modules(learner, change):
    team = learner("bustle").shake()
    team.collect()
    for network in team.net.networks:
        if change == "hook":
            network.logits.register_forward_hook(lambda _, __, logits: -logits)
        elif change == "weight":
            network.logits.weight = torch.nn.Parameter(-network.logits.weight)
        elif change == "layer":
            network.logits = linear(network.size, network.logits.out_features)
        else:
            torch.nn.utils.parametrize.register_parametrization(
                network.logits, "bias", torch.nn.ReLU()
            )
    rollout = team.collect()
    played = rollout.played[1:]  # the first move was chosen at the end of the rollout before
    assert_close(team.log_probs(rollout)[1:][played.active], played.log_prob[played.active])


@QUICK
@given(rows=SIZES, clip=st.sampled_from([0.05, 0.2, 5.0]), again=st.booleans())
def test_the_terms_of_ppo(rows, clip, again):
    def compute():
        leaves = [torch.randn(3, rows, 2, requires_grad=True) for _ in range(3)]
        fixed = leaves[0].detach() + 0.3 * torch.randn(3, rows, 2), *torch.randn(2, 3, rows, 2)
        tensors = *leaves, *fixed, torch.rand(3, rows, 2) < 0.8
        by_torch = functools.partial(surrogate_sums, clip)
        sums = fused_sums(by_torch, clip, *tensors) if plain.enabled else by_torch(*tensors)
        if again:
            return torch.autograd.grad(sums[:2].sum(), leaves[:2], create_graph=True), leaves
        return [sums[:3], sums[3:].detach()], leaves

    both_ways(compute, 3e-4)


@QUICK
@given(steps=st.integers(1, 20), rows=SIZES, shared=st.booleans())
def test_discounted_sums(steps, rows, shared):
    def compute():
        decay = torch.rand(steps, rows, 1 if shared else 3)
        return [discounted_sums(torch.randn(steps, rows, 5)[..., 1:4], decay)], []

    both_ways(compute)


@pytest.mark.parametrize("channel", [Channel(vector=6, loss=0.6), Channel(symbols=3, loss=0.6)])
@pytest.mark.parametrize("asking", [{}, {"queries": 3, "query_hidden": [8]}])
def test_attention_with_a_sink(learner, channel, asking):
    settings = {"reader": "sink_attention", "key_size": 2} | asking
    team = learner("bustle", "mappo", channel=channel, **settings).shake()
    rollout = team.collect()
    both_ways(lambda: ([team.log_probs(rollout)], list(team.net.parameters())), 1e-3)


def test_a_sink_takes_the_attention_that_no_key_draws(learner):
    team = learner(
        "bustle", "mappo", channel=Channel(vector=2), reader="sink_attention", key_size=1
    )
    reader = team.net.networks[0].communicator.readers[0]
    reader.query.weight.data.zero_(), reader.query.bias.data.fill_(20.0)
    inbox = torch.tensor([[[1, key, 0.5], [0, 0, 0]] for key in (1.0, 0.0, -1.0)])
    heard = reader(inbox, torch.zeros(3, reader.query.in_features))
    assert_close(heard, torch.tensor([[1, 0.5], [0.5, 0.25], [0, 0]]))


def test_each_query_hears_the_message_whose_key_it_matches(learner):
    settings = {"reader": "sink_attention", "key_size": 1, "queries": 2}
    team = learner("bustle", "mappo", channel=Channel(vector=2), **settings).net
    reader = team.networks[0].communicator.readers[0]
    reader.query.weight.data.zero_(), reader.query.bias.data.copy_(torch.tensor([20.0, -20.0]))
    inbox = torch.tensor([[[1, 1.0, 0.5], [1, -1.0, -0.25]]])
    heard = reader(inbox, torch.zeros(1, reader.query.in_features))
    assert_close(heard, torch.tensor([[1, 0.5, 1, -0.25]]))


def test_an_update_flushes_subnormals_and_nothing_else_does(learner):
    algorithm, tiny = learner("bustle", "mappo").algorithm, torch.tensor(2e-38)
    with algorithm.training(0.0):
        assert (tiny / 8).item() == 0 or not torch.set_flush_denormal(True)
    assert (tiny / 8).item() == pytest.approx(2.5e-39, abs=1e-42)


@QUICK
@given(rows=st.integers(1, 400), wide=st.integers(24, 100), other=SIZES, hidden=SIZES)
def test_skipping_the_zeros_of_an_input_changes_no_bit(rows, wide, other, hidden):
    """Far below float32's precision, a number is no zero to the kernel, and adds nothing."""

    def results(least):
        outputs = net.then(last, dense, sparse.masked_fill(sparse == 0, least))
        gradients = torch.autograd.grad(outputs[1].square().sum(), [dense, *net.parameters()])
        return [*outputs, *(own.masked_fill(own.abs() < 1e-20, 0) for own in gradients)]

    torch.manual_seed(0)
    net, last = shaken(MLP(other + wide, [hidden])), linear(hidden, 3)
    dense = torch.randn(rows, other, requires_grad=True)
    sparse = torch.randn(rows, wide) * (torch.rand(rows, wide) < 0.04)
    assert_close(results(0.0), results(1e-30), rtol=0, atol=0)


@QUICK
@given(steps=st.integers(1, 6), rows=st.integers(1, 9), size=SIZES)
def test_a_gated_average(steps, rows, size):
    def compute():
        memory = shaken(GatedAverage(5, size))
        inputs = torch.randn(steps, rows, 2, 5, requires_grad=True)
        first = torch.randn(rows, 2, size, requires_grad=True)
        entered, states = torch.rand(steps, rows, 2) < 0.3, [first]
        for now, anew in zip(inputs, entered, strict=True):
            states.append(memory(now, states[-1] * ~anew[..., None]))
        at_once = memory.unroll(inputs, first, entered)
        assert_close(at_once, torch.stack(states[1:]))
        return [at_once, states[-1]], [inputs, first, *memory.parameters()]

    both_ways(compute)


@QUICK
@given(rows=st.integers(1, 30), slots=st.integers(1, 6), width=SIZES, filled=st.floats(0, 1))
def test_a_pooled_inbox(rows, slots, width, filled):
    def compute():
        reader = shaken(PooledReader(None, None, width, 0))
        said = torch.randn(rows, slots, width).sign().requires_grad_()  # so that narrow ones tie
        flags = (torch.rand(rows, slots, 1) < filled).float()
        inbox = torch.cat([flags, said * flags], -1)
        heard = reader(inbox, None)
        more_and_turned = torch.cat([0 * inbox, inbox.flip(1)], 1)
        assert_close(reader(more_and_turned, None), heard)
        return [heard], [said, *reader.parameters()]

    both_ways(compute)
