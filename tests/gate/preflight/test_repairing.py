"""`check` adds what the tests of a project turn out to miss."""

import json

import pytest

from orchestrator.demo.model_server import call, calls
from tests.support.gates import open_gate
from tests.support.indexes import sdist
from tests.support.product import FINISH, FIX, eventually
from tests.support.projects import git, make_repository, write_files

NEEDY = """\
import os, subprocess
from pathlib import Path

import freezegun

Path("logs/app.log").write_text("")
os.listdir("uploads")
os.makedirs("/var/tmp/shop", exist_ok=True)

def test_program():
    assert subprocess.check_output(["bc"], input=b"6 * 7\\n") == b"42\\n"

def test_files():
    assert Path(".env").read_text() == "TITLE=Shop\\nAPI_KEY=stand-in-1-x\\n"
    assert Path("tests/data/test.key").read_text() == "-----BEGIN A"
"""


def test_repairs_are_shown_kept_and_written_and_reach_the_expert(product):
    files = {".env": "TITLE=Shop\nAPI_KEY=s3cret\n", "tests/data/test.key": "-----BEGIN A"}
    files["Dockerfile"] = "WORKDIR /app\nRUN mkdir /app/uploads\n"
    write_files(product.project, {**files, "tests/test_needy.py": NEEDY, ".gitignore": "logs/\n"})
    git(product.project, "add", "-A")
    git(product.project, "commit", "-qm", "Needs")
    wait_for_repairs = calls(call("run", command="echo '6 * 7' | bc; cat .env"))

    def script(request):
        if len(request.messages) <= 2:
            return FIX
        if "42" in request.messages[-1]["content"]:
            return FINISH
        eventually(lambda: any("bc" in f.read_text() for f in product.data.glob("repairs/*.json")))
        return wait_for_repairs

    model = product.script(script)
    _, result = product.serve().work()
    write_files(product.project, {".expert-council.yaml": "# mine\nlint: false"})
    check = json.loads(product.cli("check", "--json", "--write").stdout)

    assert (result["gate"]["verdict"], result["filesChanged"]) == ("proven", ["calc.py"])
    assert "stand-in" in str(model.requests[-1].messages) and "s3cret" not in str(model.requests)
    assert sorted(check["repairs"]) == [
        "Python package freezegun",
        "folder logs",
        "folder uploads",
        "system package bc",
        "writable folder /var/tmp/shop",
    ]
    assert (check["ok"], check["failing"]) == (True, ["test_calc.py::test_add"])
    assert (product.project / ".expert-council.yaml").read_text() == (
        "# mine\nlint: false\npackages:\n- bc\nwritable:\n- /var/tmp/shop\n"
        "python_packages:\n- freezegun\nprepare:\n- mkdir -p logs\n- mkdir -p uploads\n"
    )
    assert (product.project / ".env").read_text() == files[".env"]


@pytest.mark.anyio
@pytest.mark.docker
async def test_a_program_that_only_the_tests_miss_costs_no_second_install(tmp_path):
    name, archive = sdist("sums", "echo '6 * 7' | bc")
    patch = {
        "requirements.txt": "--find-links kept\nsums",
        "test_new.py": "import sums\n\ndef test_new():\n    assert sums.SAW == '42'\n",
    }
    test = "import subprocess\n\ndef test_it():\n    subprocess.run(['bc', '-v'])\n"
    files = {"test_it.py": test, f"kept/{name}": archive, "requirements.txt": "--find-links kept"}
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        before = await judge.environment()
        check = await judge.preflight()
        after = await judge.environment()
        with_a_build = await judge.judge(patch)

    assert with_a_build.verdict == "no-regression"
    assert (check.repairs, check.failing) == (("system package bc",), ())
    assert after.spec.volumes == before.spec.volumes != ()


@pytest.mark.anyio
@pytest.mark.docker
async def test_the_path_that_the_projects_own_container_uses_leads_to_the_files_under_test(
    tmp_path,
):
    files = {
        "requirements.txt": "",
        "data/rate.txt": "7",
        "test_it.py": "def test_it():\n"
        "    assert open('/usr/src/app/data/rate.txt').read() == '7'\n",
    }
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        check = await judge.preflight()
        changed = await judge.judge({"data/rate.txt": "8"})

    assert (check.ok, check.repairs) == (True, ("links to the project in /usr/src/app",))
    assert check.inferred["writable"] == ["/usr/src/app"]
    assert changed.broken == ("test_it.py::test_it",)


