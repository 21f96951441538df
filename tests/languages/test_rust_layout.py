"""Which Rust files count as tests."""

import pytest

from orchestrator.toolchains.folders import matcher
from tests.support.trees import plan

MANIFEST = '[package]\nname = "a"\n'


def counted_as_tests(files, patch=None):
    layout = plan({"Cargo.toml": MANIFEST} | files, patch).layout
    is_test, is_source = matcher(*layout.tests), matcher(*layout.not_tests)
    return {path for path in files | (patch or {}) if is_test(path) and not is_source(path)}


@pytest.mark.parametrize(
    ("library", "tests", "others"),
    [
        ("#[cfg(test)]\n// why\nmod checks;", {"src/checks.rs": ""}, {}),
        (
            "#[cfg(all(unix, test))] pub(crate) mod checks; mod data;",
            {"src/checks/mod.rs": "mod data;", "src/checks/data.rs": ""},
            {"src/data.rs": ""},
        ),
        (
            '#[cfg(test)] #[path = "../qa/[a].rs"] mod checks;',
            {"qa/[a].rs": "mod more;", "qa/more.rs": ""},
            {"qa/a.rs": ""},
        ),
        ("mod cart;", {"src/cart/spec.rs": ""}, {"src/cart.rs": "#[cfg(test)] mod spec;"}),
        ("#[cfg(test)] mod checks { mod slow; }", {"src/checks/slow.rs": ""}, {}),
        ("mod checks;", {"src/checks.rs": "#![cfg(test)]\nmod a;", "src/checks/a.rs": ""}, {}),
        ('#[cfg(test)] mod checks { include!("cases.rs"); }', {"src/cases.rs": ""}, {}),
        ('#[cfg_attr(test, path = "fake.rs")] mod db;', {"src/fake.rs": ""}, {"src/db.rs": ""}),
        ('#[cfg(any(test, feature = "x"))] mod mock;', {}, {"src/mock.rs": ""}),
        ("#[cfg(not(test))] mod real; // #[cfg(test)] mod real;", {}, {"src/real.rs": ""}),
        (
            "on_unix! { mod io; }",
            {"tests/a.rs": '#[path = "../src/io.rs"] mod io;'},
            {"src/io.rs": ""},
        ),
        ("pub mod ab_test;", {}, {"src/ab_test.rs": "pub fn pick() {}"}),
        ("mod test; use test::Exam;", {}, {"src/test.rs": "pub struct Exam;"}),
        ("", {}, {"src/bin/load_test.rs": "fn main() {}"}),
        ("pub mod ab_test;", {"src/ab_test.rs": "#[test] fn a() {}"}, {}),
        ("mod tests; #[test] fn a() { tests::N; }", {"src/tests.rs": "pub const N: u8 = 1;"}, {}),
    ],
)
def test_a_file_is_a_test_if_only_tests_are_compiled_from_it(library, tests, others):
    assert counted_as_tests({"src/lib.rs": library} | tests | others) == set(tests)


def test_a_test_target_may_lie_anywhere():
    manifest = MANIFEST + '[[test]]\nname = "qa"\npath = "qa/all.rs"\n'
    files = {"Cargo.toml": manifest, "qa/all.rs": "mod util;", "qa/util.rs": ""}
    assert counted_as_tests(files) == {"qa/all.rs", "qa/util.rs"}


def test_a_patch_decides_only_about_the_files_that_it_adds():
    files = {
        "src/lib.rs": "#[cfg(test)] mod checks; mod cart;",
        "src/checks.rs": "",
        "src/cart.rs": "",
    }
    patch = {
        "src/lib.rs": "mod checks; #[cfg(test)] mod cart; #[cfg(test)] mod new;",
        "src/new.rs": "",
    }
    assert counted_as_tests(files, patch) == {"src/checks.rs", "src/new.rs"}
