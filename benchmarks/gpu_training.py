"""Training on a GPU, beside JaxMARL on the same one, as Markdown tables. `make bench` runs it.

A rate is of training alone, from the runs' logs. "In all" is the whole call, with its start-up,
tracing, evaluations and files. For JaxMARL, install a build of JAX that has CUDA.
"""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Sequence
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import torch
from speed import header, rounded, row

from marl_comm.baselines import load_policy, train_seeds
from marl_comm.baselines.runs.logs import read_csv

FIRST_SEED, RUNS = 100, 128
NARROW = {"task": "geo_guide", "preset": "none", "steps": 250_000}
NARROW |= {"channel": {"vector": 8, "bits": 1, "rounds": 1, "loss": 0.2}}
SPREAD = {"task": "spread", "preset": "none", "silent": True, "evaluations": 0}
# The network and the batch of jaxmarl_ippo.py
AS_JAXMARL = SPREAD | {"algo": "ippo", "preset": "plain", "steps": 250_000, "optimiser": "adam"}
AS_JAXMARL |= {"num_envs": 16, "rollout": 128, "epochs": 4, "minibatches": 4, "lr": 2.5e-4}
AS_JAXMARL |= {"hidden": [64, 64], "critic_hidden": [64, 64], "activation": "tanh"}
AS_JAXMARL |= {"communicator": None, "memory": "none", "layer_norm": False}
AS_JAXMARL |= {"previous_action": False}
SPREAD_RETURN, SPREAD_STEPS, PATIENCE = -17.0, 400_000, 25  # JaxMARL gets this many times our time
PURSUIT = {"task": "pursuit", "preset": "none", "steps": 40_000_000, "num_envs": 4096}
PURSUIT |= {"channel": {"vector": 16, "rounds": 2}, "evaluations": 0}


class Trained(NamedTuple):
    folders: list[Path]
    steps: float  # of all runs
    seconds: float  # of training
    in_all: float

    @property
    def rate(self) -> str:
        return rounded(self.steps / self.seconds)

    def scores(self, episodes: int = 500) -> list[float]:
        teams = list(map(load_policy, self.folders))
        headline = teams[0].make_worlds().spec.headline
        return [float(team.score(episodes)[headline].mean()) for team in teams]


def trained(home: Path, seeds: int, device: str = "cuda", **keywords: Any) -> Trained:
    out, began = tempfile.mkdtemp(dir=home), time.perf_counter()
    folders = train_seeds(seeds=seeds, seed=FIRST_SEED, out=out, device=device, **keywords)
    in_all, last = time.perf_counter() - began, read_csv(folders[0] / "metrics.csv")[-1]
    return Trained(folders, seeds * last["steps"], last["seconds"], in_all)


def jaxmarl() -> Any:
    """None unless JAX has the GPU."""
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # or it takes most of the memory
    if find_spec("jaxmarl"):
        import jax
        import jaxmarl_ippo

        if jax.default_backend() == "gpu":
            return jaxmarl_ippo
    print("\nJaxMARL is left out, since it is not installed with a JAX that has the GPU.")
    return None


def spread_of(scores: Sequence[float]) -> str:
    return f"{statistics.fmean(scores):.3f} ± {statistics.stdev(scores):.3f}"


def narrow(home: Path, **how: Any) -> None:
    header("`mappo` on `geo_guide`, narrow", "Steps a second", "Seconds", "In all", "Success")
    for label, seeds, given in (
        ("as a batch", RUNS, how | {"evaluations": 0}),
        ("as a batch, with four evaluations each", RUNS, how),
        ("each on a core", 16, {"device": "cpu", "evaluations": 0}),
    ):
        one = trained(home, seeds, **NARROW, **given)
        figures = one.rate, f"{one.seconds:.1f}", f"{one.in_all:.0f}", spread_of(one.scores(200))
        row(f"{seeds} runs {label}", *figures)


def as_jaxmarl(home: Path, **how: Any) -> None:
    ours, theirs = trained(home, RUNS, **AS_JAXMARL, **how), jaxmarl()
    header(f"{RUNS} runs on `spread`, with JaxMARL's network and batch", "Steps a second")
    row("`ippo`", ours.rate)
    if theirs:
        windows = theirs.mean_returns(range(RUNS))
        next(windows)
        began, count = time.perf_counter(), len(list(islice(windows, 20)))
        steps = RUNS * count * theirs.WINDOW_STEPS
        row("JaxMARL's IPPO", rounded(steps / (time.perf_counter() - began)))


def to_a_return(home: Path, **how: Any) -> None:
    """Schedules are fitted to a run's length, so one that falls short is tried longer."""
    steps, mean = SPREAD_STEPS, -float("inf")
    while mean < SPREAD_RETURN and steps <= 8 * SPREAD_STEPS:
        ours = trained(home, 10, **SPREAD, num_envs=256, steps=steps, **how)
        mean, steps = statistics.fmean(ours.scores()), steps * 3 // 2
    theirs = jaxmarl()
    header(f"Ten seeds toward {SPREAD_RETURN:g} on `spread`", "Steps each", "Seconds", "Return")
    row("`mappo`", rounded(ours.steps / 10), f"{ours.seconds:.1f}", f"{mean:.1f}")
    if theirs:
        windows, began = theirs.mean_returns(range(10)), time.perf_counter()
        for count, mean in enumerate(windows, 1):  # noqa: B007
            if (seconds := time.perf_counter() - began) > PATIENCE * ours.seconds:
                break
            if mean >= SPREAD_RETURN:
                break
        row("JaxMARL's IPPO", rounded(count * theirs.WINDOW_STEPS), f"{seconds:.1f}", f"{mean:.1f}")


def pursuit(home: Path, **how: Any) -> None:
    one = trained(home, 1, **PURSUIT, **how)
    header("One run on `pursuit`, no curriculum", "Steps a second", "Seconds", "In all", "Score")
    figures = f"{one.seconds:.0f}", f"{one.in_all:.0f}", f"{one.scores()[0]:.1f}"
    row(f"`mappo` in {PURSUIT['num_envs']:,} worlds", one.rate, *figures)


TABLES = {table.__name__: table for table in (narrow, as_jaxmarl, to_a_return, pursuit)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--no-compile", action="store_true", help="Train without --compile")
    args = parser.parse_args()
    if not torch.cuda.is_available():
        print("Training on a GPU is not measured, since torch finds none here.")
        return
    print(f"On one {torch.cuda.get_device_name()}, with torch {torch.__version__}.")
    with tempfile.TemporaryDirectory() as home:
        for name in args.only:
            TABLES[name](Path(home), compile=not args.no_compile)


if __name__ == "__main__":
    main()
