"""What is taken from a .circleci/config.yml."""

import json

import pytest

from tests.support.trees import project_plan
from tests.support.workflows import PROJECT


def test_its_version_services_variables_and_steps_are_taken():
    files = {**PROJECT, ".circleci/config.yml": """
        executors:
          python:
            docker:
              - {image: "cimg/python:<< parameters.python >>", environment: {MODE: testing}}
              - {image: "cimg/postgres:15.2", name: db, environment: {POSTGRES_DB: shop}}
        commands:
          tables: {steps: [{run: alembic upgrade head}]}
        jobs:
          build:
            parameters: {python: {default: "3.12"}}
            executor: python
            steps: [checkout, tables, {run: {command: pytest tests, environment: {LEVEL: 3}}}]
    """}  # fmt: skip

    found = project_plan(files)

    (service,) = found.needs.services
    assert found.suites[0].command == "python -m pytest"
    assert (service.version, service.hosts, service.accounts[0].database) == (
        "15.2",
        ("db",),
        "shop",
    )
    assert found.needs.env == {"MODE": "testing", "LEVEL": "3"}
    assert (found.needs.steps, found.versions_from_ci) == (
        ("alembic upgrade head",),
        {"python": "3.12"},
    )


@pytest.mark.parametrize(
    "call",
    ["{base: new, level: high}", "{matrix: {parameters: {base: [new, new], level: [high, low]}}}"],
)
def test_a_job_gets_the_parameters_that_a_workflow_gives_it(call):
    files = {**PROJECT, ".circleci/config.yml": """
        executors:
          old: {docker: [{image: "cimg/python:3.9"}]}
          new:
            parameters: {database: {default: "14.1"}}
            docker: [{image: "cimg/python:3.12"}, {image: "postgres:<< parameters.database >>"}]
        jobs:
          test:
            parameters: {base: {type: executor, default: old}, level: {type: string}}
            executor: << parameters.base >>
            environment: {LEVEL: << parameters.level >>}
            steps: [{run: pytest}]
        workflows: {version: 2, main: {jobs: [lint, {test: CALL}]}}
    """.replace("CALL", call)}  # fmt: skip

    found = project_plan(files)

    assert [(each.kind, each.version) for each in found.needs.services] == [("postgresql", "14.1")]
    assert (found.needs.env, found.versions_from_ci) == ({"LEVEL": "high"}, {"python": "3.12"})


def test_an_executor_gets_the_parameters_that_its_job_gives_it():
    files = {**PROJECT, ".circleci/config.yml": """
        executors:
          python:
            parameters: {tag: {default: "3.9"}}
            docker: [{image: "cimg/python:<< parameters.tag >>"}]
        jobs: {test: {executor: {name: python, tag: "3.12"}, steps: [{run: pytest}]}}
    """}  # fmt: skip

    assert project_plan(files).versions_from_ci == {"python": "3.12"}


def called(jobs, **more):
    return {**PROJECT, ".circleci/config.yml": json.dumps({
        "parameters": {"latest": {"default": "3.13"}},
        "jobs": {"test": {
            "parameters": {"python": {"default": "3.12"}},
            "docker": [{"image": "cimg/python:<< parameters.python >>"}],
            "steps": [{"run": "pytest"}],
            **more,
        }},
        "workflows": {"main": {"jobs": jobs}},
    })}  # fmt: skip


@pytest.mark.parametrize(
    ("jobs", "version"),
    [
        (["test", {"test": {"python": "3.7"}}], "3.12"),
        ([{"test": {"python": "<< pipeline.parameters.latest >>"}}], "3.13"),
        ([{"test": {"matrix": {"parameters": {"python": ["3.7", "3.11", "3.13"]}}}}], None),
    ],
    ids=["the first call", "the pipeline's value", "a matrix with our default"],
)
def test_which_call_of_a_job_gives_the_version(jobs, version):
    assert project_plan(called(jobs)).versions_from_ci.get("python") == version


def test_a_long_value_is_unknown():
    files = called([{"test": {"text": "a" * 2000}}], environment={"A": "<< parameters.text >>"})

    assert project_plan(files).needs.env == {}


def test_an_empty_value_is_known():
    files = called([{"test": {"text": ""}}], environment={"A": "shop<< parameters.text >>"})

    assert project_plan(files).needs.env == {"A": "shop"}


def test_a_services_command_is_read():
    images = [{"image": "cimg/python:3.12"}, {"image": "mysql", "command": ["--sql-mode=ANSI"]}]

    (service,) = project_plan(called([], docker=images)).needs.services

    assert service.settings == (("sql_mode", "ANSI"),)
