"""The solver, the generator, `geo_any`'s speed, and learning on levels. Times are process times.

python benchmarks/levels.py solver FILE...      plans found, and their times and lengths
python benchmarks/levels.py generator           how hard the test split is, and how many need both
python benchmarks/levels.py speed               steps a second with 10,000 levels, and geo_towers'
python benchmarks/levels.py learn FILE          `train geo_level` on each level
python benchmarks/levels.py talk OUT            talking and silent teams with split sight
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from generalist import SMALL

from marl_comm import batch_env
from marl_comm.baselines import train
from marl_comm.core.play.episodes import play_episodes
from marl_comm.core.teams import RandomTeam
from marl_comm.envs.geo.generator import generate, write_generated
from marl_comm.envs.geo.levels import list_levels
from marl_comm.envs.geo.levels.files import EXAMPLE
from marl_comm.envs.geo.solver import Solution, solve
from marl_comm.envs.geo.solver.planner import Planner, shortfall
from marl_comm.envs.geo.solver.solutions import level_env

WORLDS, STEPS, ROUNDS = 1024, 400, 5
EPISODES = 200  # of each level in a file
UNSEEN = {"split": "test", "levels": 500}
SPLIT_SIGHT: dict[str, Any] = SMALL | {"steps": 6_000_000, "evaluations": 0}
SPLIT_SIGHT["options"] = SMALL["options"] | {"sight": "split"}


def solver(args: argparse.Namespace) -> None:
    solve(EXAMPLE, budget=50_000)  # compiles
    seconds, ratios = [], []
    for path in args.files:
        for entry in list_levels(path):
            if entry.refused:
                continue
            level_env(path, entry.index)  # a team of each size has a driver to compile
            begun = time.process_time()
            (found,) = solve(path, entry.index, seed=args.seed)
            seconds.append(time.process_time() - begun)
            if found.moves:
                best = shortest(path, found, args.seed, args.reference)
                ratios.append(len(found.moves) / best)
                result = f"{len(found.moves)} steps, shortest {best}, alone {found.alone}"
            else:
                result = shortfall(found.never_reached, found.collected, found.diamonds)
            print(f"{path.stem} {entry.index}: {seconds[-1]:.2f} s, {result}", flush=True)
    print(f"Plans for {len(ratios)} of {len(seconds)} levels; median {np.median(seconds):.2f} s")
    print(f"Length over the shortest: median {np.median(ratios):.2f}, most {max(ratios):.2f}")


def shortest(path: Path, found: Solution, seed: int, budget: int) -> int:
    """The length of the plan after a longer search from the same start, with another seed."""
    env = level_env(path, found.index)
    env.reset(seed=seed)
    planner = Planner(env.task.stages[env.worlds.stage[0]], seed + 1)
    plan = np.zeros((len(found.moves), 2), np.int8)
    plan[:, env.task.params["agent_of"] >= 0] = found.moves
    return len(planner.improve(planner.start_like(env.worlds[0]), plan, budget))


def generator(args: argparse.Namespace) -> None:
    generate(0, "train", 1)  # compiles
    with tempfile.TemporaryDirectory() as folder:
        path, begun = Path(folder) / "levels.toml", time.process_time()
        write_generated(path, args.levels, split="test", level_seed=args.seed)
        print(f"{1000 * (time.process_time() - begun) / args.levels:.0f} ms a level")
        pairs = [entry.index for entry in list_levels(path) if len(entry.agents) == 2]
        env = batch_env("geo_any", 2000, path=path, autoreset=False)
    needs_both = 0
    for index in pairs:
        planner = Planner(env.task.stages[index - 1])
        start = planner.draw_start()
        needs_both += not any(planner.find(start, 100_000, [b]).solved for b in env.spec.agents)
    print(f"{len(pairs)} of {args.levels} have two bodies; {needs_both} have no plan for one alone")
    success = play_episodes(env, RandomTeam(args.seed), 2000, args.seed)["success"]
    print(f"Random moves finish {success.mean():.3f} of 2,000 episodes")


def speed(args: argparse.Namespace) -> None:
    envs = [batch_env("geo_towers", WORLDS), batch_env("geo_any", WORLDS, levels=args.levels)]
    actions = np.random.default_rng(args.seed).integers(5, size=(STEPS, 2, WORLDS, 2))
    rates = np.zeros((ROUNDS, len(envs)))
    for turn, which in np.ndindex(rates.shape):
        envs[which].reset(seed=args.seed + turn)
        begun = time.process_time()
        for moves, messages in actions:
            envs[which].step(moves, messages)
        rates[turn, which] = WORLDS * STEPS / (time.process_time() - begun)
    towers, generated = np.median(rates, 0)
    print(f"geo_towers {towers:,.0f}/s, geo_any {generated:,.0f}/s: {generated / towers:.2f}")


def learn(args: argparse.Namespace) -> None:
    for path in args.files:
        for entry in list_levels(path):
            with tempfile.TemporaryDirectory() as out:
                options, begun = {"path": path, "index": entry.index}, time.process_time()
                policy = train("geo_level", out=out, seed=args.seed, options=options)
                seconds = time.process_time() - begun
                success = policy.score(EPISODES, args.seed)["success"].mean()
            print(f"{path.stem} {entry.index}: {success:.2f} after {seconds:.0f} s", flush=True)


def talk(args: argparse.Namespace) -> None:
    for seed in range(args.seed, args.seed + args.runs):
        alike = {"seed": seed, "resume": True} | SPLIT_SIGHT
        talking = train("geo_any", out=args.out / f"talking-{seed}", **alike)
        silent = train("geo_any", out=args.out / f"silent-{seed}", silent=True, **alike)
        muted = {"channel": talking.channel.muted()}
        teams = {"talking": (talking, {}), "muted": (talking, muted), "silent": (silent, {})}
        for name, (policy, keywords) in teams.items():
            scores = policy.score(2000, seed, **UNSEEN, **keywords)
            success, length = scores["success"].mean(), scores["length"].mean()
            print(f"Seed {seed}, {name}: success {success:.3f} in {length:.0f} steps", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=100)
    commands = parser.add_subparsers(required=True)
    of = {}
    for function in (solver, generator, speed, learn, talk):
        of[function] = commands.add_parser(function.__name__)
        of[function].set_defaults(run=function)
    for function in (solver, learn):
        of[function].add_argument("files", nargs="+", type=Path, metavar="FILE")
    of[solver].add_argument("--reference", type=int, default=2_000_000, metavar="STEPS")
    of[generator].add_argument("--levels", type=int, default=200)
    of[speed].add_argument("--levels", type=int, default=10_000)
    of[talk].add_argument("out", type=Path)
    of[talk].add_argument("--runs", type=int, default=3, help="Of each kind, from --seed on")
    arguments = parser.parse_args()
    arguments.run(arguments)
