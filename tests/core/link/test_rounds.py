"""Rounds, addresses, a capacity, the exponential topology and teams, each by itself."""

import pickle

import numpy as np
import pytest

import marl_comm
from marl_comm import Channel
from marl_comm.core.batch import BatchEnv
from marl_comm.core.link.faults import Fate
from marl_comm.core.link.state import Link
from marl_comm.core.play.episodes import play_episodes
from marl_comm.core.play.handicaps import Handicap, Handicaps
from marl_comm.core.play.mixing import MixedWorlds
from marl_comm.core.play.partners import PartneredTeam, make_partners
from marl_comm.core.play.smoke_test import calls_that_carry
from marl_comm.core.spec import with_channel
from marl_comm.core.teams import RandomTeam, ScriptedTeam
from marl_comm.core.worlds import Spec, Step
from marl_comm.envs import make_task
from marl_comm.envs.riddles.signal import Signal
from marl_comm.envs.riddles.switch_riddle import SwitchRiddle

WORDS = [1, 2, 3, 4]  # agent i says i + 1
ALL_HEARD = [[2, 3, 4], [1, 3, 4], [1, 2, 4], [1, 2, 3]]
TO_EACH = np.arange(1, 13).reshape(4, 3)


def test_the_world_stands_still_until_the_last_call(probe):
    env = probe(2, Channel(symbols=4, rounds=2))
    step = env.last
    assert step.entered.all()
    for call in (0, 1, 2, 0, 1):
        assert step.round.tolist() == [call] * 2
        assert (step.obs[..., env.layout["round"]] == np.eye(3)[call]).all()
        before = env.worlds.copy()
        env.do(WORDS, walk=1)
        assert env.heard()[0].tolist() == ALL_HEARD
        assert (before == env.worlds).all() == (call < 2)
        assert step.reward[0].tolist() == ([0, 1, 2, 3] if call == 2 else [0] * 4)
        assert not step.entered.any()


def test_an_exchange_needs_no_moves_and_replaces_the_inbox(probe):
    env = probe(channel=Channel(symbols=4, rounds=2))
    env.step(None, [WORDS])
    assert not env.step(None).obs[..., env.layout["inbox"]].any()
    with pytest.raises(ValueError, match="not be None"):
        env.step(None)
    assert "round" not in probe(channel=Channel(symbols=4)).layout


def test_limits_and_length_count_moves_and_the_return_pays_for_exchanges(probe):
    env = probe(channel=Channel(symbols=1, rounds=1, cost=0.25), max_cycles=2)
    for _ in range(2):
        assert env.do([1, 1, 0, 0]).reward[0].tolist() == [-0.25, -0.25, 0, 0]
        assert not (env.last.ended.any() or env.last.truncated.any())
        assert [bool(env.do().ended[0]) for _ in range(3)] == [False, False, True]
        assert (env.last.metrics["length"][0], env.last.metrics["return"][0]) == (2, 3 - 0.125)
        for obs in (env.last.obs, env.last.final_obs):
            assert (obs[..., env.layout["round"]] == [1, 0]).all()


def test_a_world_that_has_ended_stays_so_through_exchanges(probe):
    env = probe(2, Channel(symbols=1, rounds=1, cost=1.0), autoreset=False)
    env.do()
    env.step([[1, 0, 0, 0], [0, 0, 0, 0]])
    step = env.do(1)
    assert step.terminated.tolist() == [True, False]
    assert step.reward[:, 0].tolist() == [0, -1]
    assert step.round.tolist() == [1, 1]


def test_a_delayed_message_arrives_in_the_same_call_of_a_later_move(probe):
    env, heard = probe(channel=Channel(symbols=9, rounds=2, delay=2)), []
    for word in range(1, 10):
        env.do(word)
        heard.append(env.heard()[0, 0, 0])
    assert heard == [0] * 6 + [1, 2, 3]


