"""The user's projects, and the snapshots and patches that executions keep of them. All block."""

import os
import threading
from dataclasses import replace
from pathlib import Path
from typing import Literal

from orchestrator.config.paths import Paths
from orchestrator.config.security import SecuritySettings
from orchestrator.domain.errors import UsageError
from orchestrator.domain.executions import Caller, Execution, Subject
from orchestrator.domain.trees import Project
from orchestrator.store.execution_files import PATCH, ExecutionFiles, attempt_patch
from orchestrator.store.executions import Executions
from orchestrator.workspace.location import locate
from orchestrator.workspace.trees import TreeStore


class Projects:
    """Finds the project that a call means, and opens its private git store."""

    def __init__(
        self,
        security: SecuritySettings,
        paths: Paths,
        executions: Executions,
        files: ExecutionFiles,
    ) -> None:
        self._security, self._paths = security, paths
        self.executions, self.files = executions, files
        self._stores: dict[Path, TreeStore] = {}
        self._lock = threading.Lock()

    def locate(self, workspace: str | None, caller: Caller) -> Project:
        path = Path(os.path.expanduser(workspace)) if workspace else caller.workspace
        if path and caller.workspace:
            path = caller.workspace / path
        if path is None or not path.is_absolute():
            raise UsageError("No project is open; pass `workspace` with its absolute path.")
        return locate(path, self._security.allowed_workspace_roots, self._paths)

    def locate_again(self, project: Project) -> Project:
        """Refuses a stored project that is gone, or that today's settings do not allow."""
        return self.locate(str(project.root / project.subfolder), Caller())

    def store(self, project: Project) -> TreeStore:
        with self._lock:
            if project.root not in self._stores:
                whole = Project(project.root, is_repository=project.is_repository)
                self._stores[project.root] = TreeStore(self._paths, whole, self._security.secrets)
            return self._stores[project.root]

    def snapshot(self, project: Project, base: Literal["working", "head"] = "working") -> Subject:
        from orchestrator.environments.plans.project_file import carry_patterns

        snapshot = self.store(project).snapshot(base, carry_patterns(project.root))
        return Subject(project=project, snapshot=snapshot, tree=snapshot.tree)

    def without_secrets(self, subject: Subject) -> Subject:
        strip = self.store(subject.project).without_secrets
        snapshot = replace(subject.snapshot, tree=strip(subject.snapshot.tree))
        return replace(subject, snapshot=snapshot, tree=strip(subject.tree))

    def diff(self, subject: Subject) -> bytes:
        return self.store(subject.project).patch(subject.snapshot.tree, subject.tree)

    def save_start(self, execution_id: str, subject: Subject) -> None:
        self.store(subject.project).keep(execution_id, subject.snapshot.tree, subject.tree)
        self.executions.save_snapshot(execution_id, subject.snapshot)

    def save_attempt(self, execution_id: str, subject: Subject, number: int) -> None:
        self.files.write(execution_id, attempt_patch(number, subject.tree), self.diff(subject))

    def save_patch(self, execution_id: str, subject: Subject) -> None:
        """Makes it the execution's own: the one that is shown and applied."""
        self.store(subject.project).keep(execution_id, subject.snapshot.tree, subject.tree)
        self.files.write(execution_id, PATCH, self.diff(subject))
        self.executions.save_patched_tree(execution_id, subject.tree)

    def note_use(self, execution: Execution) -> None:
        """Starts the retention of its patch and of its undo record again."""
        self.files.note_use(execution.id)
        if subject := execution.subject:
            self.store(subject.project).journal.renew(execution.id)
