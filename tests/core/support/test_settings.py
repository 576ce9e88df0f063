"""Validated settings, and the names by which tasks and options are found."""

import dataclasses

import numpy as np
import pytest

import marl_comm
from marl_comm.core.support.settings import Settings, setting
from marl_comm.envs.registry import full_id, task_class


@dataclasses.dataclass(frozen=True, kw_only=True)
class Oven(Settings):
    trays: int = setting(2, "Trays", ge=1, le=4)
    heat: float = setting(180.0, "Degrees", gt=0)
    fan: bool = setting(False, "Whether the fan runs")
    timer: int | None = setting(None, "Minutes", ge=1)

    def check(self):
        if self.trays > 2 and not self.fan:
            raise ValueError("more than 2 trays need the fan")


@dataclasses.dataclass(frozen=True, kw_only=True)
class SmallOven(Oven):
    trays: int = 1


def test_numbers_take_the_declared_type():
    oven = Oven(trays=np.int64(1), heat=200)
    assert (type(oven.trays), type(oven.heat)) == (int, float)
    assert oven.changed() == {"trays": 1, "heat": 200.0}


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"trays": 0}, "trays should be greater than or equal to 1, not 0"),
        ({"trays": 1.5}, "trays"),
        ({"trays": True}, "trays should be a number"),
        ({"trays": None}, "trays"),
        ({"heat": float("inf")}, "heat should be a finite number"),
        ({"heat": "hot"}, "heat"),
        ({"timer": 0}, "timer"),
        ({"fan": "perhaps"}, "fan"),
        ({"trays": 3}, "need the fan"),
        ({"tray": 1}, "did you mean trays"),
    ],
)
def test_bad_values_get_one_line(values, words):
    for make in (Oven, Oven().replace):
        with pytest.raises((ValueError, TypeError), match=words) as refusal:
            make(**values)
        assert "\n" not in str(refusal.value)


def test_settings_are_frozen():
    with pytest.raises(dataclasses.FrozenInstanceError):
        Oven().trays = 1


def test_a_new_default_keeps_the_description_and_the_bounds():
    assert SmallOven.docs()["trays"] == "Trays"
    with pytest.raises(ValueError, match="trays"):
        SmallOven(trays=5, fan=True)


def test_unknown_ids_and_options_name_the_nearest():
    assert full_id("spread") == "spread-v0"
    with pytest.raises(ValueError, match="did you mean spread-v0"):
        marl_comm.batch_env("spred-v0")
    with pytest.raises(TypeError, match="did you mean agents"):
        marl_comm.batch_env("spread-v0", agent=4)


@pytest.mark.parametrize(
    ("task_id", "task", "words"),
    [
        ("My Task", task_class("signal"), "looks like"),
        ("spread-v0", task_class("signal"), "is taken"),
        ("mine-v0", object, "subclass"),
    ],
)
def test_bad_registrations_add_nothing(task_id, task, words):
    before = marl_comm.task_ids()
    with pytest.raises((ValueError, TypeError), match=words):
        marl_comm.register_task(task_id, task)
    assert marl_comm.task_ids() == before
