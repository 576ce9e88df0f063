"""What `plot` says over all of a folder's tasks."""

import json

import pytest

from marl_comm.analysis import plot
from marl_comm.analysis.compare.across_tasks import overall
from marl_comm.analysis.compare.results import RANDOM, SCRIPTED, score_groups
from marl_comm.analysis.compare.runsets import group_runs
from marl_comm.baselines import train
from marl_comm.cli import main

BRIEF = {"steps": 256, "num_envs": 16, "evaluations": 0}


@pytest.fixture(scope="module")
def two_tasks(tmp_path_factory):
    home = tmp_path_factory.mktemp("two_tasks")
    for task in ("signal", "predator_prey_easy"):
        for algo, seed in [("mappo", 0), ("mappo", 1), ("ippo", 0), ("ippo", 1)]:
            train(task, algo, out=home / f"{task}-{algo}-{seed}", seed=seed, **BRIEF)
    train("signal", "a3c3", out=home / "only-here", **BRIEF)
    return home


def test_scores_run_from_random_play_to_the_script_whichever_way_is_better(two_tasks):
    groups = score_groups(group_runs(two_tasks), None, 40, 0)
    standings = overall(groups).standings
    assert standings.scores.keys() == {"mappo", "ippo, silent"}
    for results, scores in zip(groups, standings.scores["mappo"], strict=True):
        zero, one = (results.references[x].score(results.metric).mean for x in (RANDOM, SCRIPTED))
        own = next(entry for entry in results.trained if entry.label.startswith("mappo"))
        assert [zero + x * (one - zero) for x in scores] == pytest.approx(
            own.by_seed(results.metric)
        )


def test_seeds_that_agree_on_the_same_episodes_still_have_an_interval(two_tasks):
    (group,) = score_groups(group_runs(two_tasks.glob("signal-*")), None, 40, 0)
    for team in group.trained:
        team.played[:] = [team.played[0]] * len(team.played)
    score = next(x for x in group.trained if x.label == "mappo").score(group.metric)
    _, low, high = overall([group]).standings.iqm["mappo"]
    assert high - low >= score.high - score.low > 0.1


def test_plot_writes_them_and_names_a_team_that_lacks_a_task(two_tasks, tmp_path):
    written = {path.name for path in plot(two_tasks, tmp_path, episodes=20, formats=["png", "tex"])}
    assert {f"overall_{name}.png" for name in ("ranking", "profiles", "improvement")} <= written
    text = (tmp_path / "results.md").read_text()
    assert "overall_ranking.tex" in written and "name the team to beat" in text
    assert "for lack of runs on some task: a3c3" in text


def test_where_no_team_played_every_task_it_says_so(two_tasks, tmp_path):
    folders = [two_tasks / "only-here", two_tasks / "predator_prey_easy-mappo-0"]
    text = plot(folders, tmp_path, episodes=20, formats=[])[0].read_text()
    assert "There are no statistics" in text and "a3c3 on signal-v0" in text


def test_plot_gives_verdicts_against_a_named_team(two_tasks, tmp_path, capsys):
    line = f"plot {two_tasks} --against ippo --episodes 20 --format tex --out {tmp_path}"
    assert main(line.split()) == 0 and "## Verdicts on each task" in capsys.readouterr().out
    data = json.loads((tmp_path / "results.json").read_text())
    (found,), task = data["comparisons"], data["tasks"]["predator_prey_easy-v0"]
    assert (found["method"], found["against"]) == ("mappo", "ippo, silent")
    own, rival = (sum(team["scores"]) / 2 for team in task["methods"].values())
    shorter = found["tasks"]["predator_prey_easy-v0"]["difference"]
    assert task["metric"] == "length" and shorter == pytest.approx(rival - own)
    assert (tmp_path / "index.html").exists() and (tmp_path / "overall_verdicts.tex").exists()


def test_a_rival_is_found_by_its_settings_and_never_guessed(tmp_path):
    for name, settings in {"a": {}, "b": {"entropy": 0.0}, "c": {"lr": 0.5}}.items():
        train("signal", out=tmp_path / name, **BRIEF, **settings)
    groups = score_groups(group_runs(tmp_path), None, 4, 0)

    def rival(name, groups=groups):
        return overall(groups, [name]).verdicts.pairs[0][1]

    assert [rival("mappo"), rival("mappo:entropy=0")] == ["mappo", "mappo, entropy=0.0"]
    with pytest.raises(ValueError, match="could be several teams"):
        rival("mappo", score_groups(group_runs([tmp_path / "b", tmp_path / "c"]), None, 4, 0))
    with pytest.raises(ValueError, match="no team on every task is tarmac"):
        plot(tmp_path, tmp_path / "plots", against="tarmac")
