"""Which teams of different tasks are one method."""

import pytest

from marl_comm.analysis.compare.matching import match_methods
from marl_comm.baselines import plan_run
from marl_comm.baselines.runs.identity import RunSet, identify

A, B = "reference-v0", "hidden_reward-v0"


def match(*tasks):
    """Each task is its id, and then the keywords of each team."""
    return match_methods(
        [
            (task, [RunSet(identify(plan_run(task, **team)), []) for team in teams])
            for task, *teams in tasks
        ]
    )


def test_a_preset_that_changes_nothing_on_one_task_is_still_matched():
    teams = [{"algo": algo, "preset": "none"} for algo in ("mappo", "magic")]
    found = match((A, *teams), (B, *teams[::-1]))
    assert found == {"mappo, preset=none": [0, 1], "magic, preset=none": [1, 0]}


def test_a_value_that_is_one_tasks_default_is_matched_by_value():
    sizes = [plan_run(task).config.steps for task in (A, B)]
    assert sizes[0] != sizes[1]
    teams = [{"steps": size} for size in sizes]
    found = match((A, *teams), (B, *teams))
    assert [found[f"mappo, steps={size}"] for size in sizes] == [[0, 0], [1, 1]]


def test_a_task_with_one_value_of_a_sweep_is_not_taken_for_the_defaults():
    assert match((A, {}, {"lr": 0.0123}), (B, {"lr": 0.0123})) == {"mappo, lr=0.0123": [1, 0]}


@pytest.mark.parametrize("other", ["predator_prey_easy-v0", "geo_guide-v0", "switch_riddle-v0"])
def test_what_a_task_brings_does_not_part_its_teams(other):
    teams = [{}, {"channel": {"loss": 0.5}}, {"silent": True}, {"algo": "commnet"}]
    assert sorted(match((A, *teams), (other, *teams)).values()) == [[n, n] for n in range(4)]


def test_sizes_are_matched_where_they_were_swept_though_the_steps_differ():
    teams = [{"channel": {"vector": size}} for size in (3, 5)]
    found = match((A, *teams), (B, *[team | {"steps": 999} for team in teams]))
    assert found == {"mappo, vector=3": [0, 0], "mappo, vector=5": [1, 1]}


def test_an_agent_that_plays_alone_has_no_choice_but_silence():
    assert match((A, {}), ("geo_circle-v0", {})) == {"mappo": [0, 0]}


def test_numbers_may_be_tuned_for_each_task_but_a_fault_or_an_ablation_is_another_method():
    found = match((A, {"lr": 0.0123}, {"algo": "ippo"}), (B, {"lr": 0.0456}, {"algo": "ippo"}))
    assert found == {"mappo, tuned for each task": [0, 0], "ippo, silent": [1, 1]}
    assert not match((A, {"channel": {"loss": 0.5}}), (B, {}))
    assert not match((A, {"memory": "lstm"}), (B, {}))
