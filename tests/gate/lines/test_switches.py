"""Which variants share a build, and what a compiler's errors do to it."""

from types import SimpleNamespace

import pytest

from orchestrator.gate.lines.switches import Switches
from orchestrator.gate.lines.syntax.source import parse
from orchestrator.gate.lines.syntax.switching import changed_body
from orchestrator.toolchains.coverage.go import GoCoverage

GO = b"package a\n\nvar max = 1\n\nfunc A() int {\n\treturn 2\n}\n\nfunc B() int {\n\treturn 3\n}\n"
A, B = (("pkg/a.go", GO.replace(digit, b"9")) for digit in (b"2", b"3"))


def switches(*variants):
    targets = [SimpleNamespace(path=path, variants=[content]) for path, content in variants]
    return Switches(SimpleNamespace(read=lambda _: GO, all_text=lambda _: ""), targets)


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.go", b"package a\nvar limit = 1\nfunc A() {}\n"),
        ("a.go", b"package a\nfunc A() { recover(); print(1) }\n"),
        ("a.go", b"package a\nfunc A() { print(1) }\nfunc B() { print(1) }\n"),
        ("a.rs", b"pub const fn a() -> u8 { 1 }\n"),
        ("a.rs", b"fn a() -> impl Fn() -> u8 { || 1 }\n"),
        ("a.js", b"function a() { return 1 }\n"),
    ],
)
def test_what_needs_a_build_of_its_own(path, text):
    assert changed_body(parse(path, text), path, text.replace(b"1", b"2")) is None


@pytest.mark.parametrize(
    ("path", "manifest", "is_shared"),
    [("src/lib.rs", "", True), ("build.rs", "", False), ("src/lib.rs", "proc-macro = true", False)],
)
def test_code_that_the_compiler_runs_shares_no_build(path, manifest, is_shared):
    text = b"fn a() -> u8 { 1 + 2 }"
    targets = [SimpleNamespace(path=path, variants=[text.replace(n, b"3")]) for n in (b"1", b"2")]
    tree = SimpleNamespace(read=lambda _: text, all_text=lambda _: manifest)

    assert bool(Switches(tree, targets).build.files) is is_shared


def test_a_single_statement_is_not_worth_a_shared_build():
    assert switches(A).build_for(A) is None


def test_an_error_in_a_variant_drops_that_variant_alone():
    shared = switches(A, B)
    build = shared.build
    line = build.files["pkg/a.go"].split(b"\n").index(b"\treturn 9") + 1

    error = f"./a.go:{line}:2: undefined: x\nnote: defined here\n --> a.go:1:1\n"

    assert not shared.drop_errors(build, error, folder="")
    assert shared.drop_errors(build, error, folder="pkg")
    assert shared.invalid == {A} and [*shared.build.numbers] == [B]


def test_an_error_outside_the_variants_blames_none_of_them():
    shared = switches(A, B)

    assert not shared.drop_errors(shared.build, "pkg/a_test.go:6:2: undefined: x\n", "")
    assert shared.drop_errors(shared.build, "pkg/a.go:1:1: no\npkg/a.go:7:2: no\n", "")
    assert not shared.invalid and shared.build_for(A) is None


@pytest.mark.parametrize("version", ["1.16", "1.22"])
def test_no_flag_for_go_needs_quotes_which_older_releases_refuse(version):
    tree = SimpleNamespace(all_text=lambda _: f"go {version}\n")
    tool = GoCoverage(tree=tree, scratches=(), is_test=bool, is_built=False)

    _, *flags = tool.before({}, stops_early=True).split('"')[1].split()
    assert all(flag.startswith("-") for flag in flags)
