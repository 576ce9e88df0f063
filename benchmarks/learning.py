"""The trainer's speed beside an earlier commit's, as Markdown tables. `make bench` runs it.

Each side is a process, and they take turns in short slices, so both meet the same noise. A time to
a score is a run's steps over the rate that is measured so. Run it on an idle machine, in a clone.
"""

import argparse
import json
import os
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
RELEASE = "45ae699"
SEEDS = (10, 11, 12)
ROUNDS, SLICE = 8, 0.4

# For each task: the final score and the steps of the release's preset, as its docs/results.md gives
# them, and the steps that we try first. A run that falls short is tried again with a quarter more.
SCORES = {
    "hidden_reward": (21.0, 1_200_000, 300_000),
    "spread": (-14.8, 2_000_000, 687_500),
    "navigation": (2.000, 800_000, 350_000),
    "junction_easy": (0.852, 800_000, 500_000),
    "geo_lift": (0.997, 800_000, 280_000),
}
SPREAD_RETURN, SPREAD_STEPS, PATIENCE = -17.0, 390_625, 25  # JaxMARL gets this many times our time
EQUAL = (("spread", "mappo"), ("geo_guide", "mappo"), ("junction_easy", "commnet"))


class Side:
    """A process with one commit's code."""

    def __init__(self, tree: Path, scratch: str, stack: ExitStack) -> None:
        command = [sys.executable, Path(__file__).with_name("timed_run.py"), scratch]
        env = {**os.environ, "PYTHONPATH": str(tree)}
        pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self._process = stack.enter_context(subprocess.Popen(command, env=env, **pipes))

    def ask(self, order: Any) -> Any:
        print(json.dumps(order), file=self._process.stdin, flush=True)
        if order:
            self.last = json.loads(self._process.stdout.readline())
        return self.last

    def rate(self) -> float:
        before, after = self.last, self.ask(SLICE)
        return (after["steps"] - before["steps"]) / (after["seconds"] - before["seconds"])


@contextmanager
def sides(*trees: Path) -> Iterator[list[Side]]:
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        yield [Side(tree, scratch, stack) for tree in trees]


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


def equal_settings(old: Path) -> None:
    header(
        "At the release's settings",
        "Steps a second then",
        "Now",
        "Ratio",
        "Of products alone",
        "Peak MiB then",
        "Now",
    )
    for task, algo in EQUAL:
        with sides(old, ROOT) as (then, now):
            record = then.ask(["train", {"task": task, "algo": algo}])
            same = {n: record[n] for n in ("task", "algo", "options", "channel")}
            same |= record["settings"] | {"optimiser": "adam"}
            now.ask(["train", same])
            before, after = rates([then, now])
        share = f"{after / products_alone(same):.0%}"
        peaks = (f"{side.last['MiB']:.0f}" for side in (then, now))
        row(
            f"`{algo}` on `{task}`",
            rounded(before),
            rounded(after),
            f"{after / before:.1f}x",
            share,
            *peaks,
        )


def steps_to(task: str, score: float, steps: int, runs: Path) -> tuple[int, float]:
    """The steps at which the preset's mean over `SEEDS` has that score, as it was rounded."""
    from marl_comm.baselines import train

    while True:
        keywords = {"steps": steps, "evaluations": 0, "resume": True}
        teams = [train(task, out=runs / f"{task}-{steps}-{n}", seed=n, **keywords) for n in SEEDS]
        headline = teams[0].make_worlds().spec.headline
        mean = statistics.mean(float(team.score()[headline].mean()) for team in teams)
        if round(mean, 3 if abs(score) < 5 else 1) >= score or steps > SCORES[task][1]:
            return steps, mean
        steps = steps * 5 // 4


def time_to_score(old: Path, runs: Path) -> None:
    header("`mappo` on", "Score then", "Steps", "Seconds", "Score now", "Steps", "Seconds", "Ratio")
    ratios = []
    with sides(old, ROOT) as both:
        for task, (score, length, first_try) in SCORES.items():
            steps, mean = steps_to(task, score, first_try, runs)
            for side in both:
                side.ask(["train", {"task": task}])
            before, after = (n / rate for n, rate in zip((length, steps), rates(both), strict=True))
            ratios.append(before / after)
            row(
                f"`{task}`",
                score,
                f"{length:,}",
                f"{before:.1f}",
                f"{mean:.3f}",
                f"{steps:,}",
                f"{after:.1f}",
                f"{ratios[-1]:.1f}x",
            )
    print(f"\nGeometric mean: {statistics.geometric_mean(ratios):.1f}x")


def beside_jaxmarl(runs: Path) -> None:
    steps, _ = steps_to("spread", SPREAD_RETURN, SPREAD_STEPS, runs)
    with sides(ROOT) as ours:
        ours[0].ask(["train", {"task": "spread"}])
        seconds = steps / rates(ours)[0]
    with one_core():
        import jaxmarl_ippo

        [rate] = race([jaxmarl_ippo.make_work(SEEDS[0])])
        most = int(PATIENCE * seconds * rate)
        theirs = jaxmarl_ippo.steps_to(SPREAD_RETURN, SEEDS[0], most)
    over, spent = "" if theirs else "over ", theirs or most
    header(f"To a return of {SPREAD_RETURN:g} on `spread`", "Steps", "Seconds")
    row("`mappo`", f"{steps:,}", f"{seconds:.1f}")
    row("IPPO with JaxMARL's settings", f"{over}{rounded(spent)}", f"{over}{spent / rate:.0f}")


def acting(old: Path) -> None:
    header("One `actor.act` of the shipped team", "Microseconds then", "Now", "Ratio")
    with sides(old, ROOT) as both:
        for task in ("spread", "geo_guide"):
            for side in both:
                side.ask(["act", task])
            before, after = rates(both)
            row(f"`{task}`", f"{1e6 / before:.0f}", f"{1e6 / after:.0f}", f"{after / before:.1f}x")


def two_cores() -> None:
    header("`mappo` with its preset on", "Steps a second", "With `--threads 2`", "Ratio")
    with sides(ROOT, ROOT) as both:
        for task in ("spread", "geo_guide"):
            for threads, side in enumerate(both, 1):
                side.ask(["train", {"task": task, "threads": threads}])
            one, two = rates(both)
            row(f"`{task}`", rounded(one), rounded(two), f"{two / one:.2f}x")


def checked_out(commit: str, home: Path) -> Path:
    if not (tree := home.resolve() / commit).exists():
        subprocess.run(["git", "clone", "--quiet", ROOT, tree], check=True)
        subprocess.run(["git", "-C", tree, "checkout", "--quiet", commit], check=True)
    return tree


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=Path, default=ROOT / "runs/bench", help="Kept for next time")
    parser.add_argument("--release", type=Path, help=f"A checkout of {RELEASE}, if you have one")
    parser.add_argument(
        "--only", action="append", choices=("equal", "score", "act", "cores", "jaxmarl")
    )
    args = parser.parse_args()
    old = args.release or checked_out(RELEASE, args.runs)
    parts = {
        "equal": lambda: equal_settings(old),
        "score": lambda: time_to_score(old, args.runs),
        "act": lambda: acting(old),
        "cores": two_cores,
        "jaxmarl": lambda: beside_jaxmarl(args.runs),
    }
    for name in args.only or parts:
        parts[name]()


if __name__ == "__main__":
    main()
