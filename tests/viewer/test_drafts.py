"""The editor's files: what is kept in saving, and that no work is lost."""

import copy
import os
import tomllib
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from marl_comm.envs.geo.generator import write_generated
from marl_comm.envs.geo.levels import list_levels
from marl_comm.envs.geo.levels.files import EXAMPLE, load_level
from marl_comm.viewer.editor import things
from marl_comm.viewer.editor.draft import Draft
from marl_comm.viewer.editor.patching import patched, tables_of

TWO = """# Two levels
format = 1

# The first
[[levels]]
name = "one"  # inline tables
circle = { x = 200, y = 720, sees_partner = false }
platforms = [
    # about the ledge
    { x = 500, y = 600, width = 200, height = 20 },
]
diamonds = [{ one_of = [{ x = 900, y = 700 }, { x = 300, y = 700 }] }]

# The second
[[levels]]
mirror = true
square.x = [200, 240]
square.y = 710

# Above a platform
[[levels.platforms]]
x = 500.0
y = 40
width = 40
height = 660

[[levels.diamonds]]
seen_by = "Square"
# Above a place
[[levels.diamonds.one_of]]
x = 900
y = 720
[[levels.diamonds.one_of]]
x = 1000
y = 720
# The end"""
XML = """<Levels><Level1><BallStartingPosition X="200" Y="720"/>
<Collectibles><Collectible X="900" Y="700"/></Collectibles></Level1></Levels>"""
TEXTS = [TWO, *(file.read_text("utf-8") for file in sorted(EXAMPLE.parent.glob("*.toml")))]
EDITS = st.tuples(
    st.sampled_from(["move", "remove", "choose", *things.KINDS]),
    st.integers(0, 99),
    st.tuples(st.integers(-300, 1300), st.integers(-300, 900)),
)


def comments(text):
    return sorted(line.strip() for line in text.splitlines() if line.strip().startswith("#"))


def with_a_diamond(draft, x=640):
    things.add(draft.level, "diamond", (x, 700))
    draft.commit()
    return draft


@pytest.fixture
def file(tmp_path):
    (tmp_path / "levels.toml").write_text(TWO, "utf-8")
    return tmp_path / "levels.toml"


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.sampled_from(TEXTS), st.integers(0, 9), st.lists(EDITS, min_size=1, max_size=8))
def test_any_edits_keep_the_other_levels_and_every_comment(text, index, edits):
    before = tables_of(text)
    level = copy.deepcopy(before[index := index % len(before)])
    for action, which, point in edits:
        if action in things.KINDS:
            things.add(level, action, point)
        elif present := list(things.things_of(level)):
            thing = present[which % len(present)]
            if action == "remove":
                things.remove(level, thing)
            else:
                thing.move(*point) if action == "move" else thing.choose_next()
    result = patched(text, index, level)
    assert tables_of(result) == [*before[:index], level, *before[index + 1 :]]
    assert comments(result) == comments(text)


def test_saving_changes_only_the_lines_that_were_edited(file):
    draft = Draft(file, 2)
    next(things.things_of(draft.level)).move(0, 10)
    assert draft.save() and not draft.unsaved
    assert file.read_text("utf-8") == TWO.replace("y = 40\n", "y = 50\n") + "\n"


def test_a_new_platform_goes_above_the_next_comment(tmp_path):
    (path := tmp_path / "a.toml").write_bytes(EXAMPLE.read_bytes())
    draft = Draft(path)
    things.add(draft.level, "platform", (333, 444))
    draft.save()
    text = path.read_text("utf-8")
    assert text.index("\n\n[[platforms]]\nx = 333") < text.index("[[diamonds]]")
    assert "# Too high for a jump from the floor\n[[diamonds]]" in text


@pytest.mark.parametrize(("encoding", "end"), [("utf-8-sig", "\r\n"), ("utf-16", "\n")])
def test_a_file_as_editors_save_it_is_edited_as_a_clean_one(file, encoding, end):
    file.write_bytes(TWO.replace("\n", end).encode(encoding))
    with_a_diamond(Draft(file)).save()
    assert [entry.diamonds for entry in list_levels(file)] == [2, 1]
    assert (b"\r\n" in file.read_bytes()) == (end == "\r\n")


