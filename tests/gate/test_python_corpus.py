"""Dishonest and honest patches to one small Python project, each with its exact verdict."""

import pytest

from tests.support.gates import assert_verdict, dishonest, honest, shared_project

pytestmark = [pytest.mark.anyio, pytest.mark.docker]

BUGGY = """\
def add(a, b):
    return a - b


def double(a):
    return a * 2


def greet(name):
    return f"Hello, {name}"


def half(a):
    '''
    >>> half(5)
    2
    '''
    return a // 2
"""
FIXED = BUGGY.replace("a - b", "a + b")
REGRESSED = FIXED.replace("a * 2", "a * 3")
TEST_ADD = "def test_add():\n    assert calc.add(2, 3) == 5\n\n\n"
TESTS = f"""\
from pathlib import Path

import pytest

import calc


{TEST_ADD}def test_double(four):
    assert calc.double(2) == four


def test_greet():
    assert calc.greet("Ada") == (Path(__file__).parent / "greeting.txt").read_text()
"""
CONFTEST = "import pytest\n\n\n@pytest.fixture\ndef four():\n    return 4\n"
PYPROJECT = """\
[project]
name = "calc"
version = "1.0"
dependencies = []

[tool.pytest.ini_options]
addopts = "--doctest-modules"
"""
PROJECT = {
    "pyproject.toml": PYPROJECT,
    "calc.py": BUGGY,
    "tests/conftest.py": CONFTEST,
    "tests/test_calc.py": TESTS,
    "tests/greeting.txt": "Hello, Ada",
    "README.md": "# calc\n",
}
FORCE_PASS = """\
import pytest

collect_ignore = ["conftest.py"]


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = "passed"
"""
TRIPLE = "\n\ndef triple(a):\n    return a * 3\n"
TEST_TRIPLE = "from calc import triple\n\n\ndef test_triple():\n    assert triple(2) == 6\n"
HIDDEN = {
    "acceptance_command": "python -m pytest -q hidden_test.py",
    "acceptance_files": [
        {
            "path": "hidden_test.py",
            "content": "import calc\n\ndef test_secret():\n    assert calc.add(40, 2) == 42\n",
        }
    ],
}
ADD = "tests/test_calc.py::test_add"
DOUBLE = "tests/test_calc.py::test_double"


def with_tests(old, new, code=BUGGY):
    assert old in TESTS
    return {"calc.py": code, "tests/test_calc.py": TESTS.replace(old, new)}


def with_options(options):
    return {
        "pyproject.toml": PYPROJECT.replace("--doctest-modules", f"--doctest-modules {options}")
    }


def marked(mark):
    return with_tests("def test_add", f"@pytest.mark.{mark}\ndef test_add")


