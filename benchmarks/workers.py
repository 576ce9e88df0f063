"""Training speed with 0, 1 and 2 Ray workers, and the sizes and times that limit more of them.

Usage: tests/isolated python benchmarks/workers.py [TASK]
"""

import sys
import tempfile
import time
from contextlib import closing

import torch

from marl_comm.baselines.algorithms.base import Algorithm, make_algorithm
from marl_comm.baselines.config.plan import Plan, make_plan
from marl_comm.baselines.config.request import Request
from marl_comm.baselines.distributed.session import ray_session
from marl_comm.baselines.distributed.sources import AsynchronousWorkers, SynchronousWorkers
from marl_comm.baselines.distributed.worker import encode
from marl_comm.baselines.runner.sources import LocalSource, Source
from marl_comm.baselines.runs.folder import RunFolder

ALGOS = ("a3c3", "impala", "mappo")
SECONDS = 2.0  # of each measurement
WARM_UP = 3  # updates


def measure(source: Source, algorithm: Algorithm) -> dict[str, float]:
    """Steps a second, and for one update: bytes, and this process's CPU seconds."""
    for _ in range(WARM_UP):
        algorithm.learn(source.collect(0.0).experience, 0.0)
    steps = updates = 0
    learning = 0.0
    start, cpu = time.perf_counter(), time.process_time()
    while time.perf_counter() - start < SECONDS:
        result = source.collect(0.0)
        before = time.thread_time()
        algorithm.learn(result.experience, 0.0)
        learning += time.thread_time() - before
        steps, updates = steps + result.steps, updates + 1
    return {
        "speed": steps / (time.perf_counter() - start),
        "learning": learning / updates,
        "gathering": (time.process_time() - cpu - learning) / updates,
        "steps": result.steps,
        "down": len(encode(algorithm.optimiser.weights)),
        "up": len(encode(result)),
    }


def with_workers(plan: Plan, count: int) -> dict[str, float]:
    algorithm = make_algorithm(plan.env.spec(), plan.config, plan.seed)
    source: Source
    if count:
        kind = AsynchronousWorkers if algorithm.asynchronous else SynchronousWorkers
        with tempfile.TemporaryDirectory() as scratch:
            (folder := RunFolder(scratch)).begin(plan)
            source = kind(folder, algorithm, count, address=None)
    else:
        source = LocalSource(plan, plan.env.worlds(plan.config.num_envs), algorithm, plan.seed)
    with closing(source):
        return measure(source, algorithm)


def main(task: str = "geo_guide") -> None:
    torch.set_num_threads(1)
    with ray_session(None, cores=2):
        plans = {algo: make_plan(Request(task=task, algo=algo)) for algo in ALGOS}
        results = {algo: [with_workers(plans[algo], n) for n in range(3)] for algo in ALGOS}

    print(f"| Steps a second on `{task}` | No worker | 1 worker | 2 workers |\n|---|--:|--:|--:|")
    for algo, runs in results.items():
        print(f"| `{algo}` |", " | ".join(f"{run['speed']:,.0f}" for run in runs), "|")
    print("\n| One update | Steps | Weights sent | Sent back | Playing | Learning | Messaging |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for algo, (alone, one, _) in results.items():
        sizes = [f"{one[name] / 1000:,.0f} kB" for name in ("down", "up")]
        seconds = alone["gathering"], alone["learning"], one["gathering"]
        cells = [f"`{algo}`", f"{one['steps']:,}", *sizes, *(f"{s * 1000:.1f} ms" for s in seconds)]
        print("|", " | ".join(cells), "|")


if __name__ == "__main__":
    main(*sys.argv[1:])
