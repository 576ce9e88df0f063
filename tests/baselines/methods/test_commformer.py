"""CommFormer's graph: what it lets through, and that it learns."""

import pytest
import torch

from marl_comm.baselines.models.forward import ForwardPass

pytestmark = pytest.mark.usefixtures("probes")

FIVE = {"options": {"agents": 5, "churn": 0.0}, "sharing": "all"}


def prefer(team, favourites):
    """Each listener gets a high score for the senders so many places after it."""
    scores = team.net.networks[0].communicator.graph.scores.data.view(5, 5).zero_()
    for places in favourites:
        scores += 2 * torch.eye(5).roll(places, 1)
    return scores.gather(1, torch.tensor(team.net.spec.senders)) > 0


def in_play(team, frame, inbox):
    return ForwardPass(team.net, frame, frame.noise, training=False).run(inbox).logits


def test_it_draws_so_many_edges_in_training_and_takes_the_highest_in_play(team_of):
    team = team_of("commformer", num_envs=32, channel={"rounds": 2}, **FIVE)
    favoured, rollout = prefer(team, [1, 3]), team.collect()
    edges = team.net.unroll(rollout).extras["edges"]
    assert edges.unique().tolist() == [0, 1] and (edges.sum(-1) == 2).all()
    assert 0.7 < edges[:, :, favoured].mean() < 0.95
    frame = rollout.played[0]
    usual = in_play(team, frame, frame.inbox)
    for slot in range(8):  # of both exchanges
        other = frame.inbox.clone()
        other[:, :, slot, 1:] *= -1
        heeded = (in_play(team, frame, other) != usual).any(-1).any(0)
        assert torch.equal(heeded, favoured[:, slot % 4])


def test_the_graph_learns_whom_to_listen_to(team_of):
    """Only the agent in each one's third slot tells what it must give back."""
    team = team_of("commformer", graph_density=0.2, num_envs=32, rollout=2, **FIVE)
    optimiser, generator = team.algorithm.optimiser, torch.Generator().manual_seed(0)
    prefer(team, [])
    for _ in range(60):
        played = team.collect().played
        told = torch.randn(played.inbox.shape[:-1], generator=generator).sign()
        played.inbox[..., 1:] = told.unsqueeze(-1)
        error = (team.net(played).logits[..., 1] - told[..., 2]).square().mean()
        optimiser.apply(optimiser.gradient(error), 0.02)
    scores = team.net.networks[0].communicator.graph.scores.view(5, 5)
    assert (scores.gather(1, torch.tensor(team.net.spec.senders)).argmax(1) == 2).all()


@pytest.mark.parametrize("given", [{"graph_density": 1.0}, {"channel": {"nearest": 3}}])
def test_with_no_choice_or_no_known_sender_every_edge_is_open(team_of, given):
    team = team_of("commformer", **FIVE, **given)
    frame = team.collect().played[0]
    inbox = frame.inbox.clone().requires_grad_()
    in_play(team, frame, inbox).sum().backward()
    assert inbox.grad[..., 1:].any(-1).all()
