"""Line evidence as a person sees it: in the diff, under the verdict, and on a pull request."""

import io
import random
import re

from rich.console import Console

from orchestrator.cli.commands.gate import _report_to_github
from orchestrator.cli.views.change import markdown
from orchestrator.cli.views.diff import show_diff
from orchestrator.cli.views.result import show_change
from orchestrator.council.changes.briefing import describe_lines
from orchestrator.domain.changes import GateResult
from orchestrator.domain.results import DiffStat
from orchestrator.domain.verdicts import GateReport, Verdict
from orchestrator.gate.lines.targets import OUT_OF_TIME
from orchestrator.support.unified_diff import diff_rows
from tests.support.projects import git, write_files

PATCH = b"""\
diff --git a/calc.py b/calc.py
index 1111111..2222222 100644
--- a/calc.py
+++ b/calc.py
@@ -1,2 +1,6 @@
 def add(a, b):
-    return a - b
+    # Sums.
+    log(a)
+    if a is None:
+        return \x1b[2J
+    return a + b
diff --git a/gone.py b/gone.py
deleted file mode 100644
--- a/gone.py
+++ /dev/null
@@ -1 +0,0 @@
--- LIMIT
"""
STATES = {3: "run", 4: "unknown", 5: "not-run", 6: "held"}
GATE = GateReport(
    verdict="proven",
    reason="It fixes test_add.",
    advice="read-listed",
    lines={"changed": 4, "run": 2, "held": 1},
    marked_lines=[{"path": "calc.py", "start": n, "end": n, "state": s} for n, s in STATES.items()],
    to_read=[
        {"path": "calc.py", "start": 3, "end": 5, "why": "no test holds it"},
        {"path": "gone.py", "start": 1, "end": 1, "why": "no test misses it"},
    ],
    weak_tests=[{"name": "test_new", "why": "it asserts nothing"}],
    newly_held=[{"path": "old.py", "start": 7, "end": 9, "state": "held"}],
    leftover_names=[{"name": "plus", "path": "README.md", "line": 12}],
)


def judged(gate=GATE, files=2, **more):
    stat = DiffStat(files=files, insertions=5, deletions=2)
    return GateResult(
        status="success",
        summary="",
        change="it",
        gate=gate,
        files_changed=(),
        diff_stat=stat,
        **more,
    )


def shown(show, *arguments):
    """On a terminal that has no colour."""
    out = io.StringIO()
    show(Console(file=out, width=120, color_system=None), *arguments)
    return out.getvalue()


def test_the_diff_marks_each_line_in_words():
    rows = shown(show_diff, PATCH, GATE).splitlines()

    assert rows[2:9] == [
        "           def add(a, b):",
        "          -    return a - b",
        "          +    # Sums.",
        "> run     +    log(a)",
        "> unknown +    if a is None:",
        rows[7],
        "  held    +    return a + b",
    ]
    assert rows[7].startswith("> not-run +        return") and "\x1b" not in rows[7]
    assert rows[-2] == ">         --- LIMIT"
    assert rows[-1].startswith("> marks what to read")
    assert "undone" not in rows[-1], "a line can be `run` though it was never undone"


def test_a_diff_without_line_evidence_has_no_margin():
    unmeasured = GateReport(verdict="proven", reason="")

    assert shown(show_diff, PATCH, unmeasured) == shown(show_diff, PATCH)
    assert "\n+    log(a)\n" in shown(show_diff, PATCH)


