"""Remedies for a repository in which only some suites reach their end."""

import pytest

from orchestrator.domain.test_results import End
from orchestrator.gate.preflight.many_failures import keeping_other_suites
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
    ids=["own commands would get the packages of one project", "one project"],
)
def test_the_remedy_keeps_the_suites_that_work(files, key):
    plan = project_plan(files)
    stopped, working = (job.name for job in plan.suites)
    reports = {stopped: run("", End.CRASHED), working: run("+a")}
    baseline = Run({name: each.reports["suite"] for name, each in reports.items()})

    (problem,) = keeping_other_suites([Error("no", (), source=stopped)], baseline, plan)

    assert problem.remedy.endswith(key)
