"""What an attempt is worth, which one is handed over, and the result that is made of it."""

import pytest

from orchestrator.council.delegation.grading import AttemptState, Patch, best, grade
from orchestrator.council.delegation.result import assemble_result
from orchestrator.domain.results import ExpertReport, FailureType, Status
from orchestrator.domain.roles import Role
from orchestrator.domain.trees import Change
from orchestrator.domain.verdicts import GateReport, Verdict
from tests.support.services import record_writer

DONE = ExpertReport(Status.SUCCESS, "I fixed it.")
GAVE_UP = ExpertReport(Status.PARTIAL, "I could not.")
NOT_RUN = {"acceptance": "not-run"}
TIMED_OUT = ExpertReport(Status.FAILED, "Out of time.", failure_type=FailureType.TIMEOUT)


def attempt(
    verdict, report=DONE, *, files=("a.py",), number=1, least="no-regression", gate=(), **fields
):
    gate = {"basis": "check", "reason": "The gate's reason.", **dict(gate)}
    changes = tuple(Change(path, "modified", added_lines=2, removed_lines=1) for path in files)
    made = AttemptState(
        number=number,
        model=f"p/model-{number}",
        writes=True,
        report=report,
        patch=Patch(tree="tree", changes=changes),
        gate=verdict and GateReport(verdict=verdict, **gate),
        **fields,
    )
    made.grade = grade(made, Verdict(least))
    return made


@pytest.mark.parametrize(
    ("made", "status", "is_final", "is_blameless"),
    [
        (attempt("proven"), "success", True, False),
        (attempt("proven", GAVE_UP), "success", True, False),
        (attempt("proven", TIMED_OUT), "partial", True, True),
        (attempt("proven", GAVE_UP, gate={"basis": "existing-tests"}), "partial", False, False),
        (attempt("unverified"), "partial", True, True),
        (attempt("unverified", least="unverified"), "success", True, False),
        (attempt("unverified", least="unverified", gate=NOT_RUN), "partial", True, True),
        (attempt("needs-review", gate={"earns_one_retry": True}), "partial", False, False),
        (attempt("no-regression"), "success", True, False),
        (attempt("no-regression", GAVE_UP), "partial", False, False),
        (attempt("no-regression", least="proven"), "partial", False, False),
        (attempt("needs-review"), "partial", True, False),
        (attempt("failed"), "partial", False, False),
        (attempt(None, files=()), "partial", False, False),
        (attempt(None), "aborted", True, True),
        (attempt(None, TIMED_OUT, files=()), "failed", False, False),
        (attempt("proven", fault="The engine died."), "partial", True, True),
        (attempt(None, files=(), capture_error="The disk is full."), "failed", True, True),
    ],
)
def test_the_gate_outranks_what_the_expert_claims(made, status, is_final, is_blameless):
    graded = made.grade
    assert (graded.status, graded.final, graded.blameless) == (status, is_final, is_blameless)


@pytest.mark.parametrize(
    ("better", "worse"),
    [
        (attempt("proven", TIMED_OUT), attempt("self-tested", number=2)),
        (attempt(None), attempt("failed", number=2)),
        (attempt("failed"), attempt(None, files=(), number=2)),
        (attempt("failed", number=2), attempt("failed")),
        (attempt("self-tested", other_candidates_passed=1), attempt("self-tested", number=2)),
    ],
)
def test_the_best_attempt_is_handed_over(better, worse):
    assert best([better, worse]) is best([worse, better]) is better


def result_of(services, chosen, *others):
    monitor = services.runner.monitor(record_writer(services))
    attempts = sorted([chosen, *others], key=lambda each: each.number)
    return assemble_result(monitor, Role.WORKER, chosen, attempts, folder=services.paths.data)


@pytest.mark.anyio
async def test_a_result_is_whole_and_tells_of_every_attempt(services):
    files = tuple(f"file_{number}.py" for number in range(500))

    result = result_of(services, attempt("proven", files=files, number=2), attempt("failed"))

    history = result.execution_metadata.attempt_history
    assert (result.status, result.model, result.files_changed) == ("success", "p/model-2", files)
    assert result.diff_stat.to_json() == {"files": 500, "insertions": 1_000, "deletions": 500}
    assert [each.summary for each in history] == ["The gate's reason.", "I fixed it."]
    assert result.execution_metadata.escalation_count == 1


@pytest.mark.anyio
async def test_a_claim_without_a_change_is_contradicted_first(services):
    result = result_of(services, attempt(None, files=()))

    assert result.summary == "The expert changed nothing. Its own account: I fixed it."
    assert (result.patch_path, result.files_changed) == (None, ())


@pytest.mark.parametrize("was_lost", [True, False])
def test_running_out_of_time_after_a_lost_sandbox_counts_against_no_model(was_lost):
    graded = attempt("failed", TIMED_OUT, lost_its_sandbox=was_lost).grade

    assert (graded.blameless, graded.final) == (was_lost, False)
