"""Structure, traffic, news and the corpus, on scripted languages whose answers are known."""

import csv
import itertools
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import marl_comm
from marl_comm import Channel
from marl_comm.analysis import analyze, decode_action, write_corpus
from marl_comm.analysis.protocol.corpus import gather
from marl_comm.analysis.protocol.findings import findings
from marl_comm.analysis.protocol.information import (
    bag_of_symbols_disentanglement,
    positional_disentanglement,
)
from marl_comm.analysis.protocol.knowledge import ListenerProbe
from marl_comm.analysis.protocol.meaning import describe
from marl_comm.analysis.protocol.measures import measure
from marl_comm.analysis.protocol.report import report_page
from marl_comm.analysis.subject import Subject
from marl_comm.cli import main
from marl_comm.core.teams import ScriptedTeam

OBJECTS = np.array(list(itertools.product(range(4), repeat=2)))
FIRST, SECOND = OBJECTS.T
quick = settings(derandomize=True, deadline=None, max_examples=20)


def near(value, within=0.06):
    return pytest.approx(value, abs=within)


@pytest.mark.parametrize(
    ("words", "posdis", "bosdis"),
    [
        ([FIRST, SECOND], 1, 0),  # the place says which attribute, and symbols are shared
        ([FIRST, 4 + SECOND], 1, 1),
        ([FIRST, 4 + SECOND, 0 * FIRST + 9], 1, 1),  # a word that never varies does not count
        ([(FIRST + SECOND) % 4, 4 + (FIRST - SECOND) % 4], 0, 0),
        ([FIRST, 4 + (FIRST + SECOND) % 4], 0.5, 0.5),
        ([0 * FIRST], None, None),
    ],
)
def test_disentanglement_of_known_languages(words, posdis, bosdis):
    words = np.stack(words, 1)
    assert positional_disentanglement(OBJECTS, words) == pytest.approx(posdis)
    assert bag_of_symbols_disentanglement(OBJECTS, words) == pytest.approx(bosdis)


def test_free_word_order_keeps_bosdis_and_loses_posdis():
    words = np.stack([FIRST, 4 + SECOND], 1)
    both_orders = np.tile(OBJECTS, (2, 1)), np.vstack([words, words[:, ::-1]])
    assert bag_of_symbols_disentanglement(*both_orders) == pytest.approx(1)
    assert positional_disentanglement(*both_orders) == pytest.approx(0)


@quick
@given(st.integers(0, 1000), st.permutations(range(5)))
def test_disentanglement_ignores_the_names_of_symbols(seed, names):
    words = np.random.default_rng(seed).integers(5, size=(len(OBJECTS), 3))
    for score in (positional_disentanglement, bag_of_symbols_disentanglement):
        assert 0 <= score(OBJECTS, words) <= 1
        assert score(OBJECTS, np.array(names)[words]) == pytest.approx(score(OBJECTS, words))


class Rote:
    """The script of `describe`, with a speaker that is silent on any object it has not learned."""

    def __init__(self, worlds, learned):
        self.worlds, self.script, self.learned = worlds, ScriptedTeam(worlds, 0), learned

    def act(self, step):
        moves, messages = self.script.act(step)
        return moves, messages * np.isin(self.worlds.worlds["object"], self.learned)[:, None]


@pytest.fixture(scope="module")
def rote():
    env = marl_comm.batch_env("describe", 2000)
    env.reset(0)

    def open_team(num_envs, changes, **options):
        channel = env.channel.replace(**changes)
        worlds = marl_comm.batch_env(
            "describe", num_envs, autoreset=False, channel=channel, **options
        )
        return worlds, Rote(worlds, env.worlds["object"])

    return measure(open_team, Subject("By rote"), 1024, 0)


def test_a_language_learned_by_rote_has_the_whole_gap(rote):
    assert [rote["splits"][part]["success"]["mean"] for part in ("train", "test", "gap")] == [
        1,
        0,
        1,
    ]
    assert "0.000 on the held-out one, a gap of 1.000" in " ".join(findings(rote))


