"""What an expert starts from: the user's files or an earlier patch, and what it is told of them."""

import re
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from orchestrator.council.changes.briefing import describe_lines, with_checked_lines
from orchestrator.council.delegation.attempt import RunContext
from orchestrator.council.delegation.grading import AttemptState
from orchestrator.council.delegation.lineage import (
    Ancestor,
    ancestors,
    approved_test,
    continued,
    lost_files,
    patch_of,
    with_test,
)
from orchestrator.council.projects import Projects
from orchestrator.domain.changes import GateResult
from orchestrator.domain.errors import UsageError
from orchestrator.domain.events import Phase
from orchestrator.domain.executions import Subject
from orchestrator.domain.results import ExpertResult
from orchestrator.domain.roles import Role
from orchestrator.domain.tools import ProjectToolbox
from orchestrator.domain.trees import Omission, TreeId, TreeView
from orchestrator.experts.toolboxes import ReadOnlyToolbox
from orchestrator.support.text import clamp, listing
from orchestrator.support.threads import off_loop, off_loop_quick
from orchestrator.workspace.apply import merge_base
from orchestrator.workspace.storage.diffs import OURS_MARKER, THEIRS_MARKER, MarkedMerge
from orchestrator.workspace.trees import TreeStore
from orchestrator.workspace.withholding.ignore_rules import is_ignored
from orchestrator.workspace.withholding.visibility import ProjectVisibility, names_in

_DIFF_CHARACTERS = 40_000
_TASK_CHARACTERS = 20_000
_MOST_LATER_TASKS = 3
_ONLY_A_TEST = (
    "Do not do the task. Write only a small test, in the style of the project's own, that fails "
    "now and will pass once the task is done as described; someone else will then do it. Change "
    "nothing but tests. Run the test: it must load, and fail on what the code does or lacks. "
    "Import a name that does not exist yet inside the test, not at the top of a file."
)
_TEST_IS_APPROVED = (
    "The failing test in that patch is approved and frozen. Change the code so that it passes, "
    "for the whole task and not only for the test's inputs."
)
_MOST_NAMED_FILES = 3
_LARGEST_NAMED_FILE = 4_000
_PATH = re.compile(r"[\w./-]+")


@dataclass(frozen=True, slots=True, kw_only=True)
class Start:
    """Where a delegation begins."""

    subject: Subject | None
    """None for a reader of the user's files as they are, which needs no snapshot."""
    earlier_work: tuple[str, ...] = ()
    """What `basedOn` and `goal` tell the expert."""
    lost: tuple[Omission, ...] = ()
    """What the earlier patch lacks of its expert's work, and what a rebase could not carry."""
    carried: MarkedMerge | None = None
    """For a rebase: the earlier patch on `subject`, which is then the files as they are now."""
    with_approved_test: Subject | None = None
    """What the gate takes as the base, in place of `subject`."""
    gate_result: GateResult | None = None
    """For a reader of the user's own change: what the gate made of it."""

    @property
    def earlier_tree(self) -> TreeId | None:
        """The files that the expert is given, if they hold an earlier patch."""
        if self.carried:
            return self.carried.tree
        return self.subject.tree if self.subject and self.subject.has_patch else None


async def find_start(context: RunContext) -> Start:
    assignment, projects, execution_id = context.assignment, context.projects, context.execution.id
    lineage = await off_loop_quick(ancestors, projects, assignment)
    parent = continued(lineage)
    earlier = parent.subject if parent else None
    lost = await off_loop_quick(lost_files, projects, parent) if parent else ()
    if parent and earlier:
        await off_loop(projects.note_use, parent)
        earlier, withheld = await off_loop(_without_secrets, projects, earlier)
        lost = (*lost, *withheld)
    subject = None if assignment.rebase else earlier
    if subject is None and (assignment.role.writes or assignment.base == "head"):
        context.monitor.enter(Phase.SNAPSHOT)
        subject = await off_loop(projects.snapshot, context.project, assignment.base)
        if assignment.role.writes:
            await off_loop(_require_the_workspace, projects, subject)
    if subject:
        subject = replace(subject, project=context.project)
        await off_loop(projects.save_start, execution_id, subject)
        if lost:
            await off_loop_quick(projects.files.save_lost, execution_id, subject.tree, lost)
        if subject.has_patch and not assignment.role.writes:
            # So that whoever is based on this reader continues from the patch that it read.
            await off_loop_quick(context.executions.save_patched_tree, execution_id, subject.tree)
    start = Start(
        subject=subject, earlier_work=(_ONLY_A_TEST,) if assignment.goal else (), lost=lost
    )
    return await off_loop(_as_follow_up, context, start, lineage, earlier)


def _without_secrets(projects: Projects, earlier: Subject) -> tuple[Subject, list[Omission]]:
    """With the files that the earlier patch changed, and that were marked as secret since."""
    store, stripped = projects.store(earlier.project), projects.without_secrets(earlier)
    if stripped == earlier:
        return earlier, []
    before, after = (
        {change.path for change in store.changes(each.snapshot.tree, each.tree)}
        for each in (earlier, stripped)
    )
    return stripped, [Omission(path, "it is now secret") for path in sorted(before - after)]


def _require_the_workspace(projects: Projects, subject: Subject) -> None:
    project = subject.project
    if not project.subfolder:
        return
    paths = projects.store(project).view(subject.tree).paths
    if not any(path.startswith(f"{project.subfolder}/") for path in paths) and is_ignored(project):
        raise UsageError(
            f"{project.root} ignores the workspace {project.subfolder}, so an expert would get "
            "none of its files; run `git init` in it, or stop ignoring it."
        )