def test_only_all_worlds_can_be_reset_within_a_move(probe):
    env = probe(2, Channel(symbols=1, rounds=1))
    env.do()
    with pytest.raises(ValueError, match="finish the move first"):
        env.reset(where=np.array([True, False]))
    assert env.reset().round.tolist() == [0, 0]


def test_pixel_observers_get_the_round_beside_the_inbox():
    spec = with_channel(_team(2, image_shape=(2, 2)), Channel(symbols=2, rounds=2))
    obs = Step.blank(spec, 1).obs
    assert {name: part.shape[2:] for name, part in obs.items()} == {
        "image": (2, 2, 3),
        "inbox": (3,),
        "round": (3,),
    }


def test_each_listener_gets_the_message_for_it(probe):
    env = probe(channel=Channel(symbols=12, addressed=True))
    env.do(TO_EACH)
    assert env.spec.addresses == 3
    assert env.spec.address_of[1].tolist() == [0, -1, 1, 2]
    assert env.heard()[0].tolist() == [[4, 7, 10], [1, 8, 11], [2, 5, 12], [3, 6, 9]]
    assert [d.said for d in env.link.deliveries() if d.sender == 1] == [4, 5, 6]


def test_cost_and_budget_count_each_address(probe):
    env = probe(channel=Channel(symbols=1, addressed=True, cost=0.5, budget=4))
    said = [[1, 1, 1], [0, 1, 0], [0, 0, 0], [0, 0, 0]]
    assert env.do(said).reward[0].tolist() == [-1.5, 0.5, 2, 3]
    assert env.do(said).reward[0].tolist() == [-0.5, 0.5, 2, 3]
    assert env.link.sent()[0][0, :2].tolist() == [[1, 0, 0], [0, 1, 0]]


def test_the_highest_priorities_of_those_who_speak_get_through(probe):
    env = probe(channel=Channel(symbols=4, capacity=2, cost=1.0))
    step = env.do([1, 0, 3, 4], [-0.5, 1, -0.75, 0])
    assert env.heard()[0, 1].tolist() == [1, 0, 4]
    assert step.routing.fate[0, 1].tolist() == [Fate.RECEIVED, Fate.CROWDED_OUT, Fate.RECEIVED]
    assert step.reward[0].tolist() == [-1, 1, 1, 2]
    said, crowded = env.link.sent()
    assert (said[0].tolist(), crowded[0].tolist()) == ([1, 0, 3, 4], [False, False, True, False])


@pytest.mark.parametrize("priorities", [None, [0.0, -0.0, 0.0, -0.0], [1, 2, 3, 4]])
def test_ties_are_drawn_evenly(probe, priorities):
    env = probe(2000, Channel(symbols=4, capacity=1))
    env.do(WORDS, priorities)
    won = ~env.link.sent()[1]
    assert (won.sum(1) == 1).all()
    assert won.mean(0) == pytest.approx([0.25] * 4, abs=0.03)


def _team(agents, teams=None, **fields):
    names = tuple(map(str, range(agents)))
    shape = {"view": {"x": 1}, "state_size": 1, "num_moves": 1} | fields
    return Spec(name="team", agents=names, roles=names, teams=teams or (0,) * agents, **shape)


def _offsets(agents, calls, rounds=0):
    spec = with_channel(_team(agents), Channel(symbols=1, topology="exponential", rounds=rounds))
    step, found = Step.blank(spec, 1), []
    link = Link(step, slots=spec.slots)
    for _ in range(calls):
        link.take(np.ones((1, agents), int))
        link.send()
        link.deliver()
        (offset,) = set((step.routing.origin[0, :, 0] - np.arange(agents)) % agents)
        found.append(offset)
    return found, sum(array.nbytes for array in link.wires)


def test_the_exponential_topology_doubles_its_reach_in_linear_memory():
    offsets, size = _offsets(1000, 11)
    assert offsets == [1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1]
    assert size < 11 * _offsets(100, 0)[1]
    assert _offsets(8, 4)[0] == [1, 2, 4, 1]
    assert _offsets(2, 2)[0] == [1, 1]


