import html
import random
import re

import pytest

from orchestrator.domain.verdicts import GateReport
from orchestrator.page import text
from orchestrator.page.diffs.colours import coloured
from orchestrator.page.diffs.files import Line, files_of
from orchestrator.page.diffs.marking import mark_patch
from tests.support.projects import git, make_repository, write_files
from tests.support.stored_runs import AFTER, BEFORE, LINE_EVIDENCE

NAMES = ["a.py", "a b.js", 'q"uote.rs', "é/ü.go", "tab\t.c", "line\nbreak.html", "x b/y.txt"]
LINES = ["", "x = 1", "-- a/z", "++ b/z", "@@ -1 +1 @@", "diff --git a/z b/z", "\\ No", '"""']
LINES += ["<b>&amp;</b>", "\tif x:  # é", "/* open", "'open", "a\x0cb"]


def patch_of(folder, before, after, *options):
    make_repository(folder, before)
    write_files(folder, after)
    git(folder, "add", "-A")
    return git(folder, "diff", "--cached", "--binary", *options)


def shown(markup):
    return html.unescape(re.sub(r"<.*?>", "", str(markup)))


def test_every_line_of_random_edits_has_its_text_its_number_and_its_ending(tmp_path):
    chance = random.Random(21)

    def content():
        lines = chance.choices(LINES, k=chance.randrange(1, 25))
        body = "".join(line + chance.choice(["\n", "\n", "\r\n"]) for line in lines)
        return body + chance.choice(["", "end", "end\r"])

    paths = [f"{number}/{name}" for number in range(20) for name in NAMES]
    before = {path: content() for path in paths}
    after = {path: before[path][: chance.randrange(80)] + content() for path in paths}
    files = files_of(patch_of(tmp_path, before, after))

    assert sorted(file.path for file in files) == sorted(paths)
    for file in files:
        old, new = (re.findall(r"[^\n]*\n|[^\n]+", side[file.path]) for side in (before, after))
        for line in (line for hunk in file.hunks for line in hunk.lines):
            whole = line.text + {"": "\n", "CRLF": "\r\n", "no newline": ""}[line.ending]
            assert line.kind == "added" or old[line.old - 1] == whole
            assert line.kind == "removed" or new[line.new - 1] == whole
        assert file.count("added") - file.count("removed") == len(new) - len(old)


def test_what_has_no_lines_is_said_in_words(tmp_path):
    make_repository(tmp_path, {"run.sh": "a\n", "old é": BEFORE, "gone": "g\n"})
    write_files(tmp_path, {"old é": None, "new name": BEFORE, "gone": None, "logo": b"\0\1"})
    (tmp_path / "run.sh").chmod(0o755)
    (tmp_path / "link").symlink_to("run.sh")

    assert {file.path: file.notes for file in files_of(patch_of(tmp_path, {}, {}, "HEAD~"))} == {
        "gone": ["deleted"],
        "link": ["new", "a symbolic link"],
        "logo": ["new", "binary, so its content is not shown"],
        "new name": ["renamed from old é"],
        "run.sh": ["now executable"],
    }


@pytest.mark.parametrize("name", NAMES)
def test_colours_change_no_character(name):
    chance = random.Random(name)
    for _ in range(30):
        texts = ["".join(chance.choices(LINES, k=2)) for _ in range(8)]
        lines = [Line(chance.choice(["added", "removed", "context"]), t, 1, 1) for t in texts]

        assert list(map(shown, coloured(name, lines, 6))) == [shown(text.code(t)) for t in texts]


def test_marks_and_places_to_read_land_on_their_lines(tmp_path):
    patch = patch_of(tmp_path, {"bills.py": BEFORE}, {"bills.py": AFTER})
    elsewhere = {"path": "other.py", "start": 3, "end": 3, "why": "An old name."}
    beyond = {"path": "bills.py", "start": 99, "end": 99, "why": "A deletion."}
    evidence = LINE_EVIDENCE | {"to_read": [*LINE_EVIDENCE["to_read"], elsewhere, beyond]}

    diff = mark_patch(patch, GateReport(verdict="proven", reason="", **evidence), 100)

    ((_, rows),) = diff.files[0].hunks
    assert {row.line.text.split()[0]: row.state for row in rows if row.state} == {
        "import": "unknown",
        "if": "run",
        "raise": "not-run",
        "share,": "held",
        'logging.debug("%d': "run",
        "return": "held",
    }
    assert [row.line.new for row in rows if row.is_to_read and row.state] == [1, 6, 7, 10]
    assert [stop.why for stop in diff.files[0].stops] == ["A deletion."]
    assert [stop.why for stop in diff.stops_elsewhere] == ["An old name."]
    assert '<span class="k">import</span>' in rows[0].html


@pytest.mark.parametrize("evidence", [{}, {"advice": "reject", "to_read": []}])
def test_without_line_evidence_everything_is_left_to_read(tmp_path, evidence):
    patch = patch_of(tmp_path, {"bills.py": BEFORE}, {"bills.py": AFTER, "logo": b"\0"})

    diff = mark_patch(patch, GateReport(verdict="failed", reason="", **evidence), 100)

    assert diff.stop_count == 2
    assert {row.state for row in diff.files[0].hunks[0][1]} == {None, "unknown"}


def test_hidden_characters_are_named_and_only_backticks_are_interpreted():
    assert shown(text.code("a\u202eb\u00a0\udcff<")) == "aU+202EbU+00A00xFF<"
    assert text.code("\u200b<") == '<mark class="hidden-character">U+200B</mark>&lt;'
    assert text.prose("`<a>` *b* [c](d)\n```\n<e>\n```") == (
        "<code>&lt;a&gt;</code> *b* [c](d)<pre>&lt;e&gt;</pre>"
    )
