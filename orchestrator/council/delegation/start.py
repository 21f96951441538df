"""Where an expert works. This is the readers' bench, which needs no container."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import dataclass, replace
from typing import Literal, Protocol

from orchestrator.council.delegation.grading import Work
from orchestrator.council.executions.artifacts import note_use
from orchestrator.council.services import Services
from orchestrator.domain.requests import Assignment
from orchestrator.domain.results import Provisioning
from orchestrator.domain.tools import Toolbox
from orchestrator.domain.trees import Omission, Project, Snapshot, TreeId
from orchestrator.environments.project_plan import carry_patterns
from orchestrator.experts.toolboxes import ReadOnlyToolbox
from orchestrator.store.executions import Execution
from orchestrator.support.text import clamp
from orchestrator.support.threads import off_loop
from orchestrator.workspace.sight import ProjectSight

_DIFF_CHARACTERS = 40_000


@dataclass(frozen=True, slots=True)
class Start:
    """The user's files, and the tree that the expert begins from: the same, or a patch on."""

    snapshot: Snapshot
    tree: TreeId
    lost: tuple[Omission, ...] = ()
    """What that patch lacks of its own expert's work."""


class Bench(Protocol):
    context: Sequence[str]
    """What the expert is told besides its task."""
    risks: Sequence[str]
    provisioning: Provisioning | None

    def seat(self, work: Work, resume: TreeId | None) -> AbstractAsyncContextManager[Toolbox]:
        """On leaving, by whatever path, `work` holds the changes."""
        ...

    async def can_show_success(self) -> bool: ...

    async def check(self, work: Work) -> None: ...

    async def compare(self, rivals: Sequence[Work]) -> None: ...

    async def keep(self, work: Work) -> None:
        """Makes this attempt's patch the execution's."""
        ...


def earlier_work(council: Services, parent: Execution | None) -> list[str]:
    """What `basedOn` tells an expert: the other's account and its diff."""
    if parent is None or parent.result is None:
        return []
    result = parent.result
    told = [
        "\n".join(
            [f"An earlier {result.role} reported: {result.summary}", *(result.findings or ())]
        )
    ]
    if result.gate:
        told.append(f"The verdict of the tests on its patch was: {result.gate.verdict}.")
    if parent.snapshot and parent.patched_tree:
        patch = council.trees(parent).patch(parent.snapshot.tree, parent.patched_tree)
        diff = clamp(patch.decode(errors="replace"), _DIFF_CHARACTERS)
        told.append(f"The files already include this patch:\n{diff}")
    return told


async def find_start(
    council: Services, execution: Execution, assignment: Assignment, parent: Execution | None
) -> Start:
    if parent and parent.snapshot:
        await off_loop(note_use, council, parent)
        lost = parent.result.lost_files if parent.result else None
        store = await off_loop(council.trees, parent)
        base = await off_loop(store.without_secrets, parent.snapshot.tree)
        tree = await off_loop(store.without_secrets, parent.patched_tree or base)
        start = Start(replace(parent.snapshot, tree=base), tree, lost or ())
    else:
        snapshot = await take_snapshot(council, execution, assignment.base)
        start = Start(snapshot, snapshot.tree)
    trees = await off_loop(council.trees, execution)
    await off_loop(trees.keep, execution.id, start.snapshot.tree, start.tree)
    await off_loop(council.executions.save_snapshot, execution.id, start.snapshot)
    return start


async def take_snapshot(
    council: Services, where: Project | Execution, base: Literal["working", "head"] = "working"
) -> Snapshot:
    def take() -> Snapshot:
        return council.trees(where).snapshot(base, carry_patterns(where.root))

    return await off_loop(take)


class ReadingBench:
    """Reads the user's files in place, or a checkout when the task is about another tree."""

    def __init__(
        self,
        council: Services,
        execution: Execution,
        task: str,
        tree: TreeId | None,
        context: Sequence[str],
    ) -> None:
        self._task = task
        self._council, self._execution, self._tree = council, execution, tree
        self.context = context
        self.risks: Sequence[str] = ()
        self.provisioning: Provisioning | None = None

    @asynccontextmanager
    async def seat(self, work: Work, resume: TreeId | None) -> AsyncIterator[Toolbox]:
        secrets = self._council.settings.security.secrets
        execution, withheld = self._execution, work.tally.withheld
        if self._tree is None:
            project = Project(execution.root, execution.subfolder, execution.is_repository)
            sight = ProjectSight(project, secrets, self._council.paths, [self._task])
            yield ReadOnlyToolbox(execution.root, secrets, sight=sight, withheld=withheld)
            return
        trees = self._council.trees(self._execution)
        worktree = await off_loop(trees.lease, self._tree, purpose="expert")
        try:
            yield ReadOnlyToolbox(worktree.path, secrets, withheld=withheld)
        finally:
            await off_loop(worktree.release)

    async def can_show_success(self) -> bool:
        return False

    async def check(self, work: Work) -> None:
        """An answer has no gate."""

    async def compare(self, rivals: Sequence[Work]) -> None:
        """Answers bring no tests to try on each other."""

    async def keep(self, work: Work) -> None:
        """An answer has no patch."""
