import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from orchestrator.toolchains.rust.inline_tests import unswappable_doctests, with_tests_of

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
        unswappable_doctests("src/lib.rs", text.encode())
        for text in (source, source.replace("a - b", "a + b"), source.replace(", 2)", ", 0)"))
    )

    assert list(before) == ["doc add"]
    assert before == fixed != loosened
