"""Every wrapper that the installed Gymnasium, PettingZoo and SuperSuit list, on our environments.

A wrapper that no table here names is tried with its defaults, so a new one is never overlooked.
"""

import re

import gymnasium
import numpy as np
import pettingzoo
import pytest
from gymnasium import wrappers
from gymnasium.vector import AutoresetMode
from pettingzoo.utils import conversions
from pettingzoo.utils import wrappers as zoo

import marl_comm
from marl_comm import Channel
from marl_comm.adapters.parallel import TurnEnv
from marl_comm.adapters.vector import _GYMNASIUM

supersuit = pytest.importorskip("supersuit", reason="run tests/ecosystem/run")
from mpe2 import simple_spread_v4  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore")

STEPS = 6  # of an episode
SUITS = [name for name in vars(supersuit) if re.search(r"_v\d+$", name)]
LISTED = [
    *(("gymnasium", name) for name in wrappers.__all__ if name != "vector"),
    *(("vector", name) for name in wrappers.vector.__all__),
    *(("pettingzoo", name) for name in dir(zoo) if name[0].isupper()),
    *(("conversions", name) for name in dir(conversions) if re.fullmatch(r"\w+_to_[a-z]+", name)),
    *(("supersuit", name) for name in SUITS),
]
HOMES = {
    "gymnasium": wrappers,
    "vector": wrappers.vector,
    "pettingzoo": zoo,
    "conversions": conversions,
    "supersuit": supersuit,
}

# Patterns of names, without case, underscores or a version.
EXCLUDED = {
    "ataripreprocessing": "it drives the Atari emulator",
    "jaxto.*": "it is for environments that return JAX arrays",
    "discretizeobservation": "it makes one Discrete of all columns, which overflows past a few",
    "terminateillegalwrapper": "it wants masks in observations, and a masked move of ours is safe",
    "stablebaselines.*": "SB3 is not installed here; test_trainers.py trains through SuperSuit",
}
NEEDS = {  # the spaces that suit a wrapper; the others are tried on flat, masked and foreign ones
    "(grayscale|resize|colorreduction)(observation)?": ["pixels"],
    "(clip|scale|rescale|discretize)actions?|clipoutofboundswrapper|nanzeros": ["reals"],
    "filterobservation": ["team"],
    "rescaleobservation|normalizeobs": ["flat", "masked"],  # mpe2's observations are unbounded
}
ANY_SPACE = (  # Gymnasium's that also suit a team's Tuple spaces
    "(delay|flatten|framestack|transform|timeaware)observation|(transform|sticky|repeat)action"
    "|.*reward|timelimit|autoreset|passive.*|order.*|record.*|.*render.*|dictinfo.*|.*noise|obstruct.*"
)
NOT_FOR_SAME_STEP = ".*observation|arrayconversion|numpytotorch"  # as with Gymnasium's own vectors
NOT_FOR_SAME_STEP += "|recordepisodestatistics" * (_GYMNASIUM < (1, 4))


def same(value, *_):
    return value


def arguments(env, folder):
    single = getattr(env, "single_observation_space", env.observation_space)
    space = single(env.possible_agents[0]) if callable(single) else single
    return {
        "delayobservations?|framestackobservation|maxobservation|frameskip|repeataction": [2],
        "multiepisode.*|concatvecenvs|gymvecenv|vectorizeaecenv|discretizeaction": [2],
        "dtype.*": [np.float64],
        "filterobservation": [[0]],
        "transform(observation|action)": [same, None],
        "transformreward|rewardlambda|observationlambda": [same],
        "actionlambda": [same, same],
        "vectorizetransformobservation": [wrappers.FlattenObservation],
        "vectorizetransformaction": [lambda env: wrappers.TransformAction(env, same, None)],
        "vectorizetransformreward": [lambda env: wrappers.TransformReward(env, same)],
        "resizeobservation": [(8, 8)],
        "resize": [8, 8],
        "reshape.*": [(1, *(space.shape or ()))],
        "rescaleaction": [0.0, 2.0],
        "rescaleobservation": [np.float32(0), np.float32(2)],
        "scaleactions?|stickyactions?|addwhitenoise": [0.5],
        "obstructview": [0.1, 4],
        "timelimit": [3],
        "cliprewards?": [-1.0, 1.0],
        "nannoop": [0],
        "recordvideo": [str(folder)],
        "arrayconversion": [np, np],
    }


def look_up(table, name, otherwise=None):
    found = (value for pattern, value in table.items() if re.fullmatch(pattern, name))
    return next(found, otherwise)


def plain_name(name):
    name = re.sub(r"(Parallel)?(_v|V)\d+$|(?<=Video)Parallel", "", name)
    return name.lower().replace("_", "")


def solo_or_team(kind, **keywords):
    """The id and keywords of a Gymnasium environment with these spaces."""
    task, own = {
        "flat": ("geo_circle", {}),
        "masked": ("geo_circle", {"action_masks": True}),
        "reals": ("geo_circle", {"control": "continuous"}),
        "pixels": ("geo_circle", {"observation": "pixels"}),
        "team": ("geo_guide", {"action_masks": True}),
    }[kind]
    return f"marl_comm/{task}-v0", {"max_cycles": STEPS, **own, **keywords}


