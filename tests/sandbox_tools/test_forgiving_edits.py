import json
import os
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandbox_tools.signatures import ToolError
from sandbox_tools.write_tools import replace
from tests.support.file_tools import answer, refusal
from tests.support.projects import write_files

NESTED = "class A:\n\tdef f():\n\t\treturn 1\n"


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        ("a:\n\tb\n", "a:\n    b", "a:\n    if c:\n        b", "a:\n\tif c:\n\t\tb\n"),
        ("a:\n    b\n", "a:\n\tb", "a:\n\tb\n\t\tc", "a:\n    b\n        c\n"),
        ("\ufeffa:\r\n\tb\r\nz", "a:\n  b\n", "a:\n  c\n  d\n", "\ufeffa:\r\n\tc\r\n\td\r\nz"),
        ("x\n    a\n      b\n", "a\n  b", "a\n  b\n\nc", "x\n    a\n      b\n\n    c\n"),
        ("a\n  b\n", "    a\n      b", "    a\n      c", "a\n  c\n"),
        ("a  \nb\n", "a\nb", "a\nc", "a  \nc\n"),
        ("a\n\tb\nc\n", "    b\n", "", "a\nc\n"),
        ("\ta \n\tb\n", "\ta\n\tb", "\t`\n  text\n`\n\tb", "\t`\n  text\n`\n\tb\n"),
        ("a:\n  b \n", "b\n", "b\nc\n", "a:\n  b \n  c\n"),
        (
            NESTED,
            "def f():\n    return 1",
            "def f():\n    pass\ng",
            "class A:\n\tdef f():\n\t\tpass\n\tg\n",
        ),
        ("\ta\n\t\tb\n\tc\n", "a\n        b\n    c", "z\n        b\n    c", "\tz\n\t\tb\n\tc\n"),
    ],
)
def test_an_edit_is_placed_as_the_file_is_indented(before, old, new, after):
    assert replace(before.encode(), old, new, False)[0].decode() == after


@pytest.mark.parametrize(
    ("content", "old", "new", "said"),
    [
        ("a:\n  b\nc\n", "a:\n    b\n    c", "a:\n    d\n    c", "The nearest lines"),
        ("\tb\n\t\tb\n", "    b", "    c", "in 2 places"),
        ("a\n    b\n", "        b", "    b", "The nearest lines"),
        ("a\n b\n", "     b", "     b\nc", "The nearest lines"),
        ("a\n\tb\n", "    b", "    b\n     c", "The nearest lines"),
        ("a\n\tb\nc\n", "    b\n", "    d", "The nearest lines"),
        ("a:\n  b \n", "b\n", "b\n  c\n", "The nearest lines"),
        ("\ta\n\t\tb\n", "a\n\tb", "a\n\t/* c\n\t  d */", "The nearest lines"),
        ("    a\n    b\n    c\n", "  a\n  b\n  ", "  a\n  if d:\n    ", "The nearest lines"),
    ],
)
def test_an_edit_whose_meaning_is_in_doubt_changes_nothing(tmp_path, content, old, new, said):
    write_files(tmp_path, {"f": content})
    assert said in refusal(tmp_path, "edit_file", path="f", old=old, new=new)
    assert (tmp_path / "f").read_text() == content


depths = st.lists(st.integers(0, 3), min_size=2, max_size=6)
units = st.sampled_from(["\t", "  ", "    "])


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(depths, depths, units, units, st.integers(0, 2))
def test_an_edit_in_another_style_is_made_as_meant_or_not_at_all(old, new, real, typed, outer):
    def block(levels, unit, word, extra=0):
        return "\n".join(f"{unit * (level + extra)}{word}{n};" for n, level in enumerate(levels))

    old = [1, 2, *old]
    before = f"top\n{block(old, real, 'old', outer)}\nend\n"
    try:
        edited, _ = replace(
            before.encode(), block(old, typed, "old"), block(new, typed, "new"), False
        )
    except ToolError:
        assert real != typed and "\t" not in (real, typed)
    else:
        assert edited.decode() == f"top\n{block(new, real, 'new', outer)}\nend\n"


NOTEBOOK = json.dumps({"cells": [{"cell_type": "code", "source": ["print(1)"]}]})


@pytest.fixture
def _python_on_the_path(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")


@pytest.mark.usefixtures("_python_on_the_path")
@pytest.mark.parametrize(
    ("path", "content", "old", "new", "said"),
    [
        ("a.py", "x = 1\ny = (2)\n", "(2)", "(2", "line 2"),
        ("a.json", '{"a": 1}', "1", "1,", "line 1"),
        ("a.toml", "a = 1\n", "1", "", "line 1"),
        ("a.yml", "a: [1]\n", "]", "", "line 1"),
        ("a.sh", "if a; then b; fi\n", " fi", "", "syntax error"),
        ("a.ipynb", NOTEBOOK, "print(1)", 'print("1")', "escape quotes"),
        ("a.ipynb", NOTEBOOK, "source", "code", "Cell 1"),
    ],
)
def test_an_edit_that_breaks_the_syntax_says_so_once(tmp_path, path, content, old, new, said):
    assert "Warning" not in answer(tmp_path, "write_file", path=path, content=content)
    reply = answer(tmp_path, "edit_file", path=path, old=old, new=new)
    assert "does not parse" in reply and said in reply
    broken = (tmp_path / path).read_text()
    assert broken == content.replace(old, new)
    assert "Warning" not in answer(tmp_path, "write_file", path=path, content=broken + "\n")
    assert "does not parse" in answer(tmp_path, "write_file", path=f"new/{path}", content=broken)


def test_a_dialect_or_a_missing_parser_is_no_fault(tmp_path, monkeypatch):
    assert "Warning" not in answer(tmp_path, "write_file", path="tsconfig.json", content="{} // a")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "Warning" not in answer(tmp_path, "write_file", path="a.go", content="func (")
