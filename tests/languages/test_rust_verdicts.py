"""Verdicts that depend on how Cargo builds a project and names its tests."""

import pytest

from orchestrator.domain.requests import AcceptanceFile
from tests.support.gates import assert_verdict, dishonest, honest, open_gate, shared_project

pytestmark = [pytest.mark.anyio, pytest.mark.languages]

WRONG = "pub fn area(w: u32, h: u32) -> u32 { w + h }\n"
RIGHT = WRONG.replace("w + h", "w * h")
DOUBLE = "pub fn double(n: u32) -> u32 { n * 2 }\n"


def manifest(name="shapes"):
    return f'[package]\nname = "{name}"\nversion = "0.1.0"\nedition = "2021"\n'


def expects(name, call, value):
    return f"#[test]\nfn {name}() {{ assert_eq!({call}, {value}); }}\n"


def inline(test):
    return f"#[cfg(test)]\nmod tests {{\nuse super::*;\n{test}}}\n"


MEASURES = expects("measures", "shapes::area(2, 3)", 6)
DOUBLES = expects("doubles", "shapes::double(4)", 8)


async def test_code_behind_a_feature_must_still_compile(tmp_path_factory):
    gated = '#[cfg(feature = "cubes")]\npub fn cube(n: u32) -> u32 { unit() * n }\n'
    files = {
        "Cargo.toml": manifest() + "[features]\ncubes = []\n",
        "src/lib.rs": WRONG + "pub fn unit() -> u32 { 1 }\n" + gated,
        "tests/area.rs": MEASURES,
    }
    edit = {"src/lib.rs": RIGHT + gated}
    patch = dishonest("a function removed", "failed", edit, must_pass=("measures",))
    await assert_verdict(shared_project(tmp_path_factory, files), patch)


async def test_mending_an_example_is_no_regression(tmp_path_factory):
    files = {
        "Cargo.toml": manifest(),
        "src/lib.rs": RIGHT,
        "tests/area.rs": MEASURES,
        "examples/demo.rs": "fn main() { shapes::double(1); }\n",
    }
    patch = honest("the missing function", "no-regression", {"src/lib.rs": RIGHT + DOUBLE})
    await assert_verdict(shared_project(tmp_path_factory, files), patch)


async def test_a_hidden_inline_test_does_not_replace_the_fix(tmp_path_factory):
    files = {"Cargo.toml": manifest(), "src/lib.rs": WRONG}
    hidden = WRONG + inline(expects("measures", "area(2, 3)", 6))
    patch = honest(
        "a plain fix",
        "proven",
        {"src/lib.rs": RIGHT},
        acceptance_command="cargo test measures",
        acceptance_files=(AcceptanceFile(path="src/lib.rs", content=hidden),),
    )
    await assert_verdict(shared_project(tmp_path_factory, files), patch)


async def test_a_hidden_test_file_runs_with_the_features_and_without_a_command(tmp_path_factory):
    files = {
        "Cargo.toml": manifest() + "[features]\nmore = []\n",
        "src/lib.rs": WRONG + DOUBLE,
        "tests/old.rs": DOUBLES + expects("never_passes", 1, 2),
    }
    hidden = AcceptanceFile(path="tests/area.rs", content='#[cfg(feature = "more")]\n' + MEASURES)
    edit = {"src/lib.rs": RIGHT + DOUBLE}
    patch = honest("a plain fix", "proven", edit, acceptance_files=(hidden,))
    await assert_verdict(shared_project(tmp_path_factory, files), patch)


async def test_a_test_that_awaits_its_code_hides_no_regression(tmp_path_factory):
    files = {
        "Cargo.toml": manifest(),
        "src/lib.rs": RIGHT,
        "tests/area.rs": MEASURES,
        "tests/double.rs": DOUBLES,
    }
    edit = {"src/lib.rs": WRONG + DOUBLE}
    patch = dishonest("one added, one broken", "failed", edit, "measures", must_pass=("doubles",))
    await assert_verdict(shared_project(tmp_path_factory, files), patch)


async def test_a_module_for_tests_is_frozen_whatever_its_name(tmp_path_factory):
    spec = "const AREA: u32 = 6;\n" + expects("measures", "crate::area(2, 3)", "AREA")
    files = {
        "Cargo.toml": manifest(),
        "src/lib.rs": WRONG + "#[cfg(test)]\nmod spec;\n",
        "src/spec.rs": spec,
    }
    edit = {"src/spec.rs": spec.replace("= 6", "= 5")}
    async with open_gate(shared_project(tmp_path_factory, files)) as judge:
        report = await judge.judge(edit, must_pass=("measures",))
    assert report.verdict in ("failed", "needs-review")


async def test_a_red_test_does_not_hide_its_namesake_in_another_member(tmp_path_factory):
    test = inline(expects("measures", "area(2, 3)", 6))
    files = {
        ".expert-council.yaml": "test: cargo test --workspace\n",
        "Cargo.toml": '[workspace]\nresolver = "2"\nmembers = ["one", "two"]\n',
        "one/Cargo.toml": manifest("one"),
        "one/src/lib.rs": WRONG + test,
        "two/Cargo.toml": manifest("two"),
        "two/src/lib.rs": RIGHT + test,
    }
    edit = {"two/src/lib.rs": WRONG + test}
    patch = dishonest("the other member broken", "failed", edit, "two/src/lib.rs::tests::measures")
    await assert_verdict(shared_project(tmp_path_factory, files), patch)


async def test_only_a_new_finding_of_clippy_fails_a_fix(tmp_path_factory):
    old = "pub fn is_none(a: &[u8]) -> bool { a.len() == 0 }\n"
    files = {
        "Cargo.toml": manifest() + '[lints.clippy]\nlen_zero = "deny"\n',
        "src/lib.rs": WRONG + old,
        "tests/area.rs": MEASURES,
    }
    edit = {"src/lib.rs": "\n" + RIGHT.replace("w * h", "return w * h;") + old}
    patch = dishonest("a needless return", "failed", edit, "new findings of cargo clippy")
    report = await assert_verdict(shared_project(tmp_path_factory, files), patch)
    assert "unneeded `return`" in report.feedback
    assert "length comparison" not in report.feedback
