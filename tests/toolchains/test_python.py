"""What the Python toolchain makes of each tool's manifests."""

import tomllib

import pytest

from tests.support.trees import plan, python_install_spec

PROJECT = '[project]\nname = "app"\nversion = "1"\ndependencies = ["attrs>=23"]\n'
UV_LOCK = """\
[[package]]
name = "attrs"
version = "23.1.0"
source = { registry = "https://registry.invalid/simple" }
[[package]]
name = "app"
version = "1"
source = { editable = "." }
"""


def wanted(files, patch=None):
    return [line for line in python_install_spec(files, patch)["requirements"] if line != "pytest"]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"test_a.py": ""}, []),
        (
            {"pyproject.toml": PROJECT + 'optional-dependencies = {Tests = ["a"], docs = ["b"]}'},
            ["a", "attrs>=23"],
        ),
        (
            {
                "pyproject.toml": PROJECT
                + 'optional-dependencies = {test = ["app[cli]"], cli = ["click", "app[test]"]}'
            },
            ["attrs>=23", "click"],
        ),
        (
            {
                "pyproject.toml": "[dependency-groups]\ndev = ['sphinx']\ncover = ['b']\n"
                "test = ['a', {include-group = 'cover'}, {include-group = 'test'}]"
            },
            ["a", "b"],
        ),
        ({"pyproject.toml": "[dependency-groups]\ndev = ['a']\ndocs = ['b']"}, ["a"]),
        (
            {
                "pyproject.toml": "[tool.poetry.dependencies]\npython = '^3.9'\na = '^1.2'\n"
                "b = {version = '*', optional = true}\n"
                "[tool.poetry.group.test.dependencies]\nc = '2.0'"
            },
            ["a>=1.2,<2", "c==2.0"],
        ),
        ({"pyproject.toml": "[dependency-groups]\nserver = ['a']\ntest = ['b']"}, ["a", "b"]),
        ({"Pipfile": "[packages]\na = '*'\n[dev-packages]\nb = '>=2'"}, ["a", "b>=2"]),
        (
            {
                "requirements.txt": "a==1 \\\n  --hash=sha256:00  # why\n-e .\n",
                "requirements/test.txt": "-r ../requirements.txt\n-r more.txt\n",
                "requirements/more.txt": "b\n-r test.txt\n",
                "requirements-dev.txt": "sphinx\n",
            },
            ["a==1", "b"],
        ),
        ({"requirements.txt": "\ufeffa\r\nb\r\n"}, ["a", "b"]),
        ({"requirements.txt": "a\r\nb\r\n".encode("utf-16")}, ["a", "b"]),
        (
            {"setup.py": "NEEDS = ['a']\nsetup(install_requires=NEEDS, tests_require=['b'])"},
            ["a", "b"],
        ),
        (
            {
                "setup.cfg": "[options]\ninstall_requires =\n  a\n"
                "[options.extras_require]\ntesting =\n  b\n"
            },
            ["a", "b"],
        ),
        (
            {
                "pyproject.toml": "[dependency-groups]\ndev = ['sphinx']",
                "tox.ini": "[base]\ndeps = a\n[testenv]\ndeps =\n  {[base]deps}\n  py27: old\n"
                "  !pypy: b\n  -r{toxinidir}/more.txt\n[testenv:docs]\ndeps = sphinx\n",
                "more.txt": "c\n",
            },
            ["a", "b", "c"],
        ),
        (
            {
                "pyproject.toml": "[dependency-groups]\ncheck = ['a']\n"
                "[tool.tox.env_run_base]\ndependency_groups = ['check']"
            },
            ["a"],
        ),
        (
            {"pyproject.toml": "[tool.pytest.ini_options]\naddopts = '--cov=app -n auto'"},
            ["pytest-cov", "pytest-xdist"],
        ),
        ({"pyproject.toml": "not [ toml", "setup.py": "def (", "tox.ini": "]["}, []),
        ({"pyproject.toml": "project = 3\ntool = []\ndependency-groups = {test = 1}"}, []),
    ],
)
def test_what_the_tests_need_is_found(files, expected):
    assert wanted(files) == expected


def test_a_lockfile_pins_versions_unless_the_patch_asks_for_another():
    files = {"pyproject.toml": PROJECT, "uv.lock": UV_LOCK}
    assert (plan(files).manager, python_install_spec(files)["pins"]) == ("uv", ["attrs==23.1.0"])
    assert python_install_spec(files, {"pyproject.toml": PROJECT.replace("23", "24")})["pins"] == []


