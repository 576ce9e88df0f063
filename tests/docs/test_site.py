"""What `make docs` adds to Sphinx: the check of the built pages, and the API reference."""

import runpy
from pathlib import Path

import pytest

from marl_comm import Channel, parts
from marl_comm.core.worlds import Step

DOCS = Path(__file__).parents[2] / "docs"
broken = runpy.run_path(str(DOCS / "check_site.py"))["broken"]


@pytest.fixture(scope="module")
def api():
    pytest.importorskip("sphinx")
    return runpy.run_path(str(DOCS / "api_pages.py"))


@pytest.mark.parametrize(
    ("html", "faults"),
    [
        ('<a href="../other.html#part"><img src="../a%20film.gif"></a><a href="#"></a>', 0),
        ('<a href="https://example.org/x.md#y"></a><a id="here" href="#here"></a>', 0),
        ('<a href="task.md"><img src="task.gif"></a>', 2),
        ('<a href="../other.html#gone"></a><a href="#part"></a>', 2),
        ('<a href="mailto:RUN&#37;&#52;&#48;best"></a>', 1),
        ('<img src="../../outside.gif">', 1),
    ],
)
def test_the_check_finds_broken_pictures_links_and_anchors(tmp_path, html, faults):
    site = tmp_path / "site"
    (site / "docs").mkdir(parents=True)
    (tmp_path / "outside.gif").touch()
    (site / "a film.gif").touch()
    (site / "other.html").write_text('<section id="part"></section>')
    (site / "docs" / "page.html").write_text(html)
    assert len(list(broken(site))) == faults


def test_a_folder_without_pages_does_not_pass(tmp_path):
    assert "no pages" in next(broken(tmp_path))


def test_a_docstring_stays_plain_text(api):
    from docutils import nodes
    from docutils.core import publish_doctree

    tree = publish_doctree(api["escaped"]("RUN@best, *all* of |x| and final_ arrays, or `a*b`s"))
    assert tree.astext() == "RUN@best, *all* of |x| and final_ arrays, or a*bs"
    assert not list(tree.findall(nodes.reference))


def test_fields_are_described_by_their_settings_or_comments(api):
    assert "- `loss=0.0`: Chance that a link drops a message" in api["field_lines"](Channel)
    assert "- `reward`: float32 [env, agent]" in api["field_lines"](Step)
    assert "- `heard`: A message in the inbox, after its flag." in api["field_lines"](parts.Sizes)
