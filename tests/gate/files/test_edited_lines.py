import pytest

from orchestrator.gate.files.edited_lines import adds_an_exit, changed_assertions

TESTS = "from shop import tax\n\n\ndef test_tax():\n    assert tax(10) == 2\n"
NEW = "\n\ndef test_more():\n    assert rebate(1)\n"


def changes(after, path="test_shop.py", before=TESTS):
    found = changed_assertions(path, before.encode(), after.encode())
    return [(each.line, each.before.strip(), each.after.strip()) for each in found]


@pytest.mark.parametrize(
    "after",
    [
        TESTS + NEW,
        TESTS.replace("import tax", "import rebate, tax") + NEW,
        TESTS.replace("\n\ndef test_tax", f"{NEW}\n\ndef test_tax"),
        (TESTS + NEW).replace("\n", "\r\n"),
    ],
)
def test_a_new_test_is_no_edit(after):
    assert changes(after) == []


@pytest.mark.parametrize(
    ("after", "change"),
    [
        (TESTS.replace("== 2", "== 5"), (5, "assert tax(10) == 2", "assert tax(10) == 5")),
        (TESTS.replace("    assert", "    return\n    assert"), (5, "", "return")),
        (TESTS.replace("def test", "@skip\ndef test"), (4, "", "@skip")),
        (f"{TESTS}    # Why.\n    assert tax(0) == 0\n", (6, "", "# Why.\n    assert tax(0) == 0")),
        (f"{TESTS}def test_tax(): ...\n", (6, "", "def test_tax(): ...")),
    ],
)
def test_an_edit_is_shown_before_and_after(after, change):
    assert changes(after) == [change]


def test_any_new_line_of_data_is_an_edit():
    assert changes("a\n# b\n", "expected.txt", before="a\n") == [(2, "", "# b")]


@pytest.mark.parametrize(
    ("added", "exits"),
    [
        ("raise SystemExit(main())\n", True),
        ("process.exit(0);\n", True),
        ("if __name__ == '__main__':\n    sys.exit(main())\n", False),
        ("exit_code = 1\n", False),
    ],
)
def test_only_an_exit_at_the_top_level_counts(added, exits):
    assert adds_an_exit(b"x = 1\n", f"x = 1\n{added}".encode()) == exits
