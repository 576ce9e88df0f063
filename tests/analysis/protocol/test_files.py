"""Reports as files: those of the first release, figures for a paper, and users' own files."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from matplotlib.figure import Figure
from PIL import Image

from marl_comm import Channel
from marl_comm.analysis import analyze, read_report, write_figures, write_report
from marl_comm.analysis.output import latex
from marl_comm.analysis.output.charts import rule
from marl_comm.analysis.output.pages import plain
from marl_comm.cli import main

SAMPLES = Path(__file__).with_name("samples")  # written by release 0.1.0; never regenerate them
ANALYZE = ["analyze", "signal", "--team", "scripted", "--episodes", "10"]


@pytest.fixture
def report():
    return read_report(SAMPLES / "analysis_1_words.json")


@pytest.mark.parametrize("kind", ["words", "vectors"])
def test_a_report_of_the_first_release_opens_whole(kind, tmp_path):
    sample = shutil.copy(SAMPLES / f"analysis_1_{kind}.json", tmp_path / "again.json")
    stored = json.loads(sample.read_text())
    page, data = write_report(read_report(sample), tmp_path / "again.html")
    assert json.loads(data.read_text()) == stored
    assert page.read_text("utf-8").count("<img") == 5
    assert "Success: 1.000 with messages intact" in page.read_text("utf-8")


def test_todays_report_has_every_key_of_the_first_releases(report):
    def keys(value, path=()):
        children = value.items() if isinstance(value, dict) else ()
        return {path}.union(*(keys(child, (*path, key)) for key, child in children))

    channel = Channel(symbols=3, length=2)
    today = analyze("signal", team="scripted", episodes=40, seed=0, channel=channel)
    assert keys(report) < keys(today)
    for way, scores in report["scores"].items():
        assert all(today["scores"][way][name]["mean"] == x["mean"] for name, x in scores.items())


@pytest.mark.parametrize(
    ("text", "refusal"),
    [('{"format": 2}', "upgrade it"), ("[]", "not a report"), ("{", "cut short")],
)
def test_other_json_is_refused(text, refusal, tmp_path):
    (tmp_path / "other.json").write_text(text)
    with pytest.raises(ValueError, match=refusal):
        read_report(tmp_path / "other.json")


def test_each_figure_is_a_file_of_the_chosen_size_and_labels(report, tmp_path, caplog):
    labels = {"muted": "no talk", "mutted": "x"}
    formats = ["pdf", "png", "tex"]
    written = write_figures(report, tmp_path, formats=formats, size=(3, 2.5), labels=labels)
    pictures = {path.stem for path in written if path.suffix == ".pdf"}
    assert pictures == {"scores", "faults", "messages-speaker", "information-speaker", "influence"}
    pdf = (tmp_path / "scores.pdf").read_bytes()
    assert b"/MediaBox [ 0 0 216 180 ]" in pdf and b"/Type3" not in pdf
    with Image.open(tmp_path / "faults.png") as picture:
        assert picture.size == (900, 750)
    assert " & intact & no talk & swapped" in (tmp_path / "scores.tex").read_text("utf-8")
    assert caplog.messages == [
        "Nothing was relabelled: unknown label 'mutted'; did you mean muted?"
    ]
    assert write_figures(report, tmp_path, formats=["tex"])  # our own are replaced
    (tmp_path / "scores.tex").write_text("mine")
    with pytest.raises(ValueError, match="did not write it"):
        write_figures(report, tmp_path, formats=["tex"])


def test_rules_at_one_level_take_turns():
    axes = Figure().subplots()
    lines = rule(axes, [0.25, 1.0, 0.251, 0.25])
    patterns = [line._unscaled_dash_pattern for line in lines]
    dash, gap = patterns[0][1]
    starts = sorted(patterns[index][0] for index in (0, 2, 3))
    assert starts[1] - starts[0] > dash and dash + gap - starts[2] > dash
    assert patterns[1][1][1] < dash


AWKWARD = r"[a] *b 5% & $x_1$ #2 {y} ~z^ \input{w} <|> --c"


def test_names_stay_text_in_markdown():
    assert plain("~~x~~ $a$ my_task #") == r"\~\~x\~\~ \$a\$ my_task \#"


@pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs TeX"
)
def test_latex_sets_a_table_with_its_names_as_they_are(tmp_path):
    (tmp_path / "table.tex").write_text(latex.tabular(["a", "b"], [[AWKWARD, "≥ -1.5"]] * 2))
    document = (
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}\end{document}"
    )
    (tmp_path / "paper.tex").write_text(document)
    for command in (["pdflatex", "-halt-on-error", "paper"], ["pdftotext", "-layout", "paper.pdf"]):
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    text = (tmp_path / "paper.txt").read_text("utf-8")
    assert len(re.findall(r"\[a\] \*b 5% & \$x.1\$ #2 \{y\} .* \\input\{w\} <\|> --c", text)) == 2


def test_latex_has_no_live_markup():
    assert latex.escape(AWKWARD) == (
        r"{[}a] {*}b 5\% \& \$x\_1\$ \#2 \{y\} \textasciitilde{}z\textasciicircum{} "
        r"\textbackslash{}input\{w\} \textless{}\textbar{}\textgreater{} -{}-c"
    )


@pytest.mark.parametrize(
    ("mine", "flags"),
    [("notes.json", ["--out", "notes.html"]), ("analysis.json", []), ("analysis.html", [])],
)
def test_analyze_keeps_a_file_that_it_did_not_write(mine, flags, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path(mine).write_text('{"format": 1, "todo": []}')
    assert main([*ANALYZE, *flags]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert mine in line and "did not write it" in line
    assert [path.read_text() for path in tmp_path.iterdir()] == ['{"format": 1, "todo": []}']


def test_analyze_replaces_its_own_and_knows_the_home_folder(report, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    write_report(report, "analysis.html")
    assert main([*ANALYZE, "--corpus", "~/c.csv", "--figures", "~/f", "--format", "tex"]) == 0
    assert read_report("analysis.json")["episodes"] == 10
    write_report(report, "~/r.html")
    assert sorted(path.name for path in Path("home").iterdir()) == [
        "c.csv",
        "f",
        "r.html",
        "r.json",
    ]


@pytest.mark.parametrize("flag", ["--out", "--corpus", "--figures"])
def test_a_place_that_cannot_be_written_is_refused_before_the_work(
    flag, tmp_path, monkeypatch, capsys
):
    def read_only(dir):  # permissions would not stop root
        if dir == tmp_path / "locked":
            raise PermissionError(13, "Permission denied")
        return (tmp_path / "probe").open("w")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.TemporaryFile", read_only)
    (tmp_path / "locked").mkdir()
    name = {"--out": "a.html", "--corpus": "a.csv", "--figures": "a"}[flag]
    assert main([*ANALYZE, flag, str(tmp_path / "locked" / name)]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "Permission denied" in line
