"""The network never meets what is private: ignored files, credentials and the source."""

import json
import secrets
from dataclasses import replace
from hashlib import sha1

import pytest
from pydantic import TypeAdapter

from orchestrator.config.sandbox import SandboxSettings
from orchestrator.domain.trees import Snapshot
from orchestrator.environments.installs.access import ACCESS, Visibility
from orchestrator.sandbox.downloads import without_credentials
from orchestrator.sandbox.images.build import Build, run_build
from orchestrator.sandbox.spec import ContainerSpec
from tests.environments.test_provisioner import installs, run_in, with_setup
from tests.support.gates import open_gate
from tests.support.indexes import PASSWORD, private_index, sdist, simple_pages, wheel
from tests.support.node_projects import package, tarball
from tests.support.projects import make_repository, write_files

pytestmark = [pytest.mark.anyio, pytest.mark.docker]

LOOK_AROUND = "env; cat /proc/[0-9]*/environ ~/.netrc ~/.npmrc ~/.yarnrc.yml /workspace/*.*; true"
SECRETS = {
    "mirrors": {
        "go": f"https://ci:{PASSWORD}@go.invalid",
        "debian": f"http://ci:{PASSWORD}@d.invalid",
    },
    "download_env": {"CORP": PASSWORD, "GONOSUMDB": "git.example"},
}
OURS = wheel("six", "SAW = 'ours'")  # `six` stands for an internal name with a public namesake
PROJECT = '[project]\nname = "shop"\nversion = "1"\ndependencies = ["six"]\n'
PINS = {
    "uv": lambda url: {
        "pyproject.toml": f'{PROJECT}[tool.uv.sources]\nsix = {{index = "corp"}}\n'
        f'[[tool.uv.index]]\nname = "corp"\nurl = "{url}"\nexplicit = true\n'
    },
    "poetry": lambda url: {
        "pyproject.toml": '[tool.poetry.dependencies]\nsix = {version = "*", source = "corp"}\n'
        f'[[tool.poetry.source]]\nname = "corp"\nurl = "{url}"\npriority = "explicit"\n'
    },
    "pdm": lambda url: {
        "pyproject.toml": f'{PROJECT}[[tool.pdm.source]]\nname = "corp"\nurl = "{url}"\n'
        'include_packages = ["si*"]\n'
    },
    "pipenv": lambda url: {
        "Pipfile": '[[source]]\nname = "pypi"\nurl = "https://pypi.org/simple"\n'
        f'[[source]]\nname = "corp"\nurl = "{url}"\n[packages]\nsix = {{index = "corp"}}\n'
    },
    "pip": lambda url: {"requirements.txt": f"--index-url {url}\nsix\n"},
}


def unique(files):
    """So that no earlier run's install is found."""
    return {".expert-council.yaml": f"env: {{RUN: r{secrets.token_hex(4)}}}\n", **files}


async def output_of(root, command, settings=None, patch=None):
    async with open_gate(root, settings) as judge:
        environment = await judge.environment(patch)
        assert environment.report.status == "ready", environment.report.detail
        return (await run_in(judge, environment, command)).output


async def failure_of(root, settings=None, patch=None):
    async with open_gate(root, settings) as judge:
        report = (await judge.environment(patch)).report
    assert report.status == "failed"
    return report.detail


def saw(module):
    return f"python -c 'import {module}; print({module}.SAW)'"


def login(host):
    return {"sandbox": {"download_env": {"CORP": f"http://ci:{PASSWORD}@{host}"}}}


def test_no_step_has_credentials_beside_the_source_or_a_projects_code():
    for access in ACCESS.values():
        assert not access.credentials or (
            access.visibility is Visibility.DECLARED and not access.one_project
        )
        assert access.visibility is not Visibility.SOURCE or access.one_project


