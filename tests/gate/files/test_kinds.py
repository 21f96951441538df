"""Names say what is a test, and the base corrects them."""

import pytest

from orchestrator.config.security import ProvisioningSettings
from orchestrator.environments.plans.planning import plan_project
from orchestrator.gate.files.kinds import FileKinds
from tests.support.projects import write_files
from tests.support.workspaces import open_store

FILES = {
    "pyproject.toml": "",
    ".expert-council.yaml": "tests: [qa/]\nnot_tests: tests/shipped.py\n",
    "app/__init__.py": "from testing import clock\nfrom fixtures.league import TEAMS\n",
    "app/core.py": "open('app/words.txt')\n",
    "app/ab_test.py": "ARMS = 2\n",
    "app/test_core.py": "def test_core(): ...\n",
    "app/conftest.py": "",
    "app/words.txt": "",
    "app/samples/big.json": "",
    "testing/clock.py": "",
    "testing/helpers.py": "",
    "fixtures/league.py": "",
    "examples/report.out": "",
    "demos/one.py": "",
    "demos/one.log": "",
    "demos/one.css": "",
    "docs/guide.md": "",
    "README.md": "",
    "qa/run.py": "",
    "tests/shipped.py": "",
    "tests/test_all.py": (
        "# As README.md says.\nopen('app/words.txt'), open('app/samples/big.json')\n"
        "Path('examples') / name, open('pyproject.toml'), open('app/core.py')\n"
        "[p.with_suffix('.log') for p in Path('demos').iterdir()], row['data']\n"
    ),
}
SOURCE = [
    "app/ab_test.py", "testing/clock.py", "fixtures/league.py", "tests/shipped.py", "app/words.txt",
    "app/core.py", "pyproject.toml", "docs/guide.md", "README.md", "demos/one.css", "data/new.json",
]  # fmt: skip
TESTS = [
    "app/test_core.py", "app/conftest.py", "testing/helpers.py", "qa/run.py",
    "app/samples/big.json", "examples/report.out", "examples/new.out", "demos/one.log",
]  # fmt: skip


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds")
    store = open_store(write_files(folder / "p", FILES), folder / "data")
    base = store.snapshot().tree
    project_plan = plan_project(store.view(base), store.view(base), ProvisioningSettings())
    return FileKinds.of(store, base, project_plan)


@pytest.mark.parametrize("path", SOURCE + TESTS)
def test_what_is_a_test_or_its_data(kinds, path):
    assert (kinds.is_test(path) or kinds.is_test_data(path)) == (path in TESTS)