def test_a_word_for_each_attribute_has_no_gap_and_full_posdis():
    report = analyze("describe", team="scripted", episodes=512, split="all")
    speaker = report["speakers"]["speaker"]
    gap = report["splits"]["gap"]["success"]
    assert -0.01 < gap["low"] < gap["mean"] == 0 < gap["high"] < 0.01
    assert (speaker["posdis"], speaker["bosdis"]) == (near(1, 0.02), near(0))


def test_too_few_samples_for_a_large_language_are_owned_up_to(rote):
    sizes = {"values": 20, "vocabulary": 20}
    report = analyze("describe", team="scripted", episodes=100, **sizes)
    posdis, said = report["speakers"]["speaker"]["posdis"], " ".join(findings(report))
    assert posdis < 0.8 and f"would have posdis {posdis:.2f}" in said and "only once" in said
    assert "few samples" not in " ".join(findings(rote))


def test_fewer_bits_are_used_than_the_wire_holds(rote):
    assert rote["speakers"]["speaker"]["sent"] == {
        "channel_bits": 9,
        "bits": near(np.log2(58)),
        "at_least": False,
        "distinct": 58,
        "messages_per_episode": 1,
        "bits_per_episode": near(np.log2(58)),
    }


@pytest.mark.parametrize(("bits", "wire", "floor"), [(1, 3, False), (None, 96, True)])
def test_the_bits_of_vectors_are_counted_as_they_are_rounded(bits, wire, floor):
    report = analyze("signal", team="random", episodes=256, channel=Channel(vector=3, bits=bits))
    sent = report["speakers"]["speaker"]["sent"]
    assert (sent["channel_bits"], sent["at_least"]) == (wire, floor)
    assert sent["bits"] == near(8 if floor else 3)


def test_the_json_has_the_whole_word_table_and_the_page_says_what_it_cuts(rote):
    speaker = rote["speakers"]["speaker"]
    assert np.shape(speaker["table"]["shares"]) == (58, 58) and len(speaker["usage"]) == 58
    assert "commonest 26 of the 58 situations and 26 of the 58 messages" in report_page(rote)


