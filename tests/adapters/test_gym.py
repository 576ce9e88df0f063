"""The Gymnasium views, single and vectorised."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env, data_equivalence
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import iterate

import marl_comm
from marl_comm import Channel
from marl_comm.envs import registry
from marl_comm.envs.riddles.signal import Signal

SIGNAL = "marl_comm/signal-v0"


def test_every_task_is_registered():
    assert {f"marl_comm/{name}" for name in registry.BUILT_IN} <= gymnasium.registry.keys()


def test_a_registered_task_follows(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    marl_comm.register_task("echo-v3", Signal)
    assert gymnasium.make("marl_comm/echo-v3").unwrapped.n_agents == 2
    del gymnasium.registry["marl_comm/echo-v3"]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_one_agent_gives_a_plain_environment(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    env = gymnasium.make("marl_comm/geo_circle-v0", render_mode="rgb_array").unwrapped
    check_env(env)
    assert isinstance(env.observation_space, spaces.Box) and env.action_space.n == 4


def test_a_team_gives_tuples_and_its_mean_reward():
    channel = Channel(symbols=9, cost=0.5)
    env = gymnasium.make(SIGNAL, channel=channel)
    assert env.action_space == spaces.Tuple([spaces.Discrete(90)] * 2)
    env.reset(seed=0)
    assert env.step((9, 0))[1] == -0.25
    env = marl_comm.gym_env("signal", channel=channel, per_agent_rewards=True)
    env.reset(seed=0)
    assert env.step([9, 0])[1] == [-0.5, 0.0]
    with pytest.raises(ValueError, match="takes 2 actions, not 3"):
        env.step((0, 0, 0))
    with pytest.raises(TypeError, match="is a tuple"):
        env.step(0)


@pytest.mark.parametrize(
    ("task", "keywords"),
    [
        ("signal", {}),
        ("signal", {"actions": "multi_discrete"}),
        ("signal", {"actions": "box", "per_agent_rewards": True}),
        ("signal", {"channel": Channel(vector=2, loss=0.5)}),
        ("geo_circle", {"max_cycles": 3}),
        ("geo_guide", {"max_cycles": 3, "action_masks": True}),
        ("geo_guide", {"max_cycles": 3, "observation": "pixels"}),
    ],
)
def test_the_first_of_many_worlds_plays_as_a_single_one(task, keywords):
    envs = gymnasium.make_vec(f"marl_comm/{task}-v0", 3, **keywords)
    env = marl_comm.gym_env(task, **keywords)
    assert envs.metadata["autoreset_mode"] is AutoresetMode.SAME_STEP
    assert envs.unwrapped.batch.num_envs == 3

    def first(space, batch):
        assert space.contains(batch)
        return next(iterate(space, batch))

    envs.action_space.seed(0)
    many, _ = envs.reset(seed=7)
    obs, _ = env.reset(seed=7)
    for _ in range(7):
        kept, actions = many, envs.action_space.sample()
        many, rewards, terminated, truncated, infos = envs.step(actions)
        assert data_equivalence(first(envs.observation_space, kept), obs, exact=True)
        obs, reward, *ends, info = env.step(first(envs.action_space, actions))
        assert np.allclose(rewards[0], reward) and [terminated[0], truncated[0]] == ends
        if any(ends):
            assert infos["_final_obs"][0] and data_equivalence(infos["final_obs"][0], obs)
            assert infos["final_info"]["return"][0] == info["return"]
            obs, info = env.reset()
        if "action_mask" in info:
            assert np.array_equal(np.array(infos["action_mask"])[:, 0], info["action_mask"])


@pytest.mark.parametrize("mode", AutoresetMode)
def test_every_autoreset_mode_plays_as_gymnasiums_own_vector(mode):
    keywords = {"channel": Channel(symbols=3, loss=0.4, delay=1), "max_cycles": 4}
    task, seeds = "marl_comm/switch_riddle-v0", [5, 6, 7]
    ours = gymnasium.make_vec(task, 3, autoreset_mode=mode, **keywords)
    theirs = gymnasium.make_vec(task, 3, "sync", {"autoreset_mode": mode}, **keywords)
    assert data_equivalence(ours.reset(seed=seeds)[0], theirs.reset(seed=seeds)[0], exact=True)
    ours.action_space.seed(0)
    endings = set()
    for _ in range(20):
        actions = ours.action_space.sample()
        (*got, info), (*wanted, their_info) = ours.step(actions), theirs.step(actions)
        keys = info.keys() - {"episode", "_episode"}  # which ours adds before Gymnasium 1.4
        assert data_equivalence(tuple(got), tuple(wanted)) and keys == their_info.keys()
        ended = got[2] | got[3]
        endings.add(int(ended.sum()))
        if mode is AutoresetMode.DISABLED and ended.any():
            with pytest.raises(ValueError, match="reset_mask"):
                ours.step(actions)
            obs = (envs.reset(options={"reset_mask": ended})[0] for envs in (ours, theirs))
            assert data_equivalence(*obs, exact=True)
    assert endings & {1, 2}  # some worlds ended while others went on


def test_episode_statistics_are_right_in_the_next_step_mode_on_every_version():
    envs = gymnasium.make_vec(SIGNAL, 2, autoreset_mode="NextStep", max_episode_steps=2, wait=5)
    envs = gymnasium.wrappers.vector.RecordEpisodeStatistics(envs)
    envs.reset(seed=0)
    for _ in range(9):
        envs.step(envs.action_space.sample())
    assert list(envs.length_queue) == [2] * 6


@pytest.mark.parametrize("task", ["geo_circle", "geo_guide"])
@pytest.mark.parametrize("actions", ["discrete", "multi_discrete", "dict"])
def test_a_vectors_masks_can_be_sampled_with_and_listed(task, actions):
    envs = gymnasium.make_vec(f"marl_comm/{task}-v0", 3, action_masks=True, actions=actions)
    masks, batch = envs.reset(seed=0)[1]["action_mask"], envs.unwrapped.batch
    forbidden = 0
    for _ in range(10):
        chosen = envs.action_space.sample(mask=masks)
        assert envs.action_space.contains(chosen)
        allowed = batch.last.mask.copy()
        masks = envs.step(chosen)[-1]["action_mask"]
        assert np.take_along_axis(allowed, batch._moves.values[..., None], -1).all()
        forbidden += (~allowed).sum()
    assert forbidden
    listed = gymnasium.wrappers.vector.DictInfoToList(envs).reset(seed=0)[1]
    assert [list(info) for info in listed] == [["action_mask"]] * 3


def test_each_world_has_its_own_frame():
    envs = gymnasium.make_vec(SIGNAL, 3, render_mode="rgb_array")
    env = marl_comm.gym_env("signal", render_mode="rgb_array")
    envs.reset(seed=[4, 5, 6]), env.reset(seed=6)
    envs.step(([9, 18, 27], [0, 0, 0])), env.step((27, 0))
    frames = envs.render()
    assert len({frame.tobytes() for frame in frames}) == 3
    assert np.array_equal(frames[2], env.render())


def test_without_masks_an_info_can_be_added_up_as_epymarl_does():
    keywords = {"action_masks": True, "info_masks": False, "max_cycles": 1}
    env = gymnasium.make("marl_comm/geo_guide-v0", **keywords)
    env.reset(seed=0)
    assert np.isfinite(sum(env.step((0, 0))[-1].values())) and env.spec.max_episode_steps == 1


def test_gymnasiums_own_wrappers_and_worker_processes_work():
    envs = gymnasium.wrappers.vector.DictInfoToList(gymnasium.make_vec(SIGNAL, 4))
    envs.reset(seed=0)
    infos = [envs.step(envs.action_space.sample())[-1] for _ in range(2)]
    assert [info["final_info"]["length"] for info in infos[1]] == [2] * 4
    workers = gymnasium.make_vec(SIGNAL, 2, vectorization_mode="async")
    try:
        workers.reset(seed=0)
        assert workers.step(workers.action_space.sample())[0][0].shape == (2, 19)
    finally:
        workers.close()


def test_before_gymnasium_1_4_the_default_mode_counts_its_own_episodes(monkeypatch):
    monkeypatch.setattr("marl_comm.adapters.vector._GYMNASIUM", (1, 2))
    envs = gymnasium.make_vec(SIGNAL, 2, max_episode_steps=2, wait=5)
    envs.reset(seed=0)
    for _ in range(3):
        first, last = (envs.step(envs.action_space.sample()) for _ in range(2))
        assert list(last[4]["episode"]["l"]) == [2, 2]
        assert np.allclose(last[4]["episode"]["r"], first[1] + last[1])
    wrapped = gymnasium.wrappers.vector.RecordEpisodeStatistics(envs)
    wrapped.reset(seed=0)
    wrapped.step(envs.action_space.sample())
    with pytest.raises(ValueError, match="episode stats"):
        wrapped.step(envs.action_space.sample())