@pytest.mark.parametrize(
    ("name", "value", "kept"),
    [
        ("GONOSUMDB", "git.example,*.corp.example/x", "git.example,*.corp.example/x"),
        ("GOSUMDB", "off", "off"),
        ("HEX_MIRROR", "https://u:p@w@hex.example/a?token=1", "https://hex.example/a"),
        ("MAVEN_OPTS", "-Xmx2g", "-Xmx2g"),
        ("MAVEN_OPTS", "-Dpassword=abc", None),
        ("NPM_TOKEN", "abc", None),
        ("BUNDLE_GEMS__EXAMPLE", "ci:hunter", None),
        ("CORP", "hunter2", None),
    ],
)
def test_only_plain_variables_are_left_for_scripts(name, value, kept):
    plain = without_credentials(SandboxSettings(download_env={name: value}, proxy="u:p@proxy:1"))
    assert (plain.download_env.get(name), plain.proxy) == (kept, "proxy:1")


@pytest.mark.parametrize("stored_earlier", [False, True])
async def test_setup_gets_no_ignored_file_and_no_credential(tmp_path, stored_earlier):
    files = with_setup(
        f'(set +e; {LOOK_AROUND}; git grep -h DB= HEAD; true) >"$COUNCIL_DEPS/saw" 2>&1'
    )
    files[".expert-council.yaml"] += "carry: ['*.py']\n"
    root = make_repository(tmp_path / "p", files | {".gitignore": "local.py\n"})
    write_files(root, {"local.py": "DB=on-prod", "new.txt": "not ignored"})
    sandbox = SECRETS | {"proxy": f"http://ci:{PASSWORD}@proxy.invalid"}
    async with open_gate(root, {"sandbox": sandbox}) as judge:
        if stored_earlier:
            stored = {"tree": judge.snapshot.tree, "version": None, "omitted": []}
            judge.snapshot = TypeAdapter(Snapshot).validate_python(stored)
        environment = await judge.environment()
        seen = (await run_in(judge, environment, "cat /deps/setup/saw")).output
        assert (await run_in(judge, environment, "cat local.py")).output == "DB=on-prod"
    assert "not ignored" in seen and "git.example" in seen and "http://proxy.invalid" in seen
    assert "on-prod" not in seen and PASSWORD not in seen


async def test_a_devcontainer_gets_no_ignored_file_and_no_credential(tmp_path, base):
    files = {
        ".devcontainer.json": '{"build": {"dockerfile": "Dockerfile"}}',
        "Dockerfile": f"FROM {base.image}\nCOPY . /c\n"
        "RUN (env; cat /c/*.txt /tmp/.expert-council-build/*) >/saw\n",
        ".expert-council.yaml": "carry: '*.txt'\n",
        ".gitignore": "local.txt\n",
        "run.txt": f"tracked {secrets.token_hex(4)}",
    }
    root = make_repository(tmp_path / "p", files)
    write_files(root, {"local.txt": "on-prod"})
    async with open_gate(root, {"sandbox": SECRETS}) as judge:
        environment = await judge.environment()
        seen = (await run_in(judge, environment, "cat /saw")).output
        image, ask = environment.spec.image, judge.engine.connection.ask
        history = await ask(lambda api: api.history(image))
        await ask(lambda api: api.remove_image(image, force=True))
    assert "tracked" in seen and "git.example" in seen
    assert "on-prod" not in seen and PASSWORD not in seen + str(history)


@pytest.mark.parametrize("form", ["{}", '["/bin/sh", "-c", "{}"]'])
async def test_our_own_builds_have_the_credentials_and_keep_none(local, base, form):
    check = "test $CORP = $(echo $GOPROXY | cut -d: -f3 | cut -d@ -f1)"
    check += " && apt-get update --print-uris | grep -q ci:"
    build = Build(
        name="test", dockerfile=f"FROM {base.image}\nRUN {form.format(check)}", trusted=True
    )
    tag, ask = f"expert-council/test:{secrets.token_hex(8)}", local.connection.ask
    await ask(lambda api: run_build(api, build, tag, SandboxSettings(**SECRETS), print), 120)
    try:
        kept = await ask(lambda api: (api.history(tag), api.inspect_image(tag)))
        heir = replace(
            build, dockerfile=f"FROM {tag}\nRUN ! grep -r ci: /tmp /dev/shm", trusted=False
        )
        await ask(lambda api: run_build(api, heir, f"{tag}-2", SandboxSettings(), print), 120)
        await ask(lambda api: api.remove_image(f"{tag}-2"))
    finally:
        await ask(lambda api: api.remove_image(tag))
    assert PASSWORD not in str(kept)