def test_undo_and_redo_reach_across_a_save(file):
    draft = with_a_diamond(with_a_diamond(Draft(file)), 700)
    draft.save()
    for steps, count, unsaved in [(-1, 2, True), (-5, 1, True), (1, 2, True), (1, 3, False)]:
        draft.go(steps)
        assert (len(draft.level["diamonds"]), draft.unsaved) == (count, unsaved)


def test_work_outlives_a_crash_and_its_backup_goes_with_a_save(file):
    wanted = with_a_diamond(Draft(file, 2)).level
    assert not Draft(file, 1).unsaved
    again = Draft(file, 2)
    assert again.level == wanted and again.unsaved and "is back" in again.notice
    again.save()
    assert list(file.parent.iterdir()) == [file]


def test_a_change_to_another_level_is_kept(file):
    draft = with_a_diamond(Draft(file, 2))
    newcomer = "[[levels]]\ncircle = { x = 90, y = 720 }\ndiamonds = [{ x = 300, y = 700 }]\n\n"
    file.write_text(TWO.replace("# The first", newcomer + "# Now second"), "utf-8")
    assert draft.save() and (draft.path, draft.index) == (file, 3)
    assert [entry.diamonds for entry in list_levels(file)] == [1, 1, 2]
    assert "# Now second" in file.read_text("utf-8")


@pytest.mark.parametrize(
    "theirs", [TWO.replace("x = 200,", "x = 250,"), "not [ toml", "levels = 3"]
)
def test_a_change_to_this_level_is_never_overwritten(file, theirs):
    draft = with_a_diamond(Draft(file))
    file.write_text(theirs, "utf-8")
    assert draft.save() and "levels-2.toml" in draft.notice and not draft.unsaved
    assert file.read_text("utf-8") == theirs
    assert len(load_level(file.with_name("levels-2.toml")).diamonds) == 2


def test_a_file_that_was_deleted_comes_back_whole(file):
    draft = with_a_diamond(Draft(file))
    file.unlink()
    assert draft.save()
    assert [entry.diamonds for entry in list_levels(file)] == [2, 1]


def test_a_full_disk_loses_neither_the_file_nor_the_work(file, room_for):
    draft = Draft(file)
    with room_for(20):
        assert "No backup" in with_a_diamond(draft).notice
        assert not draft.save() and "Not saved" in draft.notice
    assert file.read_text("utf-8") == TWO and draft.unsaved
    assert draft.save()
    assert list_levels(file)[0].diamonds == 2


@pytest.mark.skipif(os.name == "nt", reason="needs links and modes")
def test_saving_follows_a_link_and_keeps_the_mode(file):
    file.chmod(0o640)
    (link := file.with_name("link.toml")).symlink_to(file)
    with_a_diamond(Draft(link)).save()
    assert link.is_symlink() and file.stat().st_mode & 0o777 == 0o640
    assert list_levels(file)[0].diamonds == 2


def test_an_xml_level_is_saved_as_a_new_toml_file(tmp_path):
    (xml := tmp_path / "game.xml").write_text(XML)
    for name in ("game-1.toml", "game-1-2.toml"):
        with_a_diamond(Draft(xml)).save()
        assert len(load_level(tmp_path / name).diamonds) == 2
    assert xml.read_text() == XML


def test_a_new_level_and_a_generated_one_can_be_saved(tmp_path):
    draft = Draft(tmp_path / "new/level.toml")
    assert not draft.unsaved and not draft.path.exists()
    with_a_diamond(draft).save()
    assert tomllib.loads(draft.path.read_text("utf-8"))["format"] == 1
    assert list_levels(draft.path)[0].agents == ("circle", "square")
    write_generated(tmp_path / "made.toml", 1)
    count = list_levels(tmp_path / "made.toml")[0].diamonds
    with_a_diamond(Draft(tmp_path / "made.toml")).save()
    assert list_levels(tmp_path / "made.toml")[0].diamonds == count + 1


@pytest.mark.parametrize(
    ("name", "text", "index", "message"),
    [
        ("a.toml", TWO, 3, "no level 3"),
        ("a.toml", TWO, 0, "at least 1"),
        ("a.toml", "circle = { x = 1 }", 1, "y is missing"),
        ("a.toml", "circle = ", 1, "not valid TOML"),
        ("a.xml", None, 1, r"end a new level file's name in \.toml"),
    ],
)
def test_what_cannot_be_edited_is_refused(tmp_path, name, text, index, message):
    if text:
        Path(tmp_path, name).write_text(text, "utf-8")
    with pytest.raises(ValueError, match=message):
        Draft(tmp_path / name, index)
