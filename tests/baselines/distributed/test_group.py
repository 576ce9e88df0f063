"""An update that workers share is the update of one process. The workers here are threads."""

import itertools
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from marl_comm import parts
from marl_comm.baselines.algorithms.base import make_algorithm
from marl_comm.baselines.config.catalog import baselines
from marl_comm.baselines.config.plan import make_plan
from marl_comm.baselines.config.request import Request
from marl_comm.baselines.distributed import shared_memory
from marl_comm.baselines.distributed.data_parallel import worlds_of
from marl_comm.baselines.distributed.follower import Messenger, Share
from marl_comm.baselines.distributed.group import Group
from marl_comm.baselines.rollout.batch import Rollout
from marl_comm.baselines.rollout.collector import Collector
from marl_comm.baselines.runner.sources import LocalSource
from marl_comm.core.support.imports import import_user_module

pytestmark = pytest.mark.usefixtures("probes")

WORLDS, WORKERS = 7, 3  # uneven shares, and minibatches in which a worker has no world
BRIEF = {"num_envs": WORLDS, "rollout": 6, "minibatches": 3, "epochs": 1}
BRIEF |= {"warmup": 0, "replay_size": 512, "batch_size": 5, "updates_per_step": 1 / 7}
BRIEF |= {"sequence_length": 2, "n_step": 4}
ASYNCHRONOUS = {"a3c", "a3c3", "impala"}


def together(size, work):
    """What `work(transport)` gives in each worker."""
    failed = []

    def check(*_):
        if failed:
            raise failed[0]

    def run(transport):
        try:
            return work(transport)
        except Exception as error:
            time.sleep(0.05)  # the others may be about to raise one too
            failed.append(error)
            raise

    with tempfile.TemporaryFile() as file, ThreadPoolExecutor(size) as pool:
        file.truncate(shared_memory.SharedMemory.bytes_for(size))
        ends = [shared_memory.SharedMemory(file.fileno(), n, size, check) for n in range(size)]
        return list(pool.map(run, ends))


def planned(algo, channel=None, **given):
    asked = {"task": "bustle", "algo": algo, "channel": channel or {}}
    known = make_plan(Request(settings=given, **asked)).config.docs()
    own = {name: value for name, value in BRIEF.items() if name in known} | given
    return make_plan(Request(settings=own, **asked))


def learner(plan, rank=0, size=1):
    """With weights of some size, since fresh ones treat all inputs alike."""
    algorithm = make_algorithm(
        plan.env.spec(), plan.config, 0, "cpu", worlds_of(rank, size, WORLDS)
    )
    weights = algorithm.optimiser.weights
    weights += 0.1 * torch.randn(weights.shape, generator=torch.Generator().manual_seed(0))
    return algorithm


def dealt(rollout, rank, size):
    return Rollout.join([rollout.worlds(slice(n, n + 1)) for n in range(rank, WORLDS, size)])


def learn_alone_and_together(plan):
    """The first worker's algorithm and figures, after those of one process."""
    alone, workers = learner(plan), [learner(plan, rank, WORKERS) for rank in range(WORKERS)]
    collector = Collector(plan.env.worlds(WORLDS), alone.net, seed=0)
    rollout = [collector.collect(plan.config.rollout, 0.5)[0] for _ in range(2)][-1]

    def learn(algorithm, own):
        with algorithm.training(0.1):
            return algorithm.learn(own, 0.1)

    def work(transport):
        with (group := Group(transport)).learning():
            stats = learn(workers[group.rank], dealt(rollout, group.rank, WORKERS))
        workers[group.rank].optimiser.gather(group)
        return stats

    stats = learn(alone, rollout), together(WORKERS, work)[0]
    assert all(torch.equal(w.optimiser.weights, workers[0].optimiser.weights) for w in workers)
    return (alone, stats[0]), (workers[0], stats[1])


def assert_same_update(plan):
    (alone, expected), (first, stats) = learn_alone_and_together(plan)
    ours, theirs = first.state_dict(), alone.state_dict()
    moved = (theirs["optimiser"]["weights"] - learner(plan).optimiser.weights).norm()
    assert moved > 0
    assert (ours["optimiser"]["weights"] - theirs["optimiser"]["weights"]).norm() < 2e-3 * moved
    gradients = ours["optimiser"]["mean"], theirs["optimiser"]["mean"]
    assert (gradients[0] - gradients[1]).norm() < 1e-3 * gradients[1].norm()
    torch.testing.assert_close(ours["buffers"], theirs["buffers"], rtol=1e-3, atol=1e-5)
    assert stats == pytest.approx(expected, rel=1e-3, abs=1e-4)


@pytest.mark.parametrize("algo", sorted(set(baselines()) - ASYNCHRONOUS))
def test_workers_make_the_update_of_one_process(algo):
    assert_same_update(planned(algo))


@pytest.mark.parametrize(
    ("algo", "channel", "given"),
    [
        ("mappo", {"symbols": 5}, {"losses": ["signalling", "reward_prediction"]}),
        ("mappo", {"vector": 3, "rounds": 2}, {"entropy_target": 0.9, "critic": "actor"}),
        ("mappo", None, {"minibatches": 8, "optimiser": "adam", "max_grad_norm": 0.01}),
        ("dial", None, {"message_centring": 1.0, "message_decay": 1.0, "scale_values": True}),
        ("dqn", None, {"batch_size": 1}),
    ],
)
def test_statistics_are_those_of_the_whole_batch(algo, channel, given):
    assert_same_update(planned(algo, channel, **given))


