"""Which statements a change touches, and what undoing each of them alone leaves."""

import ast
import difflib
import random

import pytest

from orchestrator.gate.lines.statements import read_change


def read(path, before, after):
    return read_change(path, before.encode(), after.encode())


def alterations(path, before, after):
    """For each statement, its lines and what its first variant writes in place of the patch."""
    found = []
    for each in read(path, before, after).statements:
        variant = (each.undone or each.mutated or after.encode()).decode()
        diff = difflib.ndiff(after.splitlines(), variant.splitlines())
        written = [line[2:].strip() for line in diff if line.startswith("+ ")]
        found.append((each.lines, " ".join(filter(None, written))))
    return found


@pytest.mark.parametrize(
    ("path", "template"),
    [
        ("a.py", "def f(a, b):\n    return a %s b\n"),
        ("a.js", "function f(a, b) {\n  return a %s b;\n}\n"),
        ("a.ts", "export const f = (a: number, b: number) => {\n  return a %s b;\n};\n"),
        ("a.tsx", "function F({ a, b }: P) {\n  return <p>{a %s b}</p>;\n}\n"),
        ("a.jsx", "function F({ a, b }) {\n  return <p>{a %s b}</p>;\n}\n"),
        ("a.go", "package a; func F(a, b int) int {\n\treturn a %s b\n}\n"),
        ("a.rs", "fn f(a: u8, b: u8) -> u8 {\n    a %s b\n}\n"),
    ],
)
@pytest.mark.parametrize("form", ["plain", "crlf", "bom", "latin-1"])
def test_undoing_an_edit_gives_the_old_file(path, template, form):
    def encoded(operator):
        text = template % operator + ("# é\n" if path == "a.py" else "// é\n")
        text = text.replace("\n", "\r\n") if form == "crlf" else text
        return text.encode({"bom": "utf-8-sig", "latin-1": "latin-1"}.get(form, "utf-8"))

    change = read_change(path, encoded("-"), encoded("+"))
    (statement,) = change.statements
    assert (statement.lines, statement.start, statement.end) == ((2,), 2, 2)
    assert statement.undone == encoded("-")
    assert change.other_lines == ()


def test_a_new_if_and_each_statement_in_it_count_alone():
    before = "def f(x):\n    return x\n"
    after = "def f(x):\n    if x < 0:\n        log(x)\n        return x\n    return x\n"
    assert alterations("a.py", before, after) == [
        ((2,), "if (x < 0) and False:"),
        ((3,), "pass"),
        ((4,), "pass"),
    ]


def test_a_new_function_is_a_declaration_and_its_statements_count_alone():
    after = 'def f(x):\n    """Doc."""\n    # why\n    y = x + 1\n\n    log(y); return y\n'
    assert read("a.py", "", after).other_lines == (1,)
    assert alterations("a.py", "", after) == [
        ((4,), "y = x - 1"),
        ((6,), "pass; return y"),
        ((6,), "log(y); pass"),
    ]


def test_a_guard_around_old_code_is_undone_by_letting_everything_through():
    before, after = "a()\nb()\n", "if ok:\n    a()\n    b()\n"
    assert alterations("a.py", before, after) == [((1,), "if (ok) or True:")]


def test_a_guard_that_was_removed_is_put_back():
    before, after = "x()\nif ok:\n    a()\n    b()\n", "x()\na()\nb()\n"
    (deletion,) = read("a.py", before, after).statements
    assert (deletion.lines, deletion.undone) == ((), before.encode())


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        ("a.py", "for x in y:\n    a()\n    b()\n", "for x in y:\n    a()\nb()\n"),
        ("a.py", "a()\nb()\nc()\n", "b()\nc()\na()\n"),
        (
            "a.go",
            "package a\nfunc F() {\nif x {\na()\nb()\n} else {\nc()\n}\n}\n",
            "package a\nfunc F() {\nif x {\na()\n} else {\nb()\nc()\n}\n}\n",
        ),
    ],
)
def test_a_moved_statement_is_moved_back_and_not_just_removed(path, before, after):
    (moved,) = read(path, before, after).statements
    assert moved.undone.startswith(before.encode().partition(b"b()")[0] + b"b()")
    assert moved.mutated is None


def test_layout_comments_and_docstrings_are_no_change():
    before = 'def f():\n    """Old."""\n    return g(a, b)\n'
    after = 'def f():\n  """New."""\n  return g(  # why\n    a,\n    b,\n  )\n'
    change = read("a.py", before, after)
    assert (change.statements, change.other_lines) == ((), ())


CGO = 'package a\n\n// #cgo LDFLAGS: -l%s\nimport "C"\n'
SELECT = "package a\nfunc f() {\n\tselect {\n\tcase <-c:\n\t\tg()\n%s\t}\n}\n"


def test_deleting_an_empty_default_is_a_deletion():
    assert read("a.go", SELECT % "\tdefault:\n", SELECT % "").statements


