import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from marl_comm.core.play.episodes import play_episodes
from marl_comm.core.teams import ScriptedTeam
from marl_comm.envs.registry import batch_env, make_task

SPEAKER, LISTENER = 0, 1


def drawn(count=4000, **options):
    """The objects that the speaker sees, as [world, attribute]."""
    env = batch_env("describe", count, **options)
    seen = env.reset(0).obs[:, SPEAKER, env.layout["object"]]
    return seen.reshape(count, env.task.options.attributes, -1).argmax(-1)


def objects(**options):
    return set(map(tuple, drawn(**options).tolist()))


@pytest.mark.slow
def test_six_objects_are_held_out_and_the_seed_chooses_them():
    train, test = objects(), objects(split="test")
    assert (len(train), len(test)) == (58, 6)
    assert train | test == objects(split="all")
    assert test != objects(split="test", split_seed=1)
    assert np.unique(drawn(58_000), axis=0, return_counts=True)[1] == pytest.approx(1000, abs=130)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(values=st.integers(2, 6), split_seed=st.integers(0, 2**40))
def test_any_split_holds_out_a_tenth_and_trains_on_every_value(values, split_seed):
    train, test = (
        objects(values=values, split_seed=split_seed, split=s) for s in ("train", "test")
    )
    assert not train & test and len(train | test) == values**3
    assert abs(len(test) - values**3 / 10) <= 0.5
    assert all(set(column) == set(range(values)) for column in zip(*train, strict=True))


@pytest.mark.slow
def test_ten_billion_objects_need_no_table():
    sizes = {"attributes": 10, "values": 10}
    train, test = objects(**sizes), objects(split="test", **sizes)
    assert len(train) == len(test) == 4000 and not train & test
    assert np.mean(list(test), axis=0) == pytest.approx(4.5, abs=0.2)


def test_the_speaker_speaks_once_and_never_sees_the_question():
    env, still = batch_env("describe", 50, autoreset=False), np.zeros((50, 2), int)
    first = env.reset(0).obs.copy()
    assert len(np.unique(first[:, LISTENER], axis=0)) == 1
    for asked in range(3):
        obs = env.step(still, still + 5).obs
        assert (obs[:, SPEAKER] == first[:, SPEAKER]).all()
        assert (obs[:, LISTENER, env.layout["asked"]] == np.eye(3)[asked]).all()
        assert (obs[:, LISTENER, env.layout["inbox"]].any(1) == (asked == 0)).all()


def test_the_return_is_the_share_that_is_right():
    env, truth = batch_env("describe", 500, autoreset=False), drawn(500)
    env.reset(0)
    for named in (3, 1, 1, 1):
        step = env.step(np.full((500, 2), named))
    assert step.terminated.all() and step.metrics["success"].any()
    assert step.metrics["return"] == pytest.approx((truth == 1).mean(1))
    assert (step.metrics["success"] == (truth == 1).all(1)).all()


@pytest.mark.parametrize(
    ("options", "silent", "success"),
    [
        ({}, False, 1),
        ({"split": "test"}, False, 1),
        ({}, True, 1 / 58),
        ({"values": 20, "words": 2, "vocabulary": 90}, False, 1),
        ({"values": 20, "split": "all"}, False, 1 / 20),  # two attributes fit in 512 messages
    ],
)
def test_the_script_says_as_much_as_its_channel_holds(options, silent, success):
    env = batch_env("describe", 5000, autoreset=False, **options)
    scores = play_episodes(env, ScriptedTeam(env, 0, silent=silent), 5000, seed=0)
    assert scores["success"].mean() == pytest.approx(success, abs=0.01)


def test_too_many_objects_are_refused():
    with pytest.raises(ValueError, match="lower one of them"):
        make_task("describe", attributes=20, values=10)
