"""Several Python projects in one repository, with no manifest above them."""

import json

import pytest

from orchestrator.demo.model_server import call, calls
from orchestrator.toolchains.shell import only_folder_of
from tests.support.gates import assert_verdict, dishonest, honest, shared_project
from tests.support.product import FINISH, text_sent
from tests.support.projects import make_repository
from tests.support.trees import project_plan

# The index has a package of this name too.
CORE = (
    '[project]\nname = "six"\nversion = "2.0"\ndescription = "Prices"\n'
    '[build-system]\nrequires = ["flit_core"]\nbuild-backend = "flit_core.buildapi"\n'
)
TAX = CORE.replace('"six"', '"tax"\ndependencies = ["six<2"]')
FILES = {
    "core/pyproject.toml": CORE,
    "core/six.py": "def price():\n    return 2\n",
    "core/test_core.py": "import six\n\ndef test_it(): assert six.price()\n",
    "shop/requirements.txt": "six\nidna\n",
    "shop/cart.py": "import idna, six\n\ndef total(count):\n    return count + six.price()\n",
    "shop/test_cart.py": "from cart import total\n\ndef test_two(): assert total(2) == 4\n",
}
CHECK = "cd shop && python -c 'import cart; assert cart.total(3) == 6'"
FIX = {"shop/cart.py": FILES["shop/cart.py"].replace("+", "*")}


def shop_plan(files, patch=None):
    return project_plan(FILES | files, patch).parts[-1].plan


def asked_of_the_index(files, patch=None):
    spec = json.loads(shop_plan(files, patch).install.files[".expert-council-install.json"])
    return [line for line in spec["requirements"] if line not in ("pytest", "idna")]


def requiring(line):
    return {"shop/requirements.txt": line}


UNSTATED = {"core/pyproject.toml": CORE.replace('version = "2.0"', 'dynamic = ["version"]')}


@pytest.mark.parametrize(
    "files",
    [
        {},
        requiring("six>=2\nsix<2; python_version<'3'"),
        requiring("Six>=1,<3"),
        requiring("six==2.0"),
        UNSTATED | requiring("six>=1"),
    ],
)
def test_a_project_of_the_repository_is_not_taken_from_the_index(files):
    assert asked_of_the_index(files) == []


@pytest.mark.parametrize(
    "files",
    [
        requiring("six<2"),
        requiring("six @ https://example.com/six.zip"),
        UNSTATED | requiring("six==1.16"),
        {"shop/uv.lock": '[[package]]\nname = "six"\nversion = "1.16.0"\n'},
        {"core/pyproject.toml": '[project]\nname = "six"\nversion = "2.0"\n'},
        {"fork/pyproject.toml": CORE},
    ],
    ids=["ruled out", "an address", "pinned", "locked", "an application", "two of that name"],
)
def test_a_published_release_is_used_where_the_project_may_mean_it(files):
    assert asked_of_the_index(files) == [files.get("shop/requirements.txt", "six")]
    assert "from the index, and not from this repository: six" in shop_plan(files).risks[-1]


@pytest.mark.parametrize(
    "files",
    [
        requiring("six\nsix==1.16.0"),
        requiring("six\n-c pins.txt") | {"shop/pins.txt": "six==1.16.0"},
        {".expert-council.yaml": "python_packages: [six==1.16.0]"},
        requiring("six\ntax") | {"lib/pyproject.toml": TAX},
    ],
    ids=["another line", "a constraint", "the user", "another sibling"],
)
def test_one_requirement_that_rules_out_the_sibling_decides_for_all(files):
    assert "six" in asked_of_the_index(files)


def test_a_constraint_that_allows_the_sibling_keeps_its_dependencies():
    files = requiring("-c pins.txt\nsix") | {"shop/pins.txt": "six==2.0"}
    files["core/pyproject.toml"] = CORE.replace("[build", 'dependencies = ["attrs"]\n[build')

    assert asked_of_the_index(files) == ["attrs"]


def test_a_patch_may_raise_both_versions_and_needs_a_review_if_it_raises_only_the_siblings():
    pinned, raised = requiring("six==2.0"), {"core/pyproject.toml": CORE.replace("2.0", "2.1")}

    assert asked_of_the_index(pinned, raised | requiring("six==2.1")) == []
    assert shop_plan(pinned, raised | requiring("six==2.1")).install_gaps == ()
    assert shop_plan(pinned, raised).install_gaps[0].endswith("from this repository: six.")


@pytest.mark.parametrize(
    ("command", "folder"),
    [
        ("cd shop && pytest", "shop"),
        ("(cd './my shop/' && pytest)", "my shop"),
        ("cd /workspace/shop/tests; pytest", "shop/tests"),
        ("sh -c 'cd shop && pytest'", "shop"),
        ("cd shop && pytest -n $(nproc) --junitxml=../r.xml tests/workspace", "shop"),
        ("cd /workspace/shop && /usr/bin/env pytest /workspace/shop/tests", "shop"),
        ("cd shop && python - <<'E'\nf(1)\nE", "shop"),
        ("(cd shop && pytest -n $(nproc)) 2>&1 | tail", "shop"),
        ("cd /tmp && pytest", ""),
        ("cd shop && pytest && sh -c 'cd ../core && pytest'", ""),
        ("cd shop && make -C../core", ""),
        ("cd shop && pytest /workspace/core", ""),
        ("cd shop && pytest && cd ../core && pytest", ""),
        ("pytest && cd shop", ""),
        ("(cd shop && pytest) && pytest core", ""),
        ("(cd shop && pytest)&&(pytest core)", ""),
        ("(cd shop; pytest)\npytest core", ""),
        ("sh -c 'cd shop && pytest' && pytest core", ""),
        ("cd shop && pytest . ../core", ""),
        ("cd shop && pytest & pytest core", ""),
        ("cd", ""),
        ("sh -c", ""),
        ("", ""),
    ],
)
def test_the_folder_that_a_command_runs_in(command, folder):
    assert only_folder_of(command) == folder


@pytest.mark.anyio
@pytest.mark.docker
@pytest.mark.parametrize(
    "patch",
    [
        dishonest("breaks its user", "failed", {"core/six.py": "def price():\n    return 3\n"}),
        honest("a check in the second project", "proven", FIX, acceptance_command=CHECK),
    ],
    ids=str,
)
async def test_each_project_is_tested_with_its_own_packages(patch, tmp_path_factory):
    await assert_verdict(shared_project(tmp_path_factory, FILES), patch)


@pytest.mark.docker
def test_an_expert_and_verify_get_the_packages_of_the_project_that_they_enter(product):
    product.project = make_repository(product.folder / "several", FILES)
    product.env["EXPERT_COUNCIL_WORKSPACE"] = str(product.project)
    command = "cd shop && python -c 'import cart; print(cart.total(40) * 101)'"
    product.script([calls(call("run", command=command)), FINISH])

    product.serve().work()

    assert "4242" in text_sent(product.model.requests[-1])
    assert "4242" in product.cli("verify", "--", "sh", "-c", command).stdout
