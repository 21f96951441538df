"""What is taken from a .travis.yml."""

import pytest

from tests.support.trees import plan, project_plan

PROJECT = {"requirements.txt": "", "tests/test_a.py": "def test_a(): pass\n"}
TRAVIS = """
language: python
python: [3.9, "3.10", nightly]
services: [postgresql, redis-server, elasticsearch]
addons: {postgresql: "13", apt: {packages: [gettext]}}
env:
  global: [MODE=testing LEVEL='a b', {secure: c2VjcmV0}, {REGION: far north}, PATH=/x]
  jobs: [STORE=first, STORE=second]
before_script: ["psql -c 'create database shop' -U postgres"]
script: pytest tests/quick
"""


def test_its_version_services_variables_and_steps_are_taken():
    found = project_plan({**PROJECT, ".travis.yml": TRAVIS})

    needs = found.needs
    assert found.versions_from_ci == {"python": "3.10"}
    assert [(s.kind, s.version) for s in needs.services] == [("postgresql", "13"), ("redis", "")]
    assert needs.env == {"MODE": "testing", "LEVEL": "a b", "REGION": "far north", "STORE": "first"}
    assert needs.steps == ("psql -c 'create database shop' -U postgres",)
    assert (needs.packages, needs.ci.not_offered) == (("gettext",), ("elasticsearch",))


def test_its_command_never_narrows_the_suite():
    assert plan({**PROJECT, ".travis.yml": TRAVIS}).suites[0].command == "python -m pytest"


def test_a_version_that_is_deployed_comes_before_its_own():
    files = {**PROJECT, ".travis.yml": TRAVIS, "Dockerfile": "FROM python:3.12"}
    assert plan(files).recipe.args == {"PYTHON_VERSION": "3.12"}


@pytest.mark.parametrize(("script", "more"), [("tox", {}), ("make test", {"B": "2"})])
def test_it_takes_nothing_away_from_make(script, more):
    files = {**PROJECT, "Makefile": "test:\n\tA=1 pytest\n"}
    files[".travis.yml"] = f"language: python\nenv: B=2\nscript: {script}"
    assert project_plan(files).needs.env == {"A": "1", **more}


@pytest.mark.parametrize(("own", "env"), [("python: 3.9", {"A": "1"}), ("", {"A": "1", "B": "2"})])
def test_an_included_job_counts_only_where_the_file_makes_none_of_its_own(own, env):
    text = "language: python\nenv: {global: A=1}\nscript: pytest\njobs: {include: [{env: B=2}]}\n"
    assert project_plan({**PROJECT, ".travis.yml": text + own}).needs.env == env


def test_it_is_not_read_beside_another_systems_file():
    files = {**PROJECT, ".travis.yml": TRAVIS, ".gitlab-ci.yml": "pages: {script: mkdocs build}"}
    assert project_plan(files).needs.ci.jobs == ()


@pytest.mark.parametrize(
    "text",
    [
        "",
        "- a",
        "language: ruby\nscript: pytest",
        "language: python\nenv: [[1], {a: [2]}]\njobs: 3",
    ],
)
def test_any_other_content_gives_nothing(text):
    assert project_plan({**PROJECT, ".travis.yml": text}).needs.env == {}