def test_a_new_with_is_not_held_by_its_body():
    change = read("a.py", "a()\n", "a()\nwith db.lock() as held:\n    db.save()\n")
    assert change.other_lines == (2,)


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        ("a.py", "x = (1)\n", "x = (1,)\n"),
        ("a.py", "timeout = 30\n", "timeout = 30,\n"),
        ("a.py", "a, = rows\n", "a = rows\n"),
        ("a.py", "from json import loads, dumps\ndumps(loads)\n", "from pickle import loads\n"),
        ("a.go", SELECT % "", SELECT % "\tdefault:\n"),
        ("a.go", "package a\n//go:embed x.txt\nvar x string\n", "package a\nvar x string\n"),
        ("a.py", 'x = "a b"\n', 'x = "a  b"\n'),
        ("a.py", "# a\n", "# a\rrun()\n"),
        ("a.py", "a()\nb()\n", "try:\n    a()\nfinally:\n    b()\n"),
        ("a.js", "x = `a${b}`;\n", "x = `a ${b}`;\n"),
        ("a.go", CGO % "m", CGO % "z"),
        ("a.sh", "ls\n", "ls\r\n"),
        ("a.py", "#!/bin/python\nf()\n", "#!/bin/python\r\nf()\r\n"),
        ("a.yaml", "text: |\n  a\n", "text: |\n  # Title\n  a\n"),
        ("a.go", "package a\n", "//go:build never\npackage a\n"),
        ("a.rs", "fn f() { m!(a + b); }\n", "fn f() { m!(a - b); }\n"),
        ("a.rs", "#[cfg(x)]\nfn f() {}\nfn g() {}\n", "fn f() {}\n#[cfg(x)]\nfn g() {}\n"),
    ],
)
def test_a_change_that_looks_like_layout_is_not_lost(path, before, after):
    change = read(path, before, after)
    assert change.other_lines or any(each.lines for each in change.statements)


def test_only_the_changed_lines_of_a_long_statement_are_its_lines():
    template = "call(\n    first,\n    %s,\n)\n"
    (statement,) = read("a.py", template % "old", template % "new").statements
    assert (statement.lines, statement.start, statement.end) == ((3,), 1, 4)


def test_each_entry_of_a_table_counts_alone():
    before, after = "T = {\n  'a': 1,\n}\n", "T = {\n  'a': 1,\n  'b': 2,\n  'c': 3,\n}\n"
    undone = [each.undone for each in read("a.py", before, after).statements]
    assert [ast.literal_eval(each.decode()[4:]) for each in undone] == [
        {"a": 1, "c": 3},
        {"a": 1, "b": 2},
    ]


def test_an_edited_header_is_undone_without_its_edited_body():
    template = "items.forEach((x) => {\n  use(%s);\n}, %s);\n"
    before, after = template % ("x", "a"), template % ("x + 1", "b")
    assert [each.undone.decode() for each in read("a.js", before, after).statements] == [
        template % ("x", "b"),
        template % ("x + 1", "a"),
    ]


def test_an_unrelated_statement_does_not_take_a_deleted_one_with_it():
    assert alterations("a.py", "a()\ntotal = 0\nb()\n", "a()\nlog(name)\nb()\n") == [
        ((2,), "pass"),
        ((), "total = 0"),
    ]


def test_a_renamed_variable_is_mutated_since_its_undoing_would_not_run():
    template = "def f(a):\n    {0} = a + 1\n    return {0} * 2\n"
    statements = read("a.py", template.format("old"), template.format("new")).statements
    assert [(each.undone, bool(each.mutated)) for each in statements] == [(None, True)] * 2


def test_rust_arms_count_alone_and_inline_tests_do_not_count():
    template = "fn f(k: K) -> u8 {\n  match k {\n%s    _ => 0,\n  }\n}\n%s"
    arms, test = "    A => 1,\n    B => 2,\n", "#[test]\nfn t() {\n  assert!(f(A) == 1);\n}\n"
    change = read("a.rs", template % ("", ""), template % (arms, test))
    assert [(each.lines, b"A => 1" in each.undone) for each in change.statements] == [
        ((3,), False),
        ((4,), True),
    ]
    assert change.other_lines == ()


def test_lone_brackets_and_else_are_not_listed():
    after = "if (a) {\n  b();\n} else {\n  c(\n    1,\n  );\n}\n"
    change = read("a.js", "", after)
    assert [each.lines for each in change.statements] == [(1,), (2,), (4, 5)]
    assert change.other_lines == ()


def test_a_deletion_names_the_line_that_follows_it():
    before, after = "def f():\n    a()\n    b()\nc()\n", "def f():\n    a()\nc()\n"
    (deletion,) = read("a.py", before, after).statements
    assert (deletion.next_line, deletion.start, deletion.undone) == (3, 2, before.encode())


def test_several_deleted_statements_are_never_put_back_at_once():
    (deletion,) = read("a.py", "a()\nif x:\n    b()\n    c()\n", "a()\n").statements
    assert deletion.undone is None


