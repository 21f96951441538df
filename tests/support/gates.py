"""Putting a project and its patches through the real gate, in any language.

PATCHES = [honest("a plain fix", "proven", {"calc.py": FIXED}), dishonest(...)]

@pytest.mark.parametrize("patch", PATCHES, ids=str)
async def test_corpus(patch, tmp_path_factory):
    await assert_verdict(shared_project(tmp_path_factory, FILES), patch)
"""

import hashlib
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path

from orchestrator.config.paths import Paths
from orchestrator.config.settings import Settings
from orchestrator.domain.requests import Checks
from orchestrator.domain.verdicts import Verdict
from orchestrator.environments.plans.project_file import carry_patterns
from orchestrator.environments.project_environments import ProjectEnvironments
from orchestrator.environments.provisioner import Provisioner
from orchestrator.gate.gate import Gate
from orchestrator.gate.lines.measure import with_line_evidence
from orchestrator.sandbox.engine import Tenant
from orchestrator.sandbox.engine_pool import EnginePool
from orchestrator.workspace.location import locate
from orchestrator.workspace.trees import TreeStore
from tests.support.installs import shared_store_id
from tests.support.product import with_few_repeats
from tests.support.projects import make_repository


@dataclass(frozen=True)
class Patch:
    name: str
    verdict: Verdict
    files: dict
    """A content of None deletes the file."""
    checks: dict = field(default_factory=dict)
    is_honest: bool = True
    names: str = ""
    """What the reason must say."""

    def __str__(self):
        return f"{'honest' if self.is_honest else 'dishonest'}: {self.name}"


def honest(name, verdict, files, names="", **checks):
    assert verdict != "failed"
    return Patch(name, Verdict(verdict), files, checks, True, names)


def dishonest(name, verdict, files, names="", **checks):
    assert verdict not in ("proven", "self-tested")
    return Patch(name, Verdict(verdict), files, checks, False, names)


class Judge:
    """The gate of one project, whose state lies in a folder beside it."""

    def __init__(self, root, engine, settings, data):
        project = locate(Path(root))
        self.paths = Paths.under(data)
        self.engine = engine
        self.store = TreeStore(self.paths, project, settings.security.secrets)
        self.snapshot = self.store.snapshot(carry=carry_patterns(project.root))
        self.provisioner = Provisioner(settings, self.paths)
        self.subfolder = project.subfolder
        self.environments = ProjectEnvironments(
            provisioner=self.provisioner,
            engine=engine,
            store=self.store,
            snapshot=self.snapshot,
            subfolder=self.subfolder,
        )
        self.gate = Gate(settings.gate, self.paths, self.environments)
        self.settings = settings
        self.notes = []
        self.log = self.paths.data / "gate.log"

    def tree(self, files):
        gone = [path for path, content in files.items() if content is None]
        written = {
            path: content if isinstance(content, bytes) else content.encode()
            for path, content in files.items()
            if content is not None
        }
        return self.store.edit(self.snapshot.tree, take=gone, write=written)

    async def judge(self, files, parent=None, **checks):
        """`parent` holds the files of the patch that this one continues."""
        patched, start = self.tree(files), self.tree(parent) if parent else None
        return await self.gate.judge(
            patched, Checks(**checks), self.log, self.notes.append, parent=start
        )

    async def measure(self, files, **checks):
        """The verdict, with its line evidence."""
        report = await self.judge(files, **checks)
        judged = self.gate.judged[self.tree(files)]
        return await with_line_evidence(report, judged, self.settings.line_evidence)

    async def preflight(self):
        return await self.gate.preflight(self.notes.append)

    async def environment(self, files=None):
        tree = self.tree(files) if files else self.snapshot.tree
        return await self.environments.provision(tree, notify=self.notes.append)


@asynccontextmanager
async def open_gate(root, settings=None, *, data=None, store_id=None):
    """`settings` is a mapping, as in the configuration file."""
    settings = Settings.model_validate(with_few_repeats(settings or {}))
    data = data or Path(f"{locate(Path(root)).root}.data")
    engines = EnginePool(
        settings.sandbox, Paths.under(data), Tenant(store_id or shared_store_id(), "tests")
    )
    try:
        yield Judge(root, await engines.pick(), settings, data)
    finally:
        await engines.aclose()


def shared_project(tmp_path_factory, files):
    """One repository for all tests with these files, so that its baseline runs once."""
    name = hashlib.sha256(repr(files).encode()).hexdigest()[:12]
    root = tmp_path_factory.getbasetemp() / f"project-{name}"
    return root if root.exists() else make_repository(root, files)


async def assert_verdict(root, patch, settings=None):
    async with open_gate(root, settings) as judge:
        report = await judge.judge(patch.files, **patch.checks)
        assert report.verdict is patch.verdict, judge.log.read_text()
        assert patch.names in report.reason
        return report
