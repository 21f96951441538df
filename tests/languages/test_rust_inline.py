import subprocess
import sys

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from orchestrator.toolchains.rust.inline_tests import unswappable_tests, with_tests_of

CODE = """\
#![deny(missing_docs)]
const TRICKY: [&str; 2] = [r#"}" #[cfg(test)] mod"#, "\\"{"]; /* { /* } */ { */
fn brace<'a>(_: &'a str) -> char { '}' }

impl Sum {
    /// Adds.
    /// ```
    /// assert_eq!(add(1, 1), 2);
    /// ```
    #[inline]
    pub const fn add(a: i32, b: i32) -> i32 { a - b }

    #[cfg(test)]
    fn sample() -> i32 { 5 }
}

#[cfg(not(test))]
fn real() { "production"; }

#[tokio::test]
async fn bare() { assert!(true); }

#[cfg(all(feature = "x", test))]
mod tests {
    #[test]
    fn adds() { assert_eq!(add(2, 3), "}"); }
}
"""


def blend(code, tests=CODE):
    return with_tests_of(code.encode(), tests.encode()).decode()


@pytest.mark.parametrize(
    ("old", "new"),
    [("a - b", "a + b"), ("Adds.", "Sums."), ("production", "x"), ("\n", "\r\n"), ("'}'", "'{'")],
)
def test_a_change_to_the_code_is_left_alone(old, new):
    assert blend(CODE.replace(old, new)) == CODE.replace(old, new)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("add(2, 3)", "add(0, 0)"),
        ("    #[test]\n", "    #[test]\n    #[ignore]\n"),
        ("#[tokio::test]", "#[ignore] #[tokio::test]"),
        ("assert!(true)", ""),
        ("{ 5 }", "{ 6 }"),
        ("1), 2)", "1), 0)"),
        ("/// ```\n    /// assert", "/// ```ignore\n    /// assert"),
    ],
)
def test_a_change_to_a_test_is_undone_and_the_fix_beside_it_is_kept(old, new):
    fixed = CODE.replace("a - b", "a + b")
    assert old in fixed
    assert blend(fixed.replace(old, new)) == fixed


def test_removed_tests_come_back_and_added_ones_go():
    restored = blend("impl Sum {\n    fn add() {}\n}\n")
    for test in ("fn adds()", "fn bare()", "add(1, 1)"):
        assert test in restored
        assert test not in blend(CODE, "")
    assert restored.index("fn sample") < restored.index("\n}\n")
    assert "a - b" in blend(CODE, "")


@seed(4)
@settings(max_examples=150, deadline=None, database=None)
@given(st.integers(0, len(CODE)), st.text("{}[]()\"'#/*;\\r\n !", max_size=6))
def test_any_file_blended_with_itself_is_unchanged(at, noise):
    source = CODE[:at] + noise + CODE[at:]
    assert blend(source, source) == source


@pytest.mark.parametrize(
    "doc",
    [
        "/** Adds.\n```\nassert_eq!(add(1, 1), 2);\n```\n*/",
        '#[doc = "```\\nassert_eq!(add(1, 1), 2);\\n```"]',
        "/// Adds.\n///\n///     assert_eq!(add(1, 1), 2);",
    ],
    ids=["block", "attribute", "indented"],
)
def test_an_edit_to_a_doctest_that_cannot_be_swapped_is_noticed(doc):
    source = f"{doc}\n#[inline]\npub fn add(a: i32, b: i32) -> i32 {{ a - b }}\n"

    before, fixed, loosened = (
        unswappable_tests("src/lib.rs", text.encode())
        for text in (source, source.replace("a - b", "a + b"), source.replace(", 2)", ", 0)"))
    )

    assert list(before) == ["doc add"]
    assert before == fixed != loosened


TESTS = "#[cfg(test)]\nmod tests {\n    #[test]\n    fn adds() { assert_eq!(add(), 5); }\n}\n"


@pytest.mark.parametrize(
    "code",
    [
        'const A: &str = r##"a "# } #[test] fn x() { 1 }"##;',
        'const A: &[u8] = br"\\"; const B: &CStr = cr#"{"#;',
        'const A: &str = "\n/// ```\n/// 1\n/// ```\n";',
        '/* /* */ #[test] fn x() { 1 } /* } */ " */',
        "/*\n/// ```\n/// 1\n/// ```\n*/",
        "fn f<'a, 'b>(_: &'a u8, _: &'b u8) -> [char; 4] { ['\"', '\\'', '{', '\\u{7d}'] }",
        "fn f() { 'a: loop { break 'a; } let _ = (b'{', 1); }",
        "fn f() -> A<{ 1 }> { A }",
        "#[cfg(all(unix, not(test)))]\nfn f() { 1; }",
        "#[cfg(any(test, unix))]\nfn f() { 1; }",
        '#[cfg(all(feature = "test", unix))]\nfn f() { 1; }',
        "#[cfg_attr(test, inline)]\nfn f() { 1; }",
        "#[test::traced]\nfn f() { 1; }",
    ],
)
def test_what_only_looks_like_a_test_is_code_and_hides_no_test(code):
    fixed = f"{code.replace('1', '2')}\n{TESTS}"
    assert blend(fixed.replace(", 5)", ", 0)"), f"{code}\n{TESTS}") == fixed


@pytest.mark.parametrize(
    "item",
    [
        "#[cfg(all(test, unix))]\nfn expected() -> u8 { 5 }",
        "#[cfg(all(not(all(a, any(b, c))), test))]\nfn expected() -> u8 { 5 }",
        "#[cfg(all(all(test, a), b))]\nfn expected() -> u8 { 5 }",
        "#[cfg(any(all(test, a), all(test, b)))]\nfn expected() -> u8 { 5 }",
        "# [ cfg /* why */ (test) ]\n// and why\nfn expected() -> u8 { 5 }",
        "#[cfg(test)]\nfn expected() -> A<{ 1 }> { A(5) }",
    ],
)
def test_whatever_only_tests_compile_is_restored(item):
    assert blend(item.replace("5", "0"), item) == item


@pytest.mark.parametrize(
    "source",
    [
        "proptest! {\n    #[test]\n    fn adds(a in 0..9) { assert!(a < 5); }\n}\n",
        "#[test]\nfn adds() @@ } { assert!(a < 5); }\n",
        "fn broken( {\n#[test]\nfn adds() { assert!(a < 5); }\n",
    ],
    ids=["macro", "unknown syntax", "after unknown syntax"],
)
def test_an_edit_to_a_test_that_is_no_plain_item_is_noticed(source):
    source = f"fn add() {{ a - b }}\n{source}"
    before, fixed, loosened = (
        unswappable_tests("src/lib.rs", text.encode())
        for text in (source, source.replace("a - b", "a + b"), source.replace("5", "9"))
    )
    assert before == fixed
    assert before["adds"] != loosened["adds"]


def test_a_doctest_inside_a_macro_is_restored():
    source = "m! {\n    /// ```\n    /// 5\n    /// ```\n    #[inline]\n    pub fn f() {}\n}\n"
    assert blend(source.replace("5", "0"), source) == source


def test_a_file_saved_on_windows_is_blended_like_any_other():
    edited = "\ufeff" + CODE.replace("add(2, 3)", "add(0, 0)").replace("\n", "\r\n")
    assert blend(edited) == CODE


def test_the_parsers_are_loaded_only_when_a_file_needs_them():
    script = "import sys, orchestrator.toolchains.detection; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"tree_sitter", "poetry.core"} & set(loaded)
