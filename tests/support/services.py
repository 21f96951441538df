"""The use cases in this process, over a real store and a real repository, with no container."""

from dataclasses import replace

import pytest

from orchestrator.config.loading import Configuration
from orchestrator.config.paths import Paths
from orchestrator.config.settings import Settings
from orchestrator.council.services import open_services
from orchestrator.domain.events import Progress
from orchestrator.domain.executions import Caller, Execution, ExecutionKind
from orchestrator.domain.roles import Role
from tests.support.projects import make_repository

SETTINGS = {
    # A key that is also part of a role's name. Nothing is ever sent to this address.
    "providers": {"local": {"base_url": "http://models.invalid/v1", "api_key": "worker"}},
    "models": [{"name": name, "provider": "local", "model_id": name} for name in "abc"],
    "security": {"guardrails": {"maxTotalWallMs": 100_000}},
}


@pytest.fixture
async def services(tmp_path):
    configuration = Configuration(
        settings=Settings.model_validate(SETTINGS), paths=Paths.under(tmp_path / "data"), environ={}
    )
    make_repository(tmp_path / "project", {"answer": "old\n"})
    async with open_services(configuration) as opened:
        yield opened


def record_writer(services, owner=None):
    """A writer's execution that has its snapshot and no result yet."""
    project = services.projects.locate(str(services.paths.data.with_name("project")), Caller())
    execution = Execution(
        kind=ExecutionKind.DELEGATION,
        owner=owner or services.owners.me,
        session="default",
        role=Role.WORKER,
        project=project,
        progress=Progress(model="local/a"),
    )
    services.executions.create([execution])
    subject = services.projects.snapshot(project)
    services.projects.save_start(execution.id, subject)
    return replace(execution, snapshot=subject.snapshot)


def leave_worktree(services, execution, answer):
    """As a process leaves it that dies while its expert is at work."""
    store = services.projects.store(execution.project)
    worktree = store.lease(execution.snapshot.tree, purpose="expert")
    (worktree.path / "answer").write_text(answer)
    worktree.abandon()
    services.executions.save_worktrees(execution.id, [worktree.path])
