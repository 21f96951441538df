"""Tests that are given the address of a server which no sandbox runs."""

import json

import pytest

from tests.support.gates import open_gate
from tests.support.projects import git, make_repository, write_files

CI = {
    ".github/workflows/a.yml": """\
on: push
jobs:
  test:
    env: {TITLE: Shop, STORAGE: "Account=shop;Endpoint=http://files:10000/shop;"}
    steps: [{run: pytest}]
""",
    "requirements.txt": "requests\n",
}
OPTIONAL = """\
import os, requests

if address := os.getenv("STORAGE"):
    requests.get(address.split("Endpoint=")[1])
"""
TEST = "import os\n\ndef test_it():\n    assert os.environ['TITLE'] == 'Shop'\n"


def test_an_application_that_can_do_without_one_gets_no_address_and_none_is_written(product):
    write_files(product.project, {**CI, "conftest.py": OPTIONAL, "test_it.py": TEST})
    git(product.project, "add", "-A")
    git(product.project, "commit", "-qm", "Storage")

    check = json.loads(product.cli("check", "--json", "--write").stdout)

    assert (check["ok"], check["repairs"]) == (True, ["no variable that points to files"])
    assert (product.project / ".expert-council.yaml").read_text() == "env:\n  TITLE: Shop\n"


@pytest.mark.anyio
@pytest.mark.docker
async def test_one_that_cannot_gets_it_back_and_is_told_where_it_is_used(tmp_path):
    needed = OPTIONAL.replace('os.getenv("STORAGE")', 'os.environ["STORAGE"]')
    files = {**CI, "conftest.py": needed, "test_it.py": TEST}
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        check = await judge.preflight()

    assert not check.ok
    assert check.problems[0].cause == "They need the server files, which no sandbox runs."
    assert "conftest.py:4" in check.problems[0].remedy
    assert "no variable" not in "".join(f.read_text() for f in tmp_path.rglob("repairs/*.json"))


@pytest.mark.anyio
@pytest.mark.docker
async def test_the_address_stays_where_other_tests_pass_with_it(tmp_path):
    using = "".join(f"\ndef test_{n}():\n    import storage\n" for n in range(2))
    files = {**CI, "storage.py": OPTIONAL, "test_it.py": TEST + using}
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        check = await judge.preflight()

    assert (check.repairs, check.problems[0].count) == ((), 2)
    assert check.problems[0].remedy.endswith('env: {"STORAGE": ""}')
