"""The pure parts of line evidence: what a run shows, what is listed, and the advice."""

from dataclasses import replace
from types import SimpleNamespace

import anyio
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.config.settings import LineEvidenceSettings
from orchestrator.domain.lines import LineState, ToRead
from orchestrator.domain.test_results import Case, End, Outcome, SuiteReport
from orchestrator.domain.verdicts import GateReport
from orchestrator.gate.lines import patch_lines, rules
from orchestrator.gate.lines.measure import budget_s, with_line_evidence
from orchestrator.gate.lines.outcomes import Effect, passing_tests, read_trial
from orchestrator.gate.lines.targets import Finding
from orchestrator.gate.verdict.evidence import Evidence, Run
from orchestrator.toolchains.coverage.formats import read_report
from tests.support.lines import listed

LISTED = [ToRead(path="a.py", start=1, end=1, why="no test runs it")]


@pytest.mark.parametrize(
    ("verdict", "basis", "held", "to_read", "advice"),
    [
        ("failed", "check", 3, [], "reject"),
        ("proven", "check", 0, [], "read-all"),
        ("proven", "check", 3, [], "skim"),
        ("proven", "check", 3, LISTED, "read-listed"),
        ("proven", "existing-tests", 3, [], "read-listed"),
        ("self-tested", "check", 3, [], "read-listed"),
        ("needs-review", "check", 3, [], "read-listed"),
    ],
)
def test_advice(verdict, basis, held, to_read, advice):
    report = GateReport(verdict=verdict, reason="", basis=basis)

    assert rules.advise(report, held, to_read) == advice


places = st.tuples(st.sampled_from(["a.py", "b.py"]), st.integers(1, 12))


@settings(derandomize=True)
@given(st.lists(st.tuples(places, st.sampled_from(LineState))))
def test_a_line_is_listed_unless_every_statement_on_it_is_held(findings):
    lines = rules.weakest((place, Finding(state, state.value)) for place, state in findings)

    unheld = {place for place, state in findings if state is not LineState.HELD}
    assert listed(SimpleNamespace(to_read=rules.to_read(lines, []))).keys() == unheld
    counts = rules.count(lines)
    assert counts.held == counts.changed - len(unheld) <= counts.run <= counts.changed


def test_a_long_list_is_shortened_and_loses_no_line():
    lines = {("a.py", line): Finding(LineState.RUN, "why") for line in range(1, 2_000, 2)}

    assert [(each.start, each.end) for each in rules.to_read(lines, [])] == [(1, 1_999)]


def test_a_long_edit_to_a_test_is_listed_whole():
    old, new = ("def test_a():\n" + f"    assert total(1, 2) == {n}\n" * 40 for n in (3, 4))

    (edit,) = patch_lines._edits_to_tests("test_a.py", old.encode(), new.encode())
    assert (edit.start, edit.end) == (2, 41)


@pytest.mark.parametrize(
    ("old", "new", "is_listed"),
    [
        ("from app import parse\n", "from app.legacy import parse\n", True),
        ('const a = require("../a");\n', 'const a = require("./stub");\n', True),
        ("", "@pytest.fixture(autouse=True)\ndef fake():\n    patch()\n", True),
        ("from app import parse\n", "import os\nfrom app import dump, parse\n", False),
    ],
)
def test_set_up_that_reaches_the_existing_tests_is_an_edit_to_them(old, new, is_listed):
    before, after = (f"{each}def test_a():\n    parse()\n".encode() for each in (old, new))

    assert bool(list(patch_lines._edits_to_tests("test_a.py", before, after))) == is_listed


def test_a_deletion_in_prose_is_listed_beside_an_edit():
    old, new = b"Be brief.\na\nb\nNever push.\nc\n", b"Be plain.\na\nb\nc\n"

    assert [each.start for each in patch_lines._changed_lines("A.md", old, new, "")] == [1, 4]


def failing(detail):
    return SuiteReport.of([Case("t.py::a", Outcome.FAILED, detail=detail)])


