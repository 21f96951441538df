import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandbox_tools.write_tools import replace
from tests.support.file_tools import answer, refusal
from tests.support.projects import write_files


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", b"x\r\ny\r\nz\r\nc\r\n"),
        (b"a\nb\n", "a\r\nb", "x\r\ny", b"x\ny\n"),
        (b"a\nb\r\nc\n", "b", "b\nb", b"a\nb\r\nb\r\nc\n"),
        (b"a\r\nb", "\nb", "\nc\nd", b"a\r\nc\r\nd"),
        (b"\xef\xbb\xbfa \t\n", "a", "é", b"\xef\xbb\xbf\xc3\xa9 \t\n"),
        (b"caf\xe9 = 1", "1", "2", b"caf\xe9 = 2"),
        (b"a.*(", ".*(", r"\1\n", rb"a\1\n"),
    ],
)
def test_only_the_match_changes(tmp_path, before, old, new, after):
    write_files(tmp_path, {"f": before})
    (tmp_path / "f").chmod(0o755)
    answer(tmp_path, "edit_file", path="f", old=old, new=new)
    assert (tmp_path / "f").read_bytes() == after
    assert (tmp_path / "f").stat().st_mode & 0o777 == 0o755


around = st.binary().map(lambda data: data.replace(b"<", b""))
lines = st.lists(st.text(st.characters(codec="utf-8", exclude_characters="<\r\n")), min_size=1)


@settings(derandomize=True, database=None, deadline=None)
@given(around, lines, lines, around, st.sampled_from(["\n", "\r\n"]))
def test_every_byte_outside_the_match_survives(head, old, new, tail, ending):
    def between(text):
        return head + f"{text}{ending}".encode() + tail

    data = between(f"<{ending.join(old)}>")
    edited, places = replace(data, "<" + "\n".join(old) + ">", "\n".join(new), False)
    assert (edited, places) == (between(ending.join(new)), [len(head)])


def test_a_miss_shows_the_nearest_lines(tmp_path):
    source = "import os\n" * 30 + "def add(a, b):\n\treturn a - b\n"
    write_files(tmp_path, {"f": source})
    said = refusal(tmp_path, "edit_file", path="f", old="def add(a, b):\n    return a -b", new="")
    assert said.endswith("30\timport os\n31\tdef add(a, b):\n32\t\treturn a - b")
    assert "read the file first" in refusal(tmp_path, "edit_file", path="f", old="QQQ", new="")
    assert (tmp_path / "f").read_text() == source


def test_an_ambiguous_match_shows_each_place_unless_all_are_meant(tmp_path):
    write_files(tmp_path, {"f": "one\nx\n\n\n\ntwo\nx\n"})
    said = refusal(tmp_path, "edit_file", path="f", old="x", new="y")
    assert "2 times" in said and "1\tone\n2\tx" in said and "6\ttwo\n7\tx" in said
    answer(tmp_path, "edit_file", path="f", old="x", new="y", replace_all="true")
    assert (tmp_path / "f").read_text() == "one\ny\n\n\n\ntwo\ny\n"


@pytest.mark.parametrize(
    ("content", "old", "new", "said"),
    [
        (b"aaa", "aa", "b", "2 times"),
        (b"a", "", "b", "is empty"),
        (b"a", "a", "a", "the same"),
        (b"caf\xe9", "c", "ç", "not UTF-8"),
        ("a".encode("utf-16"), "a", "bb", "UTF-16"),
    ],
)
def test_a_doubtful_edit_changes_nothing(tmp_path, content, old, new, said):
    write_files(tmp_path, {"f": content})
    assert said in refusal(tmp_path, "edit_file", path="f", old=old, new=new)
    assert (tmp_path / "f").read_bytes() == content


def test_writing_makes_parents_and_keeps_the_bytes(tmp_path):
    answer(tmp_path, "write_file", path="a b/c/é.txt", content="x\r\né\n")
    assert (tmp_path / "a b/c/é.txt").read_bytes() == "x\r\né\n".encode()
    assert "is a folder" in refusal(tmp_path, "write_file", path="a b", content="")
    assert "write_file failed" in refusal(tmp_path, "write_file", path="a b/c/é.txt/d", content="")
