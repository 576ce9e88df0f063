"""`marl-comm generate`: write levels of `geo_any` to a file."""

import argparse

from marl_comm.cli.info_levels import check_png_path, draw_levels
from marl_comm.envs.geo.generator import generate, write_generated
from marl_comm.envs.geo.levels.files import expanded

_ON_A_SHEET = 64


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("out", type=expanded, metavar="FILE", help="The .toml file to write")
    add("--levels", type=int, default=16, metavar="N", help="How many (default: 16)")
    add("--first", type=int, default=1, metavar="N", help="The first one's number (default: 1)")
    add("--split", choices=("train", "test"), default="train", help="Default: train")
    add("--level-seed", type=int, default=0, metavar="N", help="As in geo_any (default: 0)")
    add("--png", type=expanded, metavar="FILE", help=f"Draw up to {_ON_A_SHEET} on one sheet")


def run(args: argparse.Namespace) -> None:
    if args.png:
        check_png_path(args.png)
    write_generated(
        args.out, args.levels, first=args.first, split=args.split, level_seed=args.level_seed
    )
    print(f"Wrote {args.out}")
    if args.png:
        numbers = range(args.first, args.first + min(args.levels, _ON_A_SHEET))
        draw_levels([generate(args.level_seed, args.split, n).level for n in numbers], args.png)
        print(f"Drew {args.png}")
