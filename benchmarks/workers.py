"""One run on two cores, and the costs that limit more of them, as Markdown tables.

`make bench` runs it. Run it on an idle machine. The part `cluster` starts Ray, so it is left out
unless named: tests/isolated python benchmarks/workers.py --only cluster
"""

import argparse
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

import torch
from learning import ROUNDS, Side, sides
from speed import header, rounded, row

from marl_comm.baselines import plan_run
from marl_comm.baselines.algorithms.base import make_algorithm
from marl_comm.baselines.config.plan import Plan
from marl_comm.baselines.config.settings import RuntimeConfig
from marl_comm.baselines.distributed.data_parallel import DataParallelWorkers
from marl_comm.baselines.distributed.worker import encode
from marl_comm.baselines.runner.sources import LocalSource, learn_from
from marl_comm.baselines.runs.folder import RunFolder

TASKS = ("hidden_reward", "geo_towers", "junction_hard")
OUTSIDE = "mpe2.simple_spread_v4:parallel_env"
SECONDS = 2.0  # of each measurement of a cost


def medians(*teams: list[Side]) -> list[float]:
    """Each team's steps a second. The teams take turns, and the sides of one run at once."""
    with ThreadPoolExecutor(2) as pool:
        rates = [[sum(pool.map(Side.rate, team)) for team in teams] for _ in range(1 + 2 * ROUNDS)]
    for team in teams:
        for side in team:
            side.ask(0)
    return [statistics.median(column) for column in zip(*rates[1:], strict=True)]


def two_workers(tasks: list[str]) -> None:
    header("`mappo` on", "No workers", "Two workers", "Gain", "Two unconnected halves", "Of those")
    gains = {}
    with sides(4) as (alone, shared, *halves):
        for task in tasks or [*TASKS, OUTSIDE]:
            half = plan_run(task).config.num_envs // 2
            alone.ask(["train", {"task": task}])
            shared.ask(["train", {"task": task, "workers": 2}])
            for side in halves:
                side.ask(["train", {"task": task, "num_envs": half}])
            one, two, apart = medians([alone], [shared], halves)
            gains[task] = two / one
            cells = f"{two / one:.2f}x", rounded(apart), f"{two / apart:.2f}"
            row(f"`{task}`", rounded(one), rounded(two), *cells)
    if own := [gain for task, gain in gains.items() if task in TASKS]:
        print(f"\nGeometric mean of the built-in tasks: {statistics.geometric_mean(own):.2f}x")


def update_seconds(plan: Plan, worlds: int) -> tuple[float, float]:
    """Of playing one rollout of so many worlds, and of learning from it."""
    algorithm = make_algorithm(plan.env.spec(), plan.config, 0, "cpu", worlds)
    source, times = LocalSource(plan, plan.env.worlds(worlds), algorithm, 0), []
    while len(times) < 5 or sum(map(sum, times[2:])) < SECONDS:
        start, result = time.perf_counter(), source.collect(0.0)
        played = time.perf_counter()
        learn_from(result, algorithm, 0.0)
        times.append((played - start, time.perf_counter() - played))
    playing, learning = map(statistics.median, zip(*times[2:], strict=True))
    return playing, learning


def exchanges(plan: Plan, address: str | None) -> tuple[float, float]:
    """How many the workers make for a rollout, and the median seconds of one, waiting included."""
    runtime, spent = RuntimeConfig(workers=2, ray_address=address), []
    algorithm = make_algorithm(plan.env.spec(), plan.config, 0, "cpu", plan.config.num_envs // 2)
    with tempfile.TemporaryDirectory() as scratch:
        (folder := RunFolder(scratch)).begin(plan)
        with closing(DataParallelWorkers(folder, algorithm, runtime, None)) as source:
            transport = source._messenger.group._transport
            exchange = transport.exchange

            def timed(*arguments: Any) -> Any:
                start, answer = time.perf_counter(), exchange(*arguments)
                spent.append(time.perf_counter() - start)
                return answer

            transport.exchange = timed
            for _ in range(ROUNDS):
                source.iterate(0.0)
    return len(spent) // ROUNDS, statistics.median(spent)


def costs(tasks: list[str]) -> None:
    header("One update on", "Worlds", "Fixed", "For all worlds", "Exchanges", "Each", "Weights")
    for task in tasks or [*TASKS, OUTSIDE]:
        plan = plan_run(task)
        worlds, few = plan.config.num_envs, plan.config.minibatches
        whole, least = (sum(update_seconds(plan, count)) for count in (worlds, few))
        playing = (whole - least) * worlds / (worlds - few)
        count, each = exchanges(plan, None)
        size = make_algorithm(plan.env.spec(), plan.config, 0).optimiser.weights.nbytes
        times = (f"{seconds * 1000:.0f} ms" for seconds in (whole - playing, playing))
        row(f"`{task}`", worlds, *times, count, f"{each * 1e6:.0f} µs", f"{size / 1000:.0f} kB")


def cluster() -> None:
    from marl_comm.baselines.distributed.asynchronous import AsynchronousWorkers
    from marl_comm.baselines.distributed.session import ray_session

    with ray_session(None, cores=2):
        each = exchanges(plan_run(TASKS[0]), "auto")[1]
        print(f"\nOne exchange through torch.distributed, on loopback: {each * 1e6:.0f} µs")
        header("One update on `geo_guide`", "Steps", "Sent back", "Playing", "Learner's part")
        for algo in ("a3c3", "impala"):
            plan = plan_run("geo_guide", algo)
            algorithm = make_algorithm(plan.env.spec(), plan.config, 0)
            with tempfile.TemporaryDirectory() as scratch:
                (folder := RunFolder(scratch)).begin(plan)
                with closing(AsynchronousWorkers(folder, algorithm, 1, None)) as source:
                    learn_from(result := source.collect(0.0), algorithm, 0.0)
                    start = time.process_time()
                    for _ in range(4 * ROUNDS):
                        source.iterate(0.0)
                    learner = (time.process_time() - start) / (4 * ROUNDS)
            playing = update_seconds(plan, plan.config.num_envs)[0]
            times = (f"{seconds * 1000:.1f} ms" for seconds in (playing, learner))
            row(f"`{algo}`", f"{result.steps:,}", f"{len(encode(result)) / 1000:,.0f} kB", *times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help="In place of the usual ones")
    parser.add_argument("--only", action="append", choices=("two", "costs", "cluster"))
    args = parser.parse_args()
    torch.set_num_threads(1)
    parts = {
        "two": lambda: two_workers(args.tasks),
        "costs": lambda: costs(args.tasks),
        "cluster": cluster,
    }
    for name in args.only or list(parts)[:-1]:
        parts[name]()


if __name__ == "__main__":
    main()
