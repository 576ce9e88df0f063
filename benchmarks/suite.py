"""Runs the benchmark for the built-in methods, and stores their results in the package.

python benchmarks/suite.py run [NAME...]       those that are not stored; resumes after a kill
python benchmarks/suite.py check [NAME...]     whether today's code still gives the stored ones
python benchmarks/suite.py again NAME TASK     trains one stored seed from its stored settings
python benchmarks/suite.py time [NAME...]      takes again the seconds that are of another processor

Seconds compare only on one machine, so the tables show only those of mappo's processor.
`time` trains one seed of each task again and keeps its seconds. It changes no score.

To run a method anew, delete its files in baselines/benchmark/stored/ and its folder in --out.
"""

import argparse
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from repeating import timed_here, train_again

from marl_comm.baselines.benchmark.methods import Method, built_in_methods
from marl_comm.baselines.benchmark.results import MethodResult, stored_path, stored_results
from marl_comm.baselines.benchmark.running import SuiteCampaign, processor
from marl_comm.baselines.benchmark.staleness import fingerprint, why_stale
from marl_comm.baselines.benchmark.suite import load_suite
from marl_comm.baselines.sweep.running import TrainerPool
from marl_comm.envs import full_id

SUITE = load_suite()


def run(args: argparse.Namespace) -> None:
    for method in args.names or built_in_methods():
        if all(stored_path(method, track).exists() for track in args.tracks):
            continue
        talks = Method.parse(method).talks  # or else all tracks are one
        pool = TrainerPool(args.out / method, jobs=args.jobs)
        campaign = SuiteCampaign(SUITE, method, args.tracks[: None if talks else 1], "full", pool)
        for result in campaign.run(lambda news: None):
            for task, own in result.tasks.items():
                own.fingerprint = fingerprint(SUITE, result, task)
            for track in [result.track] if talks else args.tracks:
                replace(result, track=track).write(stored_path(method, track))
            means = (f"{sum(own) / len(own):.2f}" for own in result.scores(SUITE))
            print(method, result.track, *means, *result.failures(), flush=True)


def chosen(args: argparse.Namespace) -> Iterator[MethodResult]:
    for track in args.tracks:
        results = stored_results(SUITE, track)
        yield from (one for one in results if one.name in (args.names or [one.name]))


def check(args: argparse.Namespace) -> None:
    stale = [
        f"{result.name}, {result.track}, {task}: {why}"
        for result in chosen(args)
        for task in result.tasks
        if (why := why_stale(SUITE, result, task))
    ]
    raise SystemExit("\n".join(stale) or 0)


def again(args: argparse.Namespace) -> None:
    name, task = args.names
    result = MethodResult.read(stored_path(name, args.tracks[0]))
    own = result.tasks[full_id(task)]
    now = train_again(SUITE, own, own.seeds[0].seed)
    print(f"Stored, on {result.processor}: {own.seeds[0]}\nNow: {now}")


def time(args: argparse.Namespace) -> None:
    for result in chosen(args):
        if result.timing_processor != processor():
            timed, otherwise = timed_here(SUITE, result)
            key = result.name, result.track
            timed.write(stored_path(*key))
            print(*key, "scored otherwise on:", ", ".join(otherwise) or "no task", flush=True)


if __name__ == "__main__":
    commands = {command.__name__: command for command in (run, check, again, time)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("command", choices=commands)
    parser.add_argument("names", nargs="*", metavar="NAME", help="Such as mappo, or ndq+ppo")
    parser.add_argument("--tracks", nargs="+", default=list(SUITE.tracks), choices=SUITE.tracks)
    parser.add_argument("--out", type=Path, default=Path("runs/suite"))
    parser.add_argument("--jobs", type=int)
    arguments = parser.parse_args()
    commands[arguments.command](arguments)
