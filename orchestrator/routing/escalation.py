"""After a failed attempt: whose fault it was, and whether to retry, change the model or stop."""

from collections.abc import Sequence

from orchestrator.domain.errors import ProviderFault
from orchestrator.domain.experience import AttemptOutcome
from orchestrator.domain.results import AttemptGrade, FailureType, Status
from orchestrator.domain.routing import Step
from orchestrator.domain.verdicts import Basis, Verdict
from orchestrator.routing.candidates import Candidate
from orchestrator.routing.router import Router
from orchestrator.support.text import grouped

_GUIDANCE = {
    FailureType.TEST_FAILURE: (
        "The last attempt failed its checks. Reproduce the failure, find its cause, and change "
        "your approach instead of repeating the edit. If a test contradicts the task, update the "
        "test, and never code around it. Otherwise fix the code."
    ),
    FailureType.TOOL_CALL_ERROR: (
        "The last attempt ended in failing tool calls. Check each path and argument first, read "
        "a file before you edit it, and never repeat a call that has just failed."
    ),
}
_NOT_WORTH_IT = (
    "The strongest model has failed, and on its record {} is not worth its cost after that; "
    "pin it, or choose the quality policy, to try it anyway."
)
_MODEL_FAULTS = (
    ProviderFault.MALFORMED_CALL,
    ProviderFault.NO_TOOL_SUPPORT,
    ProviderFault.CONTEXT_OVERFLOW,
)
NOBODY_COULD = (FailureType.MISSING_CONTEXT, FailureType.PERMISSION_ERROR, FailureType.ABORTED)


def next_step(router: Router, attempts: Sequence[AttemptGrade]) -> Step:
    """Candidates that ran at once share a number, and count as one attempt."""
    retry = router.settings.retry
    made = max(attempt.number for attempt in attempts)
    latest = [attempt for attempt in attempts if attempt.number == made]
    for attempt in latest:
        if reason := _ends_the_run(attempt, router):
            return Step("stop", reason)
    if limited := [attempt for attempt in attempts if attempt.earns_one_retry]:
        may_retry = all(a.number == made for a in limited) and made < retry.max_attempts
        once = _corrected_retry(router, attempts, limited) if may_retry else None
        return once or Step("stop", "What is left needs a person's look, not another model.")
    if made >= retry.max_attempts:
        return Step("stop", f"All {retry.max_attempts} attempts of retry.maxAttempts are used.")
    if step := _corrected_retry(router, attempts, latest):
        return step
    if router.pin:
        return Step("stop", "The model is pinned, so no other is tried.")

    tried = {attempt.model for attempt in attempts}
    escalations = len(tried - {attempt.model for attempt in attempts if attempt.number == 1})
    if escalations >= retry.max_escalations:
        return Step("stop", f"All {retry.max_escalations} of retry.maxEscalations are used.")
    options = [candidate for candidate in router.eligible if candidate.key not in tried]
    if not options:
        others = grouped({key: why for key, why in router.excluded.items() if key not in tried})
        return Step("stop", f"No untried model can take the role. {others}".strip())

    options, note = _suited(router, options, latest)
    failed = [a.model for a in attempts if outcome_of(a) is AttemptOutcome.FAILED]
    length = router.models_left(made, escalations + 1)
    choice = router.pick(options, failed, length=length, note=note)
    if router.gives_up(choice.model.key, options, failed):
        return Step("stop", _NOT_WORTH_IT.format(choice.model.key))
    last = latest[-1]
    cause = last.provider_error.fault if last.provider_error else last.failure_type or last.status
    return Step("escalate", f"{last.model} ended in {cause}; {choice.model.key} is next.", choice)


def _ends_the_run(attempt: AttemptGrade, router: Router) -> str | None:
    if attempt.status is Status.SUCCESS:
        return "The attempt succeeded."
    if attempt.status is Status.ABORTED or attempt.failure_type is FailureType.ABORTED:
        return "The run was aborted."
    if attempt.final or attempt.failure_type in NOBODY_COULD:
        return "Another model would meet the same obstacle."
    if attempt.verdict is Verdict.NEEDS_REVIEW and not attempt.earns_one_retry:
        return "The patch needs a review, not another model."
    if attempt.status is Status.PARTIAL and not router.role.writes:
        return "A reader's partial answer is delivered as it is, for the caller to judge."
    return None


def _corrected_retry(
    router: Router, attempts: Sequence[AttemptGrade], latest: Sequence[AttemptGrade]
) -> Step | None:
    for candidate in router.eligible:
        tries = sum(attempt.model == candidate.key for attempt in attempts)
        failure = next((a.failure_type for a in latest if a.model == candidate.key), None)
        if failure in _GUIDANCE and tries <= router.settings.retry.corrected_retries_per_model:
            choice = router.choose(candidate, f"a corrected retry after {failure}")
            reason = f"{candidate.key} can correct a {failure} once it is shown."
            return Step("retry", reason, choice, _GUIDANCE[failure])
    return None


def _suited(
    router: Router, options: list[Candidate], latest: Sequence[AttemptGrade]
) -> tuple[list[Candidate], str]:
    """Narrows the options by what went wrong, and says how."""
    last = next((c for c in router.candidates if c.key == latest[-1].model), None)
    error = latest[-1].provider_error
    if last is None:
        return options, ""
    if all(is_suppliers_fault(attempt) for attempt in latest):
        cost = {c.key: router.estimates[c.key].cost for c in (last, *options)}
        ceiling = max(cost[last.key], min(cost[option.key] for option in options))
        limit = (
            "no more expensive model" if ceiling == cost[last.key] else "the cheapest model left"
        )
        return [o for o in options if cost[o.key] <= ceiling], f"the supplier failed, so {limit}"
    if error and error.fault is ProviderFault.CONTEXT_OVERFLOW:
        window = last.model.context_window or 0
        if larger := [o for o in options if (o.model.context_window or 0) > window]:
            return larger, "a larger context window"
    return options, ""


def is_suppliers_fault(attempt: AttemptGrade) -> bool:
    if attempt.provider_error:
        return attempt.provider_error.fault not in _MODEL_FAULTS
    return attempt.failure_type is FailureType.PROVIDER_ERROR


def outcome_of(attempt: AttemptGrade) -> AttemptOutcome:
    if attempt.blameless or attempt.status is Status.ABORTED:
        return AttemptOutcome.EXCUSED
    if is_suppliers_fault(attempt) or attempt.failure_type in NOBODY_COULD:
        return AttemptOutcome.EXCUSED
    if attempt.verdict is Verdict.NEEDS_REVIEW:
        return AttemptOutcome.OPEN
    if attempt.status is not Status.SUCCESS:
        return AttemptOutcome.FAILED
    # The expert's own tests are a claim: they pass its wrong patches too.
    is_proven = attempt.verdict is Verdict.PROVEN and attempt.basis is not Basis.EXISTING_TESTS
    return AttemptOutcome.CONFIRMED if is_proven else AttemptOutcome.CLAIMED