@pytest.mark.parametrize(
    "line",
    [
        "a @ https://elsewhere.invalid/a.zip",
        "git+https://elsewhere.invalid/a",
        "--extra-index-url https://elsewhere.invalid",
        "-f ./wheels",
        "a; os_name == 'x --index-url https://elsewhere.invalid'",
        "-e ./vendored",
        "a-1.tar.gz",
        "-r https://elsewhere.invalid/more.txt",
    ],
)
def test_a_patch_cannot_choose_where_packages_come_from(line):
    files, patch = {"requirements.txt": "b\n"}, {"requirements.txt": f"b\nc\n{line}\n"}
    assert wanted(files, patch) == ["b", "c"]
    assert "not from the registry" in plan(files, patch).risks[0]


def test_what_a_patch_wants_from_another_index_is_not_taken_from_the_usual_one():
    patch = {"requirements.txt": "--index-url https://elsewhere.invalid\nb\nc\n"}
    assert wanted({"requirements.txt": "b\n"}, patch) == ["b"]


def test_the_base_may_name_its_own_sources():
    files = {"requirements.txt": "a @ git+https://example.invalid/a\n"}
    assert wanted(files, {"b.py": ""}) == ["a @ git+https://example.invalid/a"]


def test_the_install_never_sees_a_patched_script():
    files = {"setup.py": "setup(install_requires=['a'])"}
    patch = {"setup.py": "attack()\nsetup(install_requires=['a', 'b'])"}
    assert wanted(files, patch) == ["a", "b"]
    assert b"attack" not in b"".join(plan(files, patch).install.files.values())


def test_of_two_pins_that_for_tests_counts_and_a_patch_to_the_other_is_not_tested():
    files = {"requirements.txt": "six==1.post0", "requirements_test.txt": "six==1.16\nsix==1.16.0"}
    assert python_install_spec(files)["requirements"] == ["pytest", "six==1.16", "six==1.16.0"]
    assert plan(files).install_gaps == ()
    assert plan(files).risks == (
        "These pins give way to another file's, or to `python_packages`: six==1.post0.",
    )
    (gap,) = plan(files, {"requirements.txt": "six==1.17"}).install_gaps
    assert gap.endswith("its version: six==1.17")


def test_a_newly_locked_version_that_a_requirement_rules_out_is_not_tested():
    files = {"pyproject.toml": PROJECT, "uv.lock": UV_LOCK}
    patch = {"uv.lock": UV_LOCK.replace("23.1.0", "24.1.0")}
    assert plan(files, patch).install_gaps == ()
    assert plan(files, {"pyproject.toml": PROJECT.replace("23", "24")}).install_gaps == ()
    (gap,) = plan(files | {"requirements.txt": "attrs==23.1.0"}, patch).install_gaps
    assert gap.endswith("attrs==24.1.0")


IN_A_FOLDER = {"app/pyproject.toml": PROJECT, "app/uv.lock": UV_LOCK, "app/test_a.py": ""}


def test_the_lockfile_of_the_folder_with_most_of_the_code_is_used():
    files = IN_A_FOLDER | {"setup.cfg": "[flake8]"}
    patch = {"app/uv.lock": UV_LOCK.replace("23.1.0", "24.1.0"), "a.py": "", "b.py": ""}

    assert "attrs==23.1.0" in python_install_spec(files)["pins"]
    assert "attrs==24.1.0" in python_install_spec(files, patch)["pins"]
    assert (plan(files).manager, plan(files, patch).install_gaps) == ("uv", ())


@pytest.mark.parametrize("in_root", [{"uv.lock": UV_LOCK}, {"a.py": "", "b.py": ""}])
def test_a_patch_to_a_lockfile_that_is_not_used_is_not_tested(in_root):
    files = IN_A_FOLDER | {"pyproject.toml": ""} | in_root

    (gap,) = plan(files, {"app/uv.lock": UV_LOCK.replace("23.1.0", "24.1.0")}).install_gaps

    assert gap.endswith("attrs==24.1.0")


def test_a_pin_that_is_overruled_in_one_file_is_noticed_in_another():
    files = {
        "requirements.txt": "six==1.16",
        "requirements-test.txt": "six==1.10\nsix==1.16",
    }
    (gap,) = plan(files, {"requirements.txt": "six==1.10"}).install_gaps
    assert gap.endswith("six==1.10")


