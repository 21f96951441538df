"""What tox, Hatch, PDM, Poe and nox say about a project's tests, and Django's own runner."""

import json

import pytest

from tests.support.trees import plan, project_plan, python_install_spec

EXTRAS = '[project]\nname = "app"\nversion = "1"\noptional-dependencies.yaml = ["pyyaml"]\n'
MANAGE = "import django\nos.environ.setdefault('DJANGO_SETTINGS_MODULE', 'shop.settings')"
CASE = "class A(TestCase):\n    def test_it(self): ..."
TOX = """\
[tox]
envlist =
    lint
    py{38,311}-django{111,42,main}-{sqlite,mysql}
    py312-django{42,50}-sqlite
[shared]
deps = factory-boy
set_env = SHARED = yes
[testenv]
deps =
    {[shared]deps}  # why
    django111: Django<2
    django42: Django~=4.2
    django50: Django~=5.0
    djangomain: https://example.invalid/main.zip
    mysql: mysqlclient
    py3{8-11}-!mysql: tomli
    darwin: appnope
extras = yaml
setenv =
    {[shared]set_env}
    PYTHONPATH = {toxinidir}/lib:/etc
    DATA = {toxinidir}/data
    sqlite: URL = sqlite:///{env:DATA}/{envname}
    STOLEN = {env:HOST_SECRET:none}
    LISTED = {glob:/etc/*}
    file|/etc/environment
commands =
    pytest \\
    mysql: --mysql \\
    {posargs:tests}
[testenv:lint]
deps = ruff
commands = ruff check
"""


def wanted(files):
    return [line for line in python_install_spec(files)["requirements"] if line != "pytest"]


def chosen(planned):
    return {name: planned.env[name] for name in planned.chosen_env}


def test_the_plainest_tox_environment_for_our_python_is_read(monkeypatch):
    monkeypatch.setenv("HOST_SECRET", "of this machine")
    files = {"tox.ini": TOX, "pyproject.toml": EXTRAS}
    planned = plan(files)
    assert wanted(files) == ["Django~=4.2", "factory-boy", "pyyaml", "tomli"]
    assert chosen(planned) == {
        "SHARED": "yes",
        "DATA": "/workspace/data",
        "URL": "sqlite:////workspace/data/py311-django42-sqlite",
        "STOLEN": "none",
    }
    assert planned.suites[0].command == "python -m pytest tests"
    assert json.loads(planned.helpers["prepare.json"])[0]["import_paths"] == ["lib"]
    assert wanted({**files, ".python-version": "3.12"}) == ["Django~=5.0", "factory-boy", "pyyaml"]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (
            {
                "tox.ini": "[testenv:common]\ndeps = a\n[testenv:docs]\ndeps = b\n"
                "[testenv:py{311,312}-unit]\nbase = common\ncommands = pytest\n"
                "commands_pre = pip install -U -r more.txt c"
            },
            ["a", "c"],
        ),
        (
            {
                "tox.toml": "env_list = [{product = [{prefix = 'py3', start = 10, stop = 12},"
                " ['old1', 'old2']]}]\nenv.other.deps = ['a']\n"
                "[env_run_base]\ncommands = [['pytest', {replace = 'posargs', extend = true}]]\n"
                "deps = [{replace = 'ref', of = ['env', 'other', 'deps'], extend = true},"
                " {replace = 'if', condition = 'factor.old2', then = 'b', else = 'c'}]"
            },
            ["a", "b"],
        ),
        (
            {
                "pyproject.toml": EXTRAS + "[tool.hatch.envs]\ndefault.features = ['yaml']\n"
                "docs = {detached = true, dependencies = ['mkdocs']}\n"
                "default.dependencies = ['a']\ntest.extra-dependencies = ['b=={matrix:b}']\n"
                "test.matrix = [{python = ['3.11'], b = ['1.0', '2.0']}]\n"
                "test.overrides.matrix.b.extra-dependencies = [{value = 'c', if = ['2.0']},"
                " {value = 'd', if = ['1.0']}]\n"
                "test.overrides.platform.windows.dependencies = ['e']"
            },
            ["a", "b==2.0", "c", "pyyaml"],
        ),
        (
            {"pyproject.toml": EXTRAS, "hatch.toml": "envs.hatch-test.features = ['yaml']"},
            ["pytest-mock", "pyyaml"],
        ),
        (
            {
                "pyproject.toml": EXTRAS,
                "noxfile.py": "def tests(session):\n session.install('-e', '.[yaml]', 'a', X)\n"
                " session.install('-i', 'elsewhere', 'b')\n if OLD: session.install('c')",
            },
            ["a", "pyyaml"],
        ),
        (
            {
                "pyproject.toml": "[tool.poetry.group]\nfakes.dependencies.a = '*'\n"
                "docs.dependencies.b = '*'\nbig = {optional = true, dependencies.c = '*'}\n"
                "web = {optional = true, dependencies.d = '*'}\ntest.include-groups = ['web']",
                "poetry.lock": "",
            },
            ["a", "d"],
        ),
        (
            {
                "pyproject.toml": "[tool.pdm.dev-dependencies]\n"
                "test = ['-e file:///${PROJECT_ROOT}/examples/kit#egg=kit']",
                "examples/kit/pyproject.toml": "project = {name = 'kit', dependencies = ['a']}",
            },
            ["a"],
        ),
        (
            {
                "requirements.txt": "-e file:.#egg=shop\n-e file:./kit#egg=kit[more]",
                "setup.py": "setup(name='shop')",
                "kit/setup.py": "setup(name='kit', extras_require={'more': ['a']})",
            },
            ["a"],
        ),
        (
            {
                "pyproject.toml": "project.dependencies = ['kit']\n[tool.uv]\n"
                "sources.kit.workspace = true\nworkspace.members = ['examples/*']",
                "examples/kit/pyproject.toml": "project = {name = 'kit', dependencies = ['a']}",
            },
            ["a"],
        ),
        ({"pyproject.toml": "dependency-groups = {qa = ['pytest', 'a'], docs = ['b']}"}, ["a"]),
        (
            {"pyproject.toml": "dependency-groups = {test = ['a'], dev = ['pytest', 'b']}"},
            ["a", "b"],
        ),
        ({"requirements/production.in": "a", "tests/test-requirements.txt": "b"}, ["a", "b"]),
        (
            {
                "setup.py": "",
                "release/requirements.txt": "frozen==1",
                "release/test_install.py": "def test_it(): ...",
            },
            [],
        ),
    ],
)
def test_each_way_to_declare_test_dependencies_is_read(files, expected):
    assert wanted({"test_a.py": "", **files}) == expected