def test_exchanges_alone_meet_every_exponential_peer():
    assert _offsets(4, 8, rounds=1)[0][::2] == [1, 2, 1, 2]


def test_where_distance_says_who_hears_the_exponential_topology_takes_those_in_turn(probe):
    env, heard = probe(channel=Channel(symbols=4, nearest=2, topology="exponential")), []
    for _ in range(3):
        env.do(WORDS)
        heard.append(env.heard()[0, 3].tolist())
    assert heard == [[3], [2], [3]]


@pytest.mark.parametrize(
    ("fields", "heard"),
    [
        ({}, [[3, 4], [0, 0], [1, 4], [1, 3]]),
        ({"nearest": 1}, [[3], [0], [4], [3]]),
        ({"topology": "exponential"}, [[3], [0], [4], [1]]),
    ],
)
def test_only_team_mates_hear_each_other(probe, fields, heard):
    env = probe(channel=Channel(symbols=4, **fields), task={"teams": (0, 1, 0, 0)})
    env.do(WORDS)
    assert env.heard()[0].tolist() == heard


def test_each_team_has_a_capacity_of_its_own(probe):
    env = probe(channel=Channel(symbols=4, capacity=1), task={"teams": (0, 1, 0, 1)})
    env.do(WORDS, [0.9, 0.1, 0.8, 0.2])
    assert env.heard()[0, :, 0].tolist() == [0, 4, 1, 0]


def test_a_copy_made_within_a_move_goes_on_alike():
    channel = Channel(symbols=2, rounds=2, addressed=True, capacity=1, delay=1, loss=0.3)
    env = marl_comm.batch_env("signal", 8, channel=channel)
    action = np.zeros((8, 2), int), np.ones((8, 2, 1), int)
    env.reset(0)
    env.step(*action)
    copy = pickle.loads(pickle.dumps(env))
    for _ in range(9):
        assert (env.step(*action).obs == copy.step(*action).obs).all()


def test_shape_is_what_a_method_chooses():
    method = Channel(vector=8, addressed=True, loss=0.5)
    experiment = Channel(symbols=4, flip=0.1, rounds=2, capacity=1, delay=3)
    joined = Channel(vector=8, addressed=True, rounds=2, capacity=1, delay=3)
    assert experiment.adjusted(**method.shape()) == joined


def test_what_cannot_work_is_refused(probe):
    with pytest.raises(ValueError, match="rounds needs messages"):
        Channel(rounds=1)
    with pytest.raises(ValueError, match="remove addressed"):
        Channel(symbols=1, addressed=True, topology="exponential")
    with pytest.raises(ValueError, match="teams of at most 256"):
        with_channel(_team(257), Channel(symbols=1, addressed=True))
    with pytest.raises(ValueError, match="one agent in each team"):
        with_channel(_team(2, (0, 1)), Channel(symbols=1))
    with pytest.raises(ValueError, match="rename the part"):
        with_channel(_team(2, view={"round": 1}), Channel(symbols=1, rounds=1))
    with pytest.raises(ValueError, match="has no capacity"):
        probe(channel=Channel(symbols=1)).do(1, 0.5)
    with pytest.raises(ValueError, match="priorities must be finite"):
        probe(channel=Channel(symbols=1, capacity=1)).do(1, np.nan)


def test_each_team_has_a_return_of_its_own(probe):
    teams = {"teams": ("red", "blue", "red", "blue"), "roles": ("hunter", "prey") * 2}
    env = probe(channel=Channel(symbols=1, rounds=1, cost=1.0), task=teams, max_cycles=2)
    for _ in range(2):
        for said in ([1, 0, 0, 0], None, None, None):
            metrics = env.do(said).metrics
        assert (metrics["return/hunter"][0], metrics["return/prey"][0]) == (2 - 0.5, 4)