@pytest.mark.anyio
@pytest.mark.docker
async def test_the_server_that_ci_starts_runs_the_files_under_test(tmp_path):
    job = "{steps: [{run: 'python -m http.server 8123 &'}, {run: pytest}]}"
    files = {
        "requirements.txt": "requests\n",
        ".github/workflows/test.yml": f"on: push\njobs: {{test: {job}}}\n",
        "page.html": "Shop",
        "test_it.py": "import requests\n\ndef test_it():\n"
        "    assert requests.get('http://localhost:8123/page.html').text == 'Shop'\n",
    }
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        check = await judge.preflight()
        changed = await judge.judge({"page.html": "Closed"})

    assert (check.ok, check.failing) == (True, ())
    assert changed.broken == ("test_it.py::test_it",)


MIGRATE = """\
from alembic import context
from sqlalchemy import create_engine

with create_engine("sqlite:///shop.db").begin() as connection:
    context.configure(connection)
    context.run_migrations()
"""
FIRST_MIGRATION = """\
from alembic import op

revision, down_revision = "1", None

def upgrade():
    op.execute("create table orders (id integer)")
"""


@pytest.mark.anyio
@pytest.mark.docker
async def test_missing_tables_are_made_by_the_projects_migrations(tmp_path):
    files = {
        "requirements.txt": "alembic\n",
        "alembic.ini": "[alembic]\nscript_location = migrations\n",
        "migrations/env.py": MIGRATE,
        "migrations/versions/first.py": FIRST_MIGRATION,
        "test_it.py": "import sqlite3\n\ndef test_it():\n"
        "    sqlite3.connect('shop.db').execute('select * from orders')\n",
    }
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        check = await judge.preflight()

    assert (check.ok, check.failing) == (True, ())
    assert check.inferred == {"prepare": ["python -m alembic upgrade head"]}


READS_PORT = "import os\nport = os.getenv('PORT')\nPORT = int(port)\n"
NEEDS_PORT = "import os\nPORT = int(os.environ['PORT'])"
READS_DEBUG = "import os\nDEBUG = os.getenv('SHOP_DEBUG')\nPORT = 80 // bool(DEBUG)\n"
READS_DOTENV = "import os\nPORT = int(open('.env').read()[5:]) if os.path.exists('.env') else 80\n"
READS_DJANGOS = "import os\nPORT = 80 * os.environ['DJANGO_SETTINGS_MODULE'].endswith('test')\n"
CI = "on: push\njobs: {test: {steps: [{run: pytest}]}}"


@pytest.mark.anyio
@pytest.mark.docker
@pytest.mark.parametrize(
    ("files", "repair"),
    [
        (
            {"settings.example.py": "PORT = 80", ".gitignore": "settings.py"},
            "step [ -e ./settings.py ] || cp ./settings.example.py ./settings.py",
        ),
        (
            {"settings.py": READS_PORT, ".envrc.example": "export PORT=80"},
            "variables from .envrc.example",
        ),
        ({"settings.py": NEEDS_PORT + " * 80"}, "variable PORT"),
        (
            {"settings.py": NEEDS_PORT, "dev.env.sample": "PORT=80"},
            "variables from dev.env.sample",
        ),
        ({"settings.py": READS_DEBUG}, "variable SHOP_DEBUG"),
        (
            {
                "settings.py": READS_PORT,
                "compose.yaml": "services: {web: {build: ., environment: [PORT=80]}}",
            },
            "variables of the compose file",
        ),
        (
            {
                "settings.py": READS_DJANGOS,
                "shop/settings/test.py": "",
                "Dockerfile": "ENV DJANGO_SETTINGS_MODULE=shop.settings.production",
            },
            "variable DJANGO_SETTINGS_MODULE",
        ),
        ({"server/settings.py": "PORT = 80", "server/manage.py": "# django"}, "import path server"),
        (
            {
                "settings.py": READS_DOTENV,
                ".env.example": "PORT=yours",
                ".github/workflows/a.yml": CI,
            },
            "no example in place of .env",
        ),
    ],
)
async def test_example_settings_are_tried_when_no_test_runs(tmp_path, files, repair):
    test = "from settings import PORT\n\ndef test_it():\n    assert PORT == 80\n"
    async with open_gate(make_repository(tmp_path / "p", {**files, "test_it.py": test})) as judge:
        check = await judge.preflight()
        other = await judge.judge({"README.md": "Shop"})

    assert (check.ok, check.failing, check.repairs) == (True, (), (repair,))
    assert other.verdict == "no-regression"
    assert repair.split()[-1] in "".join(f.read_text() for f in tmp_path.rglob("repairs/*.json"))