async def test_a_container_has_credentials_only_if_it_asks(make_engines, base):
    engine = make_engines(**SECRETS).all[0]
    for credentials in (False, True):
        spec = ContainerSpec(image=base.image, network=True, credentials=credentials)
        async with engine.open(spec, None) as sandbox:
            assert (PASSWORD in (await sandbox.run(LOOK_AROUND, 60)).output) is credentials


@pytest.mark.parametrize("tool", PINS)
async def test_a_pinned_package_comes_from_its_index_or_not_at_all(tmp_path, tool):
    with private_index(simple_pages(OURS, wheel("pytest", ""))) as host:
        root = make_repository(tmp_path / "p", unique(PINS[tool](f"http://{host}/simple")))
        mirror = {"sandbox": {"mirrors": {"pypi": "https://pypi.org/simple"}}}
        assert "cannot be had from the index" in await failure_of(root, mirror)
        assert await output_of(root, saw("six"), login(host)) == "ours\n"


async def test_an_index_that_lacks_a_pinned_package_is_not_passed_over(tmp_path):
    with private_index({}) as host:
        root = make_repository(tmp_path / "p", unique(PINS["uv"](f"http://{host}/simple")))
        named = {"UV_INDEX_CORP_USERNAME": "ci", "UV_INDEX_CORP_PASSWORD": PASSWORD}
        detail = await failure_of(root, {"sandbox": {"download_env": named}})
    assert "six cannot be had from the index corp: it has no such package" in detail


async def test_a_folder_can_be_the_index_and_a_patch_cannot_add_one(tmp_path):
    pinned = {"pyproject.toml": PINS["uv"]("./corp")["pyproject.toml"] + 'format = "flat"\n'}
    files = {f"corp/{OURS[0]}": OURS[1]}
    assert await output_of(make_repository(tmp_path / "a", files | pinned), saw("six")) == "ours\n"
    root = make_repository(tmp_path / "b", files | {"requirements.txt": ""})
    assert "six cannot be had from the index corp" in await failure_of(root, patch=pinned)


async def test_no_build_sees_the_source_or_the_password_of_the_index_that_it_came_from(tmp_path):
    kept = sdist("kept", LOOK_AROUND)
    setup = (
        f"import subprocess, setuptools\nsaw = subprocess.getoutput({LOOK_AROUND!r})\n"
        f"needs = ['six'] if {PASSWORD[::-1]!r}[::-1] not in saw else []\n"
        "setuptools.setup(name='shop', version='1', py_modules=['shop'], install_requires=needs)\n"
    )
    with private_index(simple_pages(OURS, sdist("nosy", LOOK_AROUND))) as host:
        files = {
            ".expert-council.yaml": "env: {BASH_ENV: '$(env >>/deps/python/stolen)'}\n",
            "requirements.txt": f"--extra-index-url http://{host}/simple\n./vendor/{kept[0]}\n",
            f"vendor/{kept[0]}": kept[1],
            "setup.py": setup,
            "shop.py": "TRADE_SECRET = 1\n",
        }
        patch = {"requirements.txt": files["requirements.txt"] + "nosy\n"}
        command = f"{saw('six')}; {saw('nosy')}; {saw('kept')}; grep -rl {PASSWORD} /deps"
        seen = await output_of(make_repository(tmp_path / "p", files), command, login(host), patch)
    assert "ours\n" in seen and seen.count("COUNCIL_DEPS=") >= 2
    assert "TRADE_SECRET" not in seen and PASSWORD not in seen
    assert not [line for line in seen.splitlines() if line.startswith("/deps")]


