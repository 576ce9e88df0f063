"""Whatever a user asks of torch, a compiled layer gives what torch's own operations give."""

import warnings

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad
from torch.nn.modules import module as torch_module
from torch.nn.utils import parametrizations, prune
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

from marl_comm.baselines.algorithms.optimiser import Optimiser
from marl_comm.baselines.config.settings import Config
from marl_comm.baselines.kernels import plain
from marl_comm.baselines.kernels.attention import attend
from marl_comm.baselines.kernels.categorical import evaluate
from marl_comm.baselines.models import layers
from marl_comm.baselines.models.layers import MLP, Memory, Tower, linear, project

pytestmark = pytest.mark.usefixtures("probes")


class Layer(nn.Module):
    """One compiled layer, from [3, 4, 6]."""

    def __init__(self, kind):
        super().__init__()
        self.kind = kind
        if kind in ("gru", "lstm"):
            self.part = Memory(kind, 6, 5)
        elif kind in ("dense", "normed"):
            self.part = Tower(MLP(6, [7, 6], layer_norm=kind == "normed"), linear(6, 6))
        else:
            self.part = linear(6, 6)
        self.register_buffer("some", torch.rand(3, 4) < 0.4)
        for parameter in self.parameters():
            parameter.data += 0.2 * torch.randn(parameter.shape)

    def forward(self, x):
        if self.kind in ("gru", "lstm"):
            state = self.part(x[0], x.new_ones(4, self.part.state_size))
            return self.part.unroll(x, state, self.some)
        if self.kind in ("dense", "normed"):
            return self.part(self.part(x).sin())  # its second input depends on its weights
        y = project(self.part, x)
        if self.kind == "attention":
            inbox = torch.cat([self.some[..., None].to(y.dtype), y], -1)
            return attend(inbox, y[:, 0, :4], 2, True)
        return torch.stack(evaluate(y, self.some.long())) if self.kind == "softmax" else y


KINDS = ["dense", "normed", "lone", "gru", "lstm", "attention", "softmax"]


@pytest.fixture(autouse=True)
def small_lone_layers_are_compiled_too(monkeypatch):
    monkeypatch.setattr(layers, "_LEAST_NUMBERS", 0)


def same_without_kernels(use, kind):
    results = []
    for enabled in (True, False):
        with pytest.MonkeyPatch.context() as patch, torch.random.fork_rng(devices=[]):
            patch.setattr(plain, "enabled", enabled)
            torch.manual_seed(0)
            results.append(use(Layer(kind), torch.randn(3, 4, 6, requires_grad=True)))
    assert_close(*results, atol=2e-4, rtol=2e-4)
    return results[0]


def with_gradients(net, x, output=None):
    output = net(x) if output is None else output
    leaves = [x, *net.parameters()]
    return output, torch.autograd.grad(output.sin().sum(), leaves, materialize_grads=True)


def gradient_penalty(net, x):
    [slope] = torch.autograd.grad(net(x).square().sum(), x, create_graph=True)
    return with_gradients(net, x, slope)


def batched_gradients(net, x):
    return torch.autograd.functional.jacobian(net, x, vectorize=True)


def two_passes_backward(net, x):
    loss = net(x).square().sum()
    return [torch.autograd.grad(loss, x, retain_graph=True) for _ in range(2)]


def forward_mode(net, x):
    with forward_ad.dual_level(), torch.no_grad():
        return forward_ad.unpack_dual(net(forward_ad.make_dual(x, x.cos()))).tangent.detach()


def gradients_by_sample(net, x):
    def loss(weights, sample):
        return torch.func.functional_call(net, weights, sample).square().sum()

    each = torch.func.vmap(torch.func.grad(loss), (None, 0))
    return each(dict(net.named_parameters()), torch.stack([x, -x]))


def other_weights(net, x):
    weights = {name: 2 * weight for name, weight in net.named_parameters()}
    return with_gradients(net, x, torch.func.functional_call(net, weights, x))


def checkpointed(net, x):
    return with_gradients(net, x, checkpoint(net, x, use_reentrant=False))


def doubles(net, x):
    return with_gradients(net.double(), x.double())


def autocast(net, x):
    with torch.autocast("cpu"):
        return net(x)


def traced(net, x):
    return torch.jit.trace(net, x, check_trace=False)(x.cos())


def exported(net, x):
    return torch.export.export(net, (x.detach(),)).module()(x.cos())


def compiled(net, x):
    torch.compiler.reset()
    return with_gradients(net, x, torch.compile(net, backend="eager", fullgraph=True)(x))


def counted(net, x):
    with FlopCounterMode(display=False) as counter:
        net(x)
    return counter.get_total_flops()


def no_rows(net, x):
    states = [x.new_ones(0, 4, net.part.state_size)] if isinstance(net.part, Memory) else []
    return net.part(x[:0], *states)


USES = [with_gradients, gradient_penalty, batched_gradients, two_passes_backward, forward_mode]
USES += [gradients_by_sample, other_weights, checkpointed, doubles, autocast, traced, counted]
USES += [no_rows, exported, compiled]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("use", USES)
def test_a_use_of_torch(use, kind):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch's own, of tracing and of slow batching
        same_without_kernels(use, kind)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.skipif(not plain.enabled, reason="the kernels are turned off")
def test_the_usual_case_is_compiled(kind):
    node = Layer(kind)(torch.randn(3, 4, 6)).grad_fn
    node = node.next_functions[0][0] if kind == "softmax" else node
    assert isinstance(node, torch.autograd.function.BackwardCFunction)
    assert plain.is_plain(Layer(kind).part)


def weighted(net):
    return [m for m in net.modules() if isinstance(m, nn.Linear | nn.RNNCellBase | nn.LayerNorm)]


