"""The teams inside the package."""

import json
import tomllib
from importlib import resources

import pytest

import marl_comm
from marl_comm.baselines.runs.folder import RunFolder
from marl_comm.baselines.runs.teams import SHIPPED
from marl_comm.envs.registry import BUILT_IN

pytestmark = pytest.mark.usefixtures("probes")

EPISODES = 200
MARKS = tomllib.loads(
    resources.files("marl_comm.analysis.output").joinpath("task_scores.toml").read_text("utf-8")
)
# The share of the way from random play to the script that a shipped team must have come.
FLOOR = 0.9
LOWER_FLOORS = dict.fromkeys(("pursuit", "junction_hard", "lever", "hidden_reward"), 0.75)
LOWER_FLOORS["hallway@words"] = 0.75
LOWER_FLOORS["geo_any@words"] = 0.6  # under split sight, where the script knows each level's plan
VARIANTS = sorted(path.name for path in SHIPPED.glob("*@*"))


@pytest.mark.slow
@pytest.mark.parametrize("name", [*BUILT_IN, *VARIANTS])
def test_every_task_has_a_team_that_scores_as_published(name):
    published = json.loads((SHIPPED / name / "score.json").read_text())["scores"]
    policy, task = marl_comm.load_policy(name), name.partition("@")[0]
    headline = policy.make_worlds().spec.headline
    scores = policy.score(EPISODES, seed=1)[headline]
    margin = 4 * scores.std() / EPISODES**0.5 + 0.02 * abs(published[headline])
    assert scores.mean() == pytest.approx(published[headline], abs=margin)
    random, scripted = (MARKS[task][team][headline][0] for team in ("random", "scripted"))
    share = (published[headline] - random) / (scripted - random)
    assert share >= LOWER_FLOORS.get(name.replace("-v0", ""), FLOOR)


@pytest.mark.parametrize("name", VARIANTS)
def test_a_team_for_people_talks_in_the_tasks_own_words_or_points(name):
    policy = marl_comm.load_policy(name)
    task = marl_comm.envs.make_task(policy.task)
    points = task.pointing_area and name.endswith("@partner")
    assert policy.channel == (marl_comm.Channel(vector=2) if points else task.channel)


@pytest.mark.parametrize("home", sorted(SHIPPED.iterdir()), ids=lambda home: home.name)
def test_a_run_that_starts_from_a_shipped_team_inherits_settings_that_learn(home):
    config = RunFolder(home).plan().config
    assert config.steps >= 10_000 and config.lr >= 1e-5


def test_the_shipped_teams_are_small():
    assert marl_comm.load_policy("geo_guide").folder.parent == SHIPPED
    assert sum(path.stat().st_size for path in SHIPPED.rglob("*")) < 10e6
    assert max(path.stat().st_size for path in SHIPPED.rglob("*.safetensors")) < 3e6
