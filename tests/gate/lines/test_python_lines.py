"""Line evidence on Python patches, in real containers."""

from functools import partial

import pytest

from tests.support.lines import assert_marked, listed, measured, states

pytestmark = [pytest.mark.anyio, pytest.mark.docker]

SOURCE = """\
def add(a, b):
    return a - b


def double(a):
    return a * 2


def clean(text):
    text = text.strip()
    return text
"""
TESTS = """\
import calc


def test_double():
    assert calc.double(4) == 8


def test_clean():
    assert calc.clean("a") == "a"
"""
BASE = {"calc.py": SOURCE, "test_calc.py": TESTS}
FIXED = SOURCE.replace("a - b", "a + b  # held")
CHECK = "import calc\n\n\ndef test_add():\n    assert calc.add(2, 3) == 5\n"
CALLERS = {"acceptance_files": [{"path": "test_check.py", "content": CHECK}]}


@pytest.fixture
def measure(tmp_path_factory):
    return partial(measured, tmp_path_factory, BASE)


async def test_a_small_fix_that_the_callers_check_holds_may_be_skimmed(measure):
    report = await measure({"calc.py": FIXED}, **CALLERS)

    assert (report.verdict, report.advice, report.to_read) == ("proven", "skim", ())
    assert report.lines.to_json() == {"changed": 1, "run": 1, "held": 1}


async def test_a_fix_that_only_assert_true_holds_must_be_read(measure):
    test = "import calc\n\n\ndef test_add():\n    calc.add(2, 3)\n    assert True\n"
    patch = {"calc.py": FIXED.replace("# held", "# run"), "test_add.py": test}

    report = await measure(patch)

    assert report.advice == "read-all"
    assert_marked(report, patch)
    assert [(each.name, each.why) for each in report.weak_tests] == [
        ("test_add.py::test_add", "asserts nothing")
    ]


async def test_a_check_that_asserts_nothing_holds_no_line_by_crashing(measure):
    check = "import calc\n\n\ndef test_it():\n    calc.clean(None)\n    assert True\n"
    guard = '    if text is None:  # run\n        return "banana"  # run\n    text = '
    patch = {"calc.py": SOURCE.replace("    text = ", guard)}

    report = await measure(patch, acceptance_files=[{"path": "test_check.py", "content": check}])

    assert (report.verdict, report.advice) == ("proven", "read-all")
    assert_marked(report, patch)


async def test_a_test_that_asserts_is_tried_after_one_that_does_not(measure):
    tests = "def test_a():\n    clean(None)\n\ndef test_b():\n    assert clean(None) == ''\n"
    check = {"path": "test_check.py", "content": f"from calc import clean\n\n{tests}"}
    patch = {"calc.py": SOURCE.replace("text.strip()", "(text or '').strip()  # held")}

    report = await measure(patch, acceptance_files=[check])

    assert report.advice == "skim"
    assert_marked(report, patch)


BRANCHES = """(  # held
        a + b  # held
        if a < 100  # held
        else misspelt(a)  # not-run
    ) or (  # held
        misspelt(b)  # not-run
    )"""


async def test_a_branch_that_never_runs_is_not_held_with_its_statement(measure):
    patch = {"calc.py": SOURCE.replace("a - b", BRANCHES)}

    report = await measure(patch, **CALLERS)

    assert report.advice == "read-listed"
    assert_marked(report, patch)


MIXED = """\
def add(a, b):
    if a is None:  # held
        raise ValueError("no number")  # not-run
    print("adding")  # run
    total = a + b  # held
    return total  # held


def double(a):
    return a * 2


def clean(text):
    return text


def triple(a):  # unknown
    # A comment is not counted.
    return a * 3  # held
"""
OWN_TESTS = """\
import calc


def test_triple():
    assert calc.triple(2) == 6


def test_double_again():
    assert calc.double(1) == 2
"""


async def test_each_line_gets_its_own_state(measure):
    patch = {"calc.py": MIXED.replace("None:  # held", "None:  # run"), "test_own.py": OWN_TESTS}

    report = await measure(patch, **CALLERS)

    assert (report.verdict, report.advice) == ("proven", "read-listed")
    assert_marked(report, patch)
    assert "a deletion above it" in listed(report)["calc.py", 14]
    assert [line for path, line in listed(report) if path == "test_own.py"] == [4, 5]
    assert [(each.name, each.why) for each in report.weak_tests] == [
        ("test_own.py::test_double_again", "passes without the change")
    ]


async def test_an_undoing_that_loops_is_stopped_and_holds_nothing(measure):
    source = SOURCE.replace(
        "    return a - b\n",
        "    while b:\n        a += 1\n        b -= 1\n    return a\n",
    )

    report = await measure(
        {"calc.py": source}, {"line_evidence": {"budget_ms": 100_000}}, **CALLERS
    )

    assert "did not end in time" in listed(report)["calc.py", 4]
    assert states(report.marked_lines)["calc.py", 4] == "run"


async def test_a_test_that_fails_whenever_it_runs_again_holds_nothing(measure):
    once = "import os, calc\n\ndef test_once():\n    calc.add(2, 3)\n    os.mkdir('/tmp/once')\n"

    report = await measure({"calc.py": FIXED, "test_once.py": once})

    assert (report.advice, report.lines.held, report.lines.run) == ("read-all", 0, 1)


async def test_what_the_budget_leaves_out_is_unknown(measure):
    report = await measure({"calc.py": FIXED}, {"line_evidence": {"budget_ms": 1}}, **CALLERS)

    assert (report.verdict, report.advice) == ("proven", "read-all")
    assert states(report.marked_lines) == {("calc.py", 2): "unknown"}
    assert listed(report) == {("calc.py", 2): "not measured: time ran out"}


async def test_new_tests_alone_report_what_they_newly_hold(measure):
    more = "\n\ndef test_spaces():\n    assert calc.clean(' a ') == 'a'\n"

    report = await measure({"test_calc.py": TESTS + more})

    assert states(report.newly_held) == {("calc.py", 10): "held"}
    assert report.lines.changed == 0 and not report.weak_tests


async def test_a_failed_patch_is_rejected_and_its_leftover_names_are_listed(measure):
    report = await measure({"calc.py": SOURCE.replace("def double", "def twice")})

    assert (report.verdict, report.advice, report.lines.run) == ("failed", "reject", 0)
    assert [(each.name, each.path, each.line) for each in report.leftover_names] == [
        ("double", "test_calc.py", 5)
    ]


async def test_another_language_hands_in_its_coverage(tmp_path_factory):
    settings = "coverage: {command: sh cover.sh, report: out/lcov.info}\n"
    script = "mkdir -p out; printf 'SF:tool.sh\\nDA:1,3\\nDA:2,0\\n' >out/lcov.info\n"
    base = BASE | {".expert-council.yaml": settings, "cover.sh": script}
    patch = {"tool.sh": "echo a # run\necho b # not-run\necho c # unknown\n"}

    assert_marked(await measured(tmp_path_factory, base, patch), patch)
