"""Which edits of a file count as a change of its code."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from marl_comm.baselines.provenance.syntax import summarise

SCRIPT = """
import helper
import marl_comm.baselines as b
from marl_comm import parts
from marl_comm.baselines import run_sweep, tune

SCALE = 2
SEEDS = range(3)

class Mine(parts.Encoder):
    def forward(self, obs):
        found = self.inner.train()
        return SCALE * helper.squash(obs) + found

parts.register_encoder("mine", Mine)
parts.register_baseline("mine", "An idea", settings={"encoder": "mine"})

def main():
    grid = {"task": "signal", "seed": SEEDS}
    run_sweep(grid, "runs")
    for scale in [1, SCALE]:
        found = tune("signal", "mine", trials=4, reward_scale=scale)
        print(found.changes)

if __name__ == "__main__":
    main()
"""


def digest(text, shared=()):
    return summarise(text.encode(), frozenset(shared)).digest


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("\n", "\r\n"),
        ("\nimport helper", '"""About it."""\nimport helper'),
        ("obs):\n", 'obs):\n        """Squashed."""\n'),
        ('"mine", Mine', "\n    'mine',\n    Mine,\n"),
        ("range(3)", "[0, 1, 2, 3]"),
        ("trials=4", "trials=40"),
        ('"signal", "seed"', '"lever", "seed"'),
        ("[1, SCALE]", "[1, 5]"),
        ("An idea", "A better one"),
        ("    main()", "    main()\n    b.train('signal')"),
        ("    main()", "    main()\n    print('done')"),
        ("run_sweep, tune", "run_sweep, train, tune"),
        ("found.changes", "found.scores"),
    ],
)
def test_layout_and_the_lines_that_start_runs_are_no_change(old, new):
    assert old in SCRIPT and digest(SCRIPT.replace(old, new)) == digest(SCRIPT)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("SCALE = 2", "SCALE = 3"),
        ("SCALE = 2", "SCALE = 2.0"),
        ("SCALE = 2", "SCALE = 0"),
        ("inner.train()", "inner.train(False)"),
        ("+ found", "- found"),
        ("import helper", "import other as helper"),
        ("    grid =", "    helper.LIMIT = 3\n    grid ="),
        ("    grid =", "    helper.setup()\n    grid ="),
        ("class Mine", "class Mine:("),
    ],
)
def test_any_other_edit_is_one(old, new):
    assert old in SCRIPT and digest(SCRIPT.replace(old, new)) != digest(SCRIPT)


def test_a_value_that_another_file_reads_counts():
    assert digest(SCRIPT.replace("range(3)", "[0]"), ["SEEDS"]) != digest(SCRIPT, ["SEEDS"])


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.data(), st.sampled_from(["", "   ", "# a remark", "        # é"]))
def test_a_comment_or_a_blank_line_may_go_anywhere(data, extra):
    lines = SCRIPT.split("\n")
    lines.insert(data.draw(st.integers(0, len(lines))), extra)
    assert digest("\n".join(lines)) == digest(SCRIPT)
