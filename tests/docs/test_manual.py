"""The manual's code runs, and its links lead somewhere."""

import ast
import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from marl_comm.cli import COMMANDS, main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
BRIEFLY = {
    "demo": ["--steps", "4096"],
    "train": ["--steps", "4096"],
    "tune": ["--trials", "2", "--steps", "2048", "--fresh-seeds", "1"],
    "compare": ["--steps", "64", "--task", "signal", "--jobs", "1"],
    "eval": ["--episodes", "16"],
    "plot": ["--episodes", "16"],
    "analyze": ["--episodes", "32"],
    "record": ["--size", "320"],
}
NEEDS_A_WINDOW = ("watch", "play", "edit")


def blocks(page):
    return re.findall(r"```(\w+)\n(.*?)```", page.read_text("utf-8"), re.S)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/install.md",
        "docs/tutorial.md",
        "docs/experiments.md",
        "docs/logging.md",
        "docs/test-an-idea.md",
        "docs/first-environment.md",
    ],
)
def test_the_code_runs(page, own_parts, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for language, code in blocks(ROOT / page):
        if named := re.match(r"# (\w+\.py)\n", code):
            Path(named[1]).write_text(code)
            continue
        if language == "python":
            exec(code, {})
            continue
        lines = (shlex.split(line, True) for line in code.replace("\\\n", "").splitlines())
        for program, command, *words in filter(None, lines):
            if program == "marl-comm" and command not in NEEDS_A_WINDOW:
                assert main([command, *words, *BRIEFLY.get(command, [])]) == 0, capsys.readouterr()
            elif program == "python" and command.startswith("examples/"):
                subprocess.run([sys.executable, ROOT / command, *words], check=True)
    assert "success" in capsys.readouterr().out


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text("utf-8"), flags=re.S)


def anchors(page):
    """As a git host makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_to_a_file_and_a_heading():
    headings = {page.resolve(): anchors(page) for page in PAGES}
    links = [
        (page.name, (page.parent / name).resolve() if name else page.resolve(), anchor)
        for page in PAGES
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose(page))
    ]
    assert len(links) > 100
    assert [(page, file) for page, file, _ in links if not file.exists()] == []
    assert [link for link in links if link[2] and link[2] not in headings[link[1]]] == []


@pytest.mark.parametrize("script", ["docs/build_results.py", "docs/build_ranking.py"])
def test_the_tables_of_scores_agree_with_their_files(script):
    texts = runpy.run_path(str(ROOT / script))["texts"]()
    for page, text in texts.items():
        rows = {"ranking.md": "| [`mappo`](", "benchmark.md": "| `geo_exchange`, success |"}
        assert rows.get(page.name, "| `geo_guide`, success |") in text
    stale = [page.name for page, text in texts.items() if page.read_text("utf-8") != text]
    assert not stale, f"run python {script}"


def test_the_reference_has_every_command_and_public_name():
    reference = (ROOT / "docs/reference.md").read_text("utf-8")
    public = {
        name
        for package in ("marl_comm", "envs", "baselines")
        for source in (ROOT / package).rglob("*.py")
        for names in re.findall(r"^__all__ = (\[.*?\])", source.read_text("utf-8"), re.S | re.M)
        for name in ast.literal_eval(names)
    }
    assert len(public) > 30
    assert [name for name in public if f"`{name}`" not in reference] == []
    assert [command for command in COMMANDS if f"`{command}" not in reference] == []
