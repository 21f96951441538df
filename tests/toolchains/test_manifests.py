"""How a manifest was saved makes no difference, and one that cannot be read is named."""

import pytest

from orchestrator.toolchains.manifests import read_ini
from tests.support.trees import plan, project_plan

MANIFESTS = {
    "pyproject.toml": "[project]\nname = 'app'\ndependencies = ['left']\n",
    "requirements.txt": "left\nright\n",
    "setup.cfg": "[options]\ninstall_requires =\n  left\n",
    "setup.py": "setup(\n  install_requires=['left'])\n",
    "tox.ini": "[testenv]\ndeps =\n  left\n",
    "Pipfile": "[packages]\nleft = '*'\n",
    "package.json": '{\n"dependencies": {"left": "1"}}\n',
    "Cargo.toml": "[dependencies]\nleft = '1'\n",
    "go.mod": "require left v1.0.0\n",
    "Gemfile": "gem 'left'\n",
    "composer.json": '{\n"require": {"left": "1"}}\n',
    "mix.exs": '[\n{:left, "1"}]\n',
    "a.csproj": '<PackageReference Include="left" />\n',
    "pom.xml": "<project>\n<dependency><artifactId>left</artifactId></dependency></project>\n",
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", MANIFESTS)
def test_a_byte_order_mark_and_crlf_change_nothing(name, encoding):
    clean = plan({name: MANIFESTS[name]})
    files = {name: MANIFESTS[name].replace("\n", "\r\n").encode(encoding)}
    saved = plan(files)
    assert "left" in saved.dependencies
    assert (saved.dependencies, saved.install.requirements) == (
        clean.dependencies,
        clean.install.requirements,
    )
    assert project_plan(files).risks == clean.risks


@pytest.mark.parametrize("name", MANIFESTS)
def test_a_manifest_that_is_not_text_is_named_once(name):
    good = {f"app/{name}": MANIFESTS[name]}
    bad = {f"app/{name}": MANIFESTS[name].encode() + b"# caf\xe9\n"}
    for planned in (project_plan(bad), project_plan(good, bad)):
        assert sum(risk.startswith(f"app/{name} is not UTF-8") for risk in planned.risks) == 1


@pytest.mark.parametrize("name", ["more/b.txt", ".python-version", "uv.lock", ".devcontainer.json"])
def test_a_file_that_a_manifest_brings_with_it_is_named_too(name):
    risks = project_plan({"requirements.txt": "-r more/b.txt", name: b"#\xe9"}).risks
    assert risks[-1].startswith(f"{name} is not UTF-8")


def test_source_files_may_have_any_encoding():
    assert project_plan({"setup.cfg": "", "app/test.py": b"# caf\xe9"}).risks == ()


def test_an_ini_file_with_a_very_long_line_is_read():
    name = f"Long{' ' * 1_000_000}name"
    found = read_ini(f"[pytest]\n{name} = a = b\naddopts : -q\n  -x\n")
    assert found == {"pytest": {name: "a = b", "addopts": "-q\n-x"}}
