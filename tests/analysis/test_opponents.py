"""With opponents, nothing ranks or chooses by the return over both sides."""

import csv
import json

import numpy as np
import pytest

from marl_comm.analysis import analyze, cross_play, plot, robustness, score_against
from marl_comm.analysis.compare.results import score_groups
from marl_comm.analysis.compare.runsets import group_runs
from marl_comm.baselines import diagnose, train, tune
from marl_comm.baselines.runs.files import read_header
from marl_comm.baselines.runs.logs import read_csv

from ..adapters.doors import Doors

GAME = f"{__name__}:Guarded"
OURS, THEIRS = "return/scout+runner", "return/guard"
BRIEF = {"steps": 1024, "num_envs": 8, "rollout": 4, "eval_episodes": 32}
BRIEF["options"] = {"teams": "scout+runner,guard"}


class Guarded(Doors):
    """The guard loses more than the others win, so the mean return falls as they learn."""

    possible_agents = ["scout_0", "guard_0", "runner_0"]

    def view(self, agent):
        return np.float32(np.arange(4) == self.safe)

    def pay(self):
        return self.each(float(self.won)) | {"guard_0": -8.0 * self.won}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Both sides learn, quickly or not at all."""
    home = tmp_path_factory.mktemp("opponents")
    for name, lr in (("quick", 0.02), ("still", 1e-9)):
        train(GAME, out=home / name, lr=lr, evaluations=4, **BRIEF)
    return home


def test_each_side_is_ranked_by_its_own_return(home):
    groups = score_groups(group_runs(home, [GAME]), None, 100, 0)
    best = {results.metric: results.best(talking=True).label for results in groups}
    assert best == {OURS: "mappo, lr=0.02", THEIRS: "mappo, lr=1e-09"}


def test_plot_draws_each_side_and_ranks_no_method_over_tasks(home, tmp_path):
    written = plot(home, tmp_path, episodes=10, trust=[GAME], formats=["svg"])
    assert len([path for path in written if path.suffix == ".svg"]) == 2
    assert "as opposing teams learned together" in written[0].read_text()
    rows = [tuple(row) for row in csv.reader(written[1].read_text().splitlines())]
    assert len(set(rows)) == len(rows)


def test_the_studies_score_the_side_that_they_are_about(home):
    def metrics(study):
        return {row["metric"] for row in study.rows}

    given = {"episodes": 4, "trust": [GAME]}
    assert metrics(score_against("lr", home, **given)) == {OURS, THEIRS}
    assert metrics(cross_play(home, who="guard", **given)) == {THEIRS}
    assert metrics(robustness(home / "quick", **given)) == {OURS}


def test_two_learning_sides_have_no_best_team_but_the_latest_and_no_advice_on_the_score(home):
    policy = train(GAME, out=home / "quick", resume=True)
    assert read_header(home / "quick/best.safetensors", "policy")["steps"] == 1024
    assert {finding.kind for finding in diagnose(policy)} <= {"speakers", "listeners"}
    assert analyze(policy, episodes=10)["metric"] == OURS


def test_one_learning_side_is_judged_by_its_own_return(tmp_path):
    given = BRIEF | {"partner": {"guard": "random"}, "lr": 0.02}
    policy = train(GAME, out=tmp_path, evaluations=8, **given)
    rows = [row for row in read_csv(tmp_path / "metrics.csv") if "eval_return" in row]
    scores = {row["steps"]: row[f"eval_{OURS}"] for row in rows}
    best = read_header(tmp_path / "best.safetensors", "policy")["steps"]
    assert scores[best] == max(scores.values()) > min(scores.values())
    assert "flat" not in [finding.kind for finding in diagnose(policy)]


def test_tune_refuses_two_learning_sides(tmp_path):
    with pytest.raises(ValueError, match=r"opposing teams.*partner="):
        tune(GAME, out=tmp_path / "search", **BRIEF)
    assert not (tmp_path / "search").exists()


@pytest.mark.slow
def test_tune_raises_the_return_of_the_side_that_learns(tmp_path):
    given = BRIEF | {"partner": {"guard": "random"}, "trials": 1, "fresh_seeds": 1, "jobs": 1}
    trials = []
    found = tune(GAME, out=tmp_path, report=lambda news: trials.append(news.trial), **given)
    assert found.metric == OURS and min(*found.scores, *trials[0].merits) > 0


@pytest.mark.slow
def test_a_search_of_format_1_is_scored_again_by_the_side_that_learns(tmp_path):
    asked = BRIEF | {"partner": {"guard": "random"}, "trials": 1, "fresh_seeds": 1, "jobs": 1}
    tune(GAME, out=tmp_path, **asked)
    file = tmp_path / "tune.json"
    right, old = (json.loads(file.read_text()) for _ in range(2))
    [trial] = old["trials"]
    trial["scores"] = trial["merits"] = [-99.0] * len(trial["scores"])
    old = {n: x for n, x in old.items() if n not in ("code", "code_changes", "registered")}
    file.write_text(json.dumps(old | {"format": 1}))
    tune(GAME, out=tmp_path, **asked)
    assert json.loads(file.read_text())["trials"] == right["trials"]
