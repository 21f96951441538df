"""What is taken from a .circleci/config.yml."""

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
