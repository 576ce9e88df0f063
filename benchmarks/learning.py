"""The trainer's speed, as Markdown tables. `make bench` runs it, and it needs an idle machine.

Each side is a process, and they take turns in short slices, so both meet the same noise. A time to
a score is a run's steps over the rate that is measured so.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from speed import header, one_core, race, rounded, row

ROOT = Path(__file__).parents[1]
SEEDS = (10, 11, 12)
ROUNDS, SLICE = 8, 0.4

SPREAD_RETURN, FIRST_TRY, MOST = -17.0, 100_000, 2_000_000
PATIENCE = 25  # JaxMARL gets this many times our time
RUNS = (("spread", "mappo"), ("geo_guide", "mappo"), ("junction_easy", "commnet"))


class Side:
    """A process that works for a slice of time when it is asked."""

    def __init__(self, scratch: str, stack: ExitStack) -> None:
        command = [sys.executable, Path(__file__).with_name("timed_run.py"), scratch]
        pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._process = stack.enter_context(subprocess.Popen(command, **pipes))

    def ask(self, order: Any) -> Any:
        print(json.dumps(order), file=self._process.stdin, flush=True)
        if order:
            self.last = json.loads(self._process.stdout.readline())
        return self.last

    def rate(self) -> float:
        before, after = self.last, self.ask(SLICE)
        return (after["steps"] - before["steps"]) / (after["seconds"] - before["seconds"])


@contextmanager
def sides(count: int) -> Iterator[list[Side]]:
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        yield [Side(scratch, stack) for _ in range(count)]


def rates(rivals: Sequence[Side]) -> list[float]:
    """The median of each, at the work that it has been given, which then ends."""
    rounds = [[side.rate() for side in rivals] for _ in range(1 + ROUNDS)][1:]
    for side in rivals:
        side.ask(0)
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def products_alone(keywords: dict[str, Any]) -> float:
    """The steps a second of a run that did nothing but its products, at torch's best rate."""
    import torch
    import workloads
    from torch.utils.flop_counter import FlopCounterMode

    torch.set_num_threads(1)
    work = workloads.our_training(workloads.preset(**keywords))
    with FlopCounterMode(display=False) as counter:
        steps = work()
    matrix = torch.randn(512, 512)
    [best] = race([lambda: 2 * 512 * (matrix @ matrix).numel()])
    return best * steps / counter.get_total_flops()


def where_time_goes() -> None:
    header("Run", "Steps a second", "Matrix products' share", "Peak MiB")
    for task, algo in RUNS:
        keywords = {"task": task, "algo": algo}
        with sides(1) as [side]:
            side.ask(["train", keywords])
            [rate] = rates([side])
        share = f"{rate / products_alone(keywords):.0%}"
        row(f"`{algo}` on `{task}`", rounded(rate), share, f"{side.last['MiB']:.0f}")


def steps_on_spread(runs: Path) -> int:
    """The length of a run whose mean over `SEEDS` has the return. Each try is a quarter longer."""
    from marl_comm.baselines import train

    steps = FIRST_TRY
    while steps <= MOST:
        keywords = {"steps": steps, "evaluations": 0, "resume": True}
        teams = (train("spread", out=runs / f"{steps}-{n}", seed=n, **keywords) for n in SEEDS)
        if statistics.mean(float(team.score()["return"].mean()) for team in teams) >= SPREAD_RETURN:
            return steps
        steps = steps * 5 // 4
    raise SystemExit(f"No run of up to {MOST:,} steps has a return of {SPREAD_RETURN:g}.")


def beside_jaxmarl(runs: Path) -> None:
    steps = steps_on_spread(runs)
    with sides(1) as ours:
        ours[0].ask(["train", {"task": "spread", "steps": steps}])
        seconds = steps / rates(ours)[0]
    with one_core():
        import jaxmarl_ippo

        [rate] = race([jaxmarl_ippo.make_work(SEEDS[0])])
        most = min(int(PATIENCE * seconds * rate), jaxmarl_ippo.TOTAL_STEPS)
        theirs = jaxmarl_ippo.steps_to(SPREAD_RETURN, SEEDS[0], most)
    over, spent = "" if theirs else "over ", theirs or most
    header(f"To a return of {SPREAD_RETURN:g} on `spread`", "Steps", "Seconds")
    row("`mappo`", f"{steps:,}", f"{seconds:.1f}")
    row("IPPO with JaxMARL's settings", f"{over}{rounded(spent)}", f"{over}{spent / rate:.0f}")


def acting() -> None:
    header("One `actor.act` of the shipped team", "Microseconds")
    with sides(1) as [side]:
        for task in ("spread", "geo_guide"):
            side.ask(["act", task])
            row(f"`{task}`", f"{1e6 / rates([side])[0]:.0f}")


def two_cores() -> None:
    header("`mappo` with its preset on", "Steps a second", "With `--threads 2`", "Ratio")
    with sides(2) as both:
        for task in ("spread", "geo_guide"):
            for threads, side in enumerate(both, 1):
                side.ask(["train", {"task": task, "threads": threads}])
            one, two = rates(both)
            row(f"`{task}`", rounded(one), rounded(two), f"{two / one:.2f}x")


def main() -> None:
    parts = {
        "time": where_time_goes,
        "act": acting,
        "cores": two_cores,
        "jaxmarl": lambda: beside_jaxmarl(args.runs),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=Path, default=ROOT / "runs/bench", help="Kept for next time")
    parser.add_argument("--only", action="append", choices=parts)
    args = parser.parse_args()
    for name in args.only or parts:
        parts[name]()


if __name__ == "__main__":
    main()
