"""What is read from a Node project's files and from its runners' reports, with nothing run."""

import json

import pytest

from orchestrator.domain.test_results import End
from orchestrator.toolchains.folders import matcher
from orchestrator.toolchains.node.reports import parse_node
from orchestrator.toolchains.reports import Output
from tests.support.node_projects import package
from tests.support.trees import plan

PROJECT = {"package.json": package("shop", "jest")}
CODE = "exports.arms = (name) => /a/.test(name);\n"


def is_source(path, files, patch=None):
    return matcher(*plan(PROJECT | {path: CODE} | files, patch).layout.not_tests)(path)


@pytest.mark.parametrize(
    ("path", "files"),
    [
        ("src/ab_test.js", {"src/index.js": "require('./ab_test')"}),
        ("src/ab.test.ts", {"src/index.ts": "export * from './ab.test.js'"}),
        ("src/test/[id]/index.ts", {"src/a/b.vue": "import x from '@/test/[id]'"}),
        ("test/b.js", {"shop.js": "import('./test/a.js')", "test/a.js": "import './b.js'"}),
    ],
)
def test_what_the_product_imports_is_source(path, files):
    assert is_source(path, files)


USES = "require('./test/clock')"


@pytest.mark.parametrize(
    "files",
    [
        {"test/a.test.js": "require('./clock')"},
        {"shop.js": f"// {USES}"},
        {"shop.js": USES, "test/clock.js": "it.each([1])('ticks', () => {})"},
        {"shop.js": USES, "test/clock.js": "const check = require('node:test')"},
        {"shop.js": USES, "jest.config.js": "x = {setupFiles: ['<rootDir>/test/clock']}"},
        {"shop.js": USES, "package.json": package("shop", "mocha -r ./test/clock.js")},
        {"shop.js": USES, "package.json": package("shop", mocha={"require": "test/clock.js"})},
        {"playwright.config.js": USES},
        {"test-utils.js": USES},
        {"checks.js": f"{USES}; it('ticks', () => {{}})"},
    ],
)
def test_tests_helpers_and_setup_files_are_not(files):
    assert not is_source("test/clock.js", files)


def test_the_patch_cannot_turn_a_helper_into_source():
    assert not is_source("test/clock.js", {}, {"shop.js": USES})


@pytest.mark.parametrize(
    ("pin", "fields", "gap"),
    [
        ("20.11.1", {"engines": {"node": ">=18"}}, None),
        ("lts/*", {}, None),
        ("", {"volta": {"node": "23.1.0"}}, None),
        ("lts/carbon", {}, "Node 8; Node 24"),
        ("", {"volta": {"node": "10.1.0"}}, "Node 10; Node 24"),
        ("18", {"engines": {"node": ">=20"}}, "Node >=20; Node 18"),
        ("", {"engines": {"node": "^8"}}, "Node ^8; Node 24"),
    ],
)
def test_another_node_than_the_project_asks_for_is_a_gap(pin, fields, gap):
    found = plan({"package.json": package("shop", **fields), ".nvmrc": pin}).version_gap
    assert found == (gap and f"The project asks for {gap} is used.")


@pytest.mark.parametrize(
    ("script", "selects"),
    [
        ("tsc && vitest run", True),
        ("node --test", True),
        ("node node_modules/jest/bin/jest.js", True),
        ("ava", False),
        ("node run.js --config jest.config.js", False),
        ("NODE_OPTIONS=--no-warnings jest", True),
    ],
)
def test_only_a_hooked_runner_selects_files(script, selects):
    (suite,) = plan({"package.json": package("shop", script)}).suites
    assert suite.reader.selects_files is selects


@pytest.mark.parametrize(
    ("fields", "files", "release", "command"),
    [
        ({"engines": {"pnpm": "^9"}}, {"pnpm-lock.yaml": ""}, "pnpm=9", "pnpm test"),
        ({"packageManager": "pnpm@8.6.1+sha512.12"}, {}, "pnpm=8", "pnpm test"),
        (
            {"devEngines": {"packageManager": {"name": "pnpm", "version": "^11.0.0"}}},
            {},
            "pnpm=11",
            "pnpm test",
        ),
        ({"packageManager": "yarn@4.1.0"}, {".yarnrc.yml": "yarnPath: y"}, "yarn=4", "yarn test"),
    ],
)
def test_scripts_run_with_the_projects_own_manager(fields, files, release, command):
    planned = plan({"package.json": package("shop", "jest", **fields), **files})
    assert (planned.recipe.args["MANAGER"], planned.suites[0].command) == (release, command)


def jest(*tests, name="a.js"):
    return {"name": f"/workspace/{name}", "assertionResults": [{"title": "t"} | t for t in tests]}


def read(*results, files=None, **fields):
    report = json.dumps({"testResults": results, **fields}).encode()
    return parse_node(Output("", 0, "", {"1.jest.json": report} | (files or {})))


def test_tests_of_one_name_are_numbered_around_a_name_that_looks_so():
    report = read(jest({"status": "passed"}, {"status": "failed"}, {"title": "t[2]"}))
    outcomes = {test: case.outcome for test, case in report.cases.items()}
    assert outcomes == {"a.js::t": "passed", "a.js::t[3]": "failed", "a.js::t[2]": "skipped"}


@pytest.mark.parametrize("test", [{"status": "todo"}, {"status": "passed", "failing": True}])
def test_a_known_failure_is_no_pass(test):
    case = read(jest(test)).cases["a.js::t"]
    assert (case.outcome, case.expected_to_fail) == ("skipped", True)


def test_a_run_that_was_interrupted_is_not_complete():
    assert read(jest({"status": "passed"}), wasInterrupted=True).end is End.CRASHED


def test_files_that_ran_beside_the_selected_ones_are_not_reported():
    selected = {"node.events": b'{"selected": ["/workspace/b.js"]}\n'}
    report = read(jest({"status": "failed"}), jest({}, name="b.js"), files=selected)
    assert list(report.cases) == ["b.js::t"]


def test_test_files_that_no_reporter_listened_to_are_no_report():
    log = b'{"pid": 1, "start": true, "file": "a.js"}\n{"pid": 1, "end": true}\n'
    assert parse_node(Output("", 1, "", {"node.events": log})) is None