@pytest.mark.anyio
@pytest.mark.docker
async def test_a_guess_that_does_not_help_is_not_kept(tmp_path):
    files = {".env.example": "PORT=80", "test_it.py": "1 / 0\n\ndef test_it(): pass\n"}
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        check = await judge.preflight()

    assert (check.ok, check.repairs) == (False, ("variables from .env",))
    assert [file.read_text() for file in tmp_path.rglob("repairs/*.json")] == ["[]"]


@pytest.mark.anyio
@pytest.mark.docker
async def test_a_made_up_secret_that_the_project_refuses_is_named_first(tmp_path):
    job = "jobs: {test: {env: {REGION: '${{ vars.REGION }}'}, steps: [{run: pytest}]}}"
    test = 'import os\n{"eu": 1}.pop(os.environ["REGION"])\n\ndef test_it(): pass\n'
    files = {".github/workflows/ci.yml": job, "test_it.py": test}
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        check = await judge.preflight()

    assert not check.ok and 'env: {"REGION": ' in check.problems[0].remedy


@pytest.mark.anyio
@pytest.mark.docker
async def test_a_guessed_value_is_named_each_time_with_a_remedy(tmp_path):
    test = 'import os\nos.environ["API_TITLE"]\n\ndef test_it(): pass\n'
    root = make_repository(tmp_path / "p", {"test_it.py": test})
    for _ in range(2):
        async with open_gate(root) as judge:
            check = await judge.preflight()
        (problem,) = check.problems
        assert check.ok and 'API_TITLE is not set, so the tests got "1"' in problem.cause
        assert 'env: {"API_TITLE": ' in problem.remedy


@pytest.mark.anyio
@pytest.mark.docker
async def test_a_file_that_does_not_load_counts_for_each_of_its_tests(tmp_path):
    tests = "".join(f"def test_{n}(): pass\n" for n in range(3))
    files = {"server/settings.py": "", "server/manage.py": "# django"}
    files |= {"test_a.py": f"import settings\n{tests}", "test_b.py": tests}
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        check = await judge.preflight()

    assert (check.failing, check.repairs) == ((), ("import path server",))


@pytest.mark.anyio
@pytest.mark.docker
async def test_an_example_that_was_tried_and_left_out_is_not_proposed_again(tmp_path):
    files = {".env.example": "PORT=80", ".github/workflows/a.yml": CI, "test_it.py": "1 / 0"}
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        check = await judge.preflight()

    assert check.repairs == ("no example in place of .env",)
    assert not any("cp ./.env.example" in problem.remedy for problem in check.problems)


@pytest.mark.anyio
@pytest.mark.docker
async def test_a_guess_is_kept_although_another_project_cannot_be_installed(tmp_path):
    files = {
        "api/requirements.txt": "",
        "api/.env.example": "PORT=80",
        "api/test_it.py": "import os\nport = dict(os.environ).get('PORT')\nint(port)\n"
        "def test_it(): assert True\n",
        "jobs/requirements.txt": "six>=999",
        "jobs/test_jobs.py": "import six",
        "jobs/server.conf.example": "",
    }
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        check = await judge.preflight()

    assert [part.ready for part in check.parts] == [True, False]
    assert "api/.env" in "".join(f.read_text() for f in tmp_path.rglob("repairs/*.json"))
    assert not any("example settings" in problem.cause for problem in check.problems)


@pytest.mark.anyio
@pytest.mark.docker
async def test_a_step_that_was_added_and_fails_is_not_proposed(tmp_path):
    query = "sqlite3.connect(':memory:').execute('SELECT * FROM items')"
    files = {
        "requirements.txt": "alembic\n",
        "alembic.ini": "[alembic]\nscript_location = migrations\n",
        "migrations/env.py": f"import sqlite3\n{query}\n",
        "migrations/versions/__init__.py": "",
        "test_it.py": f"import sqlite3\ndef test_it():\n    {query}\n",
    }
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        check = await judge.preflight()

    assert check.repairs == ("step python -m alembic upgrade head",)
    assert check.problems[0].cause.startswith("The step `python -m alembic upgrade head` fails")
    assert not any("prepare: [" in problem.remedy for problem in check.problems)


@pytest.mark.anyio
@pytest.mark.docker
async def test_a_project_is_not_ready_when_most_tests_miss_tables(tmp_path):
    test = "def test_{0}():\n    sqlite3.connect(':memory:').execute('SELECT * FROM {0}')\n".format
    files = {"test_it.py": f"import sqlite3\ndef test_it(): pass\n{test('items')}{test('orders')}"}
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        check = await judge.preflight()

    assert not check.ok
    assert [(p.cause, p.count) for p in check.problems] == [("The database lacks a table.", 2)]
