"""The verdict on a patch that is only to add a failing test, from made-up evidence."""

import pytest

from orchestrator.gate.verdict.evidence import Edits
from tests.support.evidence import EDITED, decision, run


def judged(own, detail="", before="+a -old", **more):
    more = {"edits": EDITED, "task_words": frozenset({"triple", "unboundlocalerror"}), **more}
    return decision(before, before, run(own, detail=detail), wants_failing_test=True, **more)


def test_a_new_red_test_meets_the_goal_and_an_old_one_does_not():
    result = judged("+a -old -new +other")

    assert (result.verdict, result.new_failing) == ("no-regression", ("t.py::new",))
    assert result.still_failing == ("t.py::new", "t.py::old")
    assert judged("+a -old +new").verdict == "failed"


@pytest.mark.parametrize(
    ("own", "detail", "is_right"),
    [
        ("-new", "E   AttributeError: module 'calc' has no attribute 'anything'", True),
        ("-new", ">   assert is_valid('')\nE   assert False", True),
        ("!new", "java.lang.NullPointerException: the bug itself", True),
        ("-new", "E   UnboundLocalError: the task is about this", True),
        ("!u.py", "E   ImportError: cannot import name 'triple' from 'calc'", True),
        ("!u.py", "Error: Cannot find module '../src/triple.js'", True),
        ("!u.py", "E   ImportError: cannot import name 'tripel' from 'calc'", False),
        ("!u.py", "E   SyntaxError: invalid syntax", False),
        ("!new", "E   fixture 'client' not found", False),
        ("-new", "E   NameError: name 'pytest' is not defined", False),
        ("-new", "E   ModuleNotFoundError: No module named 'requests'", False),
        ("-new", "E   ConnectionRefusedError: Connection refused", False),
        ("-new", ">   assert False, 'not done'\nE   AssertionError: not done", False),
    ],
)
def test_it_has_to_be_red_for_the_right_reason(own, detail, is_right):
    result = judged(f"+a -old {own}", detail)

    assert result.verdict == ("no-regression" if is_right else "failed")
    assert bool(result.new_failing) is is_right


@pytest.mark.parametrize(
    ("own", "more", "verdict"),
    [
        ("+a -old -new", {"changed_code": ("calc.py",)}, "failed"),
        ("-a -old -new", {}, "failed"),
        ("-old -new", {}, "needs-review"),
        ("+a -old -new", {"changed_assertions": ("t.py",)}, "needs-review"),
        ("+a -old -new", {"edits": Edits(runner=frozenset({"conftest.py"}))}, "needs-review"),
        ("+a -old -new", {"flaky": frozenset({"t.py::new"})}, "failed"),
        ("-a -old", {"may_change": ("t.py::a",), "changed_assertions": ("t.py",)}, "no-regression"),
    ],
)
def test_nothing_else_may_change_without_leave(own, more, verdict):
    assert judged(own, **more).verdict == verdict