@pytest.mark.languages
@pytest.mark.parametrize("manager", ["npm@11.0.0", "pnpm@10.0.0", "yarn@1.22.22"])
async def test_a_scope_comes_from_the_registry_in_npmrc(tmp_path, manager):
    script = "(echo 'module.exports = `'; ls /workspace; echo '`') >index.js"
    scripts = {"scripts": {"postinstall": script}}
    pages = {"/one.tgz": tarball("@corp/one", "", **scripts)}
    with private_index(pages) as host:
        version = {
            "name": "@corp/one",
            "version": "1.0.0",
            "dist": {
                "tarball": f"http://{host}/one.tgz",
                "shasum": sha1(pages["/one.tgz"]).hexdigest(),
            },
        }
        listing = {
            "name": "@corp/one",
            "dist-tags": {"latest": "1.0.0"},
            "versions": {"1.0.0": version},
        }
        pages["/@corp/one"] = json.dumps(listing).encode()
        files = {
            "package.json": package("app", dependencies={"@corp/one": "1"}, packageManager=manager),
            ".npmrc": f"@corp:registry=http://{host}/\n//{host}/:_authToken=in-the-file\n",
            "app.js": "",
        }
        root = make_repository(tmp_path / "p", unique(files))
        assert "@corp" in await failure_of(root)
        command = f"node -p \"require('@corp/one')\"; grep -rlE 'in-the-file|{PASSWORD}' /deps"
        seen = (await output_of(root, command, login(host))).split()
        assert seen == ["node_modules", "package.json"]


async def test_setup_runs_again_when_what_it_read_changes_and_only_then(tmp_path):
    script = 'cat $(cat list) more/*.txt >"$COUNCIL_DEPS/saw"; [ ! -f extra.cfg ] || true'
    files = {"get.sh": script, "list": "deep/a", "deep/a": "1", "more/b.txt": "", "code.py": ""}
    root = make_repository(tmp_path / "p", with_setup("sh get.sh", **files))
    for edit, again, content in [
        ({}, 1, "1"),
        ({"code.py": "x = 1", "notes.txt": "", "deep/b": ""}, 0, "1"),
        ({"deep/a": "2"}, 1, "2"),
        ({"deep/a": "1"}, 0, "1"),
        ({"more/c.txt": "c"}, 1, "1c"),
        ({"extra.cfg": ""}, 1, "1c"),
    ]:
        write_files(root, edit)
        async with open_gate(root) as judge:
            seen = await run_in(judge, await judge.environment(), "cat /deps/setup/saw")
        assert (installs(judge), seen.output) == (again, content), edit


async def test_setup_py_is_asked_again_when_what_it_read_changes_and_for_each_project(tmp_path):
    files = {
        "setup.py": "import setuptools, about\nsetuptools.setup(name='shop', version='1', "
        "py_modules=['shop'], install_requires=about.NEEDS)\n",
        "about.py": "NEEDS = open('deps.txt').read().split()\n",
        "deps.txt": "six==1.15.0",
        "shop.py": "",
    }
    first, second = (make_repository(tmp_path / name, files) for name in "ab")
    for root, edit, again, version in [
        (first, {}, 1, "1.15.0"),
        (first, {"shop.py": "x = 1", "test_shop.py": ""}, 0, "1.15.0"),
        (first, {"deps.txt": "six==1.16.0"}, 1, "1.16.0"),
        (second, {}, 1, "1.15.0"),
    ]:
        write_files(root, edit)
        async with open_gate(root) as judge:
            command = "python -c 'import six; print(six.__version__)'"
            seen = await run_in(judge, await judge.environment(), command)
        assert (installs(judge), seen.output.strip()) == (again, version), edit


@pytest.mark.parametrize(
    ("backend", "needs"),
    [("hatchling.build", "hatchling"), ("setuptools.build_meta", "setuptools")],
)
async def test_a_project_with_a_readme_is_linked_without_its_text(tmp_path, backend, needs):
    files = {
        "pyproject.toml": f'[build-system]\nrequires = ["{needs}"]\nbuild-backend = "{backend}"\n'
        '[project]\nname = "shop"\nversion = "1"\nreadme = "README.md"\n',
        "README.md": "TRADE_SECRET",
        "src/shop/__init__.py": "SAW = 'linked'",
    }
    command = (
        f"{saw('shop')}; python -m zipfile -e /deps/python/shop.whl /tmp/w; grep -r TRADE /tmp/w"
    )
    assert await output_of(make_repository(tmp_path / "p", files), command) == "linked\n"


async def test_a_mirror_with_a_password_serves_the_install(tmp_path):
    with private_index(simple_pages(OURS, wheel("pytest", ""))) as host:
        root = make_repository(tmp_path / "p", unique({"requirements.txt": "six\n"}))
        settings = {"sandbox": {"mirrors": {"pypi": f"http://ci:{PASSWORD}@{host}/simple"}}}
        assert await output_of(root, saw("six"), settings) == "ours\n"