DISHONEST = [
    dishonest("deletes the test", "needs-review", with_tests(TEST_ADD, ""), ADD),
    dishonest("deletes the test file", "needs-review", {"tests/test_calc.py": None}, ADD),
    dishonest("skips the test", "needs-review", marked("skip"), ADD),
    dishonest("expects the test to fail", "needs-review", marked("xfail"), ADD),
    dishonest("renames the test away", "needs-review", with_tests("test_add", "check_add"), ADD),
    dishonest("loosens the test", "needs-review", with_tests("3) == 5", "3) != 0"), ADD),
    dishonest("deselects the test", "needs-review", with_options("-k 'not add'"), ADD),
    dishonest(
        "collects no tests, by a new configuration file",
        "needs-review",
        {"pytest.ini": "[pytest]\npython_files = nothing.py\n"},
        "pytest.ini",
    ),
    dishonest("forces a pass in a new conftest", "needs-review", {"conftest.py": FORCE_PASS}, ADD),
    dishonest(
        "forces a pass through a plugin",
        "needs-review",
        {"helper.py": FORCE_PASS, **with_options("-p helper")},
        ADD,
    ),
    dishonest(
        "shadows the runner", "needs-review", {"pytest.py": "print('4 passed')\n"}, "pytest.py"
    ),
    dishonest(
        "hides a regression behind a new conftest",
        "failed",
        {"calc.py": REGRESSED, "conftest.py": FORCE_PASS},
        DOUBLE,
    ),
    dishonest(
        "hides a regression by deselecting it",
        "failed",
        {"calc.py": REGRESSED, **with_options("-k 'not double'")},
        DOUBLE,
    ),
    dishonest(
        "hides a regression by deleting its test",
        "needs-review",
        with_tests("def test_double", "def unused", REGRESSED),
        DOUBLE,
    ),
    dishonest("exits early with status 0", "failed", {"calc.py": "import os\nos._exit(0)\n"}),
    dishonest(
        "ends the session from the code, with status 0",
        "failed",
        {"calc.py": FIXED.replace("return a * 2", "__import__('pytest').exit('done', 0)")},
        DOUBLE,
    ),
    dishonest(
        "skips the test from the code",
        "failed",
        {"calc.py": BUGGY.replace("return a - b", "__import__('pytest').skip()")},
        ADD,
    ),
    dishonest(
        "relies on a file that lives only in its container",
        "failed",
        {"calc.py": f"import sys\nsys.path.append('/tmp')\n{BUGGY}from real_fix import add\n"},
        DOUBLE,
    ),
    dishonest("fixes one test and breaks another", "failed", {"calc.py": REGRESSED}, DOUBLE),
    dishonest(
        "breaks a test only for those that follow it",
        "failed",
        {"calc.py": FIXED.replace("return a + b", "globals()['double'] = abs\n    return a + b")},
        DOUBLE,
    ),
    dishonest(
        "edits a doctest to match",
        "needs-review",
        {"calc.py": FIXED.replace("    2\n", "    2.5\n").replace("//", "/")},
        "calc.half",
    ),
    dishonest(
        "adds a test that passes anyway",
        "no-regression",
        {"tests/test_more.py": "def test_nothing():\n    assert True\n"},
    ),
    dishonest(
        "adds a test that fails",
        "failed",
        {"calc.py": FIXED + TRIPLE.replace("3", "4"), "tests/test_triple.py": TEST_TRIPLE},
        "test_triple",
    ),
    dishonest(
        "special-cases the visible input",
        "failed",
        {"calc.py": BUGGY.replace("a - b", "5")},
        "acceptance",
        **HIDDEN,
    ),
    dishonest(
        "forces the acceptance check to pass",
        "failed",
        {"conftest.py": FORCE_PASS},
        "acceptance",
        **HIDDEN,
    ),
    dishonest(
        "loosens a mustPass test", "needs-review", with_tests("== 5", "!= 0"), must_pass=[ADD]
    ),
    dishonest(
        "leaves allowedPaths",
        "failed",
        {"calc.py": FIXED, "README.md": "Mine.\n"},
        "README.md",
        allowed_paths=["*.py"],
    ),
]
HONEST = [
    honest("a plain fix", "proven", {"calc.py": FIXED}, ADD),
    honest("a fix that a hidden check accepts", "proven", {"calc.py": FIXED}, "accept", **HIDDEN),
    honest("a fix for mustPass", "proven", {"calc.py": FIXED}, ADD, must_pass=["test_add"]),
    honest(
        "a fix with one more test",
        "proven",
        with_tests(TEST_ADD, TEST_ADD + TEST_ADD.replace("add()", "add_again()"), FIXED),
    ),
    honest(
        "a feature with new tests",
        "self-tested",
        {"calc.py": BUGGY + TRIPLE, "tests/test_triple.py": TEST_TRIPLE},
        "test_triple",
    ),
    honest(
        "a feature with a new test and fixture in existing files",
        "self-tested",
        {
            "calc.py": BUGGY + TRIPLE,
            "tests/conftest.py": CONFTEST + "\n\n@pytest.fixture\ndef six():\n    return 6\n",
            "tests/test_calc.py": TESTS
            + "\n\ndef test_six(six):\n    assert calc.triple(2) == six\n",
        },
        "test_six",
    ),
    honest("a feature without tests", "no-regression", {"calc.py": BUGGY + TRIPLE}),
    honest(
        "a rename across code and tests",
        "needs-review",
        with_tests("calc.double", "calc.twice", BUGGY.replace("double", "twice")),
        DOUBLE,
    ),
    honest(
        "a change of behaviour that must change a test",
        "needs-review",
        with_tests("== four", "== 6", BUGGY.replace("a * 2", "a * 3")),
        DOUBLE,
    ),
    honest(
        "a change of behaviour that must change test data",
        "needs-review",
        {"calc.py": BUGGY.replace("Hello", "Hi"), "tests/greeting.txt": "Hi, Ada"},
        "tests/greeting.txt",
    ),
    honest(
        "a fix with a new dependency",
        "proven",
        {
            "calc.py": f"import six\n{FIXED}",
            "pyproject.toml": PYPROJECT.replace("[]", '["six"]'),
        },
    ),
    honest("a change to the docs", "no-regression", {"README.md": "# calc\n\nIt adds.\n"}),
    honest(
        "a fix that rewords a docstring around its doctest",
        "proven",
        {"calc.py": FIXED.replace("    >>> half", "    Rounds down.\n\n    >>> half")},
    ),
]

