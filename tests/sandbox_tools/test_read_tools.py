import os
import re
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandbox_tools.read_tools import PAGE_CHARACTERS, page
from tests.support.file_tools import answer, refusal
from tests.support.projects import write_files


@pytest.mark.parametrize("content", [b"a\nb\n", b"a\nb", b"a\r\nb\r\n", b"\xef\xbb\xbfa\r\nb"])
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, content):
    write_files(tmp_path, {"f": content})
    assert answer(tmp_path, "read_file", path="f") == "1\ta\n2\tb"


def test_a_range_is_numbered_and_names_the_next_offset(tmp_path):
    write_files(tmp_path, {"f": "".join(f"line {n}\n" for n in range(1, 100_001))})
    assert answer(tmp_path, "read_file", path="f", offset=99_000, limit="2") == (
        "99000\tline 99000\n99001\tline 99001\n[More lines follow; go on with offset=99002]"
    )
    assert "ends at line 100000" in refusal(tmp_path, "read_file", path="f", offset=200_000)


def test_following_the_offsets_reads_the_whole_file_in_small_parts(tmp_path):
    lines = [f"{n} " + "x" * (n % 150) for n in range(900)]
    write_files(tmp_path, {"f": "\n".join(lines)})
    seen, offset = [], 1
    while offset:
        text = answer(tmp_path, "read_file", path="f", offset=offset)
        assert len(text) < PAGE_CHARACTERS + 100
        seen += re.findall(r"(?m)^\d+\t(.*)", text)
        offset = (more := re.search(r"offset=(\d+)", text)) and int(more[1])
    assert seen == lines


def test_the_rest_of_a_long_line_can_be_reached(tmp_path):
    write_files(tmp_path, {"f": "a" * 70_000 + "END\nnext\n"})
    assert answer(tmp_path, "read_file", path="f").endswith("column=2001]\n2\tnext")
    assert answer(tmp_path, "read_file", path="f", column=70_000).startswith("1\taEND\n")


def test_a_huge_file_is_never_held_in_memory(tmp_path):
    with (tmp_path / "f").open("wb") as file:
        file.write(b"x" * 10_000)
        file.seek(64 * 2**20)
        file.write(b"\nlast\n")
    tracemalloc.start()
    try:
        assert answer(tmp_path, "read_file", path="f").endswith("\n2\tlast")
        assert answer(tmp_path, "read_file", path="f", offset=2) == "2\tlast"
        assert tracemalloc.get_traced_memory()[1] < 4 * 2**20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("content", [b"\x89PNG\0\0" * 999, "text".encode("utf-16")])
def test_what_is_not_text_is_named_and_not_shown(tmp_path, content):
    write_files(tmp_path, {"f": content})
    assert "binary or UTF-16" in refusal(tmp_path, "read_file", path="f")


def test_what_is_not_a_file_says_what_it_is(tmp_path):
    write_files(tmp_path, {"src/empty": ""})
    os.mkfifo(tmp_path / "pipe")
    assert answer(tmp_path, "read_file", path="src/empty") == "[The file is empty]"
    assert "use list_dir" in refusal(tmp_path, "read_file", path="src")
    assert "use read_file" in refusal(tmp_path, "list_dir", path="src/empty")
    assert "glob_search" in refusal(tmp_path, "read_file", path="gone")
    assert "not a regular file" in refusal(tmp_path, "read_file", path="pipe")
    assert "not a regular file" in refusal(tmp_path, "write_file", path="pipe", content="x")
    assert "No matches" in answer(tmp_path, "content_search", pattern="x", glob="pipe")


def test_a_listing_marks_folders_and_is_paged(tmp_path):
    write_files(tmp_path, {f"many/{n:03}": "" for n in range(250)} | {"a.py": ""})
    assert answer(tmp_path, "list_dir") == "a.py\nmany/"
    first = answer(tmp_path, "list_dir", path="many")
    assert first.endswith("many/199\n[entries 1-200 of 250; go on with offset=200]")
    assert answer(tmp_path, "list_dir", path="many", offset=249) == "many/249"
    assert "only 250" in answer(tmp_path, "list_dir", path="many", offset=300)


@settings(derandomize=True, database=None, deadline=None, max_examples=50)
@given(st.lists(st.integers(1, 9_000), max_size=30))
def test_pages_hold_every_row_once(lengths):
    rows = [(str(n % 7), n, "x" * length) for n, length in enumerate(lengths)]
    seen = []
    while len(seen) < len(rows):
        shown = page(rows, len(seen), "rows").split("\n")
        seen += [row for row in shown if row[0] == "x"]
        assert shown[-1].endswith(f"offset={len(seen)}]") == (len(seen) < len(rows))
    assert seen == [text for _, _, text in sorted(rows)]


@pytest.mark.parametrize(
    ("name", "arguments", "said"),
    [
        ("read_file", {}, "'path' is missing"),
        ("read_file", {"file": "a"}, "takes: path, offset, limit"),
        ("read_file", {"path": 3}, "must be a string"),
        ("read_file", {"path": "a", "limit": -1}, "whole number"),
        ("read_file", {"path": "a", "limit": "many"}, "whole number"),
        ("read_file", {"path": "a\0"}, "cannot be used"),
        ("read_file", {"path": "a" * 5_000}, "too long"),
        ("content_search", {"pattern": "a\0"}, "cannot be used"),
        ("write_file", {"path": "a", "content": "\ud800"}, "cannot be used"),
        ("edit_file", {"path": "a", "old": "a", "new": "", "replace_all": 2}, "true or false"),
        ("cat", {}, "use one of: read_file"),
    ],
)
def test_a_bad_call_is_explained(tmp_path, name, arguments, said):
    assert said in refusal(tmp_path, name, **arguments)
    assert not list(tmp_path.iterdir())
