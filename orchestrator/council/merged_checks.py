"""The checks of several patches, as the checks of their merge, and its verdict. Pure."""

from collections.abc import Mapping, Sequence

from orchestrator.domain.requests import Checks
from orchestrator.domain.verdicts import GateReport


def merged_checks(each: Sequence[Checks]) -> list[Checks]:
    """One for each run of the gate. Only acceptance checks that exclude each other need several."""
    if len(each) == 1:
        return list(each)
    groups: list[list[Checks]] = []
    for checks in (c for c in each if c.acceptance_command or c.acceptance_files):
        if group := next((g for g in groups if all(_go_together(checks, c) for c in g)), None):
            group.append(checks)
        else:
            groups.append([checks])
    # Each patch was held to its own allowedPaths when it was made. The limits on the lengths of
    # these lists are for one caller's input, so they are not validated again.
    return [
        Checks.model_construct(
            acceptance_command=_all_of([checks.acceptance_command for checks in group]),
            acceptance_files=tuple({f.path: f for c in group for f in c.acceptance_files}.values()),
            must_pass=tuple(dict.fromkeys(test for c in each for test in c.must_pass)),
            may_change_tests=tuple(dict.fromkeys(t for c in each for t in c.may_change_tests)),
        )
        for group in groups or [[]]
    ]


def no_better_than_each(merge: GateReport, alone: Mapping[str, GateReport]) -> GateReport:
    """What proves one patch says nothing of another. `alone` is by execution id."""
    if not alone:
        return merge
    weakest, own = min(
        alone.items(), key=lambda pair: (pair[1].verdict.rank, pair[1].proves_the_task)
    )
    if (merge.verdict.rank, merge.proves_the_task) <= (own.verdict.rank, own.proves_the_task):
        return merge
    reason = f"The merge is {merge.verdict}, but {weakest} by itself is {own.verdict}: {own.reason}"
    return merge.with_changes(verdict=own.verdict, basis=own.basis, reason=reason)


def _go_together(one: Checks, other: Checks) -> bool:
    """Files with no command are run by the suites, which a command would keep from happening."""
    contents = {file.path: file.content for file in one.acceptance_files}
    agree = all(contents.get(f.path, f.content) == f.content for f in other.acceptance_files)
    return agree and bool(one.acceptance_command) == bool(other.acceptance_command)


def _all_of(commands: Sequence[str | None]) -> str | None:
    distinct = list(dict.fromkeys(filter(None, commands)))
    if len(distinct) <= 1:
        return next(iter(distinct), None)
    # Each in a shell of its own, since it may change folder, and end in a comment.
    return " && ".join(f"( {command}\n)" for command in distinct)
