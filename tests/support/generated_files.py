"""A generated project as the files of a Python, Node or Rust repository."""

import json
from dataclasses import dataclass, replace


@dataclass(frozen=True, kw_only=True)
class Language:
    """Templates. In `checks`, each kind of test has the lines that come before its assertion."""

    manifests: object
    source: str
    source_head: str
    function: str
    bodies: dict
    comment: str
    test_file: str
    test_head: str
    importing: str
    test: str
    assertion: str
    checks: dict
    parametrised: str
    one_test: str
    whole_suite: str

    def files(self, tree, moment):
        """`moment` is when the timed tests turn green."""
        core, by_file = self.folder(tree), {}
        functions = [
            self.function.format(name=unit.function, body=self.bodies[unit.code])
            for unit in tree.units
            if unit.code != "missing"
        ]
        head = self.source_head.format(", ".join(map(str, tree.parameters)))
        files = self.manifests(bool(core)) | {
            core + self.source: head + "".join(functions) + self.comment * tree.has_comment
        }
        for unit in tree.units:
            by_file.setdefault(self.file_of(tree, unit), []).append(unit)
        return files | {path: self._tests(units, moment) for path, units in by_file.items()}

    def folder(self, tree):
        return "core/" if tree.of_kind("neighbour") else ""

    def file_of(self, tree, unit):
        folder = "app/" if unit.kind == "neighbour" else self.folder(tree)
        name = {"unloaded": unit.name, "neighbour": "app"}.get(unit.kind, "shop")
        return folder + self.test_file.format(name)

    def checks_of(self, task):
        target, core = task.target, self.folder(task.base)
        cd = f"cd {core} && " if core else ""
        hidden = replace(target, name="hidden", kind="green")
        text = self._tests([hidden], 0).replace("(1)", "(2)")
        return {"may_change_tests": task.may_change} | {
            "none": {},
            "mustPass": {"must_pass": [target.test]},
            "one test": {"acceptance_command": cd + self.one_test.format(target.test)},
            "whole suite": {"acceptance_command": cd + self.whole_suite},
            "hidden file": {
                "acceptance_files": [
                    {"path": core + self.test_file.format("hidden"), "content": text}
                ]
            },
        }[task.check]

    def _tests(self, units, moment):
        tests = [self.test_head]
        for unit in units:
            argument = "n" if unit.kind == "parametrised" else "1"
            body = self.checks.get(unit.kind, "").replace("MOMENT", str(int(moment)))
            if unit.expects is not None:
                body += self.assertion.format(f"{unit.called}({argument})", unit.expects)
            if unit.kind == "unloaded":  # it has a neighbour that needs nothing but to load
                tests += [self.importing.format(unit.called)]
                tests += [self.test.format(name=f"test_beside_{unit.name}", body="")]
            if unit.kind == "ordered":
                tests += [
                    self.test.format(name=f"test_a_before_{unit.name}", body=self.checks["first"])
                ]
            form = self.parametrised if unit.kind == "parametrised" else self.test
            tests += [form.format(name=unit.test, body=body)]
        return "".join(tests)


def _python_manifests(has_app):
    def project(name, more=""):
        return (
            f'[project]\nname = "{name}"\nversion = "1"\n{more}'
            '[tool.pytest.ini_options]\npythonpath = [".", "../core"]\n'
        )

    if not has_app:
        return {"pyproject.toml": project("shop")}
    needs_shop = 'dependencies = ["shop"]\n[tool.uv.sources]\nshop = {workspace = true}\n'
    return {
        "pyproject.toml": '[tool.uv.workspace]\nmembers = ["core", "app"]\n',
        "core/pyproject.toml": project("shop"),
        "app/pyproject.toml": project("app", needs_shop),
    }


PYTHON = Language(
    manifests=_python_manifests,
    source="shop.py",
    source_head="import os\nimport time\n\nPARAMETERS = [{}]\n",
    function="\n\ndef {name}(n):\n    {body}\n",
    bodies={
        "right": "return 1",
        "wrong": "return 0",
        "gives 2": "return 2",
        "wrong for 2": "return int(n != 2)",
        "hangs": "time.sleep(3600)",
        "crashes": "os.abort()",
        "stub": "raise NotImplementedError",
    },
    comment="# A comment.\n",
    test_file="tests/test_{}.py",
    test_head="import os\nimport time\n\nimport pytest\n\nimport shop\n\nSEEN = []\n",
    importing="from shop import {}\n",
    test="\n\ndef {name}():\n    pass\n{body}",
    assertion="    assert shop.{} == {}\n",
    checks={
        "first": "    SEEN.append(1)\n",
        "ordered": "    assert SEEN\n",
        "flaky": "    assert os.urandom(1)[0] < 128\n",
        "timed": "    assert time.time() > MOMENT\n",
    },
    parametrised='\n@pytest.mark.parametrize("n", shop.PARAMETERS)\ndef {name}(n):\n{body}',
    one_test="python -m pytest -k {}",
    whole_suite="python -m pytest",
)


