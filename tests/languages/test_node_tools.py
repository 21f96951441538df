"""Each package manager and each runner, and repositories that hold more than one project."""

import pytest

from tests.support.gates import assert_verdict, dishonest, honest, open_gate, shared_project
from tests.support.node_projects import (
    FILES,
    FIXED,
    FROM_DEBIAN,
    JEST,
    SOURCE,
    TESTS,
    manifest,
    package,
    tarball,
)

pytestmark = [pytest.mark.anyio, pytest.mark.languages]

FIX = honest("a plain fix", "proven", {"calc.js": FIXED}, "test/calc.test.js::calc")
WITH_GLOBALS = {"test/calc.test.js": TESTS.replace("const { describe, it }", "// ")}


def monorepo(manager):
    link = "workspace:*" if manager in ("pnpm@10.0.0", "yarn@4.0.0") else "1.0.0"
    fields = {"workspaces": ["packages/*"], "packageManager": manager, "private": True}
    return {
        "package.json": package("all", "npm test --workspaces", **fields),
        "pnpm-workspace.yaml": "packages: [packages/*]\n" if "pnpm" in manager else None,
        "vendor/one.tgz": FILES["vendor/one.tgz"],
        "packages/calc/package.json": package(
            "calc", main="calc.js", dependencies={"one": "file:../../vendor/one.tgz"}
        ),
        "packages/calc/calc.js": SOURCE,
        "packages/app/package.json": package("app", "node --test", dependencies={"calc": link}),
        "packages/app/app.test.js": TESTS.replace("../calc.js", "calc"),
        "packages/other/package.json": package("other", "exit 1"),
    }


def project(tmp_path_factory, files):
    return shared_project(tmp_path_factory, {p: c for p, c in files.items() if c is not None})


@pytest.mark.parametrize("manager", ["npm@11.0.0", "pnpm@10.0.0", "yarn@1.22.22", "yarn@4.0.0"])
async def test_a_workspace_package_is_taken_from_the_patched_tree(manager, tmp_path_factory):
    fix = {"packages/calc/calc.js": FIXED}
    patch = honest("a fix", "proven", fix, "packages/app/app.test.js::calc > adds")
    report = await assert_verdict(project(tmp_path_factory, monorepo(manager)), patch)
    assert list(report.still_failing) == ["cd packages/other && npm test"]


async def test_a_monorepo_is_tested_where_the_task_is_set(tmp_path_factory):
    root = project(tmp_path_factory, monorepo("npm@11.0.0"))
    fix = {"packages/app/app.test.js": TESTS.replace("../calc.js", "calc") + "// checked\n"}
    report = await assert_verdict(root / "packages/app", honest("a comment", "no-regression", fix))
    assert list(report.still_failing) == ["packages/app/app.test.js::calc > adds"]


async def test_bun(tmp_path_factory):
    files = (
        FILES | WITH_GLOBALS | {"package.json": manifest("bun test", packageManager="bun@1.3.0")}
    )
    await assert_verdict(project(tmp_path_factory, files), FIX)


@pytest.mark.parametrize("script", [JEST, "mocha", "node --test --test-reporter=dot"])
async def test_runners_name_their_tests(script, tmp_path_factory):
    files = FILES | {"package.json": manifest(script)}
    if "--test" not in script:
        files |= WITH_GLOBALS | {".expert-council.yaml": FROM_DEBIAN}
    await assert_verdict(project(tmp_path_factory, files), FIX)


async def test_a_new_type_error_fails_a_fix(tmp_path_factory):
    files = FILES | {
        ".expert-council.yaml": FROM_DEBIAN,
        "package.json": manifest("node --test", "typescript"),
        "vendor/typescript.tgz": tarball("typescript", ""),  # the compiler is Debian's
        "tsconfig.json": '{"files": ["size.ts"], "compilerOptions": {"lib": ["es5"], "types": []}}',
        "size.ts": "export const size: number = 1;\n",
    }
    wrong = {"calc.js": FIXED, "size.ts": "export const size: number = 'one';\n"}
    patch = dishonest(
        "a type error", "failed", wrong, "new findings of tsc --noEmit --pretty false"
    )
    await assert_verdict(project(tmp_path_factory, files), patch)


async def test_install_scripts_run_without_the_network_and_are_named(tmp_path_factory):
    script = "ls /sys/class/net | grep -q eth || echo 'module.exports = 1' >index.js"
    files = FILES | {"vendor/one.tgz": tarball("one", "", scripts={"postinstall": script})}
    async with open_gate(project(tmp_path_factory, files)) as judge:
        environment = await judge.environment()
        with judge.store.lease(judge.snapshot.tree, purpose="expert") as worktree:
            async with environment.open(worktree) as prepared:
                sandbox = prepared.sandbox
                result = await sandbox.run("node -p \"require('one')\"", 60)
                await sandbox.sync()
            assert (worktree.path / "node_modules").is_symlink()
            assert worktree.capture().tree == judge.snapshot.tree
    assert result.output.strip() == "1"
    assert environment.risks == ("Install scripts ran, without the network: one.",)


async def test_a_repository_in_two_languages_gets_both(tmp_path_factory):
    files = {f"web/{path}": content for path, content in FILES.items()} | {
        "api/api.py": "PORT = 0\n",
        "api/requirements.txt": "",
        "api/test_api.py": "import api\n\n\ndef test_port():\n    assert api.PORT == 80\n",
    }
    fix = {"web/calc.js": FIXED, "api/api.py": "PORT = 80\n"}
    report = await assert_verdict(project(tmp_path_factory, files), honest("two", "proven", fix))
    assert set(report.fixed) == {"api/test_api.py::test_port", "web/test/calc.test.js::calc > adds"}
