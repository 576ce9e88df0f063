"""A partner that has nobody to talk to may come from a run with any channel."""

import numpy as np
import pytest

from marl_comm.analysis import cross_play
from marl_comm.baselines import plan_run, train

from ...adapters.doors import Doors

GAME = f"{__name__}:Hunt"
BRIEF = {"steps": 128, "num_envs": 8, "rollout": 4, "evaluations": 0, "memory": "gru"}
BRIEF["options"] = {"teams": "roles", "steps": 4}
TEAMS = {
    "silent": {"silent": True},
    "words": {"channel": {"symbols": 3}},
    "rounds": {"channel": {"vector": 2, "rounds": 2}},
}


class Hunt(Doors):
    """The prey is paid for its own moves alone, so its return shows how it played."""

    possible_agents = ["predator_0", "predator_1", "prey_0"]

    def view(self, agent):
        return np.float32(np.arange(4) == (self.safe + self.t) % 4)

    def pay(self):
        return self.each(0.0) | {"prey_0": float(self.played[-1]["prey_0"]) * 4**self.t}


@pytest.fixture(scope="module")
def teams(tmp_path_factory):
    home = tmp_path_factory.mktemp("hunt")
    return {
        name: train(GAME, out=home / name, seed=seed, greedy=True, **BRIEF, **own)
        for seed, (name, own) in enumerate(TEAMS.items())
    }


@pytest.mark.slow
@pytest.mark.parametrize("prey", TEAMS)
@pytest.mark.parametrize("predators", TEAMS)
def test_a_lone_prey_plays_as_in_its_own_run(teams, predators, prey):
    seated = teams[predators].score(300, partner={"prey": teams[prey]})["return/prey"]
    assert seated.tolist() == teams[prey].score(300)["return/prey"].tolist()


def test_a_whole_silent_team_can_be_seated_but_not_half_of_one(teams):
    assert len(teams["words"].score(2, partner={"predator": teams["silent"]})["return"]) == 2
    with pytest.raises(ValueError, match="speaks on"):
        teams["words"].score(2, partner={"predator_0": teams["silent"]})


@pytest.mark.parametrize(("who", "side"), [("prey", "who"), ("predator", "rest")])
def test_cross_play_pairs_each_runs_predators_with_each_runs_prey(teams, who, side):
    rows = cross_play(teams.values(), who=who, metric="return/prey", episodes=20).rows
    own = {name: team.score(20)["return/prey"].mean() for name, team in teams.items()}
    assert len(set(own.values())) > 1 and all(row["mean"] == own[row[side]] for row in rows)


def test_predators_learn_to_talk_against_a_silent_runs_prey_and_resume(teams, tmp_path):
    given = BRIEF | {"partner": {"prey": teams["silent"]}}
    whole = train(GAME, out=tmp_path / "whole", **given)
    train(GAME, out=tmp_path / "parts", callbacks=[lambda status: status.stop()], **given)
    parts = train(GAME, out=tmp_path / "parts", resume=True)
    assert whole.channel.on
    assert all(w.equal(parts.net.state_dict()[n]) for n, w in whole.net.state_dict().items())
    own = teams["silent"].score(20)["return/prey"]
    assert parts.score(20)["return/prey"].tolist() == own.tolist()


class Herd(Hunt):
    def __init__(self, preys=1, **options):
        self.possible_agents = ["predator_0", *(f"prey_{n}" for n in range(preys))]
        super().__init__(**options)


def test_a_starts_partners_also_play_the_agents_that_their_role_gains(tmp_path):
    game = f"{__name__}:Herd"
    start = train(game, out=tmp_path, silent=True, partner={"prey": "random"}, **BRIEF)
    plan = plan_run(game, init=start, options={"preys": 2})
    assert plan.partners == {"prey_0": ("random",), "prey_1": ("random",)}