@pytest.mark.parametrize(
    ("report", "effect"),
    [
        (failing("assert 1 == 2"), Effect.NOTICED),
        (failing("AttributeError: 'NoneType' object has no attribute 'x'"), Effect.NOTICED),
        (failing("NameError: name 'mended' is not defined"), Effect.NOTICED),
        (failing("NameError: name 'total' is not defined"), Effect.INVALID),
        (failing("TypeError: g() missing 1 required positional argument: 'rate'"), Effect.INVALID),
        (failing("TypeError: g() takes 1 positional argument but 2 were given"), Effect.INVALID),
        (failing("TypeError: g() got an unexpected keyword argument 'rate'"), Effect.INVALID),
        (failing("ReferenceError: total is not defined"), Effect.INVALID),
        (failing("error: could not compile `calc`"), Effect.INVALID),
        (SuiteReport.of([Case("t.py", Outcome.ERROR, group=True)]), Effect.INVALID),
        (SuiteReport(end=End.CRASHED), Effect.INVALID),
        (replace(failing("The test never ended."), end=End.INTERRUPTED), Effect.HUNG),
        (SuiteReport.of([Case("t.py::a", Outcome.PASSED)]), Effect.UNNOTICED),
        (SuiteReport.of([Case("t.py::other", Outcome.FAILED)]), Effect.UNCLEAR),
    ],
)
def test_only_a_fair_failure_of_a_passing_test_notices_an_undoing(report, effect):
    assert read_trial(report, {"t.py::a"}, {"mended"}).effect is effect


def test_a_linter_is_no_test():
    cases = [Case(name, Outcome.PASSED, exit_only=True) for name in ("eslint .", "sh check.sh")]

    assert passing_tests(SuiteReport.of(cases)) == {"sh check.sh"}


@pytest.mark.parametrize(
    ("suite_s", "set_ms", "seconds"), [(4, None, 10), (90, None, 45), (90, 500, 0.5)]
)
def test_the_budget(suite_s, set_ms, seconds):
    evidence = Evidence(original=Run({"suite": SuiteReport(duration_ms=suite_s * 1000)}))

    assert budget_s(LineEvidenceSettings(budget_ms=set_ms), evidence) == seconds


def test_a_fault_in_measuring_leaves_the_report_as_it_was():
    report = GateReport(verdict="proven", reason="It fixes a test.")
    unreadable = SimpleNamespace(evidence=Evidence(), reading=None)

    assert anyio.run(with_line_evidence, report, unreadable, LineEvidenceSettings()) == report


COBERTURA = """<coverage><sources><source>/workspace/src</source></sources><packages>
<class filename="Calc.java"><lines><line number="3" hits="2"/><line number="4" hits="0"/></lines>
</class><class filename="Other.java"><lines><line number="9" hits="1"/></lines></class>
</packages></coverage>"""


@pytest.mark.parametrize(
    ("text", "count"),
    [
        (COBERTURA, 2),
        ("SF:/workspace/src/Calc.java\nDA:3,2\nDA:4,0\nDA:x,1\nSF:Other.java\nDA:9,1\n", 2),
        ("SF:Calc.java\nDA:3,10\nDA:4,0\n", 2),
        (COBERTURA[:-20], 0),
    ],
    ids=["cobertura", "lcov", "a short path", "cut off"],
)
def test_a_report_that_is_handed_in(text, count):
    paths = {"src/Calc.java"}
    tree = SimpleNamespace(paths=paths, has=paths.__contains__)

    hits = [("src/Calc.java", 3, ""), ("src/Calc.java", 4, None)]
    assert list(read_report(text, tree, "build")) == hits[:count]


def test_a_test_that_builds_a_go_program_and_cannot_has_noticed_nothing():
    detail = (
        "main_test.go:12: # example.test/x\n        cmd/x/main.go:5:2: declared and not used: a"
    )
    report = SuiteReport.of([Case("m::TestRun", Outcome.FAILED, None, detail)])

    assert read_trial(report, {"m::TestRun"}, ()).effect is Effect.INVALID
