"""Does the work that learning.py asks for. Each order and answer is a line of JSON."""

import json
import resource
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from marl_comm.baselines import load_policy, plan_run, train


class DismissedError(Exception):
    """Ends a run."""


def answer(message: Any) -> None:
    print(json.dumps(message), flush=True)


def training(keywords: dict[str, Any]) -> None:
    """Answers with the run's progress, at first and after each slice of training."""
    out, until = Path(tempfile.mkdtemp(dir=sys.argv[1])), 0.0

    def report(status: Any) -> None:
        nonlocal until
        if status.steps and status.seconds >= until:
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
            answer({"steps": status.steps, "seconds": status.seconds, "MiB": peak})
            if not (seconds := json.loads(input())):
                raise DismissedError
            until = status.seconds + seconds

    # The number of worlds adapts to the steps, and must be that of the run that was asked for.
    asked = plan_run(**{n: keywords[n] for n in ("task", "algo", "steps") if n in keywords})
    with suppress(DismissedError):
        endless = {"steps": 10**12, "evaluations": 0, "checkpoint_seconds": 10**6}
        train(out=out, report=report, **{"num_envs": asked.config.num_envs} | keywords | endless)


def acting(task: str) -> None:
    """Answers with the calls of `actor.act` and their seconds, after each slice."""
    policy = load_policy(task)
    env = policy.make_env()
    obs, agent = env.reset(seed=0)[0], env.possible_agents[0]
    actor, calls, spent, seconds = policy.actor(agent, seed=0), 0, 0.0, 0.05
    while seconds:
        start = time.perf_counter()
        while time.perf_counter() - start < seconds:
            actor.act(obs[agent])
            calls += 1
        spent += time.perf_counter() - start
        answer({"steps": calls, "seconds": spent})
        seconds = json.loads(input())


if __name__ == "__main__":
    for line in sys.stdin:
        job, argument = json.loads(line)
        {"train": training, "act": acting}[job](argument)
