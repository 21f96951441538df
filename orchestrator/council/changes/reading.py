"""From what the caller names to two trees. The change never says how it is read. All block."""

from dataclasses import dataclass
from typing import NamedTuple

from orchestrator.domain.errors import UsageError
from orchestrator.domain.executions import Subject
from orchestrator.domain.trees import Project
from orchestrator.environments.plans.project_file import carry_patterns
from orchestrator.workspace.changes.history import History
from orchestrator.workspace.changes.patch_files import PatchDoesNotApply, with_patch
from orchestrator.workspace.changes.sides import (
    Difference,
    commit_side,
    compare,
    settings_of,
    working_side,
)
from orchestrator.workspace.trees import TreeStore
from orchestrator.workspace.withholding.marks import Marks

_MOST_COMMITS = 30


@dataclass(frozen=True, slots=True, kw_only=True)
class ChangeToJudge:
    """A change that no expert made, as it was when it was read."""

    project: Project
    difference: Difference
    description: str
    commits: tuple[str, ...] = ()

    @property
    def subject(self) -> Subject:
        difference = self.difference
        return Subject(project=self.project, snapshot=difference.base, tree=difference.tree)

    @property
    def is_empty(self) -> bool:
        return not (self.subject.has_patch or self.difference.untested)


class Range(NamedTuple):
    """The commits that a change lies between."""

    base: str
    tip: str
    ends_in_working_files: bool
    description: str


def find_range(project: Project, against: str | None, head: str | None) -> Range:
    """`head`, or else the working files, from its merge base with `against`."""
    history = _history(project)
    if against and ".." in against and not history.find(against):
        if head:
            raise UsageError(f"{against} is a range, which names the head too; leave out `head`.")
        against, _, head = against.replace("...", "..").partition("..")
        head = head or "HEAD"
    against = against or "HEAD"
    tip = history.require(head or "HEAD")
    base = history.merge_base(against, head or "HEAD")
    return Range(base, tip, not head, f"{_place(head)} against {_short(against)}")


def read_change(
    store: TreeStore, project: Project, against: str | None = None, head: str | None = None
) -> ChangeToJudge:
    base, tip, ends_in_working_files, description = find_range(project, against, head)
    with settings_of(store, base) as settings:
        carry = carry_patterns(settings, base)
        after = (
            working_side(store, carry) if ends_in_working_files else commit_side(store, tip, carry)
        )
        difference = compare(store, commit_side(store, base, carry), after, Marks(settings))
    return ChangeToJudge(
        project=project,
        difference=difference,
        description=description,
        commits=tuple(History(project.root).subjects(base, tip, _MOST_COMMITS)),
    )


def read_patch_change(
    store: TreeStore, project: Project, patch: bytes, against: str | None
) -> ChangeToJudge:
    """On `against`. With none: on the working files, or on HEAD if it fits only that."""
    places = [against]
    if against is None and project.is_repository and History(project.root).find("HEAD"):
        places.append("HEAD")  # `git diff` makes a patch that the working files already hold
    failures = []
    for ref in places:
        if ref is None:
            base = store.snapshot("working", carry_patterns(project.root))
        else:
            commit = _history(project).require(ref)
            with settings_of(store, commit) as settings:
                base = commit_side(store, commit, carry_patterns(settings, commit)).snapshot
        try:
            difference = with_patch(store, base, patch)
        except PatchDoesNotApply as failure:
            failures.append(failure)
        else:
            description = f"the patch on {_place(ref)}"
            return ChangeToJudge(project=project, difference=difference, description=description)
    raise UsageError(
        f"The patch does not apply to {' or '.join(map(_place, places))} ({failures[0]}); name "
        "the commit that it was made from with --against, or make it again with `git diff`."
    )


def _history(project: Project) -> History:
    if not project.is_repository:
        raise UsageError(
            f"{project.root} is not in a git repository, so there is nothing to compare with; "
            "name a repository (--workspace), or give the change as a patch (--patch)."
        )
    return History(project.root)


def _place(ref: str | None) -> str:
    return _short(ref) if ref else "the working files"


def _short(ref: str) -> str:
    return ref[:10] if len(ref) in (40, 64) and set(ref) <= set("0123456789abcdef") else ref
