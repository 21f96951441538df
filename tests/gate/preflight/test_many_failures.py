"""Remedies for a repository in which only some suites reach their end."""

import pytest

from orchestrator.domain.test_results import Case, End, Outcome, SuiteReport
from orchestrator.gate.preflight.many_failures import (
    going_without,
    keeping_default_features,
    keeping_other_suites,
)
from orchestrator.gate.runs.errors import Error
from orchestrator.gate.verdict.evidence import Run
from tests.support.evidence import run
from tests.support.trees import project_plan

PACKAGE = {"requirements.txt": "", "test_a.py": "def test_a(): ..."}
TWO_PROJECTS = {f"{root}/{path}": text for root in ("api", "web") for path, text in PACKAGE.items()}
TWO_COMMANDS = PACKAGE | {"tox.ini": "[testenv]\ncommands =\n pytest -m a\n pytest -m b"}


@pytest.mark.parametrize(
    ("files", "key"),
    [(TWO_PROJECTS, 'exclude: ["/api"]'), (TWO_COMMANDS, 'test: ["python -m pytest -m b"]')],
    ids=["two projects", "one project"],
)
def test_the_remedy_keeps_the_suites_that_work(files, key):
    plan = project_plan(files)
    stopped, working = (job.name for job in plan.suites)
    reports = {stopped: run("", End.CRASHED), working: run("+a")}
    baseline = Run({name: each.reports["suite"] for name, each in reports.items()})

    errors = [Error("no", (), source=stopped)]

    (problem,) = keeping_other_suites(errors, baseline, plan, ())

    assert problem.remedy.endswith(key)
    assert not list(keeping_other_suites(errors, baseline, plan, {working}))


@pytest.mark.parametrize(
    ("others", "key"),
    [
        ({"api/requirements.txt": ""}, 'exclude: ["/web"]'),
        ({"web/requirements.txt": ""}, 'toolchain: ["python"]'),
        ({"web/api/requirements.txt": ""}, 'toolchain: ["python"]'),
        ({}, None),
    ],
)
def test_going_without_a_project_keeps_the_others(others, key):
    parts = project_plan({"web/package.json": "{}"} | others).parts

    remedy = going_without(next(part for part in parts if part.name == "node"), parts)

    assert (remedy and remedy.partition("this key: ")[2]) == key


@pytest.mark.parametrize(
    ("default", "optional", "is_proposed"),
    [("PASSED", "ERROR", True), ("PASSED", "PASSED", False), ("ERROR", "ERROR", False)],
)
def test_features_that_do_not_build_can_be_left_out(default, optional, is_proposed):
    package = Case("features::cargo", Outcome[optional], group=True)
    cases = {"": Case("cargo::a", Outcome[default]), " --all-features": package}
    baseline = Run({f"cargo test --workspace{o}": SuiteReport.of([c]) for o, c in cases.items()})

    keys = [each.remedy.rpartition("key: ")[2] for each in keeping_default_features(baseline)]

    assert keys == ['test: ["cargo test --workspace"]'] * is_proposed