@pytest.mark.parametrize(
    "settings",
    [
        "[tool.hatch.envs.default]\nenv-vars.A = '{root}/x'\n"
        "scripts = {unit = 'pytest {args:t}', test = ['unit -q']}",
        "[tool.pdm.scripts]\n_.env.A = '${PDM_PROJECT_ROOT}/x'\n"
        "unit.cmd = ['pytest', 't']\ntest.composite = ['unit -q', 'test']",
        "[tool.poe.tasks.test]\nenv.A.default = '${POE_ROOT}/x'\nshell = 'pytest t -q && echo'",
    ],
)
def test_a_test_script_gives_its_variables_and_arguments(settings):
    planned = plan({"pyproject.toml": settings})
    assert chosen(planned) == {"A": "/workspace/x"}
    assert planned.suites[0].command == "python -m pytest t -q"


@pytest.mark.parametrize(
    "files",
    [
        {"tox.ini": "[tox]\nenvlist = py{1-999999999}," + "{a,b}" * 60 + "\n[testenv]\ndeps = a"},
        {"tox.ini": "[testenv]\ndeps =\n a\n " + "{a,b}" * 60 + ": b\n {x}\nx = " + "{x}" * 9},
        {"tox.toml": "env_run_base.deps = ['a', {replace = 'ref', of = ['env_run_base', 'deps']}]"},
        {"tox.toml": "env_list = [1, {product = [2]}]\nenv = 3\nenv_run_base.deps = 'a'"},
        {"hatch.toml": "envs.test = {template = 'test', dependencies = ['a'], matrix = [1]}"},
    ],
)
def test_circles_and_huge_expansions_end(files):
    assert wanted({"setup.py": "", **files}) == ["a"]


@pytest.mark.parametrize(
    ("more", "command", "settings"),
    [
        ({}, "manage.py test --noinput", "shop.settings"),
        ({"src/shop/settings/test.py": "A = 1"}, "manage.py test --noinput", "shop.settings.test"),
        ({"src/shop/test_settings.py": CASE}, "manage.py test --noinput", "shop.settings"),
        ({"runtests.py": "get_runner(settings)"}, "runtests.py", "shop.settings"),
        (
            {"run_tests.py": "setdefault('DJANGO_SETTINGS_MODULE', 'own'); DiscoverRunner()"},
            "run_tests.py",
            None,
        ),
        ({"scripts/run_tests.py": "get_runner(settings)"}, "manage.py test", "shop.settings"),
        (
            {"scripts/run_tests.py": "get_runner(settings)", "src/manage.py": None},
            "scripts/run_tests.py",
            None,
        ),
        (
            {"tox.ini": "[testenv]\ncommands = ./runtests.py --ds=shop.ci", "conftest.py": ""},
            "-m pytest",
            "shop.ci",
        ),
        ({"quicktest.py": "DiscoverRunner; nargs='+'"}, "manage.py test", "shop.settings"),
        ({"quicktest.py": "DiscoverRunner", "conftest.py": ""}, "-m pytest", "shop.settings"),
        ({"runtests.py": "def test(): get_runner()"}, "runtests.py", "shop.settings"),
        (
            {"src/manage.py": "import django", "src/shop/settings/test.py": "A = 1"},
            "manage.py test",
            "shop.settings.test",
        ),
        (
            {"src/manage.py": MANAGE.replace("shop.", "shop.tests.") + MANAGE}
            | {"src/shop/tests/settings.py": "A = 1"},
            "manage.py test",
            "shop.tests.settings",
        ),
        (
            {"src/shop/settings/__init__.py": "\n", "src/shop/settings/dev.py": "A = 1"},
            "manage.py test",
            "shop.settings.dev",
        ),
        (
            {"tox.ini": "[testenv]\ncommands = python src/manage.py test"}
            | {"src/cart/tests.py": CASE, "speed/test_load.py": CASE},
            "manage.py test",
            "shop.settings",
        ),
        ({"conftest.py": ""}, "-m pytest", "shop.settings"),
        ({"src/polls/test_b.py": "import pytest"}, "-m pytest", "shop.settings"),
        (
            {"tox.ini": "[testenv]\ncommands = coverage run -m django test --settings=ci"},
            "-m django test --settings=ci --noinput",
            "ci",
        ),
    ],
)
def test_djangos_own_runner_is_used_unless_the_project_uses_pytest(more, command, settings):
    files = {"requirements.txt": "", "src/manage.py": MANAGE, "src/polls/tests.py": CASE, **more}
    planned = plan({path: text for path, text in files.items() if text is not None})
    (suite,) = planned.suites
    assert suite.command.startswith(f"python {command}")
    assert suite.folder == ("src" if "manage.py" in command else "")
    assert planned.env.get("DJANGO_SETTINGS_MODULE") == settings


