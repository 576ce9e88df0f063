"""Our baselines on other people's environments, through the command line."""

import json

import imageio.v3 as iio
import numpy as np
import pytest
import torch
from gymnasium import spaces

from marl_comm import load_policy
from marl_comm.adapters.foreign import foreign_worlds
from marl_comm.baselines import train
from marl_comm.baselines.models.encoders import split_image
from marl_comm.cli import main

from ...adapters.doors import doors

pytest.importorskip("mpe2")
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

TAG = "mpe2.simple_tag_v4:parallel_env"
BRIEF = "--steps 64 --num-envs 8 --rollout 4 --max-cycles 6 --evaluations 1 --eval-episodes 2"
TWO_TEAMS = ["return/adversary", "return/agent"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("target", "flags", "team_returns"),
    [
        (TAG, "--task.num_good 2 --task.teams adversary,agent", TWO_TEAMS),
        (TAG, "--task.continuous_actions true --channel.vector 2 --algo a3c3", TWO_TEAMS),
        ("mpe2.simple_adversary_v3:parallel_env", "--memory gru", TWO_TEAMS),
        ("mpe2.simple_speaker_listener_v4:parallel_env", "--algo tarmac", []),
        ("pettingzoo.sisl.pursuit_v6:parallel_env", "--task.n_pursuers 3 --task.n_evaders 2", []),
        ("pettingzoo.classic.rps_v2:parallel_env", "", ["return/player_0", "return/player_1"]),
    ],
)
def test_train_eval_and_record(target, flags, team_returns, tmp_path, capsys):
    run, video = str(tmp_path / "run"), tmp_path / "video.gif"
    assert main(["train", target, "--out", run, *BRIEF.split(), *flags.split()]) == 0
    capsys.readouterr()
    assert main(["eval", run, "--trust", target, "--episodes", "3", "--json"]) == 0
    metrics = json.loads(capsys.readouterr().out)["metrics"]
    assert list(metrics) == ["return", "length", *team_returns]
    assert main(["record", run, "--trust", target, "--out", str(video), "--max-frames", "3"]) == 0
    assert np.ptp(iio.imread(video, index=0)) > 0

    policy = load_policy(run, trust=target)
    env = policy.make_env()
    actors = {agent: policy.actor(agent) for agent in env.possible_agents}
    obs, _ = env.reset(seed=0)
    while env.agents:
        actions = {agent: actors[agent].act(obs[agent]) for agent in env.agents}
        assert all(env.action_space(agent).contains(actions[agent]) for agent in actions)
        obs, *_ = env.step(actions)


def test_a_resumed_run_equals_one_that_was_never_stopped(tmp_path):
    def stop_halfway(status):
        if status.steps == 64:
            raise KeyboardInterrupt

    settings = {"steps": 128, "num_envs": 8, "rollout": 4, "max_cycles": 6, "evaluations": 0}
    whole = train(TAG, out=tmp_path / "whole", **settings)
    with pytest.raises(KeyboardInterrupt):
        train(TAG, out=tmp_path / "cut", checkpoint_seconds=0, report=stop_halfway, **settings)
    resumed = train(TAG, out=tmp_path / "cut", resume=True)
    for name, weights in whole.net.state_dict().items():
        assert weights.equal(resumed.net.state_dict()[name]), name


GAUGE = doors(
    seen=spaces.Dict(camera=spaces.Box(0, 255, (8, 8), np.uint8), dial=spaces.Box(-1e4, 1e4, (1,))),
    view=lambda env, _: {
        "camera": np.full((8, 8), env.t, np.uint8),
        "dial": [env.safe + env.t / 4],
    },
)


def test_an_encoder_gets_the_pixels_and_the_numbers_of_every_frame_in_a_stack():
    worlds = foreign_worlds(GAUGE, 3)
    images = [worlds.reset(seed=0).image.copy(), worlds.step(np.zeros((3, 2), int)).image]
    pixels, numbers = split_image(torch.from_numpy(np.concatenate(images, -1)), worlds.spec)
    assert pixels.shape == (3, 2, 8, 8, 2) and (pixels == torch.tensor([0, 1])).all()
    safe = [copy.env.safe for copy in worlds._bridge.envs]
    assert numbers[:, 1].tolist() == [[door, door + 0.25] for door in safe]


@pytest.mark.parametrize("algo", ["mappo", "aecomm", "dqn"])
def test_a_number_beside_a_picture_reaches_the_networks(algo, tmp_path):
    tiny = {"steps": 16, "num_envs": 2, "rollout": 4, "conv": [2], "evaluations": 0}
    policy = train(GAUGE, algo, out=tmp_path, **tiny)
    worlds = policy.make_worlds(32)
    features = policy.net.networks[0].encoder(torch.from_numpy(worlds.reset(seed=0).image[:, 0]))
    assert len(features[:, -1].unique()) == 4


def test_an_outside_environment_is_scored_by_name_with_a_random_team(capsys):
    flags = "--team random --episodes 2 --channel.loss 0.5 --task.steps 3 --json"
    assert main(["eval", "tests.adapters.doors:Doors", *flags.split()]) == 0
    assert json.loads(capsys.readouterr().out)["metrics"]["length"]["mean"] == 3
