"""What an expert starts from: the user's files or an earlier patch, and what it is told of them."""

import re
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from orchestrator.council.delegation.attempt import RunContext
from orchestrator.council.delegation.grading import AttemptState
from orchestrator.council.projects import Projects
from orchestrator.domain.events import Phase
from orchestrator.domain.executions import Subject
from orchestrator.domain.results import ExpertResult
from orchestrator.domain.tools import ProjectToolbox
from orchestrator.domain.trees import Omission, TreeView
from orchestrator.experts.toolboxes import ReadOnlyToolbox
from orchestrator.support.text import clamp
from orchestrator.support.threads import off_loop, off_loop_quick
from orchestrator.workspace.visibility import ProjectVisibility

_DIFF_CHARACTERS = 40_000
_MOST_NAMED_FILES = 3
_LARGEST_NAMED_FILE = 4_000
_PATH = re.compile(r"[\w./-]+")


@dataclass(frozen=True, slots=True, kw_only=True)
class Start:
    """Where a delegation begins."""

    subject: Subject | None
    """None for a reader of the user's files as they are, which needs no snapshot."""
    earlier_work: tuple[str, ...] = ()
    """What `basedOn` tells the expert."""
    lost: tuple[Omission, ...] = ()
    """What the earlier patch lacks of its own expert's work."""


async def find_start(context: RunContext) -> Start:
    assignment, projects, executions = context.assignment, context.projects, context.executions
    parent = await off_loop_quick(executions.get, assignment.based_on or "")
    subject = parent.subject if parent else None
    if parent and subject:
        await off_loop(projects.note_use, parent)
        subject = await off_loop(projects.without_secrets, subject)
    elif assignment.role.writes or assignment.base == "head":
        context.monitor.enter(Phase.SNAPSHOT)
        subject = await off_loop(projects.snapshot, context.project, assignment.base)
    if subject:
        subject = replace(subject, project=context.project)
        await off_loop(projects.save_start, context.execution.id, subject)
        if subject.has_patch and not assignment.role.writes:
            # So that whoever is based on this reader continues from the patch that it read.
            await off_loop_quick(executions.save_patched_tree, context.execution.id, subject.tree)
    if parent is None or parent.expert_result is None:
        return Start(subject=subject)
    return Start(
        subject=subject,
        earlier_work=await off_loop(
            _describe_earlier_work, projects, parent.expert_result, subject
        ),
        lost=parent.expert_result.lost_files or (),
    )


@asynccontextmanager
async def open_read_tools(
    context: RunContext, start: Start, attempt: AttemptState
) -> AsyncIterator[ProjectToolbox]:
    """Over the user's files in place, or over a checkout if the task is about another tree."""
    secrets, withheld = context.settings.security.secrets, attempt.tally.withheld
    if start.subject is None:
        paths, named_in = context.configuration.paths, [context.assignment.task]
        visibility = ProjectVisibility(context.project, secrets, paths, named_in)
        yield ReadOnlyToolbox(
            context.project.root, secrets, visibility=visibility, withheld=withheld
        )
        return
    store = await off_loop(context.projects.store, context.project)
    async with store.leased(start.subject.tree, "expert") as worktree:
        yield ReadOnlyToolbox(worktree.path, secrets, withheld=withheld)


def named_files(task: str, tree: TreeView) -> list[str]:
    """The small files that a task names. A weak model invents a file that it has not seen."""
    words = dict.fromkeys(word.rstrip(".").removeprefix("./") for word in _PATH.findall(task))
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


def _describe_earlier_work(
    projects: Projects, result: ExpertResult, subject: Subject | None
) -> tuple[str, ...]:
    account = f"An earlier {result.role} reported: {result.summary}"
    told = ["\n".join([account, *(result.findings or ())])]
    if result.gate:
        told.append(f"The verdict of the tests on its patch was: {result.gate.verdict}.")
    if subject and subject.has_patch:
        diff = clamp(projects.diff(subject).decode(errors="replace"), _DIFF_CHARACTERS)
        told.append(f"The files already include this patch:\n{diff}")
    return tuple(told)
