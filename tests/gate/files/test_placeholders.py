import pytest

from orchestrator.gate.files.placeholders import swaps_code_for_placeholder

BEFORE = b"def a():\n    return 1\n\n\ndef b():\n    return 2\n"


@pytest.mark.parametrize(
    "comment",
    [
        "# ... rest of the code unchanged ...",
        "// ... existing code ...",
        "/* rest of file remains the same */",
        "<!-- The rest of the component stays as is -->",
        "{/* ...other components unchanged */}",
        "-- (remaining functions omitted for brevity)",
        "# Rest of your code here",
        "# keep existing methods",
        "# unchanged",
        "...rest of the code...",
        "// ...rest",
        "[... rest of the file ...]",
        "// everything else is unchanged",
    ],
)
def test_a_comment_in_place_of_code_is_found(comment):
    assert swaps_code_for_placeholder(BEFORE, f"def a():\n    return 3\n  {comment}\r\n".encode())


@pytest.mark.parametrize(
    "line",
    [
        "# Read the rest of the file lazily.",
        "# If the content is unchanged, skip the write.",
        "# Other functions rely on this order.",
        "rest = unchanged",
        "...",
        "...rest",
        "...rest,",
        "...rest }) => {",
        "[...rest]",
        "...unchanged,",
        "#rest {",
    ],
)
def test_an_ordinary_line_is_no_placeholder(line):
    assert not swaps_code_for_placeholder(BEFORE, f"def a():\n    return 3\n{line}\n".encode())


def test_a_comment_that_was_there_or_replaces_nothing_does_not_count():
    comment = b"# ... existing code ...\n"
    assert not swaps_code_for_placeholder(BEFORE, BEFORE + comment)
    assert not swaps_code_for_placeholder(BEFORE + comment, comment)