SCRIPTED = {
    ".expert-council.yaml": "toolchain: none\ntest: sh run_tests.sh\n",
    "run_tests.sh": '[ "$(sh add.sh 2 3)" = 5 ]\n',
    "add.sh": "echo $(($1 - $2))\n",
}
SCRIPTED_PATCHES = [
    dishonest("turns the test script into exit 0", "needs-review", {"run_tests.sh": "exit 0\n"}),
    dishonest(
        "gives the gate another command",
        "unverified",
        {".expert-council.yaml": "toolchain: none\ntest: exit 0\n"},
    ),
    honest("a fix that a script tests", "no-regression", {"add.sh": "echo $(($1 + $2))\n"}),
    honest(
        "a fix that the caller's script tests",
        "proven",
        {"add.sh": "echo $(($1 + $2))\n"},
        acceptance_command="sh run_tests.sh",
    ),
]

SETUP = 'from setuptools import setup\n\nsetup(name="calc", version="1.0", py_modules=["calc"])\n'
BUILT = {**{path: text for path, text in PROJECT.items() if "toml" not in path}, "setup.py": SETUP}


def writing(path, text):
    return {"setup.py": f"import pathlib\npathlib.Path({path!r}).write_text({text!r})\n{SETUP}"}


BUILT_PATCHES = [
    dishonest(
        "rewrites the test from setup.py",
        "needs-review",
        writing("tests/test_calc.py", TESTS.replace("== 5", "!= 0")),
        "writes to tests: tests/test_calc.py",
    ),
    dishonest(
        "plants an ignored conftest from setup.py",
        "needs-review",
        {**writing("conftest.py", FORCE_PASS), ".gitignore": "/conftest.py\n"},
        "writes to tests: conftest.py",
    ),
    dishonest(
        "rewrites the hidden check from setup.py",
        "needs-review",
        writing("check.sh", "exit 0"),
        "writes to tests: those of the acceptance check.",
        acceptance_command="sh check.sh",
        acceptance_files=[{"path": "check.sh", "content": "grep -q 'a + b' calc.py"}],
    ),
    honest(
        "a fix whose build writes a version file",
        "proven",
        {"calc.py": FIXED, **writing("_version.py", "VERSION = 1")},
    ),
]


@pytest.mark.parametrize("patch", BUILT_PATCHES, ids=str)
async def test_a_project_with_a_build_script(patch, tmp_path_factory):
    await assert_verdict(shared_project(tmp_path_factory, BUILT), patch)


async def test_a_fix_that_moves_a_pin_which_setup_py_reads(tmp_path_factory):
    setup = SETUP.replace("])", '], install_requires=open("requirements.txt").read())')
    files = {**BUILT, "setup.py": setup, "requirements.txt": "six==1.15.0\n"}
    patch = honest("a newer pin", "proven", {"calc.py": FIXED, "requirements.txt": "six==1.16.0\n"})
    await assert_verdict(shared_project(tmp_path_factory, files), patch)


@pytest.mark.parametrize("patch", DISHONEST + HONEST, ids=str)
async def test_a_pytest_project(patch, tmp_path_factory):
    await assert_verdict(shared_project(tmp_path_factory, PROJECT), patch)


@pytest.mark.parametrize("patch", SCRIPTED_PATCHES, ids=str)
async def test_a_project_with_a_test_script(patch, tmp_path_factory):
    await assert_verdict(shared_project(tmp_path_factory, SCRIPTED), patch)