def _as_follow_up(
    context: RunContext, start: Start, lineage: Sequence[Ancestor], earlier: Subject | None
) -> Start:
    parent = continued(lineage)
    assignment, projects, subject = context.assignment, context.projects, start.subject
    named = context.executions.get(assignment.based_on or "")
    if named is None or (result := named.expert_result) is None:
        return start
    told = [*_earlier_tasks(assignment.task, lineage), *_describe_result(result, assignment.role)]
    if parent and subject and earlier and earlier.has_patch:
        diff = clamp(projects.diff(earlier).decode(errors="replace"), _DIFF_CHARACTERS)
        if assignment.rebase:
            store = projects.store(subject.project)
            base = merge_base(store, patch_of(projects, parent), subject.tree)
            base = store.without_secrets(base)
            carried = store.merge_with_markers(base, subject.tree, earlier.tree)
            store.keep(context.execution.id, carried.tree)
            unmerged = (Omission(path, "the rebase did not carry it") for path in carried.unmerged)
            start = replace(start, carried=carried, lost=(*start.lost, *unmerged))
            projects.files.save_lost(context.execution.id, carried.tree, start.lost)
            told += [f"This patch was made for older files:\n{diff}", *_describe_merge(carried)]
        else:
            told.append(f"The files already include this patch:\n{diff}")
        if assignment.role.writes and (test := approved_test(lineage, assignment)):
            start = replace(start, with_approved_test=with_test(projects, subject, test))
            told.append(_TEST_IS_APPROVED)
    return replace(start, earlier_work=(*told, *start.earlier_work))


@asynccontextmanager
async def open_read_tools(
    context: RunContext, start: Start, attempt: AttemptState
) -> AsyncIterator[ProjectToolbox]:
    """Over the user's files in place, or over a checkout if the task is about another tree."""
    secrets, withheld = context.settings.security.secrets, attempt.tally.withheld
    if start.subject is None:
        paths, named_in = context.configuration.paths, [context.assignment.callers_words]
        visibility = ProjectVisibility(context.project, secrets, paths, named_in)
        yield ReadOnlyToolbox(
            context.project.root, secrets, visibility=visibility, withheld=withheld
        )
        return
    store = await off_loop(context.projects.store, context.project)
    tree = await off_loop(_without_ignored, store, start.subject, context.assignment.callers_words)
    async with store.leased(tree, "expert") as worktree:
        yield ReadOnlyToolbox(worktree.path, secrets, withheld=withheld)
        if start.gate_result:  # while the checkout is still there
            report = attempt.report
            attempt.report = await off_loop(with_checked_lines, report, worktree.path, secrets)


def _without_ignored(store: TreeStore, subject: Subject, task: str) -> TreeId:
    """`carry` brings those along for tests. A reader sees only the ones that its task names."""
    from orchestrator.environments.plans.project_file import carried_files

    named = {name.removeprefix("./") for name in names_in(task)}
    unnamed = carried_files(store.view(subject.snapshot.tree), subject.snapshot) - named
    return store.edit(subject.tree, take=unnamed) if unnamed else subject.tree


def _paths_in(task: str) -> list[str]:
    """Each word that could be one."""
    return [word.rstrip(".").removeprefix("./") for word in _PATH.findall(task)]


def named_files(task: str, tree: TreeView) -> list[str]:
    """The small files that a task names. A weak model invents a file that it has not seen."""
    words = dict.fromkeys(_paths_in(task))
    meant = defaultdict(list)
    for path in tree.paths:
        for name in {path, path.rpartition("/")[2]} & words.keys():
            meant[name].append(path)
    # A bare word is prose, and a name that several files share is a guess.
    paths = [meant[word][0] for word in words if "." in word and len(meant[word]) == 1]
    shown = []
    for path in list(dict.fromkeys(paths))[:_MOST_NAMED_FILES]:
        content = tree.read(path)
        if content and len(content) <= _LARGEST_NAMED_FILE and b"\0" not in content:
            shown.append(f"{path} at the start:\n```\n{content.decode(errors='replace')}```")
    return shown


def _earlier_tasks(task: str, lineage: Sequence[Ancestor]) -> list[str]:
    """The first of the line, and those of the latest follow-ups."""
    tasks = list(dict.fromkeys(each.assignment.task for each in reversed(lineage)))
    labelled = [
        *(("The original task", first) for first in tasks[:1]),
        *(("A follow-up's task", later) for later in tasks[1:][-_MOST_LATER_TASKS:]),
    ]
    return [
        f"{label} was:\n{clamp(text, _TASK_CHARACTERS)}"
        for label, text in labelled
        if text not in task
    ]


def _describe_result(result: ExpertResult, role: Role) -> list[str]:
    """A writer is not told which lines are held, or it would write for the measure."""
    account = f"An earlier {result.role} reported: {result.summary}"
    told = ["\n".join([account, *(result.findings or ())])]
    if result.gate:
        told.append(f"The verdict of the tests on its patch was: {result.gate.verdict}.")
        told += [] if role.writes else describe_lines(result.gate)
    return told


def _describe_merge(carried: MarkedMerge) -> list[str]:
    told = ["It has been merged into the files as they are now. Make it work there."]
    if carried.marked:
        told.append(
            f"These files hold conflicts, each between `{OURS_MARKER}` and `{THEIRS_MARKER}`. "
            f"Keep what both sides meant, and remove the markers: {listing(carried.marked, 50)}"
        )
    if carried.unmerged:
        told.append(
            "Its changes to these files could not be merged, so make them yourself: "
            f"{listing(carried.unmerged, 50)}"
        )
    return told
