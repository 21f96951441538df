import pytest

from orchestrator.domain.errors import ConfigError
from orchestrator.toolchains.detection import detect
from orchestrator.toolchains.folders import TreeFolder
from orchestrator.toolchains.shell import run_scripts
from tests.support.trees import MemoryTree, project_plan


def found(paths, names=(), subfolder=""):
    tree = TreeFolder(MemoryTree(dict.fromkeys(paths.split(), "")))
    return {each.root: each.members for each in detect(tree, names, subfolder)}


@pytest.mark.parametrize(
    ("paths", "projects"),
    [
        ("README.md", {}),
        ("calc.py", {"": ()}),
        ("pyproject.toml libs/a/pyproject.toml", {"": ("libs/a",)}),
        ("a/setup.py b/requirements.txt tool.py", {"a": (), "b": ()}),
        ("a/setup.py tests/test_a.py", {"": ("a",)}),
        ("calc.py tests/test_a.py tests/requirements.txt", {"": ()}),
        (
            "setup.py docs/requirements.txt examples/x/setup.py tests/data/setup.py",
            {"": ()},
        ),
    ],
)
def test_projects_are_found_at_their_topmost_manifest(paths, projects):
    assert found(paths) == projects


def test_a_sample_is_a_project_when_the_task_is_set_in_it():
    assert found("examples/x/setup.py") == {}
    assert found("examples/x/setup.py", subfolder="examples/x") == {"examples/x": ()}


def test_a_named_toolchain_overrides_detection():
    assert found("README.md", ["Python"]) == {"": ()}
    assert found("setup.py", ["none"]) == {}
    with pytest.raises(ConfigError, match=r"no toolchain 'pyton'; choose from python"):
        found("setup.py", ["pyton"])


@pytest.mark.parametrize(
    ("scope", "folders"),
    [([""], ["p/a", "p/b"]), (["p/a/src"], ["p/a"]), (["p/a", "p/b/x.py"], ["p/b", "p/a"])],
)
def test_a_monorepo_is_installed_at_its_root_and_tested_where_the_task_is(scope, folders):
    paths = "pyproject.toml p/a/pyproject.toml p/a/test_x.py p/b/pyproject.toml p/b/test_x.py"
    drawn = project_plan(dict.fromkeys(paths.split(), ""), scope=scope)
    assert [part.root for part in drawn.parts] == [""]
    assert [job.folder for job in drawn.suites] == folders


@pytest.mark.parametrize(
    ("command", "scripts"),
    [
        ("./run.sh --all", {"run.sh", "check.py"}),
        ("sh -c 'true && bash run.sh'", {"run.sh", "check.py"}),
        ("FAST=1 ./run.sh", {"run.sh", "check.py"}),
        ("make test", {"Makefile"}),
        ("mypy calc.py", set()),
        ("echo 'unclosed", set()),
    ],
)
def test_the_scripts_that_a_command_starts_are_known(command, scripts):
    script = "python3 check.py\npython3 calc.py 2 3 | grep 5\n"
    files = {"run.sh": script, "check.py": "", "calc.py": "", "Makefile": ""}
    assert run_scripts(command, TreeFolder(MemoryTree(files))) == scripts


def test_a_package_manager_is_not_the_name_of_a_toolchain():
    with pytest.raises(ConfigError, match=r"no toolchain 'npm'; choose from python, node"):
        found("package.json", ["npm"])


@pytest.mark.parametrize(
    ("more", "roots"),
    [
        ({}, ["app", "lib"]),
        ({".gitmodules": '[submodule "lib"]\n\tpath = lib\n'}, ["app"]),
        ({".gitmodules": "path = lib\npath = app\n"}, ["app", "lib"]),
        ({".gitattributes": "lib/** linguist-vendored\n"}, ["app"]),
        ({".expert-council.yaml": "exclude: ./lib"}, ["app"]),
        ({".expert-council.yaml": "exclude: [lib, '!examples/']"}, ["app", "examples/one"]),
    ],
)
def test_only_the_projects_that_matter(more, roots):
    files = {f"{root}/pyproject.toml": "" for root in ("app", "lib", "examples/one", "src/deps/c")}

    assert [part.root for part in project_plan(files | more).parts] == roots


def test_a_library_that_is_copied_among_static_files_is_no_project():
    folders = ("static", "shop/static/moment", "shop/static/js/chart", "blog/static/editor")
    files = {f"{folder}/package.json": "{}" for folder in folders}
    files |= {"shop/static/icons/composer.json": "{}", "blog/static/editor/yarn.lock": ""}

    assert sorted(part.root for part in project_plan(files).parts) == [
        "blog/static/editor",
        "static",
    ]


def test_other_peoples_tests_are_not_run():
    files = {
        "pyproject.toml": "",
        ".gitmodules": "path = vectors",
        **dict.fromkeys(("vectors/test_a.py", "examples/a/test_a.py", "examples/b/test_b.py"), ""),
        "examples/b/requirements.txt": "",
    }

    (suite,) = project_plan(files).suites

    assert suite.command == "python -m pytest --ignore=examples/b --ignore=vectors"


def test_a_module_that_is_called_setup_makes_no_project():
    files = {
        "pyproject.toml": "",
        "app/core/setup.py": "import django\n\n\ndef setup():\n    django.setup()\n",
        "plugin/setup.py": "from setuptools import setup\n\nsetup()\n",
    }
    assert [each.members for each in detect(TreeFolder(MemoryTree(files)))] == [("plugin",)]
