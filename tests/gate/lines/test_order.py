"""Which tests line evidence runs first."""

import pytest

from orchestrator.environments.plans.project_plan import Job
from orchestrator.gate.lines.known_tests import KnownTests
from orchestrator.gate.lines.order import by_likelihood, by_program, first_few, plan_steps
from orchestrator.gate.lines.targets import OUT_OF_TIME, Target

LIB, API = "cargo::src/lib.rs::tests::sum", "cargo::tests/api.rs::sum"
DOC = "cargo::src/lib.rs::doc sum[1]"


@pytest.mark.parametrize(
    ("seconds", "steps"), [(0.1, [{LIB, API}, {LIB, API, DOC}]), (9, [{LIB}, {LIB, API, DOC}])]
)
def test_doctests_come_last_and_a_long_suite_starts_near_the_change(seconds, steps):
    known = KnownTests(passing={"t": frozenset({LIB, API, DOC})}, seconds={"t": seconds})

    assert [s.tests for s in plan_steps([Job(command="t")], known, ["src/lib.rs"], 10)] == steps


def test_a_test_that_noticed_another_statement_comes_before_one_that_is_only_near():
    assert by_likelihood([DOC, LIB, API], "src/lib.rs", KnownTests(), {API}) == [API, LIB, DOC]


@pytest.mark.parametrize(
    ("path", "files", "count"),
    [("a.py", "ab", 10), ("a.go", "ab", 8), ("a.go", "aa", 10), ("a.js", "aab", 16)],
)
def test_the_first_tests_need_one_start_of_the_runner(path, files, count):
    tests = [f"{file}::test{at}{n}" for at, file in enumerate(files) for n in range(8)]

    assert first_few(tests, path, tests_per_second=1) == tests[:count]


def test_the_package_of_each_changed_file_is_tried_before_the_others():
    tests = ["m/api::TestA", "m::TestB", "m::TestC", "m/store::TestD"]

    assert by_program(tests, ["store/rows.go", "main.go"], KnownTests()) == [
        ({"m/store::TestD"}, True),
        ({"m::TestB", "m::TestC"}, True),
        ({"m/api::TestA"}, False),
    ]


def test_no_test_is_said_to_notice_only_once_all_were_looked_at():
    target = Target("a.py", None, [b""], is_run=True, reaching={"t"}, unaffected={"t"})

    assert target.finding((), None).why == "no test notices if it is undone"
    assert "time ran out" in target.finding((), OUT_OF_TIME).why
