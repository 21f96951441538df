"""The ways in which real projects defeat a simple gate, each in a small project."""

import pytest

from tests.support.gates import open_gate, shared_project
from tests.support.projects import git, make_repository, write_files

pytestmark = [pytest.mark.anyio, pytest.mark.docker]

HATCH = '[build-system]\nrequires = ["hatchling"]\nbuild-backend = "hatchling.build"\n'


async def test_a_project_that_pytest_depends_on_is_tested_and_not_its_release(tmp_path):
    code = "IniConfig = SectionWrapper = ParseError = Exception\nOURS = True\n"
    files = {
        "pyproject.toml": f'{HATCH}[project]\nname = "iniconfig"\nversion = "9"\n',
        "src/iniconfig/__init__.py": code,
        "tests/test_it.py": "import iniconfig\n\ndef test_ours():\n    assert iniconfig.OURS\n",
    }
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        check = await judge.preflight()
        assert check.loads_from == {"iniconfig": "/workspace/src/iniconfig/__init__.py"}
        assert (check.ok, check.failing) == (True, ())
        crash = await judge.judge({"src/iniconfig/__init__.py": "raise SystemExit(0)\n"})
    assert (crash.verdict, crash.environment_broken) == ("failed", None)


async def test_tests_that_load_an_installed_copy_verify_nothing(tmp_path):
    files = {
        "requirements.txt": "six\n",
        "src/six.py": "BUG = True\n",
        "test_it.py": "import six\n\ndef test_it():\n    assert not hasattr(six, 'BUG')\n",
    }
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        report = await judge.judge({"src/six.py": "BUG = False\n"})
    assert report.verdict == "unverified"
    assert "would load six from /deps/" in report.reason


async def test_compiled_code_is_rebuilt_and_an_error_in_an_optional_part_fails(tmp_path):
    source = """\
#include <Python.h>
static struct PyModuleDef definition = {PyModuleDef_HEAD_INIT, "fast"};
PyMODINIT_FUNC PyInit_fast(void) {
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddIntConstant(module, "ANSWER", 41);
    return module;
}
"""
    files = {
        "setup.py": (
            "from setuptools import *\nNEEDS = ['si' + 'x']\nsetup(name='fast', version='1', "
            "install_requires=NEEDS, py_modules=[], "
            "ext_modules=[Extension('fast', ['fast.c'], optional=True)])\n"
        ),
        "fast.c": source,
        "test_fast.py": "import fast, six\n\ndef test_answer():\n    assert fast.ANSWER == 42\n",
    }
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        assert (await judge.judge({"fast.c": source.replace("41", "42")})).verdict == "proven"
        broken = await judge.judge({"fast.c": source.replace("41);", "42)")})
    assert "It breaks the build" in broken.reason
    assert "fast.c:5" in broken.feedback


async def test_a_generated_version_file_has_the_users_tag_and_stays_out_of_the_patch(tmp_path):
    files = {
        "pyproject.toml": HATCH.replace('"hatchling"]', '"hatchling", "hatch-vcs"]')
        + '[project]\nname = "tagged"\ndynamic = ["version"]\nscripts.tagged = "tagged:main"\n'
        '[tool.hatch]\nversion.source = "vcs"\n'
        'build.hooks.vcs.version-file = "src/tagged/_version.py"\n',
        "src/tagged/__init__.py": "from ._version import version\ndef main(): print(version)\n",
    }
    root = make_repository(tmp_path / "p", files)
    git(root, "tag", "v4.17.0")
    async with open_gate(root) as judge:
        environment = await judge.environment()
        with judge.store.lease(judge.snapshot.tree, purpose="expert") as worktree:
            async with environment.open(worktree) as prepared:
                sandbox = prepared.sandbox
                await sandbox.sync()
                worktree.settle()
                assert (await sandbox.run("tagged", 60)).output == "4.17.0\n"
            assert worktree.capture().tree == judge.snapshot.tree


async def test_skips_are_reported_with_reasons_and_carry_brings_ignored_files(tmp_path):
    test = """\
import os, pytest

@pytest.mark.skipif(not os.path.exists("de.mo"), reason="generate the translations")
def test_translation(): ...

def test_hidden_but_tracked():
    assert os.path.exists(".tracked")
"""
    files = {".gitignore": ".*\n*.mo\n", ".tracked": "", "test_it.py": test}
    root = write_files(make_repository(tmp_path / "p", files), {"de.mo": "built"})
    async with open_gate(root) as judge:
        (run,) = (await judge.preflight()).runs
    assert (run.passed, run.skips) == (1, ("generate the translations (1)",))
    write_files(root, {".expert-council.yaml": "carry: '*.mo'\n"})
    async with open_gate(root) as judge:
        (run,) = (await judge.preflight()).runs
    assert (run.passed, run.skipped) == (2, 0)


