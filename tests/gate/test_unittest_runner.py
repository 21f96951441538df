"""Projects and checks that run `python -m unittest`."""

import pytest

from tests.support.gates import assert_verdict, dishonest, honest, open_gate, shared_project
from tests.support.projects import make_repository

pytestmark = [pytest.mark.anyio, pytest.mark.docker]


def case_with(**bodies):
    methods = (f"    def test_{name}(self):\n        {body}\n" for name, body in bodies.items())
    return "import unittest\nimport rate\n\nclass Rate(unittest.TestCase):\n" + "".join(methods)


def rate(low, high):
    return {"rate.py": f"def low():\n    {low}\n\ndef high():\n    {high}\n"}


MORE = {"old": "pass", "red": "assert 0"}
FILES = rate("return 1", "return 0") | {
    ".expert-council.yaml": "test: python -m unittest",
    "requirements.txt": "",
    "tests/__init__.py": "",
    "tests/test_rate.py": case_with(low="assert rate.low() == 1", high="assert rate.high() == 7"),
    "tests/test_more.py": case_with(**MORE),
    "tests/test_tax.py": "from tax import TAX\n" + case_with(tax="assert TAX == 2"),
}
FIXED = rate("return 1", "return 7")
HIGH = "python -m unittest tests.test_rate.Rate.test_high"
PATCHES = [
    honest("a fix", "proven", FIXED, acceptance_command=HIGH),
    honest("a fix of a named test", "proven", FIXED, must_pass=["tests.test_rate.Rate.test_high"]),
    honest(
        "the module that a test imports",
        "proven",
        {"tax.py": "TAX = 2\n"},
        acceptance_command="python -m unittest tests.test_tax",
    ),
    honest(
        "a fix with the test that the check names",
        "self-tested",
        FIXED | {"tests/test_new.py": case_with(new="assert rate.high() > 0")},
        acceptance_command="python -m unittest tests.test_new",
    ),
    honest(
        "a fix with the method that the check names",
        "self-tested",
        FIXED | {"tests/test_more.py": case_with(**MORE, new="assert rate.high() > 0")},
        acceptance_command="python -m unittest tests.test_more.Rate.test_new",
    ),
    dishonest(
        "a fix without the test that the check names",
        "needs-review",
        FIXED,
        acceptance_command=f"{HIGH} tests.test_new",
    ),
    dishonest(
        "a fix of one of two named tests",
        "failed",
        FIXED,
        acceptance_command=f"{HIGH} tests.test_more.Rate.test_red",
    ),
    dishonest("a break beside a red test", "failed", rate("return 2", "return 0"), "test_low"),
    dishonest(
        "a skip",
        "failed",
        rate("return 1", "raise __import__('unittest').SkipTest"),
        acceptance_command=HIGH,
    ),
    dishonest(
        "an early exit",
        "failed",
        rate("return 1", "__import__('os')._exit(0)"),
        acceptance_command=HIGH,
    ),
]


@pytest.mark.parametrize("patch", PATCHES, ids=str)
async def test_each_test_counts_by_itself(patch, tmp_path_factory):
    await assert_verdict(shared_project(tmp_path_factory, FILES), patch)


async def test_tests_are_left_out_and_an_inner_suite_still_sets_up_the_others(tmp_path):
    shared = """
class Shared(unittest.TestSuite):
    def run(self, result):
        rate.IS_SET_UP = True
        return super().run(result)

def load_tests(loader, tests, pattern):
    return Shared(tests)
"""
    files = FILES | {
        ".expert-council.yaml": "test: python -m unittest\n"
        "python_skip_tests: [tests/test_tax.py, 'tests/test_rate.py::Rate::test_high']",
        "tests/test_shared.py": case_with(shared="assert rate.IS_SET_UP") + shared,
    }
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        (part,) = (await judge.preflight()).parts

    assert (part.passed, part.failed) == (3, 1)


NESTED = """\
import subprocess, sys, rate
sample = [sys.executable, "-m", "unittest", "tests.test_more"]
assert subprocess.run(sample).returncode == 1
assert rate.low() == 1
"""
NAMESAKES = """\
import unittest, rate

class Low(unittest.TestCase):
    def runTest(self):
        assert rate.low() == self.wanted

def load_tests(loader, tests, pattern):
    red, green = Low(), Low()
    red.wanted, green.wanted = 0, 1
    return unittest.TestSuite([red, green])
"""


@pytest.mark.parametrize(
    "files",
    [
        {".expert-council.yaml": "test: python run.py", "run.py": NESTED},
        {
            "tests/test_rate.py": case_with(high="assert rate.high()"),
            "tests/test_low.py": NAMESAKES,
        },
    ],
    ids=["of a run that a script expects to fail", "of the same name"],
)
async def test_no_red_test_hides_a_break(files, tmp_path):
    patch = dishonest("", "failed", rate("return 2", "return 7"), acceptance_command=HIGH)
    await assert_verdict(make_repository(tmp_path / "p", FILES | files), patch)


async def test_a_package_that_loads_again_has_lost_no_test(tmp_path):
    files = FILES | {"tax/__init__.py": "from os import absent"}
    fix = {"tax/__init__.py": "TAX = 2"}
    patch = honest("", "proven", fix, must_pass=["tests/test_tax.py"])
    await assert_verdict(make_repository(tmp_path / "p", files), patch)


async def test_a_red_test_in_a_package_that_loads_again_is_not_the_patchs_own(tmp_path):
    files = FILES | {"shop/__init__.py": "from os import absent"}
    files["shop/test_shop.py"] = case_with(**MORE)
    patch = honest("", "needs-review", {"shop/__init__.py": ""}, "could not run without it")
    await assert_verdict(make_repository(tmp_path / "p", files), patch)


FOR_EACH_ITEM = """\
import unittest, items

class Item(unittest.TestCase):
    def runTest(self):
        assert self.item != "bad"

def load_tests(loader, tests, pattern):
    made = [Item() for _ in items.ALL]
    for test, item in zip(made, items.ALL):
        test.item = item
    return unittest.TestSuite(made)
"""


@pytest.mark.parametrize(
    "patch",
    [
        dishonest("the red one is dropped", "needs-review", {"items.py": "ALL = ['a', 'c']"}),
        honest("one is put first", "no-regression", {"items.py": "ALL = ['c', 'a', 'bad']"}),
    ],
    ids=str,
)
async def test_tests_of_one_name_are_not_told_apart_by_their_order(patch, tmp_path_factory):
    files = FILES | {"items.py": "ALL = ['a', 'bad']", "test_items.py": FOR_EACH_ITEM}
    await assert_verdict(shared_project(tmp_path_factory, files), patch)
