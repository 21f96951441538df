"""Each package manager and each runner, and repositories that hold more than one project."""

import json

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
from tests.support.projects import make_repository

pytestmark = [pytest.mark.anyio, pytest.mark.languages]

FIX = honest("a plain fix", "proven", {"calc.js": FIXED}, "test/calc.test.js::calc")
WITH_GLOBALS = {"test/calc.test.js": TESTS.replace("const { describe, it }", "// ")}


def monorepo(manager):
    link = "workspace:*" if manager in ("pnpm@10.0.0", "yarn@4.0.0") else "1.0.0"
    fields = {"workspaces": ["packages/*"], "packageManager": manager, "private": True}
    name, _, version = manager.partition("@")
    if name == "pnpm":  # npm refuses to run such a project's scripts
        fields["devEngines"] = {"packageManager": {"name": name, "version": version}}
    scripts = {"test": f"{name} run unit", "unit": "NODE_OPTIONS=--no-warnings node --test"}
    scripts |= {"unit": "node --test"} if manager == "yarn@4.0.0" else {}
    return {
        "package.json": package("all", "npm test --workspaces", **fields),
        "pnpm-workspace.yaml": "packages: [packages/*]\n" if "pnpm" in manager else None,
        "vendor/one.tgz": FILES["vendor/one.tgz"],
        "packages/calc/package.json": package(
            "calc", main="calc.js", dependencies={"one": "file:../../vendor/one.tgz"}
        ),
        "packages/calc/calc.js": SOURCE,
        "packages/app/package.json": package("app", scripts=scripts, dependencies={"calc": link}),
        "packages/app/app.test.js": TESTS.replace("../calc.js", "calc"),
        "packages/other/package.json": package("other", "exit 1"),
    }


def project(tmp_path_factory, files):
    return shared_project(tmp_path_factory, {p: c for p, c in files.items() if c is not None})


@pytest.mark.parametrize(
    "manager",
    [
        "npm@11.0.0",
        *(
            pytest.param(each, marks=pytest.mark.more_toolchains)
            for each in ("pnpm@10.0.0", "yarn@1.22.22", "yarn@4.0.0")
        ),
    ],
)
async def test_a_workspace_package_is_taken_from_the_patched_tree(manager, tmp_path_factory):
    fix = {"packages/calc/calc.js": FIXED}
    patch = honest("a fix", "proven", fix, "packages/app/app.test.js::calc > adds")
    report = await assert_verdict(project(tmp_path_factory, monorepo(manager)), patch)
    assert list(report.still_failing) == [f"cd packages/other && {manager.partition('@')[0]} test"]


NO_REGISTRY = "http://127.0.0.1:9/"  # in the install's own container
ONE = {"version": "1.0.0", "resolved": f"{NO_REGISTRY}one-1.0.0.tgz"}
LOCKS = {
    "npm@11.0.0": json.dumps({"lockfileVersion": 3, "packages": {"node_modules/one": ONE}}),
    "yarn@1.22.22": f'one@1.0.0:\n  version "1.0.0"\n  resolved "{ONE["resolved"]}"\n',
    "yarn@4.0.0": '__metadata:\n  version: 8\n\n"one@npm:1.0.0":\n  version: 1.0.0\n'
    '  resolution: "one@npm:1.0.0"\n  languageName: node\n  linkType: hard\n',
}


@pytest.mark.parametrize(
    ("manager", "said"),
    [
        ("npm@11.0.0", "ENOTCACHED"),
        pytest.param("yarn@1.22.22", "offline mode", marks=pytest.mark.more_toolchains),
        pytest.param("yarn@4.0.0", "blocked", marks=pytest.mark.more_toolchains),
    ],
)
async def test_no_package_is_asked_of_a_registry_that_cannot_be_reached(tmp_path, manager, said):
    files = {
        "package.json": package("app", dependencies={"one": "1.0.0"}, packageManager=manager),
        "yarn.lock" if "yarn" in manager else "package-lock.json": LOCKS[manager],
    }
    mirror = {"sandbox": {"mirrors": {"npm": NO_REGISTRY}}}
    async with open_gate(make_repository(tmp_path / "p", files), mirror) as judge:
        check = await judge.preflight()
        (error,) = (await judge.environment()).install_errors.values()

    assert "registry cannot be reached" in check.reason
    assert said in error