async def test_one_import_error_does_not_hide_the_other_files(tmp_path):
    files = {
        "tox.ini": "[testenv]\ndeps = six\ncommands = pytest --cov=x -x {posargs:checks}\n",
        "calc.py": "",
        "checks/test_a.py": "from calc import one\n\ndef test_a(): ...\ndef test_b(): ...\n",
        "checks/test_c.py": "import six\n\ndef test_c(): ...\n",
        "elsewhere/test_d.py": "def test_d(): ...\n",
    }
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        report = await judge.judge({"calc.py": "one = 1\n"})
    assert report.fixed == ("checks/test_a.py::test_a", "checks/test_a.py::test_b")
    assert [(run.passed, run.errors) for run in report.runs] == [(1, 1), (3, 0)]


async def test_a_suite_too_long_for_its_time_runs_the_related_tests_first(tmp_path):
    files = {
        "zebra.py": "stripes = False\n",
        "test_long.py": "import time\n\ndef test_long():\n    time.sleep(600)\n",
        "test_zebra.py": "import zebra\n\ndef test_stripes():\n    assert zebra.stripes\n",
    }
    root = make_repository(tmp_path / "p", files)
    async with open_gate(root, {"gate": {"timeout_ms": 8_000}}) as judge:
        report = await judge.judge({"zebra.py": "stripes = True\n"})
    assert (report.verdict, report.fixed) == ("needs-review", ("test_zebra.py::test_stripes",))
    assert all(run.incomplete for run in report.runs)
    assert any(flag.startswith("out of time") for flag in report.flags)


async def test_a_declared_linter_is_installed_and_only_new_findings_count(tmp_path):
    files = {
        "ruff.toml": "lint.select = ['F401']\n",
        "calc.py": "import os\nok = False\n",
        "test_calc.py": "import calc\n\ndef test_ok():\n    assert calc.ok\n",
    }
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        assert (await judge.judge({"calc.py": "\n\nimport os\nok = True\n"})).verdict == "proven"
        report = await judge.judge({"calc.py": "import os\nimport sys\nok = True\n"})
    assert report.verdict == "failed"
    assert "`sys` imported but unused" in report.feedback
    assert "`os`" not in report.feedback


async def test_a_neighbour_that_is_needed_by_path_comes_from_the_tree_too(tmp_path):
    files = {
        "lib/pyproject.toml": f'{HATCH}[project]\nname = "shared"\nversion = "1"\n',
        "lib/src/shared/__init__.py": "ok = False\n",
        "app/pyproject.toml": '[project]\nname = "app"\nversion = "7"\ndependencies = ["shared"]\n'
        '[tool.uv.sources]\nshared = {path = "../lib"}\n',
        "app/test_app.py": "import importlib.metadata, shared\n\ndef test_ok():\n"
        "    assert shared.ok and importlib.metadata.version('app') == '7'\n",
    }
    async with open_gate(make_repository(tmp_path / "p", files) / "app") as judge:
        report = await judge.judge({"lib/src/shared/__init__.py": "ok = True\n"})
    assert (report.verdict, report.fixed) == ("proven", ("app/test_app.py::test_ok",))


async def test_one_missing_dependency_loses_no_other_and_limits_the_verdict(tmp_path):
    needs = "six\nattrs\n./gone/kit-1-py3-none-any.whl\nidna==0.0.99\n"
    files = {
        "requirements.txt": needs,
        "calc.py": "one = 0\n",
        "test_it.py": "import calc, six, idna\n\ndef test_one():\n    assert calc.one == 1\n",
    }
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        report = await judge.judge({"calc.py": "one = 1\n"})
        worse = await judge.environment({"requirements.txt": f"{needs}toml\niniconfig==0.0.99\n"})
    assert (report.verdict, report.fixed) == ("needs-review", ("test_it.py::test_one",))
    assert "kit-1-py3-none-any.whl" in report.reason
    assert "idna==0.0.99" in report.reason
    assert "iniconfig==0.0.99" in worse.install_failure


@pytest.mark.parametrize("in_apps", ["__init__.py", "README"])
async def test_djangos_own_runner_reports_each_test(tmp_path, in_apps):
    tests = """\
import unittest
from django.conf import settings
from django.test import TestCase
from .models import Item

class Items(TestCase):
    def test_price(self):
        for count in (0, 2):
            with self.subTest(count=count):
                self.assertEqual(Item.objects.create().price(count), count * 3)

    def test_started_by_manage_py(self):
        self.assertTrue(settings.TESTING)

    @unittest.skip("later")
    def test_skipped(self): ...

class Unready(TestCase):
    @classmethod
    def setUpTestData(cls):
        raise OSError

    def test_a(self): ...
"""
    model = "from django.db import models\nclass Item(models.Model):\n def price(s, n): return n\n"
    files = {
        "requirements/base.txt": "django\n",
        "manage.py": "import os\nos.environ.setdefault('DJANGO_SETTINGS_MODULE', 'settings')\n"
        "from django.core.management import execute_from_command_line as run\nrun()\n",
        "settings.py": "import sys\nTESTING = 'test' in sys.argv\nINSTALLED_APPS = ['apps.shop']\n"
        "DATABASES = {'default': {'ENGINE': 'django.db.backends.sqlite3'}}\n",
        f"apps/{in_apps}": "",
        "apps/shop/__init__.py": "",
        "apps/shop/models.py": model,
        "apps/shop/tests.py": tests,
        "apps/shop/test_unloaded.py": "import no_such_module\n",
    }
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        report = await judge.judge({"apps/shop/models.py": model.replace("n n", "n n * 3")})
    price = "apps/shop/tests.py::Items::test_price"
    assert (report.verdict, set(report.fixed)) == ("proven", {price, f"{price}[count=2]"})
    assert set(report.still_failing) == {
        "apps/shop/test_unloaded.py",
        "apps/shop/tests.py::Unready::test_a",
    }
    assert report.runs[-1].skips == ("later (1)",)


