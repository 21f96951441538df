"""What did not run keeps a patch from passing."""

import pytest

from orchestrator.gate.verdict.evidence import Lint, Part
from tests.support.evidence import check, decision, run


def test_a_build_that_fails_on_both_sides_has_not_compiled_the_change():
    base, patched = (run(tests, build_failures={"python": "no gcc"}) for tests in ("-a", "+a"))
    assert decision(base, patched, built_sources={"go": ("fast.c",)}).verdict == "proven"
    result = decision(base, patched, built_sources={"python": ("fast.c",)})
    assert (result.verdict, "fast.c" in result.reason) == ("needs-review", True)


@pytest.mark.parametrize(("status_on_base", "verdict"), [(0, "needs-review"), (127, "proven")])
def test_a_linter_that_only_the_patch_stops_needs_a_review(status_on_base, verdict):
    base = run("-a", lints={"mypy": Lint(status_on_base, (), 1, "")})
    patched = run("+a", lints={"mypy": Lint(127, (), 1, "mypy: not found")})
    assert decision(base, patched).verdict == verdict


def test_a_change_that_lies_wholly_outside_the_projects_is_unverified():
    outside = {"outside_projects": ("deploy/migrate.py",)}
    inside = Part(folder="app", changed=("app/a.py",), sources=(), suites=("suite",))
    assert decision("+a", "+a", **outside).verdict == "unverified"
    assert decision("-a", "+a", **outside).verdict == "proven"
    assert decision("+a", "+a", parts=(inside,), **outside).verdict == "no-regression"
    prose = Part(folder="app", changed=("app/README.md",), suites=("suite",))
    assert decision("+a", "+a", parts=(prose,), **outside).verdict == "unverified"


def test_a_skipped_test_of_the_check_counts_also_where_the_patch_adds_a_helper():
    runs = check("!t.py", "+a ~b -c", own="+a ~b +c")
    assert decision("+u.py::x", "+u.py::x", acceptance=runs).verdict == "needs-review"


@pytest.mark.parametrize(("changed", "verdict"), [("a.py", "proven"), ("de.mo", "needs-review")])
def test_a_change_that_a_step_replaces_was_not_tested(changed, verdict):
    base, patched = (run(tests, rewritten=frozenset({"de.mo"})) for tests in ("-a", "+a"))
    assert decision(base, patched, changed=(changed,)).verdict == verdict