def _score(task, **fields):
    channel = make_task(task).channel.replace(**fields)
    env = marl_comm.batch_env(task, 32, channel=channel, autoreset=False)
    return play_episodes(env, ScriptedTeam(env, 0), 32, seed=0)["return"]


@pytest.mark.parametrize("task", ["signal", "describe", "hallway"])
@pytest.mark.parametrize("fields", [{"rounds": 1}, {"rounds": 3, "addressed": True}])
def test_a_script_plays_as_well_with_rounds_and_addresses(task, fields):
    assert (_score(task, **fields) == _score(task)).all()
    assert _score(task, **fields).mean() > _score(task, **fields, loss=1.0).mean()


def test_a_script_speaks_only_in_the_last_exchange_and_resumes_within_a_move():
    env = marl_comm.batch_env("signal", 4, channel=Channel(symbols=9, rounds=2, capacity=1))
    team, step, spoke = ScriptedTeam(env, 0), env.reset(0), []
    for _ in range(6):
        team, last = ScriptedTeam(env, 0), team
        team.load_state_dict(last.state_dict())
        env.step(*team.act(step))
        spoke.append(bool(env.link.sent()[0].any()))
    assert spoke == [False] * 4 + [True, False]
    assert step.metrics["success"].all()


def test_the_switch_riddle_refuses_what_it_cannot_serve():
    for field, value in (("rounds", 1), ("addressed", True)):
        with pytest.raises(ValueError, match=f"remove the channel's {field}"):
            marl_comm.batch_env("switch_riddle", channel=Channel(symbols=1, **{field: value}))


def test_a_trial_finds_rules_under_which_no_exchange_carries_anything():
    task = type("Riddle", (SwitchRiddle,), {"refuses": {}})(prisoners=3)
    env = BatchEnv(task, 8, channel=Channel(symbols=1, rounds=1))
    assert calls_that_carry(env).tolist() == [False, True]


@pytest.mark.slow
@pytest.mark.parametrize("task_id", marl_comm.task_ids())
def test_exchanges_carry_messages_in_every_task_that_takes_them(task_id):
    task = make_task(task_id)
    if len(task.roles) > 1 and "rounds" not in task.refuses:
        assert calls_that_carry(BatchEnv(task, 8, channel=Channel(symbols=2, rounds=1))).all()


def test_partners_keep_their_seats_and_handicaps_count_moves():
    channel = Channel(symbols=9, rounds=1, addressed=True, capacity=2)
    env = marl_comm.batch_env("signal", 16, channel=channel, autoreset=False)
    partners = make_partners({0: ["scripted"], 1: ["scripted"]}, env, 0)
    team = PartneredTeam(RandomTeam(0), partners)
    assert play_episodes(env, team, 16, seed=0)["success"].all()
    pool, step = [Handicap(pause=1.0, pause_steps=2, mute=True)], env.reset(0)
    partners.handicaps = Handicaps(pool, [0], step, 0)
    for paused in (0, 1, 1):
        _, messages, priorities = action = team.act(step)
        assert not (messages[:, 0].any() or priorities.any())
        assert (partners.handicaps.state_dict()["paused"] == paused).all()
        env.step(*action)


def test_tasks_that_train_together_exchange_together():
    channel = Channel(symbols=2, rounds=1, addressed=True, capacity=2)
    parts = [marl_comm.batch_env(task, channel=channel) for task in ("signal", "hallway")]
    mixed = MixedWorlds([*parts, BatchEnv(Signal(), name="mute", channel=Channel.off())])
    step, team, heard = mixed.reset(0), RandomTeam(0), 0
    for call in range(1, 9):
        mixed.step(*team.act(step))
        assert (step.round == call % 2).all()
        assert (step.vector[:, 0, mixed.spec.layout["round"]] == np.eye(2)[call % 2]).all()
        assert not (call % 2 and (step.ended.any() or step.reward.any() or step.entered.any()))
        heard += (step.routing.origin >= 0).any((1, 2))
    assert (heard > 0).tolist() == [True, True, False]
