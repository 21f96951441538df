"""The verdict with `mustPass`, from made-up evidence."""

import pytest

from tests.support.evidence import EDITED, decision, run


@pytest.mark.parametrize(
    "requirement",
    ["d/t.py::C::a[1]", "d/t.py::C::a", "./d/t.py::C", "t.py::C::a", "d.t.C.a", "a", "d/t.py"],
)
def test_must_pass_takes_an_id_as_people_write_it(requirement):
    before, after = "-d/t.py::C::a[1] ~d/t.py::s -u.py::ab", "+d/t.py::C::a[1] ~d/t.py::s -u.py::ab"
    assert decision(before, after, must_pass=(requirement,)).verdict == "proven"


def test_with_must_pass_another_fixed_test_does_not_prove():
    assert decision("+a -b", "+a +b", must_pass=("a",)).verdict == "no-regression"


@pytest.mark.parametrize(("state", "verdict"), [("-a +b", "failed"), ("~a +b", "unverified")])
def test_a_must_pass_test_that_does_not_pass_is_no_success(state, verdict):
    assert decision(state, state, must_pass=("a",)).verdict == verdict


def test_a_must_pass_file_excuses_old_failures_and_an_id_does_not():
    assert decision("-a -b", "+a -b", must_pass=("t.py",)).verdict == "needs-review"
    assert decision("-a -b", "+a -b", must_pass=("a", "b")).verdict == "failed"


def test_a_must_pass_test_that_still_awaits_its_code_fails_the_patch():
    waiting = run("!t.py", detail="cannot import name 'triple'")
    result = decision(waiting, waiting, must_pass=("t.py::a",))
    assert (result.verdict, result.is_hopeless) == ("failed", False)
    assert decision(waiting, "+a", must_pass=("t.py::a",)).verdict == "proven"


def test_a_mistyped_must_pass_is_named_and_buys_no_other_model():
    result = decision("-test_add", "+test_add", must_pass=("t.py::test_ad",))
    assert (result.verdict, result.is_hopeless) == ("failed", True)
    assert "the nearest is t.py::test_add" in result.reason


def test_a_parameter_that_must_pass_must_still_be_there():
    assert decision("-a +f[x]", "+a +f[y]", must_pass=("a", "t.py::f[x]")).verdict == "needs-review"


def test_a_permitted_rename_inside_a_must_pass_file_is_accepted():
    more = {"edits": EDITED, "may_change": ("t.py",), "must_pass": ("t.py",)}
    result = decision("+a +b", "+a -b", "+a +c", own_on_base=run("-c"), **more)
    assert (result.verdict, result.check) == ("self-tested", "passed-with-own-tests")
