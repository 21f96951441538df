"""What an execution keeps in its folder: its assignment, patches, logs and result. All block."""

import json
import shutil
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TypeVar

from orchestrator.config.paths import Paths
from orchestrator.domain.requests import Assignment
from orchestrator.domain.results import Result
from orchestrator.domain.trees import Omission, TreeId
from orchestrator.support.files import write_whole

ResultT = TypeVar("ResultT", bound=Result)
PATCH = "changes.patch"
RESULT = "result.json"
_ASSIGNMENT = "assignment.json"
_DECIDED = "decided.json"
_LAST_USE = "last-use"


def attempt_patch(number: int, tree: str) -> str:
    """The name of the file that holds one attempt's patch."""
    return f"attempt-{number}-{tree[:7]}.patch"


def _lost(tree: TreeId) -> str:
    return f"lost-{tree}.json"


class ExecutionFiles:
    """The folders of all executions."""

    def __init__(self, paths: Paths) -> None:
        self.folder = paths.execution

    def write(self, execution_id: str, name: str, content: bytes) -> Path:
        path = self.folder(execution_id) / name
        path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        write_whole(path, content)
        return path

    def save_assignment(self, execution_id: str, assignment: Assignment) -> None:
        self.write(execution_id, _ASSIGNMENT, assignment.model_dump_json().encode())

    def load_assignment(self, execution_id: str) -> Assignment:
        content = (self.folder(execution_id) / _ASSIGNMENT).read_bytes()
        return Assignment.model_validate_json(content, extra="ignore")

    def save_result(self, execution_id: str, result: Result) -> None:
        with suppress(OSError):  # a copy for people; the database has the one that counts
            self.write(execution_id, RESULT, json.dumps(result.to_json()).encode())

    def save_decided(self, execution_id: str, result: Result) -> None:
        """A result that lacks only its line evidence."""
        self.write(execution_id, _DECIDED, result.model_dump_json(exclude_none=True).encode())

    def load_decided(self, execution_id: str, kind: type[ResultT]) -> ResultT | None:
        try:
            return kind.model_validate_json((self.folder(execution_id) / _DECIDED).read_bytes())
        except (OSError, ValueError):
            return None

    def save_lost(self, execution_id: str, tree: TreeId, lost: Iterable[Omission]) -> None:
        """The expert's work that `tree` lacks, for when no result can say so."""
        if entries := list(map(asdict, lost)):
            self.write(execution_id, _lost(tree), json.dumps(entries).encode())
        else:
            (self.folder(execution_id) / _lost(tree)).unlink(missing_ok=True)

    def load_lost(self, execution_id: str, tree: TreeId) -> tuple[Omission, ...]:
        try:
            entries = json.loads((self.folder(execution_id) / _lost(tree)).read_bytes())
        except FileNotFoundError:
            return ()
        except ValueError:  # a power cut can leave it empty
            return (Omission(".", "the record of what was left out is damaged"),)
        return tuple(Omission(**entry) for entry in entries)

    def note_use(self, execution_id: str) -> None:
        with suppress(OSError):
            (self.folder(execution_id) / _LAST_USE).touch()

    def was_used_since(self, execution_id: str, moment: float) -> bool:
        marker = self.folder(execution_id) / _LAST_USE
        return marker.exists() and marker.stat().st_mtime >= moment

    def remove(self, execution_id: str) -> None:
        with suppress(FileNotFoundError):
            shutil.rmtree(self.folder(execution_id))