def test_every_row_of_gits_diff_has_the_number_that_its_file_gives_it(tmp_path):
    chance = random.Random(20)
    names = ["plain.py", "with space.py", "größe.py", 'quo"te.py', "b/a b/c.py"]
    words = ["x", "y", "", "++ b/other", "-- a/other", "@@ -1 +1 @@", "diff --git a b", "\f"]

    def contents():
        return {name: chance.choices(words, k=chance.randint(0, 40)) for name in names}

    git(tmp_path, "init", "-q")
    before, after = contents(), contents()
    for files in (before, after):
        git(tmp_path, "add", "-A")
        write_files(tmp_path, {name: "\n".join(rows) for name, rows in files.items()})

    for context in ("-U0", "-U3"):
        rows = list(diff_rows(git(tmp_path, "diff", context)))
        assert {row.path for row in rows if row.kind == "added"} == set(names)
        for row in rows:
            if row.kind in ("added", "context"):
                assert after[row.path][row.new_line - 1] == row.text[1:]
            if row.kind in ("removed", "context"):
                assert before[row.path][row.old_line - 1] == row.text[1:]


def test_the_terminal_markdown_and_a_reviewer_are_told_the_same():
    terminal = shown(show_change, "exec_0123456789ab", judged())

    for told in (terminal, markdown(judged()), "\n".join(describe_lines(GATE))):
        assert "4 changed: 1 held, 1 only run, 2 not seen to run" in told
        assert re.search("calc.py:3-5[`: ]+no test holds it", told)
        assert all(each in told for each in ("test_new", "old.py:7-9", "README.md:12"))
    assert "read-listed  Read the lines that are listed." in terminal
    assert "expert-council diff 01234567" in terminal
    assert "**Advice: read-listed.** Read the lines" in markdown(judged())


def test_the_lines_of_a_failed_patch_are_not_said_to_have_never_run():
    failed = GATE.with_changes(verdict=Verdict.FAILED)
    result = judged().with_changes(gate=failed)

    terminal = shown(show_change, "exec_0123456789ab", result)

    for told in (terminal, markdown(result), "\n".join(describe_lines(failed))):
        assert "not seen to run" not in told


def test_markdown_sets_places_as_code_and_gives_reasons_and_the_basis_in_words():
    weak = [{"name": "test_a[x  y]", "why": "<b> @you"}]
    rows = markdown(judged(GateReport(**dict(GATE) | {"weak_tests": weak, "basis": "own-tests"})))

    assert "\n- `calc.py:3-5`: no test holds it\n" in rows
    assert "\n- `test_a[x y]`: \\<b\\> @&#8203;you\n" in rows
    assert "\n- `old.py:7-9`\n" in rows
    assert "The verdict rests on tests that the patch added or changed." in rows


def test_a_project_of_one_part_is_not_told_of_parts():
    def told(*parts):
        return shown(show_change, "exec_0123456789ab", judged(GATE.with_changes(parts=parts)))

    assert "Parts tested" not in told(".")
    assert "Parts tested" in told("api")


def test_nobody_is_sent_to_an_empty_list():
    terminal = shown(show_change, "exec_0123456789ab", judged(GATE.with_changes(to_read=())))

    assert "no check of yours" in terminal and "are listed" not in terminal


def test_the_action_annotates_the_lines_and_gives_the_advice(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("GITHUB_OUTPUT", str(tmp_path / "output"))
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(tmp_path / "summary"))

    _report_to_github(judged())

    assert (tmp_path / "output").read_text() == "verdict=proven\nadvice=read-listed\n"
    assert (
        "::warning file=calc.py,line=3,endLine=5,title=To read::no test holds it"
        in capsys.readouterr().out.splitlines()
    )


def test_withheld_files_are_counted_apart():
    assert "(2 files, +5 -2, and 1 withheld file)" in markdown(judged(files_withheld=[".env"]))
    assert "(2 withheld files)" in markdown(judged(files=0, files_withheld=[".env", "a.pem"]))


def test_the_budget_is_named_only_where_time_ran_out():
    late = GATE.with_changes(to_read=(GATE.to_read[0].with_changes(why=OUT_OF_TIME.why),))

    assert "line_evidence.budget_ms" in shown(show_change, "exec_1", judged(late))
    assert "budget" not in shown(show_change, "exec_1", judged())