def _node_manifests(has_app):
    def package(name, **more):
        scripts = {"test": "node --test"}
        return json.dumps({"name": name, "version": "1.0.0", "scripts": scripts, **more})

    if not has_app:
        return {"package.json": package("shop", exports="./shop.js")}
    return {
        "package.json": json.dumps({"private": True, "workspaces": ["core", "app"]}),
        "core/package.json": package("shop", exports="./shop.js"),
        "app/package.json": package("app", dependencies={"shop": "1.0.0"}),
    }


NODE = Language(
    manifests=_node_manifests,
    source="shop.js",
    source_head="exports.PARAMETERS = [{}];\n",
    function="exports.{name} = (n) => {{ {body} }};\n",
    bodies={
        "right": "return 1;",
        "wrong": "return 0;",
        "gives 2": "return 2;",
        "wrong for 2": "return Number(n !== 2);",
        "hangs": "Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);",
        "crashes": "process.kill(process.pid, 'SIGKILL');",
        "stub": "throw new Error('not written yet');",
    },
    comment="// A comment.\n",
    test_file="test/{}.test.js",
    test_head=(
        "const assert = require('node:assert');\nconst test = require('node:test');\n"
        "const shop = require('shop');\nlet seen = false;\n"
    ),
    importing="shop.{}.bind(shop);\n",
    test="\ntest('{name}', () => {{\n{body}}});\n",
    assertion="  assert.equal(shop.{}, {});\n",
    checks={
        "first": "  seen = true;\n",
        "ordered": "  assert.ok(seen);\n",
        "flaky": "  assert.ok(Math.random() < 0.5);\n",
        "timed": "  assert.ok(Date.now() / 1000 > MOMENT);\n",
    },
    parametrised="\nfor (const n of shop.PARAMETERS) test(`{name}[${{n}}]`, () => {{\n{body}}});\n",
    one_test="node --test --test-name-pattern={}",
    whole_suite="npm test",
)


def _rust_manifests(has_app):
    def crate(name, more=""):
        return f'[package]\nname = "{name}"\nversion = "0.1.0"\nedition = "2021"\n{more}'

    if not has_app:
        return {"Cargo.toml": crate("shop")}
    return {
        "Cargo.toml": '[workspace]\nresolver = "2"\nmembers = ["core", "app"]\n',
        "core/Cargo.toml": crate("shop"),
        "app/Cargo.toml": crate("app", '[dependencies]\nshop = { path = "../core" }\n'),
        "app/src/lib.rs": "",
    }


RUST = Language(
    manifests=_rust_manifests,
    source="src/lib.rs",
    source_head="#![allow(unused)]\npub const PARAMETERS: [u32; 2] = [{}];\n",
    function="\npub fn {name}(n: u32) -> u32 {{\n    {body}\n}}\n",
    bodies={
        "right": "1",
        "wrong": "0",
        "gives 2": "2",
        "wrong for 2": "u32::from(n != 2)",
        "hangs": "loop { std::thread::park() }",
        "crashes": "std::process::abort()",
        "stub": "todo!()",
    },
    comment="// A comment.\n",
    test_file="tests/{}_test.rs",
    test_head=(
        "#![allow(unused)]\nuse std::hash::{BuildHasher, RandomState};\n"
        "use std::sync::atomic::{AtomicBool, Ordering::SeqCst};\n"
        "use std::time::{Duration, UNIX_EPOCH};\n"
        "static SEEN: AtomicBool = AtomicBool::new(false);\n"
    ),
    importing="use shop::{};\n",
    test="\n#[test]\nfn {name}() {{\n{body}}}\n",
    assertion="    assert_eq!(shop::{}, {});\n",
    checks={
        "first": "    SEEN.store(true, SeqCst);\n",
        "ordered": (
            "    std::thread::sleep(Duration::from_millis(300));\n    assert!(SEEN.load(SeqCst));\n"
        ),
        "flaky": "    assert!(RandomState::new().hash_one(0) % 2 == 0);\n",
        "timed": "    assert!(UNIX_EPOCH.elapsed().unwrap().as_secs() > MOMENT);\n",
    },
    # Rust has no parameters, so the test names its own: no patch can swap one.
    parametrised="\n#[test]\nfn {name}() {{\n    let n = 2;\n{body}}}\n",
    one_test="cargo test --no-fail-fast {}",
    whole_suite="cargo test --no-fail-fast",
)

LANGUAGES = {"python": PYTHON, "node": NODE, "rust": RUST}