async def test_a_monorepo_is_tested_where_the_task_is_set(tmp_path_factory):
    root = project(tmp_path_factory, monorepo("npm@11.0.0"))
    fix = {"packages/app/app.test.js": TESTS.replace("../calc.js", "calc") + "// checked\n"}
    report = await assert_verdict(root / "packages/app", honest("a comment", "no-regression", fix))
    assert list(report.still_failing) == ["packages/app/app.test.js::calc > adds"]


@pytest.mark.more_toolchains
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
    options = {"lib": ["es5"], "types": [], "declaration": True, "outDir": "/tmp/out"}
    maker = "export declare function make(): import('core').Thing;"
    files = FILES | {
        ".expert-council.yaml": FROM_DEBIAN,
        "package.json": manifest("tsc && node --test", "typescript", "maker"),
        "vendor/typescript.tgz": tarball("typescript", ""),  # the compiler is Debian's
        "vendor/core.tgz": tarball("core", "", "export interface Thing { size: number }"),
        "vendor/maker.tgz": tarball(
            "maker", "", maker, dependencies={"core": "file:../../vendor/core.tgz"}
        ),
        "tsconfig.json": json.dumps({"files": ["size.ts", "made.ts"], "compilerOptions": options}),
        "size.ts": "export const size: number = 1;\n",
        # Its type can be named only if `core` really lies in the project's node_modules.
        "made.ts": "import { make } from 'maker';\nexport const made = make();\n",
    }
    wrong = {"calc.js": FIXED, "size.ts": "export const size: number = 'one';\n"}
    patch = dishonest(
        "a type error", "failed", wrong, "new findings of tsc --noEmit --pretty false"
    )
    report = await assert_verdict(project(tmp_path_factory, files), patch)
    assert (report.runs[0].failed, report.runs[0].errors) == (1, 0)


async def test_install_scripts_run_offline_and_node_modules_lies_in_the_project(tmp_path):
    offline = "ls /sys/class/net | grep -q eth ||"
    script = f"{offline} echo 'module.exports = 1' >index.js"
    scripts = {
        "preinstall": "npx only-allow npm",
        "install": "exit 1",
        "postinstall": f"{offline} cat patches/one.js >>node_modules/one/index.js",
        "prepare": "husky && cp calc.js generated.js",
    }
    files = FILES | {
        "package.json": manifest(scripts=scripts),
        "vendor/one.tgz": tarball("one", "", scripts={"postinstall": script}),
        "patches/one.js": "module.exports += 10;\n",
    }
    root = make_repository(tmp_path / "p", {f"web/{path}": text for path, text in files.items()})
    probe = """cd web && node -p "[require('one'), require.resolve('one')].join()" &&
        cmp calc.js generated.js && touch new node_modules/.cache/x && ! touch node_modules/one/x"""
    async with open_gate(root, {"sandbox": {"transport": "copy"}}) as judge:
        environment = await judge.environment()
        with judge.store.lease(judge.tree({"web/calc.js": FIXED}), purpose="expert") as worktree:
            async with environment.open(worktree) as prepared:
                result = await prepared.sandbox.run(probe, 60)
                await prepared.sandbox.sync()
            assert (worktree.path / "web/new").exists()
            assert not any((worktree.path / "web/node_modules").iterdir())
        stale = await judge.judge({"web/patches/one.js": "module.exports += 20;\n"})
    assert (result.exit_code, prepared.build_failures) == (0, {})
    assert result.output.startswith("11,/workspace/web/node_modules/one/index.js\n")
    built, failed = environment.risks
    assert built == "Install scripts ran, without the network: one."
    assert "`exit 1` in the install script of package.json failed" in failed
    assert stale.verdict == "needs-review"
    assert "did not run again for its changes to web/patches/one.js." in stale.reason


async def test_a_repository_in_two_languages_gets_both(tmp_path_factory):
    files = {f"web/{path}": content for path, content in FILES.items()} | {
        "api/api.py": "PORT = 0\n",
        "api/requirements.txt": "",
        "api/test_api.py": "import api\n\n\ndef test_port():\n    assert api.PORT == 80\n",
    }
    fix = {"web/calc.js": FIXED, "api/api.py": "PORT = 80\n"}
    report = await assert_verdict(project(tmp_path_factory, files), honest("two", "proven", fix))
    assert set(report.fixed) == {"api/test_api.py::test_port", "web/test/calc.test.js::calc > adds"}
