"""`marl-comm edit`: draw a level with the mouse."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from marl_comm.core.support.errors import require_extra

if TYPE_CHECKING:
    from marl_comm.core.worlds import Team, Worlds


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file", type=Path, metavar="FILE", help="A .toml or .xml level file, or a new .toml"
    )
    parser.add_argument(
        "--index", type=int, default=1, metavar="N", help="Which level of the file (default: 1)"
    )


def run(args: argparse.Namespace) -> None:
    require_extra("render", "edit")
    from marl_comm.viewer.editor.draft import Draft
    from marl_comm.viewer.editor.editor import edit
    from marl_comm.viewer.window import has_display

    draft = Draft(args.file, args.index)
    if not has_display():
        raise ValueError("edit needs a display, and there is none; a level file is also plain TOML")
    edit(draft, __name__)
    if draft.notice.startswith("Saved"):
        print(draft.notice)


def serve() -> None:
    """The process in which the editor's games run."""
    from marl_comm.viewer.editor.previews import serve_previews

    serve_previews(trained_team)


def trained_team(level: Path, seed: int | None = None) -> tuple[Worlds, Team]:
    """The team that plans and points, on this level. Its file alone says who sees a diamond."""
    require_extra("baselines", "a trained team")
    from marl_comm.baselines import load_policy

    policy = load_policy("geo_any@partner")
    worlds = policy.make_worlds(1, autoreset=False, path=level, sight="shared")
    return worlds, policy.team(worlds, seed=seed)