def parallel(kind, render_mode):
    if kind.startswith("foreign"):
        reals = kind == "foreign reals"
        env = simple_spread_v4.parallel_env(
            max_cycles=STEPS, continuous_actions=reals, render_mode=render_mode
        )
        channel = Channel(vector=2) if reals else Channel(symbols=2)
        return marl_comm.add_channel(env, channel, actions="box" if reals else None)
    own = {
        "flat": {},
        "masked": {"action_masks": True},
        "reals": {"actions": "box"},
        "pixels": {"observation": "pixels", "channel": Channel.off()},
    }[kind]
    return marl_comm.parallel_env("geo_guide", max_cycles=STEPS, render_mode=render_mode, **own)


def gymnasium_subjects(plain, vector, drawn):
    usual = ["flat", "masked", "team"] if re.fullmatch(ANY_SPACE, plain) else ["flat", "masked"]
    for kind in look_up(NEEDS, plain, usual):
        task, keywords = solo_or_team(kind, render_mode=drawn)
        if not vector:
            yield gymnasium.make(task, **keywords)
            continue
        yield gymnasium.make_vec(task, 2, autoreset_mode=AutoresetMode.NEXT_STEP, **keywords)
        if not re.fullmatch(NOT_FOR_SAME_STEP, plain):
            yield gymnasium.make_vec(task, 2, **keywords)


def pettingzoo_subjects(plain, at_once, in_turns, drawn):
    kinds = look_up(NEEDS, plain, ["flat", "masked", "foreign"])
    for kind in [*kinds, "foreign reals"] if "reals" in kinds else kinds:
        if at_once:
            env = parallel(kind, drawn)
            yield supersuit.pettingzoo_env_to_vec_env_v1(env) if "concat" in plain else env
        if in_turns:
            env = parallel(kind, drawn)
            yield conversions.parallel_to_aec(env) if "foreign" in kind else TurnEnv(env)


def subjects(library, name):
    """Fresh environments of every kind and interface that the wrapper is for."""
    plain = plain_name(name)
    drawn = look_up({".*(render|video|noise|obstruct).*": "rgb_array", "capture.*": "human"}, plain)
    if library in ("gymnasium", "vector") or plain == "gymvecenv":
        return gymnasium_subjects(plain, library == "vector", drawn)
    only_at_once = bool(re.search("Parallel|^parallel_|pettingzoo_env|concat", name))
    both = (library == "supersuit" or plain == "framestack") and plain != "vectorizeaecenv"
    return pettingzoo_subjects(plain, only_at_once or both, not only_at_once, drawn)


def play_gymnasium(env):
    env.action_space.seed(0)
    obs, _ = env.reset(seed=0)
    for _ in range(4 * STEPS):
        if type(env).__module__.startswith("supersuit"):  # whose spaces are not batched
            assert all(map(env.observation_space.contains, obs))
            action = np.array([env.action_space.sample() for _ in obs])
        else:
            assert env.observation_space.contains(as_numpy(obs))
            action = env.action_space.sample()
        obs, reward, terminated, truncated, _ = env.step(action)
        assert np.isfinite(np.asarray(reward)).all()
        if np.any(np.asarray(terminated) | np.asarray(truncated)):
            return
    pytest.fail("no episode ended")


def as_numpy(obs):
    return obs.numpy() if hasattr(obs, "numpy") else obs


def play_parallel(env):
    obs, _ = env.reset(seed=0)
    for _ in range(4 * STEPS):
        assert all(env.observation_space(agent).contains(seen) for agent, seen in obs.items())
        if not env.agents:
            return
        obs, rewards, *_ = env.step({a: env.action_space(a).sample() for a in env.agents})
        assert np.isfinite(list(rewards.values())).all()
    pytest.fail("no episode ended")


def play_turns(env):
    env.reset(seed=0)
    for agent in env.agent_iter(20 * STEPS):
        obs, _, terminated, truncated, _ = env.last()
        assert env.observation_space(agent).contains(obs)
        env.step(None if terminated or truncated else env.action_space(agent).sample())
    assert not env.agents


def play_vector_of_turns(env):
    env.reset(seed=0)
    for _ in range(8 * STEPS):
        obs, *_ = env.last()
        assert env.observation_space(env.agent_selection).contains(obs[0])
        env.step([0] * env.num_envs)


def play(env):
    if isinstance(env, pettingzoo.ParallelEnv):
        play_parallel(env)
    elif isinstance(env, pettingzoo.AECEnv):
        play_turns(env)
    elif hasattr(env, "last"):
        play_vector_of_turns(env)
    else:
        play_gymnasium(env)


@pytest.mark.parametrize(("library", "name"), LISTED)
def test_a_wrapper_works_or_is_excluded_with_a_reason(library, name, tmp_path, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    plain = plain_name(name)
    if reason := look_up(EXCLUDED, plain):
        pytest.skip(reason)
    for number, env in enumerate(subjects(library, name)):
        given = look_up(arguments(env, tmp_path / str(number)), plain, [])
        wrapped = getattr(HOMES[library], name)(env, *given)
        play(wrapped)
        if hasattr(wrapped, "close"):
            wrapped.close()
        if "video" in plain:
            assert list((tmp_path / str(number)).glob("*.mp4"))
