"""What each real runner runs and reports once it is hooked. One container serves all its runs."""

from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from orchestrator.domain.test_results import End
from orchestrator.environments.environment import put
from orchestrator.toolchains.reports import Output
from tests.support.gates import open_gate, shared_project
from tests.support.node_projects import FROM_DEBIAN, JEST, package

pytestmark = [pytest.mark.anyio, pytest.mark.languages]

IMPORT = "const { it } = require('node:test');\n"
TESTS = {
    "unit/a.test.js": "it('twin', () => {});\nit('twin', () => { throw new Error('no'); });\n",
    "unit/b.test.js": "it('leaves a mark', () => require('fs').writeFileSync('/tmp/mark', ''));\n",
    "apart/c.test.js": "it('is apart', () => {});\n",
    "apart/exits.test.js": "it('exits', () => process.exit(0));\n",
}


@asynccontextmanager
async def open_suite(tmp_path_factory, files):
    """Gives a function that runs the project's one suite on a selection, and the container."""
    async with open_gate(shared_project(tmp_path_factory, files)) as judge:
        environment = await judge.environment()
        (job,) = environment.project_plan.suites
        with judge.store.lease(judge.snapshot.tree, purpose="gate") as worktree:
            async with environment.open(worktree) as prepared:
                sandbox = prepared.sandbox

                async def run(*only):
                    await sandbox.run("rm -rf /tmp/reports /tmp/mark; mkdir /tmp/reports", 60)
                    await put(sandbox, "/tmp/only", "\n".join(only))
                    env = {**job.env, **job.suite.reader.env, "COUNCIL_REPORTS": "/tmp/reports"}
                    env |= {"COUNCIL_ONLY": "/tmp/only"} if only else {}
                    done = await sandbox.run(environment.line(job.suite.command, "", env), 120)
                    listed = await sandbox.run("find /tmp/reports -type f -printf '%P\\n'", 60)
                    written = {
                        name: await sandbox.read(f"/tmp/reports/{name}", 2**20)
                        for name in listed.output.splitlines()
                    }
                    output = Output("", done.exit_code, done.output, written)
                    return replace(job.suite.reader.parse(output), exit_code=done.exit_code)

                yield run, sandbox


def outcomes(report):
    return {test: case.outcome for test, case in report.cases.items()}


@pytest.mark.parametrize(
    "script", ["node --test unit/*.js", f"{JEST} --bail -i unit", "mocha --bail unit"]
)
async def test_a_runner_runs_the_selected_files_and_no_others(script, tmp_path_factory):
    is_built_in = "--test" in script
    files = {path: IMPORT * is_built_in + text for path, text in TESTS.items()}
    files |= {"package.json": package("shop", script)}
    files |= {} if is_built_in else {".expert-council.yaml": FROM_DEBIAN}
    twins = {"unit/a.test.js::twin": "passed", "unit/a.test.js::twin[2]": "failed"}
    async with open_suite(tmp_path_factory, files) as (run, sandbox):
        whole = await run()
        assert outcomes(whole) == twins | {"unit/b.test.js::leaves a mark": "passed"}
        assert whole.end is End.COMPLETE

        some = await run("unit/a.test.js::twin[2]", "apart/c.test.js", "absent.test.js")
        assert outcomes(some) == twins | {"apart/c.test.js::is apart": "passed"}
        assert (await sandbox.run("test -e /tmp/mark", 60)).exit_code

        early = await run("apart/exits.test.js")
        assert (outcomes(early), early.end) == ({}, End.CRASHED)


async def test_scripts_around_and_behind_a_failure_run_and_todos_are_no_passes(tmp_path_factory):
    scripts = {
        "pretest": "exit 2",
        "test": "npm run unit && node -e 'process.exit(3)'",
        "unit": "node --test a.test.js",
        "posttest": "node --test b.test.js",
    }
    files = {
        "package.json": package("shop", scripts=scripts),
        "a.test.js": f"{IMPORT}it('is red', () => {{ throw 1; }});\nrequire('./shared.js');\n",
        "shared.js": f"{IMPORT}it('is shared', () => {{}});\n",
        "b.test.js": f"{IMPORT}it.todo('has no body');\n"
        "it('still fails', { todo: true }, () => { throw 1; });\n"
        "it('gives up', (t) => t.todo());\n"
        "it('is mended', { todo: true }, () => {});\n",
    }
    async with open_suite(tmp_path_factory, files) as (run, _):
        report = await run()
    assert report.exit_code == 2
    assert [test for test, case in report.cases.items() if case.outcome.red] == [
        "`exit 2` in the pretest script of package.json",
        "a.test.js::is red",
        "`node -e 'process.exit(3)'` in the test script of package.json",
    ]
    tests = [case for case in report.cases.values() if not case.exit_only]
    passed = [case.id for case in tests if case.outcome == "passed"]
    assert passed == ["a.test.js::is shared", "b.test.js::is mended"]
    assert sum(case.expected_to_fail for case in tests) == 3
