"""How teams are named and coloured in figures."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure

from marl_comm.analysis import plot, robustness, score_against
from marl_comm.analysis.output.charts import Style
from marl_comm.analysis.output.colours import team_series
from marl_comm.baselines.config.catalog import baselines
from marl_comm.cli import main

from .measuring import measured

ABLATION = ["mine, loss=0.5", "mine, loss=0.5, kl_weight=0.0", "mappo, loss=0.5"]
METHODS = [
    ", ".join(filter(None, [name, setting]))
    for name in ("mappo", "tarmac", "qmix", "mine", "yours")
    for setting in ("", "silent", "lr=0.01", "memory=none, hidden=64x64")
]


def named(labels, replacements=None, **keywords):
    teams = Style(labels=replacements).teams(figure := Figure(), labels, "task", **keywords)
    return [team.name for team in teams], figure.get_suptitle()


@pytest.mark.parametrize(
    ("labels", "names", "title"),
    [
        (ABLATION, ["mine", "mine, kl_weight=0.0", "mappo"], "task; loss=0.5"),
        (["mappo, lr=0.1", "mappo, lr=0.2"], ["lr=0.1", "lr=0.2"], "task; mappo"),
        (["mappo", "mappo, silent"], ["mappo", "mappo, silent"], "task"),
        (["mappo, loss=0.5"], ["mappo"], "task; loss=0.5"),
        (["mine:a=1,b=2", "mine:a=1,b=3"], ["b=2", "b=3"], "task; mine, a=1"),
    ],
)
def test_what_all_teams_share_moves_to_the_title(labels, names, title):
    assert named(labels) == (names, title)


@pytest.mark.parametrize(
    ("replacements", "names"),
    [
        ({"mine": "Ours"}, ["Ours", "Ours, kl_weight=0.0", "mappo"]),
        ({"mine": "Ours", "kl_weight=0": "no KL"}, ["Ours", "Ours, no KL", "mappo"]),
        ({"mine": "Ours", "mine:kl_weight=0": "Ablated"}, ["Ours", "Ablated", "mappo"]),
        ({"mine, kl_weight=0.0": "Ablated"}, ["mine", "Ablated", "mappo"]),
        (dict(zip(ABLATION, "ABC", strict=True)), ["A", "B", "C"]),
        ({"mine": "mappo", "mappo": "mine"}, ["mappo", "mappo, kl_weight=0.0", "mine"]),
        ({"min": "x", "loss=0.5": "lossy"}, ["mine", "mine, kl_weight=0.0", "mappo"]),
    ],
)
def test_a_label_replaces_the_whole_or_any_words(replacements, names):
    assert named(ABLATION, replacements)[0] == names


def test_the_title_is_the_users_once_they_replace_it():
    assert named(ABLATION, {"channel.loss=0.5": "lossy"})[1] == "task; lossy"
    assert named(ABLATION, {"task": "Mine"})[1] == "Mine"
    assert named(ABLATION, {"task": ""})[1] == ""


def test_a_figure_for_a_paper_leaves_a_long_list_to_its_caption():
    labels = [f"mappo, memory=none, message_gradient=false, loss=0.5, lr={x}" for x in (1, 2)]
    teams = Style((3.3, 2.4)).teams(figure := Figure(), labels, "task")
    assert ([x.name for x in teams], figure.get_suptitle()) == (["lr=1", "lr=2"], "task; mappo")


def test_a_run_goes_by_its_folder_and_what_sets_it_apart():
    labels, names = ABLATION[:2], ["a", "b"]
    assert named(labels, names=names) == (["a", "b (kl_weight=0.0)"], "task; mine, loss=0.5")
    whole = {"a": "First", f"b ({labels[1]})": "Second"}
    assert named(labels, whole, names=names)[0] == ["First", "Second"]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(METHODS), min_size=1, unique=True), st.booleans())
def test_a_method_has_its_colour_in_any_company_and_a_marker_to_itself(methods, on_lossy_task):
    labels = [
        x + f", loss=0.5, preset=none, steps={n}" * on_lossy_task for n, x in enumerate(methods)
    ]
    found = team_series(labels)
    assert [own["color"] for own in found] == [team_series([x])[0]["color"] for x in methods]
    assert len({(own["marker"], own["fillstyle"]) for own in found}) == len(methods)
    assert found[::-1] == team_series(labels[::-1])


def test_no_two_baselines_or_variants_have_one_colour():
    labels = list(dict.fromkeys([*baselines(), *METHODS, "mappo, delay=1", "mappo, in old/"]))
    assert len({own["color"] for own in team_series(labels)}) == len(labels)
    assert len({own["color"] for own in team_series(["mappo"] * 3)}) == 3


def test_a_team_looks_the_same_in_each_command(runs, tmp_path):
    talk, silent = runs / "talk", runs / "silent"
    with measured() as saved:
        plot([talk, silent], tmp_path, episodes=2, formats=["png"], panel="curves")
        score_against("loss", [silent, talk, runs / "lossy"], episodes=2).encode("png")
        robustness([silent, talk / "0", talk / "1"], episodes=2).encode("png")
    first, *others = (saved[index].legend() for index in (0, -2, -1))
    others[1]["mappo, silent"] = others[1]["silent (mappo, silent)"]
    for name in ("mappo", "mappo, silent"):
        assert len({(x[name].get_color(), x[name].get_marker()) for x in (first, *others)}) == 1
    assert first["mappo"].get_color() != first["mappo, silent"].get_color()


def test_one_label_reaches_every_figure_and_table(runs, tmp_path, caplog):
    words = ["plot", str(runs / "talk/0"), str(runs / "silent"), "--episodes", "2"]
    words += ["--out", str(tmp_path), "--format", "png,tex", "--size", "3.3x2.4"]
    with measured() as saved:
        assert main([*words, "--label", "mappo", "Ours"]) == 0
    assert len(saved) > 1 and not caplog.messages[1:]
    for text in (*(" ".join(x.words()) for x in saved), (tmp_path / "signal-v0.tex").read_text()):
        assert "Ours, silent" in text and "mappo" not in text
