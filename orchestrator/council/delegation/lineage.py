"""The delegations that a follow-up continues. Everything here blocks."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from orchestrator.council.projects import Projects
from orchestrator.domain.executions import Execution, ExecutionKind, Subject
from orchestrator.domain.requests import Assignment
from orchestrator.domain.trees import Omission
from orchestrator.workspace.apply import NamedPatch


@dataclass(frozen=True, slots=True)
class Ancestor:
    """An earlier delegation, and what it was asked."""

    execution: Execution
    assignment: Assignment


def ancestors(projects: Projects, assignment: Assignment) -> list[Ancestor]:
    """The parent first, as far back as nothing was cleaned up."""
    found = []
    while assignment.based_on:
        execution = projects.executions.get(assignment.based_on)
        if not execution or execution.cleaned or execution.kind is not ExecutionKind.DELEGATION:
            break
        assignment = projects.files.load_assignment(execution.id)
        found.append(Ancestor(execution, assignment))
    return found


def continued(lineage: Sequence[Ancestor]) -> Execution | None:
    """The one whose files a follow-up gets. One that ended early has none, and is passed over."""
    executions = [each.execution for each in lineage]
    with_files = [each for each in executions if each.patched_tree]
    return next(iter(with_files or executions), None)


def lost_files(projects: Projects, execution: Execution) -> tuple[Omission, ...]:
    """The work that its patch lacks. A reader's result does not say, since it has no patch."""
    result, subject = execution.expert_result, execution.subject
    stored = projects.files.load_lost(execution.id, subject.tree) if subject else ()
    return (result and result.lost_files) or stored


def patch_of(projects: Projects, execution: Execution) -> NamedPatch:
    """With the earlier patches that it continues on the same snapshot."""
    subject, result = execution.subject, execution.expert_result
    assert subject, "it has a patch"
    base, earlier = subject.snapshot.tree, []
    if result and result.since_parent and not execution.cleaned:
        for each in reversed(ancestors(projects, projects.files.load_assignment(execution.id))):
            if (made := each.execution.subject) and made.snapshot.tree == base:
                earlier.append(made.tree)
        earlier.append(result.since_parent.start_tree)  # which outlasts the parent's clean-up
    return NamedPatch(execution.id, base, subject.tree, tuple(dict.fromkeys(earlier)))


def approved_test(earlier: Sequence[Ancestor], assignment: Assignment) -> Execution | None:
    """The failing test that a task is to make pass. To build on such a test is to approve it."""
    if assignment.goal:
        return None
    nearest = next((each.execution for each in earlier if each.assignment.goal), None)
    result = nearest.expert_result if nearest else None
    return nearest if result and result.gate and result.gate.new_failing else None


def with_test(projects: Projects, subject: Subject, test: Execution | None) -> Subject:
    """For the gate: with the test in the snapshot, where it is frozen like any existing one."""
    if test is None or test.subject is None:
        return subject
    written, store = projects.without_secrets(test.subject), projects.store(subject.project)
    tree = store.merge(written.snapshot.tree, subject.snapshot.tree, written.tree).tree
    return replace(subject, snapshot=replace(subject.snapshot, tree=tree)) if tree else subject
