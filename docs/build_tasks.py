"""Writes docs/tasks/: a page for each family of tasks, a GIF for each task, and the gallery.

python docs/build_tasks.py                      the text, and any scores or GIF that are missing
python docs/build_tasks.py --scores spread      measure again; with no names, every task
python docs/build_tasks.py --videos spread      record again; with no names, every task
"""

import argparse
import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from marl_comm import batch_env
from marl_comm.analysis.output import pages
from marl_comm.core.play.episodes import play_episodes
from marl_comm.core.spec import task_spec
from marl_comm.core.teams import RandomTeam, ScriptedTeam
from marl_comm.envs.registry import BUILT_IN, full_id, make_task, task_class

FOLDER = Path(__file__).parent / "tasks"
SCORES = Path(pages.__file__).with_name(pages.SCORES_FILE)
EPISODES, SEED = 2000, 0
VIDEO_SIDE, VIDEO_FPS = 360, 12.5
VIDEO_SECONDS = 6.0  # about; short episodes are repeated, and long ones sped up
FAMILIES = {
    "geo": "Square and circle tasks",
    "grid": "Grids",
    "traffic": "Traffic",
    "riddles": "Riddles",
    "particles": "Particles",
    "swarm": "Swarms",
    "battle": "Battles",
}
NOTICE = "<!-- Written by docs/build_tasks.py from the tasks; edit those. -->\n"
COLUMNS = 3
SHORT = 60  # characters; shorter text is repeated, which reads better than a link to it
GALLERY = f"""# Tasks

Choose a picture for the task's rules and scores. Every task works with your trainer and with ours:

```python
import marl_comm

env = marl_comm.parallel_env("hidden_reward-v0")
```

```sh
marl-comm info hidden_reward    # its whole page, with every option
marl-comm train hidden_reward   # --task.NAME VALUE sets an option
```

The films show each task's script: a hard-coded team whose agents act on their own observations.
Each task has the scores of a random team, of its script, and of a silent script with no channel.
They are means of {EPISODES:,} episodes from seed {SEED}, with 95% intervals. Return is the sum of
an episode's rewards, averaged over the agents. [Results](../results.md) scores trained teams."""
FAMILY = """[The gallery](README.md) explains the films and scores. `marl-comm info {name}` adds
a task's observation layout, its moves, its other metrics, and what each of its options means.
Besides its own options, each task here has {options}."""


def stem(task_id: str) -> str:
    """The name of a task's files."""
    return task_id.removesuffix("-v0")


def texts() -> dict[Path, str]:
    """What each family's page, and the gallery, should hold."""
    by_family = groupby(BUILT_IN, lambda task_id: BUILT_IN[task_id].partition(".")[0])
    families = {family: list(ids) for family, ids in by_family}
    written = {f"{family}.md": family_page(family, ids) for family, ids in families.items()}
    written["README.md"] = gallery(families)
    return {FOLDER / name: NOTICE + "\n\n".join(page) + "\n" for name, page in written.items()}


def gallery(families: Mapping[str, list[str]]) -> Iterator[str]:
    """Every task's film, by family. Each leads to the task's section."""
    yield GALLERY
    for family, ids in families.items():
        cells = [
            f"[![{name}]({name}.gif)<br>{name}]({family}.md#{name})" for name in map(stem, ids)
        ]
        cells += [""] * (-len(cells) % COLUMNS)
        rows = [cells[at : at + COLUMNS] for at in range(0, len(cells), COLUMNS)]
        yield from (f"## {FAMILIES[family]}", pages.table(rows[0], rows[1:]))


def family_page(family: str, ids: list[str]) -> Iterator[str]:
    """What most of the tasks share, and then a section for each, with what is new in it."""
    options = {task_id: list(make_task(task_id).options.docs()) for task_id in ids}
    common = [name for name in options[ids[0]] if all(name in own for own in options.values())]
    manuals = {
        task_id: _paragraphs(task_id, [name for name in own if name not in common])
        for task_id, own in options.items()
    }
    counts = Counter(item for manual in manuals.values() for item in manual.items())
    shared = {
        label: text
        for label, text in manuals[ids[0]].items()
        if counts[label, text] >= max(2, len(ids) / 3)
    }
    yield from (f"# {FAMILIES[family]}", FAMILY.format(name=stem(ids[0]), options=_listed(common)))
    if shared:
        yield "These hold for every task below, unless it says otherwise."
        yield from (f"**{label}.** {text}" for label, text in shared.items())
    first_in: dict[tuple[str, str], str] = {}
    for task_id, manual in manuals.items():
        yield from _introduction(task_id)
        by_first: dict[str, dict[str, str]] = defaultdict(dict)
        for label, text in manual.items():
            if shared.get(label) != text:
                by_first[first_in.setdefault((label, text), stem(task_id))][label] = text
        for first, paragraphs in by_first.items():
            if first == stem(task_id) or len("".join(paragraphs.values())) < SHORT:
                yield from (f"**{label}.** {text}" for label, text in paragraphs.items())
            else:
                yield f"**{', '.join(paragraphs).capitalize()}.** As in [`{first}`](#{first})."


