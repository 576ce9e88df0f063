"""An agent in Python as a partner."""

import json
from pathlib import Path

import pytest

from marl_comm import load_policy
from marl_comm.baselines import train
from marl_comm.cli import main

LISTENER = f"{Path(__file__).parents[2] / 'examples/own_agent.py'}:Listener"


@pytest.mark.parametrize(("flags", "least", "most"), [([], 1, 1), (["--mute"], 0, 0.3)])
def test_the_example_listens_to_the_script(flags, least, most, capsys):
    words = ["eval", "signal", "--team", "scripted", "--partner", f"listener={LISTENER}"]
    assert main([*words, *flags, "--task.wait", "3", "--episodes", "300", "--json"]) == 0
    assert least <= json.loads(capsys.readouterr().out)["metrics"]["success"]["mean"] <= most


def test_an_agent_is_given_what_it_asks_for_and_reset_for_each_episode():
    resets = []

    class Asker:
        def __init__(self, agent, action_space, observation_space):
            self.agent, self.actions, self.seen = agent, action_space, observation_space

        def reset(self):
            resets.append(self.agent)

        def act(self, obs, mask):
            assert obs in self.seen and mask.all()
            return self.actions.sample()

    scores = load_policy("signal").score(20, partner={"listener": Asker})
    assert resets == ["listener"] * 20
    assert scores["success"].mean() < 0.6


def test_a_function_may_give_a_move_alone_and_a_bad_one_is_named():
    policy = load_policy("signal")
    assert 0 < policy.score(200, partner={"listener": lambda obs: 2})["success"].mean() < 0.25
    with pytest.raises(ValueError, match="as listener, gave 99"):
        policy.score(2, partner={"listener": lambda obs: 99})


def test_a_run_cannot_keep_code_as_a_partner(tmp_path):
    with pytest.raises(ValueError, match="a partner that is code"):
        train("signal", out=tmp_path / "run", partner={"listener": LISTENER})
    assert not (tmp_path / "run").exists()
