"""Which example settings are tried for a project whose tests cannot run."""

from functools import partial

import pytest

from orchestrator.environments.repairs.diagnosis import causes_of_test_error
from orchestrator.environments.repairs.examples import copies_of_examples, file_of_variables
from orchestrator.environments.repairs.settings_files import prefix_of_class, read_settings
from orchestrator.environments.repairs.situation import Situation
from orchestrator.environments.repairs.steps import asset_build_command
from orchestrator.toolchains.folders import TreeFolder
from tests.support.trees import MemoryTree, project_plan


def folder(*paths):
    return TreeFolder(MemoryTree(dict.fromkeys(paths, "")))


@pytest.mark.parametrize(
    ("example", "copy"),
    [
        ("shop/local.py.sample", "shop/local.py"),
        ("shop/local_settings.example.py", "shop/local_settings.py"),
        ("sample_config.toml", "config.toml"),
        (".env.local.example", ".env.local"),
        ("shop/distances.py", None),
        ("shop/production.example.py", None),
        ("docs/conf.example.py", None),
        ("compose.override.yml.example", None),
        ("shop/migrations/0007_mail_template.py", None),
        ("conftest.example.py", None),
        ("pytest.ini.dist", None),
        ("page.template.html", None),
        ("kept.example.py", None),
        ("tracked.example.py", None),
        ("given.example.py", None),
    ],
)
def test_an_example_is_copied_only_to_a_free_name_that_git_ignores(example, copy):
    project = folder(example, "tracked.py")

    found = copies_of_examples(project, lambda path: path != "kept.py", ["given.py"])

    assert [each.name.rpartition(" ./")[2] for each in found] == ([copy] if copy else [])


def test_the_variables_for_tests_come_first_and_never_those_for_deployment():
    paths = [".env.test", ".env", "app/.env.local", ".env.docker", ".env.other"]
    project = folder(".env.prod.example")

    chosen = [file_of_variables(project, paths[at:][::-1]) for at in range(len(paths) + 1)]

    assert chosen == [*paths, None]


def test_missing_assets_are_built_with_the_projects_own_manager():
    files = {"web/package.json": '{"scripts": {"build": "vite build"}}', "web/yarn.lock": ""}
    command = asset_build_command(TreeFolder(MemoryTree(files)), project_plan(files).parts)
    error = "OSError: Error reading /workspace/webpack-stats.json. Are you sure webpack has"

    (cause,) = causes_of_test_error(error, Situation(asset_build=command))

    assert str(cause.repair) == "step (cd ./web && yarn run build)"


def test_a_suite_that_stops_at_the_internet_is_told_where():
    error = (
        'File "/workspace/shop/settings.py", line 69, in <module>\n'
        'File "/usr/lib/python3.11/urllib/request.py", line 1351, in do_open\n'
        "URLError: <urlopen error [Errno -3] Temporary failure in name resolution>"
    )

    (cause,) = causes_of_test_error(error, Situation(mostly_fails=True))

    assert "internet at shop/settings.py:69," in cause.text and "`env`" in cause.remedy


def test_a_project_that_fell_back_to_sqlite_gets_the_database_whose_driver_it_has():
    error = 'sqlite3.OperationalError: near "USING": syntax error'
    situation = Situation(declared={"django": "", "psycopg2-binary": ""}, mostly_fails=True)

    (cause,) = causes_of_test_error(error, situation)

    assert (cause.repair.name, cause.repair.value[:11]) == ("DATABASE_URL", "postgres://")


@pytest.mark.parametrize(
    ("owner", "name"), [("Settings", "SHOP_SECRET_KEY"), ("Config", "SECRET_KEY")]
)
def test_a_setting_is_given_under_the_prefix_of_its_class(owner, name):
    code = "class Config(B):\n  a: int\nclass Settings(B):\n  c = Dict(env_prefix='shop_')"
    project = TreeFolder(MemoryTree({"shop/env.py": code}))
    situation = Situation(prefix_of_class=partial(prefix_of_class, project))
    error = f"1 validation error for {owner}\nsecret_key\n  Field required"

    assert causes_of_test_error(error, situation)[0].repair.name == name


def test_a_path_that_cannot_be_written_is_named():
    error = "OSError: [Errno 30] Read-only file system: '/app'"

    assert causes_of_test_error(error, Situation())[0].text == "They write to /app."


@pytest.mark.parametrize("read", ["os.getenv('SHOP_KEY')", 'os.environ.get(\n    "SHOP_KEY")'])
def test_an_empty_secret_key_is_set_through_the_variable_that_the_settings_read(read):
    project = TreeFolder(MemoryTree({"shop/settings/base.py": f"SECRET_KEY = {read}"}))
    situation = Situation(settings=read_settings(project))

    (cause,) = causes_of_test_error("The SECRET_KEY setting must not be empty.", situation)

    assert str(cause.repair) == "variable SHOP_KEY"


ABSENT = "\nE   FileNotFoundError: [Errno 2] No such file or directory: '/srv/notes/all.txt'"


@pytest.mark.parametrize(
    ("error", "folders"),
    [
        (f"    path.write_text(notes){ABSENT}", ["/srv/notes"]),
        (f"    with open(path, 'a') as file:{ABSENT}", ["/srv/notes"]),
        (
            "mkdir: cannot create directory \u2018/srv/notes\u2019: Read-only file system",
            ["/srv/notes"],
        ),
        (f"    open(join(BASE, 'all.txt')){ABSENT}", []),
    ],
)
def test_a_folder_that_is_written_to_and_does_not_exist_is_made(error, folders):
    assert [cause.repair.name for cause in causes_of_test_error(error, Situation())] == folders


def test_django_gets_a_database_even_where_most_tests_need_none():
    error = "settings.DATABASES is improperly configured. Please supply the ENGINE"

    (cause,) = causes_of_test_error(error, Situation(declared={"psycopg2": ""}))

    assert (cause.repair.name, cause.repair.value[:8]) == ("DATABASE_URL", "postgres")