def test_an_update_of_your_own_is_shared_as_it_stands(own_parts):
    import_user_module(str(Path(__file__).parents[3] / "examples/own_update.py"))
    assert_same_update(planned("reinforce"))


def test_a_loss_may_take_plain_means_and_standardise_by_the_batch(own_parts):
    class Plain(parts.AuxiliaryLoss):
        def forward(self, output, batch):
            return output.features.square().mean()

    class Skew(parts.AuxiliaryLoss):
        def forward(self, output, batch):
            first = output.features[..., 0]
            return (first - parts.masked_mean(first, batch.active)) ** 3

    parts.register_loss("plain", Plain)
    parts.register_loss("skew", Skew)
    assert_same_update(planned("mappo", losses=["skew"], skew_weight=100))
    (alone, _), (first, _) = learn_alone_and_together(planned("mappo", losses=["plain"]))
    means = (algorithm.state_dict()["optimiser"]["mean"] for algorithm in (first, alone))
    torch.testing.assert_close(*means, rtol=1e-2, atol=1e-5)


def test_a_worker_may_leave_a_loss_early(own_parts):
    class OfManyWorlds(parts.AuxiliaryLoss):
        def forward(self, output, batch):
            if batch.active.shape[1] < 3:
                return output.logits.new_zeros(())
            return parts.masked_mean(output.features[..., 0].square(), batch.active)

    parts.register_loss("many", OfManyWorlds)
    _, (_, stats) = learn_alone_and_together(planned("mappo", losses=["many"], minibatches=1))
    assert stats["many_loss"] > 0


@pytest.mark.parametrize("way", ["steps", "means"])
def test_workers_that_go_different_ways_are_stopped(own_parts, way):
    class Wayward(parts.Algorithm):
        def learn(self, rollout, progress):
            batch, many = rollout.played, rollout.played.active.shape[1] > 2
            if many and way == "means":
                parts.masked_mean(batch.reward, batch.active)
            for _ in range(1 + (many and way == "steps")):
                output = self.net.unroll(rollout)
                loss = parts.masked_mean(output.logits[..., 0], batch.active)
                self.update(loss, output, batch, progress)
            return {}

    parts.register_algorithm("wayward", Wayward)
    with pytest.raises(ValueError, match="different ways"):
        learn_alone_and_together(planned("mappo", update="wayward"))


def test_what_a_part_changes_by_itself_is_averaged(own_parts, caplog):
    class ByHand(parts.Algorithm):
        def extra_modules(self):
            self.own = torch.nn.BatchNorm1d(1, momentum=1.0)
            return [self.own]

        def learn(self, rollout, progress):
            worlds = float(self.config.num_envs)
            self.own(torch.full((2, 1), worlds))
            self.own.bias.data += worlds
            return {"worlds": worlds}

    parts.register_algorithm("by_hand", ByHand)
    plan = planned("mappo", update="by_hand")
    workers = [learner(plan, rank, WORKERS) for rank in range(WORKERS)]
    sources = [LocalSource(plan, plan.env.worlds(w.config.num_envs), w, 0) for w in workers]
    before = workers[0].own.bias.item()
    outcomes = together(
        WORKERS, lambda t: Share(Messenger(t, b"key"), workers[t.rank], sources[t.rank]).iterate(0)
    )
    for worker, outcome in zip(workers, outcomes, strict=True):
        got = worker.own.running_mean.item(), worker.own.bias.item() - before
        assert [*got, outcome.metrics.means()["worlds"]] == pytest.approx([WORLDS / WORKERS] * 3)
        assert outcome.steps == WORLDS * plan.config.rollout
    assert caplog.text.count("averaged after each rollout") == 1


def test_a_message_without_the_runs_key_is_not_opened():
    with pytest.raises(ConnectionError, match="not from one of them"):
        together(2, lambda t: Messenger(t, bytes([t.rank + 1])).report("hello", to_all=True))


@pytest.mark.parametrize("algo", ["dqn", "qmix"])
def test_a_replay_is_dealt_to_another_number_of_workers_whole(algo):
    def held(states):
        if algo == "dqn":
            arrays = [state["replay"]["fields"]["frame"] for state in states]
            arrays += [state["replay"]["finals"]["frame"] for state in states]
        else:
            frames = [rollout["frames"] for state in states for rollout in state["replay"]]
            arrays = [own["obs"][own["active"]].numpy() for own in frames]
        return np.sort(np.concatenate(arrays, None))

    plan = planned(algo)
    algorithm = learner(plan)
    source = LocalSource(plan, plan.env.worlds(WORLDS), algorithm, 0)
    for _ in range(3):
        source.iterate(0.0)
    states = first = [algorithm.state_dict()]
    for size in (5, 2, 1):
        states = algorithm.redistribute(states, size)
        assert len(states) == size
        np.testing.assert_array_equal(held(states), held(first))
    if algo == "dqn":
        np.testing.assert_equal(states[0]["replay"], first[0]["replay"])


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(2, 4), st.lists(st.integers(0, 5000), min_size=1, max_size=9))
def test_shared_memory_carries_messages_of_any_length(size, lengths):
    def message(call, sender, reader):
        length = lengths[(call + sender * size + reader) % len(lengths)]
        return np.random.default_rng([call, sender, reader]).bytes(length)

    def work(end):
        return [
            end.exchange(end.rank, [message(call, end.rank, reader) for reader in range(size)])
            for call in range(4)
        ]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shared_memory, "_OUTBOX", 1)
        heard = together(size, work)
    for reader, call in itertools.product(range(size), range(4)):
        sent = [message(call, sender, reader) for sender in range(size)]
        assert heard[reader][call] == (list(range(size)), sent)