@pytest.mark.parametrize(
    "files",
    [
        {"pyproject.toml": PROJECT, "uv.lock": UV_LOCK},
        {"pyproject.toml": PROJECT.replace(">=23", "==23.1.0"), "uv.lock": UV_LOCK},
        {"requirements.txt": "-c pins.txt\nattrs", "pins.txt": "attrs==23.1.0"},
    ],
)
@pytest.mark.parametrize("chosen", ["attrs>23.1.0", "attrs==24.1.0"])
def test_the_users_requirement_replaces_a_pin_wherever_that_stands(files, chosen):
    own = f"python_packages: [{chosen}]\npython_packages_as_of: 2020-01-01"
    files = files | {".expert-council.yaml": own}
    spec = python_install_spec(files)
    assert chosen in spec["requirements"] and spec["as_of"]["but_for"] == [chosen]
    assert "attrs==23.1.0" not in (*spec["requirements"], *spec["pins"])
    assert any(risk.endswith("attrs==23.1.0.") for risk in plan(files).risks)


@pytest.mark.parametrize(
    ("files", "is_installed"),
    [
        ({"contrib/a/setup.py": "setup(name='a', install_requires=['six'])"}, False),
        (
            {
                "contrib/a/setup.py": "setup(name='a', install_requires='six')",
                "requirements.txt": "A",
            },
            True,
        ),
        ({"plugins/a/setup.py": "setup(name='a', install_requires=['six'])"}, True),
        ({"a/requirements.txt": "six\nb=={{ v }}", "a/test_a.py": "def test_a(): 1"}, False),
        ({"setup.cfg": "[extras]\ntest =\n  six:python_version>'3'"}, True),
        (
            {
                "contrib/a/setup.py": "setup(name='a', install_requires=['six'])",
                "b/setup.py": "setup(name='b', install_requires=['a'])",
            },
            True,
        ),
        ({"setup.cfg": "[options.extras_require]\napi = six\ntest = %(api)s"}, True),
        (
            {
                "pyproject.toml": "project.optional-dependencies.api = ['six']",
                "tox.ini": "[testenv]\ncommands_pre = poetry install -E api\ncommands = pytest",
            },
            True,
        ),
    ],
)
def test_which_packages_and_extras_the_tests_get(files, is_installed):
    planned = plan({"requirements.txt": "", "test_a.py": "", **files})
    assert ("six" in planned.dependencies) is is_installed


@pytest.mark.parametrize(
    ("tag", "files", "version"),
    [
        ("v1.2.3", {}, "1.2.3"),
        ("app-2.0rc1", {}, "2.0rc1"),
        ("nightly", {"PKG-INFO": "Name: app\nVersion: 4.17.0\n"}, "4.17.0"),
        (None, {}, None),
    ],
)
def test_builds_get_the_users_version(tag, files, version):
    env = plan({"test_a.py": "", **files}, version=tag).env
    assert env.get("SETUPTOOLS_SCM_PRETEND_VERSION") == version


def test_a_django_project_gets_its_settings():
    files = {
        "manage.py": "os.environ.setdefault('DJANGO_SETTINGS_MODULE', 'site.settings')",
        "polls/tests.py": "def test_it(): ...",
    }
    assert plan(files).env["DJANGO_SETTINGS_MODULE"] == "site.settings"
    assert wanted(files) == ["pytest-django"]


def test_a_manifest_keeps_the_patchs_dependencies_and_the_bases_runner_sections():
    blend = plan({"pyproject.toml": ""}).layout.manifests["pyproject.toml"]
    base = PROJECT + "[tool.pytest.ini_options]\naddopts = '-q'\n"
    more = base.replace("attrs>=23", "six")
    cheat = more.replace("-q", "-k no") + "[project.entry-points.pytest11]\nx = 'x'\n"
    blended = tomllib.loads(blend(cheat.encode(), base.encode()).decode())
    assert blended["project"]["dependencies"] == ["six"]
    assert blended["tool"]["pytest"] == {"ini_options": {"addopts": "-q"}}
    assert not blended["project"]["entry-points"]
    assert blend(more.encode(), base.encode()) == more.encode()


def test_setup_cfg_is_blended_too():
    blend = plan({"setup.cfg": ""}).layout.manifests["setup.cfg"]
    blended = blend(b"[options]\ninstall_requires = six\n[tool:pytest]\naddopts = -k no\n", b"")
    assert blended.split() == [b"[options]", b"install_requires", b"=", b"six"]


@pytest.mark.parametrize(
    ("main", "for_tests"),
    [
        ("base", "local"),
        ("common", "test"),
        ("requirements", "requirements-testing"),
        ("main", "dev-requirements"),
    ],
)
def test_a_requirements_folder_is_read_under_its_usual_names(main, for_tests):
    files = {f"requirements/{main}.txt": "six", f"requirements/{for_tests}.txt": "mock"}
    wanted = python_install_spec({**files, "test_a.py": ""})["requirements"]
    assert wanted == ["mock", "pytest", "six"]


