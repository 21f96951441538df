"""Which of the files that changed inside a container count against the patch."""

import pytest

from orchestrator.gate.files.kinds import FileKinds
from orchestrator.gate.runs.tampering import tampered
from orchestrator.gate.verdict.evidence import Run
from orchestrator.toolchains.folders import TreeFolder
from tests.support.trees import MemoryTree, project_plan

FILES = {"pyproject.toml": "", "tests/test_a.py": "", "run.sh": ""}
FILES[".expert-council.yaml"] = "test: sh run.sh\n"


@pytest.mark.parametrize(
    ("path", "counts"),
    [
        ("tests/test_a.py", True),
        ("tests/data.json", True),
        ("pyproject.toml", True),
        ("run.sh", True),
        ("calc/_version.py", False),
        ("calc.egg-info/SOURCES.txt", False),
        ("tests/written_on_the_base_too.json", False),
    ],
)
def test_only_the_means_of_checking_count(path, counts):
    before = Run(rewritten=frozenset({"tests/written_on_the_base_too.json"}))
    pairs = [(before, Run(rewritten=frozenset({path})))]
    found = tampered(FileKinds(project_plan(FILES), TreeFolder(MemoryTree(FILES)), list), pairs)
    assert found == ({path} if counts else set())
