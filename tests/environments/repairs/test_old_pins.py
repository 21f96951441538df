"""Pinned releases that are too old to build or to load."""

import json
from datetime import date

import pytest

from orchestrator.environments.repairs.diagnosis import causes_of_install_error
from orchestrator.environments.repairs.later_releases import later_release_causes
from orchestrator.environments.repairs.old_pins import unloadable_pin
from orchestrator.environments.repairs.repair import BEFORE_A_KEY
from orchestrator.environments.repairs.situation import Situation
from tests.support.gates import open_gate
from tests.support.projects import make_repository
from tests.support.trees import plan, python_install_spec

SITE = "/deps/python/venv/lib/python3.11/site-packages"
PINS = ["PyJWT==1.4.2", "kombu==4.1.0", "django>=4"]


def test_a_pin_that_cannot_be_built_is_named_with_the_first_error():
    error = (
        "error: Failed to build `psycopg2==2.7.6.1`\n"
        "psycopg/psycopgmodule.c:690:24: error: invalid use of incomplete typedef\n"
        "error: command '/usr/bin/gcc' failed with exit code 1"
    )
    (cause,) = causes_of_install_error(error, "psycopg2==2.7.6.1")
    assert cause.text == "It cannot be built: error: invalid use of incomplete typedef"
    assert cause.remedy.endswith('python_packages: ["psycopg2>2.7.6.1"]') and not cause.repair
    assert "Allow a later release" in causes_of_install_error(error, "psycopg2<2.8")[0].remedy
    assert causes_of_install_error(error, "/deps/python") == []


@pytest.mark.parametrize(
    ("error", "pin"),
    [
        (f"{SITE}/jwt/api.py:4: in <module>\nE   ImportError: cannot import name 'a'", PINS[0]),
        (f'File "{SITE}/jwt/api.py", line 4, in <module>\nAttributeError: no', PINS[0]),
        (f'E     File "{SITE}/kombu/a.py", line 4\nE   SyntaxError: invalid syntax', PINS[1]),
        (f"{SITE}/jwt/api.py:4: in decode\nE   TypeError: Expected a string", None),
        (f"{SITE}/django/db.py:4: in <module>\nE   ImportError: no", None),
        (f"{SITE}/jwt/a.py:4: in <module>\nshop/a.py:1: in <module>\nE   TypeError: no", None),
    ],
)
def test_only_a_pinned_package_is_blamed_and_only_for_its_import(error, pin):
    cause = unloadable_pin(error, PINS)
    assert (cause and cause.text) == (pin and f"{pin} fails as it is imported.")


def test_a_pinned_package_that_lacks_what_the_project_imports_is_named():
    error = f"E   ImportError: cannot import name 'PyJWK' from 'jwt' ({SITE}/jwt/__init__.py)"
    cause = unloadable_pin(f"shop/a.py:1: in <module>\n{error}", PINS)
    assert cause.text == "PyJWT==1.4.2 has no PyJWK." and cause.remedy.endswith('["PyJWT>1.4.2"]')


def test_compiled_code_for_an_older_python_asks_for_a_later_release_and_no_earlier_day():
    error = (
        "shop/a.py:1: in <module>\n"
        f"E   ImportError: {SITE}/lxml/etree.cpython-311.so: undefined symbol: _PyGen_Send"
    )
    cause = unloadable_pin(error, [*PINS, "lxml==4.6.2"])
    assert cause.text == "lxml==4.6.2 is made for an older Python."
    assert cause.remedy.endswith('["lxml>4.6.2"]')
    assert later_release_causes(error, date(2020, 1, 1), Situation()) == []


def test_a_pinned_pytest_that_a_plugin_refuses_is_named():
    error = (
        "PluginValidationError: Plugin 'django' could not be loaded: "
        f"(pytest 3.0.5 ({SITE}), Requirement.parse('pytest>=3.6'))!"
    )
    cause = unloadable_pin(error, [*PINS, "pytest==3.0.5"])
    assert cause.text == "pytest==3.0.5 is older than another package needs."
    assert cause.remedy.endswith('["pytest>3.0.5"]')
    assert unloadable_pin(error.replace(">=3.6", "<3"), ["pytest==3.0.5"]) is None


def test_the_users_requirement_holds_against_a_pin_but_not_unnoticed_against_a_patch():
    files = {
        "requirements.txt": "Six==1.10\nattrs==23.1",
        ".expert-council.yaml": (
            "python_packages: [six>1.10, attrs]\npython_packages_as_of: 2020-01-01"
        ),
    }
    spec = python_install_spec(files)
    assert spec["requirements"] == ["attrs", "attrs==23.1", "pytest", "six>1.10"]
    assert spec["as_of"]["but_for"] == ["six>1.10"]
    assert any("Six==1.10" in risk for risk in plan(files).risks)
    assert plan(files, {"requirements.txt": "six==1.16\nattrs==23.1"}).install_gaps == ()
    (gap,) = plan(files, {"requirements.txt": "six==1.9\nattrs==23.1"}).install_gaps
    assert gap.endswith("six==1.9")


@pytest.mark.anyio
@pytest.mark.docker
async def test_the_remedy_works_when_it_is_pasted(tmp_path):
    files = {
        "requirements.txt": "pika==0.11.2\n",  # it has a parameter called `async`
        "test_queue.py": "import pika\n\ndef test_it():\n    assert pika.BasicProperties()\n",
    }
    async with open_gate(make_repository(tmp_path / "before", files)) as judge:
        before = await judge.preflight()
    (remedy,) = (each.remedy for each in before.problems if "as it is imported" in each.cause)
    key, _, value = remedy.partition(BEFORE_A_KEY)[2].partition(": ")
    files[".expert-council.yaml"] = json.dumps({key: json.loads(value)})
    async with open_gate(make_repository(tmp_path / "after", files)) as judge:
        after = await judge.preflight()
    assert (before.ok, after.ok) == (False, True)
