import codecs

import pytest

from tests.support.file_tools import answer
from tests.support.projects import write_files

BOM = codecs.BOM_UTF8


@pytest.mark.parametrize(
    ("old", "content", "new"),
    [
        (b"a\r\nb\r\n", "a\nc\n", b"a\r\nc\r\n"),
        (b"a\r\nb\r\n", "a\r\nc", b"a\r\nc"),
        (b"a\nb\n", "a\r\nc\r\n", b"a\nc\n"),
        (b"a\r\nb\nc\r\n", "a\nb\nx\nc\n", b"a\r\nb\nx\r\nc\r\n"),
        (BOM + b"a\r\n", "b\n", BOM + b"b\r\n"),
        (BOM + b"a\n", "\ufeffb\n", BOM + b"b\n"),
        ("\ufeffa\r\n".encode("utf-16-le"), "é\n", "\ufeffé\r\n".encode("utf-16-le")),
        (b"", "a\r\nb\n", b"a\r\nb\n"),
    ],
)
def test_a_rewrite_keeps_the_line_endings_and_the_byte_order_mark(tmp_path, old, content, new):
    answer(write_files(tmp_path, {"file": old}), "write_file", path="file", content=content)
    assert (tmp_path / "file").read_bytes() == new


def test_an_edit_keeps_the_byte_order_mark(tmp_path):
    root = write_files(tmp_path, {"file": BOM + b"a\r\n"})
    answer(root, "edit_file", path="file", old="\ufeffa\n", new="b\nc\n")
    assert (root / "file").read_bytes() == BOM + b"b\r\nc\r\n"


@pytest.mark.parametrize(
    ("path", "new"), [("x/a.bat", b"a\r\n"), ("unix/a.bat", b"a\n"), ("a.sh", b"a\n")]
)
def test_a_new_file_follows_gitattributes(tmp_path, path, new):
    rules = {".gitattributes": "\n*.bat text eol=crlf\n", "unix/.gitattributes": "* eol=lf\n"}
    answer(write_files(tmp_path, rules), "write_file", path=path, content="a\n")
    assert (tmp_path / path).read_bytes() == new
