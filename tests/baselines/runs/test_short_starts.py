"""A short run that starts from a team keeps what the team has learned."""

import pytest

from marl_comm.baselines import train

SMALL = {"num_envs": 8, "rollout": 4, "evaluations": 0}


def progress_of(*arguments, **keywords):
    seen = []

    def report(status):
        seen.append(status.policy.net.networks[0].progress)
        if keywords.get("resume") and len(seen) == 2:
            status.stop()

    train(*arguments, report=report, **keywords)
    return seen[1:]


def test_it_has_the_end_of_each_schedule_on_the_same_task(tmp_path):
    a, b = tmp_path / "a", tmp_path / "b"
    assert progress_of("signal", out=a, steps=320, **SMALL)[:2] == [0, 0.1]
    assert progress_of(init=a, out=b, steps=64) == [0.8, 0.9]
    assert progress_of(init=b, out=tmp_path / "after a short one", steps=32) == [0.9]
    assert progress_of(init=a, out=tmp_path / "long", steps=640)[:2] == [0, 0.05]
    stopped = [progress_of(init=a, out=tmp_path / "c", steps=64, resume=True) for _ in range(2)]
    assert stopped == [[0.8], [0.9]]


def test_another_task_has_whole_schedules(tmp_path):
    train("geo_lift", out=tmp_path / "a", steps=320, **SMALL)
    assert progress_of("geo_basic", init=tmp_path / "a", out=tmp_path / "b", steps=64, **SMALL) == [
        0,
        0.5,
    ]


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["mappo", "qmix"])
def test_its_score_stays(algo, tmp_path):
    first = train("reference", algo, steps=300_000, out=tmp_path / "a", evaluations=0)
    second = train(init=tmp_path / "a", steps=10_000, out=tmp_path / "b", evaluations=0)
    assert second.score(500)["return"].mean() > first.score(500)["return"].mean() - 0.5
