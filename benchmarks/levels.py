"""The solver on level files, the generator, and the speed of `geo_any`. Times are process times.

python benchmarks/levels.py solver FILE...      plans found, and their times and lengths
python benchmarks/levels.py generator           how hard the test split is, and how many need both
python benchmarks/levels.py speed               steps a second with 10,000 levels, and geo_towers'
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from marl_comm import batch_env
from marl_comm.core.episodes import play_episodes
from marl_comm.core.teams import RandomTeam
from marl_comm.envs.geo.generator import generate, write_generated
from marl_comm.envs.geo.levels import list_levels
from marl_comm.envs.geo.levels.files import EXAMPLE
from marl_comm.envs.geo.solver import Solution, solve
from marl_comm.envs.geo.solver.planner import Planner, shortfall
from marl_comm.envs.geo.solver.solutions import level_env

WORLDS, STEPS, ROUNDS = 1024, 400, 5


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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=100)
    commands = parser.add_subparsers(required=True)
    for function, levels in ((solver, 0), (generator, 200), (speed, 10_000)):
        command = commands.add_parser(function.__name__)
        command.set_defaults(run=function)
        if levels:
            command.add_argument("--levels", type=int, default=levels)
        else:
            command.add_argument("files", nargs="+", type=Path, metavar="FILE")
            command.add_argument("--reference", type=int, default=2_000_000, metavar="STEPS")
    arguments = parser.parse_args()
    arguments.run(arguments)