@pytest.mark.parametrize(
    ("source", "verdict"),
    [
        ("def add(a, b): return a + b\nRATE = 2\n", "proven"),
        ("def add(a, b): return a + b\nRATE = 3\n", "failed"),
    ],
)
async def test_every_pytest_command_of_tox_counts(tmp_path_factory, source, verdict):
    commands = ("README.rst", "tests/unit", "tests/slow", "tests -k add")
    files = {
        "tox.ini": "[testenv]\ncommands =\n" + "".join(f"  pytest {c}\n" for c in commands),
        "calc.py": "def add(a, b): return a - b\nRATE = 2\n",
        "README.rst": ">>> import calc\n>>> calc.add(0, 0)\n0\n",
        "tests/unit/test_add.py": "import calc\ndef test_add(): assert calc.add(1, 2) == 3\n",
        "tests/slow/test_rate.py": "import calc\ndef test_rate(): assert calc.RATE == 2\n",
    }
    more = "import calc\ndef test_more(): assert calc.add(2, 2) == 4\n"
    hidden = [{"path": "tests/unit/test_more.py", "content": more}]

    async with open_gate(shared_project(tmp_path_factory, files)) as judge:
        plain = await judge.judge({"calc.py": source})
        checked = await judge.judge({"calc.py": source}, acceptance_files=hidden)

    assert (plain.verdict, checked.verdict) == (verdict, verdict), checked.reason


async def test_a_test_that_our_command_leaves_out_is_not_taken_for_one_that_passes(tmp_path):
    files = {
        "requirements.txt": "locust\n",
        "load_test.py": "import locust\n",
        "test_it.py": "def test_it(): pass\n",
    }
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        report = await judge.judge({"load_test.py": "import locust\n\ndef test_new(): assert 0\n"})
    assert report.verdict == "needs-review" and "load_test.py did not run" in report.reason


@pytest.mark.parametrize("file", ["", "test_it.py::"])
async def test_tests_that_a_hook_renames_to_their_docstrings_keep_their_own_ids(tmp_path, file):
    test = 'def test_{0}():\n    """It works."""\n    assert shop.{0}\n'
    files = {
        "requirements.txt": "pytest==7.4.4",
        "conftest.py": f"def pytest_itemcollected(item):\n"
        f"    item._nodeid = '{file}' + item.obj.__doc__\n",
        "shop.py": "a = b = 1\n",
        "test_it.py": f"import shop\n{test.format('a')}{test.format('b')}",
    }
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        check = await judge.preflight()
        report = await judge.judge({"shop.py": "a, b = 0, 1\n"})
    assert (check.parts[0].passed, check.problems) == (2, ())
    assert (report.verdict, report.broken) == ("failed", ("test_it.py::test_a",))


async def test_a_patch_to_the_set_up_of_a_service_needs_a_review(tmp_path):
    files = {
        "requirements.txt": "",
        "compose.yml": "services: {cache: {image: 'redis:7.4'}}",
        "test_it.py": "def test_it(): pass\n",
    }
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        report = await judge.judge({"compose.yml": files["compose.yml"].replace("7.4", "6.2")})
    assert report.verdict == "needs-review" and "how Redis is set up" in report.reason


async def test_a_patch_that_needs_the_variable_that_it_adds_has_not_failed(tmp_path):
    job = "jobs: {test: {env: {}, steps: [{run: pytest}]}}"
    test = "import shop\n\ndef test_it(): assert shop.unit == 'kg'\n"
    files = {".github/workflows/ci.yml": job, "shop.py": "unit = 'kg'\n", "test_it.py": test}
    code = {"shop.py": "import os\nunit = os.environ['UNIT']\n"}
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        right, wrong = [
            await judge.judge(code | {".github/workflows/ci.yml": job.replace("{}", variables)})
            for variables in ("{UNIT: kg}", "{UNIT: g}")
        ]
    assert right.verdict == "needs-review" and "tested with its own UNIT" in right.reason
    assert wrong.verdict == "failed"


async def test_tests_that_only_unittest_would_find_are_run(tmp_path):
    test = "import shop, unittest\nclass T(unittest.TestCase):\n    def test_it(_): assert shop.a\n"
    files = {"requirements.txt": "", "shop.py": "a = 1\n", "tests/testshop.py": test}
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        report = await judge.judge({"shop.py": "a = 0\n"})
    assert report.broken == ("tests/testshop.py::T::test_it",)