def _listed(names: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _paragraphs(task_id: str, options: list[str]) -> dict[str, str]:
    written = pages.manual(task_class(task_id))
    if options:
        written["Options"] = f"{_listed(options)}."
    return {label: written[label] for label in pages.in_order(written) if label}


def _introduction(task_id: str) -> Iterator[str]:
    name, task = stem(task_id), make_task(task_id)
    spec, scores = task_spec(task, task_id), pages.recorded_scores()[task_id]
    yield from (f"## {name}", pages.summary(type(task)), f"![{name}]({name}.gif)")
    yield f"```sh\nmarl-comm train {name}\n```"
    shown = [
        f"{team} {pages.with_margin(*scores[team][task.headline])}"
        for team in pages.TEAM_NAMES
        if team in scores
    ]
    if task.silent_ceiling is not None:
        shown.append(f"proved silent ceiling {task.silent_ceiling:.3g}")
    yield (
        f"**Agents:** {pages.describe_agents(spec)}. "
        f"**Channel:** {pages.describe_channel(spec.channel)}.<br>\n"
        f"**{task.headline.replace('_', ' ').capitalize()}:** {', '.join(shown)}."
    )


def measure(task_id: str) -> dict[str, Any]:
    """One task's entry of `pages.recorded_scores`."""
    env = batch_env(task_id, EPISODES, autoreset=False)
    teams = {"random": RandomTeam(SEED), "scripted": ScriptedTeam(env, SEED)}
    if env.channel.on:
        teams["silent"] = ScriptedTeam(env, SEED, silent=True)
    entry: dict[str, Any] = {"episodes": EPISODES, "seed": SEED}
    for name, team in teams.items():
        metrics = play_episodes(env, team, EPISODES, SEED)
        entry[name] = {metric: _interval(values) for metric, values in metrics.items()}
    return entry


def _interval(values: np.ndarray) -> list[float]:
    margin = 1.96 * values.std(ddof=1) / math.sqrt(len(values))
    return [round(float(values.mean()), 4), round(float(margin), 4)]


def save_scores(scores: dict[str, Any]) -> None:
    """Write the scores that the pages and `marl-comm info` show."""
    lines = ["# Measured by docs/build_tasks.py. Each score is [mean, margin of its 95% interval]."]
    for task_id in filter(scores.__contains__, BUILT_IN):
        lines += ["", f"[{task_id}]"]
        for key, value in scores[task_id].items():
            if isinstance(value, dict):
                lines += [f"{key}.{name} = {json.dumps(score)}" for name, score in value.items()]
            else:
                lines.append(f"{key} = {value}")
    SCORES.write_text("\n".join(lines) + "\n", encoding="utf-8")
    pages.recorded_scores.cache_clear()


def video(task_id: str, out: Path) -> None:
    """Record the scripted team."""
    from marl_comm.core.play.naming_words import script_words
    from marl_comm.viewer.record import record

    env = batch_env(task_id, autoreset=False)
    seconds = pages.recorded_scores()[task_id]["scripted"]["length"][0] * env.spec.step_seconds
    record(
        env,
        ScriptedTeam(env, SEED),
        out,
        episodes=min(max(round(VIDEO_SECONDS / seconds), 1), 3),
        seed=SEED,
        size=VIDEO_SIDE,
        panel=False,
        words=script_words(env),
        speed=min(max(seconds / VIDEO_SECONDS, 1.0), 3.0),
        fps=VIDEO_FPS,
        max_frames=round(2 * VIDEO_SECONDS * VIDEO_FPS),
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--scores", nargs="*", type=full_id, metavar="TASK")
    parser.add_argument("--videos", nargs="*", type=full_id, metavar="TASK")
    args = parser.parse_args()
    for task_id in BUILT_IN:
        scores, gif = pages.recorded_scores(), FOLDER / f"{stem(task_id)}.gif"
        if task_id not in scores or _is_asked(args.scores, task_id):
            print("measuring", task_id, flush=True)
            save_scores({**scores, task_id: measure(task_id)})
        if not gif.exists() or _is_asked(args.videos, task_id):
            print("recording", task_id, flush=True)
            video(task_id, gif)
    for path, text in texts().items():
        path.write_text(text, encoding="utf-8")


def _is_asked(names: list[str] | None, task_id: str) -> bool:
    return names is not None and (not names or task_id in names)


if __name__ == "__main__":
    main()
