"""Errors that ask for a variable."""

import pytest

from orchestrator.environments.repairs.diagnosis import (
    causes_of_test_error,
)
from orchestrator.environments.repairs.settings_files import read_settings
from orchestrator.environments.repairs.situation import Situation
from orchestrator.environments.services.service import Account, Service
from orchestrator.toolchains.folders import TreeFolder
from tests.support.situations import CUT, NOT_SET, SITUATION
from tests.support.trees import MemoryTree


@pytest.mark.parametrize("mostly_fails", [True, False])
def test_a_value_is_guessed_only_where_most_tests_fail(mostly_fails):
    situation = Situation(mostly_fails=mostly_fails)
    (cause,) = causes_of_test_error(NOT_SET.format("GITHUB_TOKEN"), situation)
    assert bool(cause.repair) is mostly_fails


def test_missing_fields_in_a_few_tests_are_no_variables():
    assert causes_of_test_error(CUT, Situation()) == []


def test_an_async_engine_gets_its_driver_in_the_address_for_tests():
    values = {"DB": "postgresql://db/a", "TEST_DB": "postgres://db/b", "TEST_CACHE": "redis://c"}
    situation = Situation(values=values, declared={"asyncpg": ""}, mostly_fails=True)
    (cause,) = causes_of_test_error("The asyncio extension requires an async driver", situation)
    assert (cause.repair.name, cause.repair.value) == ("TEST_DB", "postgresql+asyncpg://db/b")


@pytest.mark.parametrize(("place", "is_repaired"), [("<module>", True), ("test_admin", False)])
def test_a_variable_gets_a_value_if_a_file_cannot_load_without_it(place, is_repaired):
    error = f"shop/a.py:7: in {place}\n" + NOT_SET.format("ADMIN_URL")
    (cause,) = causes_of_test_error(error, SITUATION)
    assert (cause.repair is not None) == is_repaired


def test_a_driver_that_only_the_lockfile_names_gives_the_form_of_the_address():
    situation = Situation(pins=("asyncpg==0.30.0",), mostly_fails=True)
    (cause,) = causes_of_test_error(NOT_SET.format("DATABASE_URL"), situation)
    assert cause.repair.value == "postgres://test:test@localhost:5432/app"


@pytest.mark.parametrize("mostly_fails", [True, False])
@pytest.mark.parametrize(
    ("error", "key"),
    [
        ("NoRegionError: You must specify a region.", '{"AWS_DEFAULT_REGION": "us-east-1"}'),
        ("NoCredentialsError: Unable to locate credentials", '{"AWS_ACCESS_KEY_ID": "testing"}'),
    ],
)
def test_amazons_client_gets_made_up_variables_only_if_most_tests_fail(error, key, mostly_fails):
    cause = causes_of_test_error(error, Situation(mostly_fails=mostly_fails))[0]
    assert cause.remedy.endswith(key) and bool(cause.repair) is mostly_fails


@pytest.mark.parametrize(
    ("given", "repairs"), [((), ["variable CAPTCHA_KEY"]), (["CAPTCHA_KEY"], [])]
)
def test_a_setting_that_a_package_refuses_leads_to_its_variable(given, repairs):
    code = {"settings.py": 'PRIVATE_KEY = env_var("CAPTCHA_KEY")'}
    settings = read_settings(TreeFolder(MemoryTree(code)))
    situation = Situation(settings=settings, given=frozenset(given), mostly_fails=True)
    error = "ImproperlyConfigured: ('Setting PRIVATE_KEY is not of type', <class 'str'>)"
    assert [str(cause.repair) for cause in causes_of_test_error(error, situation)] == repairs


def test_djangos_database_gets_each_variable_that_it_reads_with_no_default():
    code = """DATABASES = {"default": {
        "NAME": os.environ.get("SHOP_DB"), "HOST": os.getenv('SHOP_HOST'),
        "USER": os.getenv("SHOP_USER", "clerk"), "PASSWORD": os.getenv("SHOP_PASSWORD"),
    }}"""
    settings = read_settings(TreeFolder(MemoryTree({"settings.py": code})))
    situation = Situation(settings=settings, given=frozenset({"SHOP_PASSWORD"}), mostly_fails=True)
    error = "    return TEST_DATABASE_PREFIX + self.name\nTypeError: can only concatenate str"

    repairs = [cause.repair for cause in causes_of_test_error(error, situation)]

    assert {r.name: r.value for r in repairs} == {"SHOP_DB": "test", "SHOP_HOST": "localhost"}


def test_a_made_up_address_leads_to_the_projects_own_database():
    service = Service(kind="postgresql", accounts=(Account("clerk", "sesame", "shop"),))
    situation = Situation(declared={"psycopg2": ""}, services=(service,), mostly_fails=True)
    (cause,) = causes_of_test_error(NOT_SET.format("DATABASE_URL"), situation)
    assert cause.repair.value == "postgres://clerk:test@localhost:5432/shop"


@pytest.mark.parametrize(
    ("classes", "value"),
    [(["Production", "Testing"], "shop.config.TestingConfig"), (["Production"], None)],
)
def test_flask_gets_the_projects_settings_for_tests(classes, value):
    code = "".join(f"class {name}Config(Base):\n    pass\n" for name in classes)
    settings = read_settings(TreeFolder(MemoryTree({"shop/config.py": code})))
    error = "    app.config.from_object(os.environ['APP_SETTINGS'])\nKeyError: 'APP_SETTINGS'"

    (cause,) = causes_of_test_error(error, Situation(settings=settings, mostly_fails=True))

    assert (cause.repair and cause.repair.value) == value


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ('if env.str("SENTINELS"):', ""),
        ("elif os.environ['SENTINELS']:", ""),
        ('if not env("SENTINELS"):', "1"),
        ('if env.int("SENTINELS"):', "1"),
        ('if env("OTHER"): env("SENTINELS")', "1"),
    ],
)
def test_a_variable_that_only_turns_something_on_is_guessed_to_be_empty(line, value):
    error = f'File "/workspace/settings.py", line 9, in <module>\n    {line}\n'

    (cause,) = causes_of_test_error(error + NOT_SET.format("SENTINELS"), Situation())

    assert (cause.repair.value, cause.repair.is_guess) == (value, True)