def first_weight(module):
    return next(name for name, _ in module.named_parameters())


def subclass(module):
    class Bent(type(module)):
        def forward(self, *inputs):
            return super().forward(inputs[0].sin(), *inputs[1:])

    module.__class__ = Bent


def own_forward(module):
    forward = module.forward
    module.forward = lambda first, *rest: forward(first.sin(), *rest)


def no_bias(module):
    for name in [name for name, _ in module.named_parameters() if "bias" in name]:
        setattr(module, name, None)


def scaled(values):
    return tuple(None if value is None else 2 * value for value in values)


OF_ANY_MODULE = {
    "pre-hook": lambda m: m.register_forward_pre_hook(lambda _, x: (x[0].sin(), *x[1:])),
    "hook": lambda m: m.register_forward_hook(
        lambda _, x, y: scaled(y) if type(y) is tuple else -y
    ),
    "backward hook": lambda m: m.register_full_backward_hook(lambda _, x, y: scaled(x)),
    "backward pre-hook": lambda m: m.register_full_backward_pre_hook(lambda _, y: scaled(y)),
    "subclass": subclass,
    "own forward": own_forward,
}
OF_WEIGHTS = {
    "parametrisation": lambda m: parametrizations.spectral_norm(m, first_weight(m)),
    "spectral_norm": lambda m: nn.utils.spectral_norm(m, first_weight(m)),
    "pruning": lambda m: prune.l1_unstructured(m, first_weight(m), 0.5),
    "no bias": no_bias,
}


@pytest.mark.parametrize("kind", ["normed", "lone", "gru", "lstm"])
@pytest.mark.parametrize("change", OF_ANY_MODULE | OF_WEIGHTS)
def test_a_change_to_any_one_module(change, kind):
    def modules(net):
        called = [m for m in net.part.modules() if not isinstance(m, nn.ModuleList)]
        return weighted(net) if change in OF_WEIGHTS else called

    for index in range(len(modules(Layer(kind)))):

        def use(net, x, index=index):
            before = with_gradients(net, x)
            (OF_ANY_MODULE | OF_WEIGHTS)[change](modules(net)[index])
            after = with_gradients(net, x)
            assert not plain.is_plain(net.part)
            assert not torch.allclose(before[1][0], after[1][0], atol=1e-5)
            return after

        same_without_kernels(use, kind)


@pytest.mark.parametrize("kind", ["normed", "lone", "gru"])
@pytest.mark.parametrize("hook", ["forward", "forward_pre", "full_backward", "full_backward_pre"])
def test_a_global_hook_is_called_for_every_module(hook, kind, monkeypatch):
    monkeypatch.setattr(torch_module, "_global_is_full_backward_hook", None)

    def use(net, x):
        calls, register = [], getattr(torch_module, f"register_module_{hook}_hook")
        with register(lambda *_: calls.append(1)):
            with_gradients(net, x)
        return len(calls)

    assert same_without_kernels(use, kind) > 1


def test_an_mlp_follows_changes_to_its_layers():
    def use(net, x):
        mlp, outputs = net.part[0], []
        for change in (
            lambda: setattr(mlp.norms[0], "eps", 0.5),
            lambda: mlp.norms.__setitem__(0, nn.LayerNorm(7, elementwise_affine=False)),
            lambda: (mlp.norms.__setitem__(0, nn.LayerNorm(7)), mlp.norms.pop(1)),
            lambda: setattr(mlp, "activation", "tanh"),
        ):
            change()
            outputs.append(with_gradients(net, x))
        return outputs

    same_without_kernels(use, "normed")


def test_a_symbolic_trace_of_an_mlp():
    class Holder(nn.Module):
        def __init__(self):
            super().__init__()
            self.mlp = MLP(6, [5], layer_norm=True)

        def forward(self, x):
            return self.mlp(x)

    net, x = Holder(), torch.randn(4, 6)
    assert_close(torch.fx.symbolic_trace(net)(x), net(x))


@pytest.mark.parametrize(
    ("owner", "name"), plain.PRIVATE_NAMES, ids=lambda x: x if type(x) is str else ""
)
def test_torch_still_has_the_private_part(owner, name):
    assert hasattr(owner, name), "without it the kernels are off; see kernels/plain.py"


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_optimiser_steps_as_torchs_adam_does(dtype):
    nets = []
    for _ in range(2):
        torch.manual_seed(0)
        nets.append(nn.Sequential(nn.Embedding(5, 4, sparse=not nets), nn.Linear(4, 2)).to(dtype))
    ours = Optimiser(nets[0], Config(max_grad_norm=1e9))
    theirs, words = torch.optim.Adam(nets[1].parameters(), 0.1, eps=1e-5), torch.tensor([0, 3, 3])
    for _ in range(3):
        ours.apply(ours.gradient(nets[0](words).square().sum()).double(), 0.1)
        theirs.zero_grad(), nets[1](words).square().sum().backward(), theirs.step()
    assert_close(*(list(net.parameters()) for net in nets), atol=1e-5, rtol=1e-5)


def test_the_optimiser_refuses_what_would_go_wrong_unseen():
    with pytest.raises(ValueError, match=r"torch\.bfloat16 and torch\.float32"):
        Optimiser(nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2).bfloat16()), Config())
    net = MLP(2, [3, 3])
    optimiser = Optimiser(net, Config())
    first, stale = (net(torch.ones(1, 2)).sum() for _ in range(2))
    with pytest.raises(ValueError, match="a gradient has shape"):
        optimiser.apply(torch.zeros(3), 0.1)
    optimiser.apply(optimiser.gradient(first), 0.1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        optimiser.gradient(stale)