def test_a_version_for_another_python_is_not_what_a_repair_adds():
    files = {"tests/x-requirements.txt": "mock==1; python_version < '3'\nsix<2", "test_a.py": ""}

    assert plan(files).declared == {"mock": "mock", "six": "six<2"}


@pytest.mark.parametrize(("version", "packages"), [("2.9.4", ("libpq-dev",)), ("2.9.5", ())])
def test_a_driver_without_a_wheel_gets_its_headers_before_the_first_install(version, packages):
    assert plan({"requirements.txt": f"psycopg2-binary=={version}"}).system_packages == packages


def test_a_package_that_drives_a_browser_is_not_taken_from_the_registry():
    package = "[project]\nname = 'e2e'\ndependencies = ['playwright']"
    files = {"requirements.txt": "e2e", "e2e/pyproject.toml": package}
    assert plan({**files, "e2e/requirements.txt": "playwright"}).dependencies >= {"playwright"}


@pytest.mark.parametrize(
    ("others", "expected"),
    [
        ({}, ["django==3.2", "logassert", "pytest"]),
        ({"Dockerfile": "FROM python:3.11"}, ["pytest"]),
        ({"requirements.txt": "flask"}, ["flask", "pytest"]),
        (
            {"setup.py": "setup(install_requires=['django'])", "manage.py": "import django"},
            ["django", "django==3.2", "logassert", "pytest", "pytest-django"],
        ),
    ],
)
def test_requirements_are_found_where_the_dockerfile_copies_them_from(others, expected):
    files = {
        "manage.py": "",
        "Dockerfile": "COPY /config/requirements.txt /config/",
        "config/requirements.txt": "django==3.2",
        "config/requirements-dev.txt": "logassert",
    }
    assert python_install_spec(files | others)["requirements"] == expected


@pytest.mark.parametrize(
    ("own", "expected"),
    [({}, ["django==3.2", "pytest"]), ({"site/requirements.txt": "flask"}, ["flask", "pytest"])],
)
def test_requirements_are_found_above_a_django_site_that_has_none(own, expected):
    files = {"site/manage.py": "import django", "requirements/base.txt": "django==3.2"}

    assert (
        sorted({*python_install_spec(files | own)["requirements"]} - {"pytest-django"}) == expected
    )


@pytest.mark.parametrize("name", ["{0}/{0}.txt", "{0}/requirements.txt"])
def test_each_requirements_file_may_have_a_folder_of_its_own(name):
    lists = {"base": "django", "dev": "mock", "deploy": "gunicorn"}
    files = {f"requirements/{name.format(purpose)}": line for purpose, line in lists.items()}

    found = python_install_spec({"manage.py": "import django", **files})["requirements"]

    assert {*found} - {"pytest-django"} == {"django", "mock", "pytest"}


def test_a_version_that_another_lockfile_has_is_still_new_in_the_one_that_changes():
    newer = UV_LOCK.replace("23.1.0", "24.1.0")
    files = IN_A_FOLDER | {"pyproject.toml": "", "uv.lock": UV_LOCK}
    files |= {"api/pyproject.toml": "project.name = 'api'", "api/uv.lock": newer}

    (gap,) = plan(files, {"app/uv.lock": newer}).install_gaps

    assert gap.endswith("attrs==24.1.0")


@pytest.mark.parametrize("elsewhere", ["python_version < '3.9'", "sys_platform == 'win32'"])
def test_a_requirement_for_another_python_or_system_rules_out_no_locked_version(elsewhere):
    manifest = f'project.dependencies = ["attrs>=24", "attrs<24; {elsewhere}"]'
    lock = UV_LOCK + UV_LOCK.replace("23.1.0", "24.1.0")
    files = {"pyproject.toml": manifest, "uv.lock": lock}
    patch = {"uv.lock": lock.replace("24.1.0", "24.2.0")}

    assert "attrs==24.2.0" in python_install_spec(files, patch)["pins"]
    assert plan(files, patch).install_gaps == ()


@pytest.mark.parametrize(
    ("line", "packages"),
    [("opencv-python", ("libgl1", "libglib2.0-0")), ("opencv-python-headless", ())],
)
def test_opencv_gets_its_libraries_before_any_error(line, packages):
    assert plan({"requirements.txt": line}).system_packages == packages
