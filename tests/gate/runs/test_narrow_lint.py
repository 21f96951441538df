"""A slow linter that gets only the changed files gives the verdict that the whole would."""

import pytest

from orchestrator.domain.trees import Change
from orchestrator.environments.plans.project_plan import Job
from orchestrator.gate.runs import narrow_lint
from orchestrator.gate.verdict.evidence import Lint
from tests.support.gates import open_gate
from tests.support.projects import make_repository

FILES = {
    ".flake8": "[flake8]\nexclude = samples\n",
    "old.py": "import os\n",
    "shop.py": "PRICE = 1\n",
    "samples/shop.py": "import sys\n",
    "test_shop.py": "import shop\n\n\ndef test_price():\n    assert shop.PRICE\n",
}


@pytest.mark.parametrize(
    ("paths", "duration_ms", "files"),
    [
        ("a/b.py README.md", 9_000, ("b.py",)),
        ("a/b.py", 100, ()),
        ("a/b.py setup.cfg", 9_000, ()),
        ("a/b,c.py", 9_000, ()),
    ],
)
def test_only_a_slow_linter_with_its_settings_unchanged_is_narrowed(paths, duration_ms, files):
    job, changes = Job(command="flake8", files_option="--filename"), paths.split()
    changes = [Change(path, "modified") for path in changes]
    narrowed = narrow_lint.narrowed(job, Lint(0, (), duration_ms), changes)
    assert (narrowed.only_files, narrowed.name) == (files, "flake8")


@pytest.mark.anyio
@pytest.mark.docker
async def test_findings_in_other_files_neither_fail_a_patch_nor_excuse_it(tmp_path, monkeypatch):
    monkeypatch.setattr(narrow_lint, "_SLOW_MS", 0)
    async with open_gate(make_repository(tmp_path / "shop", FILES)) as gate:
        await gate.preflight()
        clean = await gate.judge({"shop.py": "PRICE = 2\n"})
        unused = await gate.judge({"shop.py": "import os\nPRICE = 2\n"})

    findings = {run.name: run.failed for run in clean.runs if run.command == "flake8"}
    assert findings == {"baseline lint": 1, "original lint": 0}
    assert (clean.verdict, unused.verdict) == ("no-regression", "failed")
