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


def asked_of_the_index(files):
    *_, shop = project_plan(FILES | files).parts
    spec = json.loads(shop.plan.install.files[".expert-council-install.json"])
    return [line for line in spec["requirements"] if line.startswith("six")]


def requiring(line):
    return {"shop/requirements.txt": line}


UNSTATED = {"core/pyproject.toml": CORE.replace('version = "2.0"', 'dynamic = ["version"]')}


@pytest.mark.parametrize(
    "files", [{}, requiring("Six>=1,<3"), requiring("six==2.0"), UNSTATED | requiring("six>=1")]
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


@pytest.mark.parametrize(
    ("command", "folder"),
    [
        ("cd shop && pytest", "shop"),
        ("(cd './my shop/' && pytest)", "my shop"),
        ("cd /workspace/shop/tests; pytest", "shop/tests"),
        ("sh -c 'cd shop && pytest'", "shop"),
        ("cd shop && pytest && cd ../core && pytest", ""),
        ("pytest && cd shop", ""),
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
