"""Write, for each new case of FOLDER/cases.toml, a half-trained run, the finished run and its play.

Usage: python write_release.py FOLDER, with the release that the folder is to pin.
"""

import signal
import sys
import tomllib
from contextlib import suppress
from pathlib import Path

import numpy as np

from marl_comm.baselines import train

SMALL = {"steps": 128, "num_envs": 4, "rollout": 4, "max_cycles": 7, "seed": 1, "evaluations": 0}
SMALL |= {"hidden": [6, 5], "message_hidden": [4], "memory_size": 4, "lr": 0.03}
SPARE = ("events.*", "curve.png", ".lock")


def play(policy):
    """What a team does in 7 steps of 3 worlds, sampling from a seed."""
    worlds = policy.make_worlds(3)
    team, step, actions = policy.team(worlds, seed=2), worlds.reset(3), []
    for _ in range(7):
        action = team.act(step)
        actions += [np.ravel(part).astype(np.float32) for part in action if part is not None]
        step = worlds.step(*action)
    return np.concatenate(actions)


def stop_half_way(status):
    if 2 * status.steps >= status.total:
        signal.raise_signal(signal.SIGINT)


def write(folder, keywords):
    critic = {} if keywords.get("algo") in ("dqn", "dial", "qmix") else {"critic_hidden": [5, 4]}
    unused = keywords.pop("without", [])  # small settings of parts that this case lacks
    keywords = {k: v for k, v in (SMALL | critic | keywords).items() if k not in unused}
    with suppress(KeyboardInterrupt):
        train(out=folder / "half", report=stop_half_way, **keywords)
    policy = train(out=folder / "finished", **keywords)
    np.save(folder / "play.npy", play(policy))
    for spare in (*(f"*/{name}" for name in SPARE), "finished/checkpoint.*"):
        for path in folder.glob(spare):
            path.unlink()


if __name__ == "__main__":
    home = Path(sys.argv[1])
    for name, case in tomllib.loads((home / "cases.toml").read_text("utf-8")).items():
        if not (home / name).exists():
            write(home / name, case)
