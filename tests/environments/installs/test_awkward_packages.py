"""Dependencies that a plain install would fail on."""

import pytest

from tests.support.gates import open_gate
from tests.support.indexes import source_archive, wheel
from tests.support.projects import make_repository

pytestmark = [pytest.mark.anyio, pytest.mark.docker]

SETUP = """from setuptools import convert_path, setup
import os
assert "SETUPTOOLS_SCM_PRETEND_VERSION" not in os.environ
setup(name="old", version="1.0", py_modules=["old"], use_2to3=True)
"""


async def test_a_package_that_needs_an_older_setuptools_is_built_with_one(tmp_path):
    name, content = source_archive("old", {"setup.py": SETUP, "old.py": ""})
    files = {"requirements.txt": f"./wheels/{name}\n", f"wheels/{name}": content, "test_a.py": ""}
    files["PKG-INFO"] = "Version: 7.0"  # the project's own, which is not the package's
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        environment = await judge.environment(None)
    assert environment.report.status == "ready", environment.report.detail
    assert not environment.missing_packages


async def test_a_project_whose_name_no_package_could_have_is_installed(tmp_path):
    files = {"pyproject.toml": '[tool.poetry]\nname = "My App"\npackage-mode = false\n', "a.py": ""}
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        environment = await judge.environment(None)
    assert environment.report.status == "ready", environment.report.detail


async def test_a_plugin_of_the_project_needs_no_release_of_it(tmp_path):
    name, content = wheel("plugin", "", needs=["six>=900"])
    files = {
        "pyproject.toml": '[project]\nname = "six"\nversion = "900"\n',
        "requirements.txt": f"./wheels/{name}\n",
        f"wheels/{name}": content,
        "six.py": "",
    }
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        environment = await judge.environment(None)
    assert environment.report.status == "ready", environment.report.detail
    assert not environment.missing_packages


async def test_the_error_of_a_package_that_is_left_out_starts_with_its_cause(tmp_path):
    files = {"requirements.txt": "six\nattrs\nidna>=999\n", "test_a.py": ""}
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        environment = await judge.environment(None)
    (error,) = environment.missing_packages.values()
    assert "No solution" in error.strip().partition("\n")[0]


async def test_a_listed_version_holds_against_a_package_that_asks_for_another(tmp_path):
    wheels = [wheel("core", f"V = {v}", f"{v}.0") for v in (1, 2)]
    wheels += [wheel("plugin", "", needs=["core<2"]), wheel("other", "", needs=["plugin>1"])]
    wheels += [wheel("addon", "", needs=["core<2"])]
    listed = "--find-links wheels\ncore==2.0\nplugin==1.0\n"
    files = {f"wheels/{name}": content for name, content in wheels}
    files["test_a.py"] = "import core, plugin\ndef test_a(): assert core.V == 2\n"
    files["requirements.txt"] = listed
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        check = await judge.preflight()
        conflicting = await judge.judge({"requirements.txt": f"{listed}other==1.0\n"})
        unchecked = await judge.judge({"requirements.txt": f"{listed}addon==1.0\n"})

    assert (check.ok, check.failing) == (True, ())
    assert check.repairs == ("the project's own version of core",)
    assert any(risk.endswith("ask for other versions: core==2.0.") for risk in check.risks)
    assert (conflicting.verdict, unchecked.verdict) == ("failed", "needs-review")


async def test_a_release_whose_dependencies_only_old_installers_can_read_is_installed(tmp_path):
    wheels = [wheel("core", f"V = {v}", f"{v}.0") for v in (1, 2)]
    wheels += [wheel("zones", ""), wheel("queues", "", needs=["zones (>dev)", "core (<=1.0.*)"])]
    files = {f"wheels/{name}": content for name, content in wheels}
    files["requirements.txt"] = "--find-links wheels\nqueues==1.0\n"
    files["test_a.py"] = "import core, queues, zones\ndef test_a(): assert core.V == 1\n"
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        check = await judge.preflight()

    assert (check.ok, check.failing, check.problems) == (True, (), ())


BY_POETRY = (
    '[tool.poetry]\nname = "{}"\nversion = "1"\n'
    '[build-system]\nrequires = ["poetry-core"]\nbuild-backend = "poetry.core.masonry.api"\n'
)
BY_UV = (
    '[project]\nname = "{}"\nversion = "1"\n[tool.uv.build-backend]\nmodule-root = ""\n'
    '[build-system]\nrequires = ["uv_build"]\nbuild-backend = "uv_build"\n'
)


@pytest.mark.parametrize("manifest", [BY_POETRY.format, BY_UV.format], ids=["Poetry", "uv"])
async def test_an_application_is_not_built_unless_the_patch_lost_its_package(tmp_path, manifest):
    files = {"app/__init__.py": "", "test_a.py": "import app\ndef test_a(): assert app\n"}
    unbuilt, built = (files | {"pyproject.toml": manifest(name)} for name in ("shop", "app"))
    async with open_gate(make_repository(tmp_path / "unbuilt", unbuilt)) as judge:
        check = await judge.preflight()
    async with open_gate(make_repository(tmp_path / "built", built)) as judge:
        renamed = await judge.judge({"pyproject.toml": manifest("shop")})

    assert (check.ok, check.problems, check.risks) == (True, (), ())
    assert check.reason == "The tests run on the project's own code."
    assert renamed.verdict == "failed"


async def test_an_earlier_wheel_stands_in_for_a_release_that_cannot_be_built(tmp_path):
    made = [wheel("fast", "", "0.9"), source_archive("fast", {"setup.py": "raise SystemExit(1)"})]
    files = {f"wheels/{name}": content for name, content in made}
    files["requirements.txt"] = "--find-links wheels\nfast\nsix\nidna\n"
    files["test_a.py"] = "import fast\ndef test_a(): assert fast\n"
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        check = await judge.preflight()

    assert (check.ok, check.failing) == (True, ())
    assert check.problems[0].cause.startswith("fast could not be installed")
    assert check.reason.endswith("can be installed, a patch gets `needs-review` at best.")
    assert check.problems[0].remedy.endswith('python_packages: ["fast==0.9"]')

    files[".expert-council.yaml"] = 'python_packages: ["fast==0.9"]'
    async with open_gate(make_repository(tmp_path / "pasted", files)) as judge:
        check = await judge.preflight()

    assert (check.ok, check.problems) == (True, ())


async def test_a_builds_first_error_is_found_before_pages_of_warnings(tmp_path):
    setup = (
        "print('io.c:1:10: fatal error: ' + 'rare.h: No such file or directory', flush=True)\n"
        "raise SystemExit('warning: this is deprecated\\n' * 200)"
    )
    name, content = source_archive("noisy", {"setup.py": setup})
    files = {f"wheels/{name}": content, "test_a.py": "def test_a(): assert True\n"}
    files["requirements.txt"] = "--find-links wheels\nnoisy\nsix\nidna\n"
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        check = await judge.preflight()

    assert "without the header rare.h" in check.problems[0].cause
