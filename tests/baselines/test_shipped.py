"""The teams inside the package."""

import json

import pytest

import marl_comm
from marl_comm.baselines.runs.teams import SHIPPED
from marl_comm.envs.registry import BUILT_IN

EPISODES = 200


@pytest.mark.parametrize("task", BUILT_IN)
def test_every_task_has_a_team_that_scores_as_published(task):
    published = json.loads((SHIPPED / task / "score.json").read_text())["scores"]
    policy = marl_comm.load_policy(task)
    headline = policy.make_worlds().spec.headline
    scores = policy.score(EPISODES, seed=1)[headline]
    margin = 4 * scores.std() / EPISODES**0.5 + 0.02 * abs(published[headline])
    assert scores.mean() == pytest.approx(published[headline], abs=margin)


def test_the_shipped_teams_are_small():
    assert marl_comm.load_policy("geo_guide").folder.parent == SHIPPED
    assert sum(path.stat().st_size for path in SHIPPED.rglob("*")) < 10e6
