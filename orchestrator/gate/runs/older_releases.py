"""A project whose own code fails on today's releases, and so is tested on older ones. Pure."""

from collections.abc import Callable, Collection, Iterable

from orchestrator.domain.test_results import Outcome
from orchestrator.domain.verdicts import CheckOutcome
from orchestrator.environments.repairs.repair import Repair, RepairKind
from orchestrator.gate.verdict.decision import Decision
from orchestrator.gate.verdict.evidence import Run
from orchestrator.gate.verdict.findings import names

CHECK_PASSES_ON_OLDER = (
    "The check ran on older Python packages. On today's, the project's code fails without the "
    "patch, and not all its tests pass with it."
)


def may_move_on(
    repairs: Iterable[Repair],
    touched: Collection[str],
    files_holding: Callable[[str], Iterable[str]],
) -> bool:
    """Whether the patch may be meant for later releases than repairs have chosen.

    A version that CI pins holds for the patch too, unless it changes a file that names the version.
    """
    return any(
        each.kind is not RepairKind.PYTHON_CONSTRAINT
        or any(path in touched for path in files_holding(f"=={each.name.partition('==')[2]}"))
        for each in repairs
        if each.hides_a_fault
    )


def is_a_whole_update(baseline: Run, on_todays: Run) -> bool:
    """Whether each test that passes on the older releases passes on today's with the patch.

    On today's, a test that the patch breaks would not count, since it fails without it too.
    """
    needed = _passing(baseline)
    return bool(needed) and needed <= _passing(on_todays)


def harm_on_todays(without: Run, with_patch: Run) -> list[str]:
    """A sentence, if tests that pass on today's releases no longer do. The older may hide that."""
    lost = sorted(_passing(without) - _passing(with_patch))
    return (
        [f"On today's Python packages, these pass only without it: {names(lost)}."] if lost else []
    )


def says_nothing_of_today(decision: Decision, repairs: Iterable[Repair]) -> bool:
    """A check that needs no patch on the older releases may be meant for today's."""
    needs_no_patch = decision.check is CheckOutcome.ALREADY_PASSED
    return needs_no_patch and any(each.hides_a_fault for each in repairs)


def _passing(run: Run) -> set[str]:
    return {test for test, case in run.cases.items() if case.outcome is Outcome.PASSED}
