"""`marl-comm train`."""

import argparse
import shlex

from marl_comm.baselines.config.catalog import baselines
from marl_comm.baselines.config.settings import CONFIGS, RuntimeConfig
from marl_comm.cli.flags import add_settings, add_task_flags
from marl_comm.cli.progress import TrainingProgress
from marl_comm.core.errors import require_extra


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "marl-comm train TASK [--algo NAME] [--out DIR] [flags]"
    parser.add_argument(
        "task",
        nargs="?",
        metavar="TASK",
        help="A task id; ids joined by +; or a PettingZoo environment as module:function",
    )
    parser.add_argument("--algo", metavar="NAME", help=f"{', '.join(baselines())} (default: mappo)")
    parser.add_argument("--seed", type=int, help="Default: 0")
    parser.add_argument("--out", metavar="DIR", help="Default: runs/TASK-ALGO-SEED")
    parser.add_argument("--config", metavar="FILE", help="A TOML file; flags go before it")
    parser.add_argument("--silent", action="store_true", help="Turn the channel off")
    parser.add_argument("--resume", action="store_true", help="Go on with the run in DIR")
    parser.add_argument("--overwrite", action="store_true", help="Replace the run in DIR")
    add_task_flags(parser)
    add_settings(parser, [RuntimeConfig], "settings", title="machine")
    add_settings(
        parser, list(CONFIGS.values()), "settings", title="settings (defaults: the preset's)"
    )


def run(args: argparse.Namespace) -> None:
    require_extra("baselines", "training")
    from marl_comm.baselines import train
    from marl_comm.baselines.config.environment import is_foreign

    with TrainingProgress() as progress:
        policy = train(
            args.task,
            args.algo,
            out=args.out,
            seed=args.seed,
            options=args.task_options,
            channel=args.channel_fields,
            silent=args.silent,
            max_cycles=args.max_cycles,
            config=args.config,
            resume=args.resume,
            overwrite=args.overwrite,
            report=progress.reporter("training"),
            **args.settings,
        )
    words = ["marl-comm", "eval", str(policy.folder)]
    words += ["--trust", policy.task] if is_foreign(policy.task) else []
    words += [word for module in args.imports for word in ("--import", module)]
    print(f"The run is finished, in {policy.folder}. Score it with: {shlex.join(words)}")