@pytest.mark.parametrize(
    ("commands", "arguments"),
    [
        (["pytest README.rst", "pytest --tb=short {posargs}"], ["README.rst", "--tb=short"]),
        (["pytest tests/unit", "pytest --slow ./tests/slow"], ["tests/unit", "--slow tests/slow"]),
        (["pytest -m slow", "pytest -m slow --cov", "pytest"], ["-m slow", ""]),
        (["pytest --version", "pytest tests/unit"], ["tests/unit"]),
        (["pytest README.rst", "python -m unittest"], ["README.rst", ""]),
        (["pytest tests/unit", "python -m testtools.run discover"], ["tests/unit", ""]),
        (["pytest tests", "python -m testtools.run discover"], ["tests"]),
        (["pytest -p shop"], ["-p shop"]),
        (["pytest || pytest --last-failed --lfnf none", "pytest --lf --sw"], [""]),
        (["pytest tests", "python generate.py", "pytest -q build/made"], ["tests"]),
        (
            ["pytest tests", "pytest --ds shop.ci", "pytest {envtmpdir}/x"],
            ["tests", "--ds shop.ci"],
        ),
        (["pytest", "pytest -m slow -o cache_dir=a/b"], ["", "-m slow -o cache_dir=a/b"]),
        (["pytest", "pytest ../shared/tests"], ["", "../shared/tests"]),
        (["pytest tests/unit", "! pytest tests/slow"], ["tests/unit"]),
        (["pytest -x", "uwsgi --pyrun {envbindir}/pytest --master"], ["-x"]),
        (["uv run --with pytest --frozen pytest -x"], ["-x"]),
        (["coverage run --branch -m pytest -x"], ["-x"]),
    ],
)
def test_each_pytest_command_of_a_task_is_a_suite(commands, arguments):
    files = dict.fromkeys(("README.rst", "tests/unit/test_a.py", "tests/slow/test_b.py"), CASE)
    files["tox.ini"] = "[testenv]\ncommands =\n" + "".join(f"  {line}\n" for line in commands)

    suites = plan({**files, "shop/__init__.py": ""}).suites

    assert [s.command.removeprefix("python -m pytest").strip() for s in suites] == arguments


def test_each_command_of_djangos_runner_is_a_suite():
    tox = "[testenv]\ncommands =\n  manage.py test cart --settings shop.ci\n  manage.py test tax"
    files = {"tox.ini": tox, "manage.py": MANAGE, "cart/tests.py": CASE, "tax/tests.py": CASE}

    assert [suite.command for suite in plan(files).suites] == [
        "python manage.py test cart --settings shop.ci --noinput",
        "python manage.py test tax --noinput",
    ]


NOXFILE_WITH_VARIABLES = """
def usual():
    return {"API_URL": "https://test.example.com", "MODE": "a", "PYTHONOPTIMIZE": "1", **more}

def deploy(session):
    session.env["DATABASE_URL"] = "postgres://db/live"

def test(session):
    session.env["LEVEL"] = "3"
    session.run("pytest", env={"MODE": "b", "TOKEN": token(), "API_URL": address, "name": "x"})
"""


def test_a_noxfiles_variables_are_kept_for_tests_that_miss_them():
    needs = project_plan({"requirements.txt": "", "noxfile.py": NOXFILE_WITH_VARIABLES}).needs

    assert needs.spare_values == {"API_URL": "https://test.example.com", "LEVEL": "3"}
    assert needs.env == {}