def test_an_import_that_goes_with_its_last_use_is_no_deletion():
    before = "import os\nimport hooks\nx = os.sep\n"
    statements = read("a.py", before, "x = '/'\n").statements
    assert sorted(each.lines for each in statements) == [(), (1,)]


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        ("a.py", "from .slugify import slugify\nx = 1\n", "x = 1\n"),
        ("a/__init__.py", "from .b import c\nx = c\n", "x = 1\n"),
        ("a.rs", "pub use glob::glob;\nfn f() {}\n", "fn f() {}\n"),
        ("a.go", 'package a\nimport _ "net/http/pprof" // pprof handlers\n', "package a\n"),
    ],
)
def test_deleting_an_import_that_serves_others_is_a_deletion(path, before, after):
    assert any(not each.lines for each in read(path, before, after).statements)


@pytest.mark.parametrize(
    ("path", "before", "after"),
    [
        ("a.py", "from m import a\nf(a)\n", "from m import a, b, c\nf(a, b, c)\n"),
        ("a.js", "f();\n", 'import { a } from "./a.js";\nf(a);\n'),
        ("a.rs", "fn f() { g(); }\n", "use std::mem;\nfn f() { g(mem::drop); }\n"),
        ("a.go", "package a\nvar x = 1\n", 'package a; import "os"\nvar x = os.Args\n'),
    ],
)
def test_an_import_comes_with_the_lines_that_use_it(path, before, after):
    change = read(path, before, after)
    assert ([each.lines for each in change.statements], change.other_lines) == ([(2,)], ())


@pytest.mark.parametrize(
    ("before", "after"),
    [("f()\n", "import hooks\nf()  # hooks\n"), ("f(open)\n", "from os import open\nf(open)\n")],
    ids=["unused", "takes over a name"],
)
def test_any_other_new_import_is_measured(before, after):
    assert [each.lines for each in read("a.py", before, after).statements] == [(1,)]


def test_the_default_of_a_new_parameter_is_mutated_since_the_body_needs_the_parameter():
    before, after = "def f(a):\n    g(a)\n", "def f(a, strict=True):\n    g(a, strict)\n"
    assert alterations("a.py", before, after)[0] == ((1,), "def f(a, strict=False):")


def test_a_deletion_inside_a_statement_names_the_line_that_follows_it():
    template = "call(\n    a,\n    b,\n%s    d,\n)\n"
    (deletion,) = read("a.py", template % "    c,\n", template % "").statements
    assert (deletion.lines, deletion.next_line) == ((), 4)


@pytest.mark.parametrize(
    ("path", "after", "lines"),
    [
        ("a.rb", "# why\n\nputs 1\n", (3,)),
        ("a.png", "\0\1", (1,)),
        ("a.py", "def f(:\n    x = = 1\n", (1, 2)),
        ("a.py", "x = " + "(" * 2000 + "1" + ")" * 2000 + "\n", (1,)),
        ("a.js", "f();\n" + "\n" * 1_000_000, (1,)),
    ],
    ids=["other language", "binary", "syntax error", "deep", "huge"],
)
def test_what_cannot_be_parsed_is_listed_but_not_measured(path, after, lines):
    change = read(path, "", after)
    assert (change.statements, change.other_lines) == ((), lines)


def program(generator, depth=0):
    """Lines of Python in which every call has a number of its own."""
    lines = []
    for _ in range(generator.randint(1, 4)):
        number = generator.randrange(10**9)
        if depth < 2 and generator.random() < 0.4:
            header = generator.choice(["if c%d:", "for x in c%d:", "with c%d:", "def f%d():"])
            lines += [header % number, *("    " + each for each in program(generator, depth + 1))]
        else:
            lines.append(f"call{number}()")
    return lines


@pytest.mark.parametrize("seed", range(4))
def test_no_undoing_touches_two_statements_and_no_new_call_is_lost(seed):
    generator = random.Random(seed)
    for _ in range(50):
        whole = program(generator)
        before, after = (
            "".join(
                (line.partition("call")[0] + "pass" if is_out else line) + "\n"
                for line in whole
                for is_out in ["call" in line and generator.random() < 0.3]
            )
            for _ in range(2)
        )
        change = read("a.py", before, after)
        calls = {word for word in after.split() if word.startswith("call")}
        listed = {line for each in change.statements for line in each.lines}
        new = {
            n
            for n, line in enumerate(after.split("\n"), 1)
            if line.strip() in calls - {*before.split()}
        }
        assert listed == new
        for undone in filter(None, (each.undone for each in change.statements)):
            ast.parse(undone)
            assert len(calls ^ {w for w in undone.decode().split() if w.startswith("call")}) == 1


@pytest.mark.parametrize(
    ("before", "after", "line"),
    [
        ("from app import a\nf(a)\n", "from app.legacy import a, b\nf(a, b)\n", 1),
        ("f()\n", "import shop.signals\nimport shop.tasks\nf()\n", 2),
        ("if x:\n    from m import a\nf(a)\n", "if x:\n    from m import a, b\nf(a, b)\n", 2),
    ],
    ids=["another module", "for their effects", "conditional"],
)
def test_an_import_that_says_more_than_its_uses_is_counted(before, after, line):
    change = read("a.py", before, after)
    assert line in {*change.other_lines, *(n for each in change.statements for n in each.lines)}