@pytest.mark.parametrize(
    ("knows", "says", "knew", "adds"),
    [
        (lambda fact: 0 * fact, lambda fact: fact, 0, 2),
        (lambda fact: fact, lambda fact: fact, 2, 0),
        (lambda fact: fact // 2, lambda fact: fact, 1, 1),
        (lambda fact: fact // 2, lambda fact: fact // 2, 1, 0),
        (lambda fact: fact // 2, lambda fact: fact // 2 ^ fact % 2, 1, 1),
        (lambda fact: 0 * fact, lambda fact: np.arange(len(fact)) // 7 % 30, 0, 0),
    ],
)
def test_a_message_adds_only_what_the_listener_lacked(knows, says, knew, adds):
    rng = np.random.default_rng(0)
    fact = rng.integers(4, size=2000)
    knowledge = np.column_stack([knows(fact), rng.normal(size=(len(fact), 20))])
    probe = ListenerProbe(knowledge, np.arange(len(fact)))
    assert probe.split(fact, says(fact)) == (near(knew, 0.03), near(adds, 0.03))


class Echo:
    """The script of `geo_guide`, with a circle that says back what it has heard."""

    def __init__(self, worlds):
        self.script = ScriptedTeam(worlds, 0)

    def act(self, step):
        moves, messages = self.script.act(step)
        circle = step.spec.agents.index("circle")
        messages[:, circle] = step.vector[:, circle, step.spec.layout["inbox"]][:, 1:].argmax(1) + 1
        return moves, messages


def test_an_echo_adds_nothing_and_comes_after_the_message_that_matters():
    def open_team(num_envs, changes):
        channel = Channel(symbols=4, **changes)
        worlds = marl_comm.batch_env("geo_guide", num_envs, autoreset=False, channel=channel)
        return worlds, Echo(worlds)

    report = measure(open_team, Subject("An echo"), 64, 0)
    circle, square = (
        next(row for row in report["speakers"][name]["information"] if row["about"] == "shaft")
        for name in ("circle", "square")
    )
    assert circle["bits"] > 1.5 and circle["adds"] == near(0, 0.02)
    assert circle["listener_knew"] == near(circle["entropy"])
    assert square["adds"] > 0.1
    assert report["speakers"]["circle"]["change"]["success"]["mean"] == 0
    _, first, second, *_ = findings(report)
    assert first.startswith("Swapping square's messages changes success by -0.")
    assert "circle's messages makes no clear change" in second and "add nothing" in second


def test_long_episodes_are_sampled_and_stay_in_step():
    worlds = marl_comm.batch_env("signal", 256, autoreset=False, wait=80)
    (corpus,) = gather(worlds, ScriptedTeam(worlds, 0), 256, 0)[0]
    assert 4000 < len(corpus.probed) < len(corpus.step)
    assert (corpus.knowledge[:, -1] == 1 + corpus.step[corpus.probed]).all()
    told = describe(corpus, worlds.channel, np.random.default_rng(0))["information"][0]
    assert (told["about"], told["listener_knew"], told["adds"]) == ("object", near(0), near(3.17))


@pytest.mark.parametrize(
    ("team", "partner"),
    [("trained", {"speaker": "scripted"}), ("scripted", {"listener": "describe"})],
)
def test_a_partners_language_is_the_one_that_is_measured(team, partner):
    report = analyze("describe", team=team, partner=partner, episodes=64)
    assert report["speakers"]["speaker"]["topographic_similarity"] == pytest.approx(1)
    assert report["scores"]["intact"]["success"]["mean"] < 0.5


def read(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_the_corpus_has_a_row_for_each_message_of_the_scored_episodes(tmp_path):
    flags = ["--team", "scripted", "--episodes", "300", "--channel.loss", "0.5"]
    flags += ["--out", str(tmp_path / "a.html"), "--corpus", str(tmp_path / "a.csv")]
    assert main(["analyze", "describe", *flags]) == 0
    rows, report = read(tmp_path / "a.csv"), json.loads((tmp_path / "a.json").read_text())
    assert [int(row["episode"]) for row in rows] == list(range(300))
    heard = [row for row in rows if row["heard_by"] == "listener"]
    assert len(heard) == pytest.approx(150, abs=30)
    for row in heard:
        words = [str(1 + int(row[f"attribute {n}"])) for n in (1, 2, 3)]
        assert row["message"].split() == [row[f"word_{n}"] for n in (1, 2, 3)] == words
        assert (row["step"], row["speaker"], row["success"]) == ("0", "speaker", "1")
        assert row["listener_moves"] == row["attribute 1"]
    success = np.mean([float(row["success"]) for row in rows])
    assert success == report["scores"]["intact"]["success"]["mean"]


def test_a_late_vector_is_heard_only_if_it_arrives(tmp_path):
    channel = Channel(vector=2, bits=1, delay=2)
    out = write_corpus(
        "signal", tmp_path / "a.csv", team="random", episodes=1, channel=channel, wait=3
    )
    rows = read(out)
    assert [(row["heard_by"], bool(row["listener_moves"])) for row in rows] == [
        ("listener", True),
        ("listener", False),
        ("", False),
        ("", False),
    ]
    assert {row["number_2"] for row in rows} <= {"-1", "1"}


@pytest.mark.parametrize("actions", ["discrete", "multi_discrete", "box", "dict"])
def test_an_action_decodes_to_what_built_it(actions):
    env = marl_comm.parallel_env("describe", actions=actions)
    for move, message, words in ((3, 0, ()), (1, 1 + 2 * 64 + 7, (3, 1, 8))):
        action = env.codec.to_action("speaker", move, message)
        assert decode_action(env, "speaker", action) == (move, message, words)
    with pytest.raises(TypeError, match="takes an environment"):
        decode_action("describe", "speaker", 0)
