"""The measures on channels with rounds, addresses or a capacity, for teams with known answers."""

import csv
import json

import numpy as np
import pytest

import marl_comm
from marl_comm import Channel
from marl_comm.analysis import analyze, decode_action, show_report, write_corpus
from marl_comm.analysis.protocol.corpus import gather
from marl_comm.analysis.protocol.findings import findings
from marl_comm.analysis.protocol.interventions import SwappedTeam
from marl_comm.analysis.protocol.measures import measure
from marl_comm.analysis.protocol.transcripts import write_messages
from marl_comm.analysis.subject import Subject
from marl_comm.cli import main
from marl_comm.core.teams import RandomTeam

EPISODES = 512
ALL_BITS, HALF_BITS = np.log2(9), np.log2(3)


def near(value):
    return pytest.approx(value, abs=0.08)


class OneAttributeARound:
    """The speaker says an attribute in each of two exchanges. The listener keeps the first."""

    def __init__(self):
        self.first = None

    def act(self, step):
        spec, (speaker, listener), call = step.spec, step.vector.swapaxes(0, 1), step.round[0]
        attributes = speaker[:, spec.layout["object"]].reshape(-1, 2, 3).argmax(-1)
        heard = listener[:, spec.layout["inbox"]][:, 1:].argmax(1)
        if call == 1:
            self.first = heard
        if call < 2:
            return None, np.stack([1 + attributes[:, call]] * 2, 1)
        return np.stack([0 * heard, self.first + 3 * heard], 1), None


def open_pair(num_envs, changes):
    channel = Channel(symbols=3, rounds=2).replace(**changes)
    worlds = marl_comm.batch_env("signal", num_envs, autoreset=False, channel=channel)
    return worlds, OneAttributeARound()


def table(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def worlds_of(channel):
    return marl_comm.batch_env("hidden_reward", 16, autoreset=False, channel=channel, max_cycles=4)


def test_each_round_is_studied_by_itself_and_influence_spans_them():
    report = measure(open_pair, Subject("A pair"), EPISODES, 0)
    scores = [score["success"]["mean"] for score in report["scores"].values()]
    assert scores == [1, near(1 / 9), near(1 / 9)]
    first = report["speakers"]["speaker"]
    (second,) = first["others"]
    for call, part in enumerate((first, second)):
        told = sorted(row["bits"] for row in part["information"] if "attribute" in row["about"])
        assert (part["call"], part["speaks"], told) == (call, 1, [near(0), near(HALF_BITS)])
    assert report["listeners"]["listener"]["bits"] == near(ALL_BITS)
    assert "speaker (round 2)'s messages tell 1.5" in " ".join(findings(report))
    assert "speaker (round 2)" in show_report(json.loads(json.dumps(report))).html


def test_a_corpus_has_the_round_and_the_move_that_follows_in_the_same_step(tmp_path):
    rows = table(write_messages(open_pair, tmp_path / "a.csv", 8, 0))
    last = [row for row in rows if int(row["step"]) == float(row["length"]) - 1]
    assert [row["round"] for row in last] == ["0", "1"] * 8
    for one, two in zip(last[::2], last[1::2], strict=True):
        named = int(one["message"]) - 1 + 3 * (int(two["message"]) - 1)
        assert one["listener_moves"] == two["listener_moves"] == str(named)


@pytest.mark.parametrize("fields", [{"rounds": 2}, {"addressed": True, "capacity": 1, "rounds": 1}])
def test_the_script_is_heard_as_it_is_without_them(fields):
    """It has nothing to say before the first of an episode's two moves."""
    report = analyze(
        "signal", team="scripted", episodes=EPISODES, channel=Channel(symbols=9, **fields)
    )
    speaker = report["speakers"]["speaker"]
    assert [score["success"]["mean"] for score in report["scores"].values()][:2] == [1, near(1 / 9)]
    assert speaker["speaks"] == 0.5 and "others" not in speaker
    assert speaker["information"][0]["bits"] == near(ALL_BITS / 2)
    assert report["listeners"]["listener"]["bits"] == near(ALL_BITS)


class ByAddress(RandomTeam):
    """Word n to address n - 1, with the agent's number as its priority."""

    def act(self, step):
        moves, messages, _ = super().act(step)
        order = np.broadcast_to(np.arange(moves.shape[1]) / 10, moves.shape)
        return moves, np.ones_like(messages).cumsum(-1), order


def test_a_corpus_has_each_address_and_who_was_crowded_out(tmp_path):
    worlds = worlds_of(Channel(symbols=9, addressed=True, capacity=1))
    agents = worlds.spec.agents
    rows = table(write_messages(lambda *_: (worlds, ByAddress(0)), tmp_path / "a.csv", 2, 0))
    assert len(rows) == 2 * 4 * len(agents) * (len(agents) - 1)
    for row in rows:
        mates, through = [x for x in agents if x != row["speaker"]], row["speaker"] == agents[-1]
        assert row["to"] == mates[int(row["message"]) - 1]
        assert (row["heard_by"], row["crowded_out"]) == ((row["to"], "0") if through else ("", "1"))
    corpora = gather(worlds, ByAddress(0), 16, 0)
    (first,), (last,) = corpora[0], corpora[len(agents) - 1]
    assert first.crowded.all() and not last.crowded.any()
    assert set(first.sent) == {len(agents) - 1} and set(first.message) == set(range(1, len(agents)))


def test_a_priority_is_swapped_with_its_message():
    worlds = worlds_of(Channel(vector=2, addressed=True, capacity=1))
    step = worlds.reset(0)
    _, messages, priorities = RandomTeam(0).act(step)
    _, swapped, claims = SwappedTeam(worlds, RandomTeam(0)).act(step)
    assert swapped == pytest.approx(np.roll(messages, 1, 0), abs=1e-6)
    assert claims == pytest.approx(np.roll(priorities, 1, 0))


def test_the_commands_take_all_three_with_vectors(tmp_path, capsys):
    team = "hidden_reward --team random --max-cycles 3 --episodes 10 --channel.vector 2"
    words = f"{team} --channel.rounds 1 --channel.addressed --channel.capacity 1".split()
    assert main(["eval", *words]) == 0
    assert "rounds=1, addressed=True, capacity=1" in capsys.readouterr().out
    channel = Channel(vector=2, rounds=1, addressed=True, capacity=1)
    keywords = {"team": "random", "episodes": 10, "channel": channel, "max_cycles": 3}
    report = analyze("hidden_reward", **keywords)
    shares = [x["sent"]["crowded_out"] for x in report["speakers"].values()]
    assert np.mean(shares) == near(1 - 1 / report["agents"])
    assert [x["bits"] for x in report["listeners"].values()] == [0] * len(shares)
    rows = table(write_corpus("hidden_reward", tmp_path / "a.csv", **keywords))
    assert sum(bool(row["heard_by"]) for row in rows) == len(rows) / report["agents"]


def test_an_addressed_action_is_decoded_for_each_team_mate():
    channel = Channel(symbols=3, length=2, addressed=True, capacity=1)
    env = marl_comm.parallel_env("hidden_reward", channel=channel, actions="multi_discrete")
    agent, *mates = env.possible_agents
    said = np.array([0, 6, 1, 1, 1, 1])[: len(mates)]
    move, message, words = decode_action(env, agent, env.codec.to_action(agent, 2, said, 0.5))
    assert (move, message.tolist(), words[:2]) == (2, said.tolist(), ((), (2, 3)))
