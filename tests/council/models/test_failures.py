"""What follows a failed attempt: the next step, and the markers."""

from dataclasses import replace

import pytest

from orchestrator.domain.errors import ProviderFault, UsageError
from orchestrator.domain.results import FailureType, Status
from orchestrator.domain.routing import EscalateRequest
from orchestrator.domain.verdicts import Verdict
from tests.support.routing import (
    CHEAP,
    DEAR,
    MIDDLING,
    WORKER,
    failed,
    model,
    office,
    outage,
    proven,
)

__all__ = ["office"]

SIBLING = model("a/sibling", 0.3)


@pytest.mark.parametrize("kind", [FailureType.TEST_FAILURE, FailureType.TOOL_CALL_ERROR])
def test_a_correctable_failure_gets_one_guided_retry_and_then_another_model(office, kind):
    staffing, tries = office(), [failed(CHEAP, 1, kind), failed(CHEAP, 2, kind)]
    retry, escalation = staffing.after(tries[0]), staffing.after(*tries)
    assert (retry.action, retry.choice.model) == ("retry", CHEAP)
    assert 0 < len(retry.guidance) <= 500
    assert (escalation.action, escalation.choice.model) == ("escalate", DEAR)
    assert "maxAttempts" in staffing.after(*tries, failed(DEAR, 3, kind)).reason


@pytest.mark.parametrize("kind", [FailureType.TIMEOUT, FailureType.REASONING_FAILURE, None])
def test_other_failures_escalate_at_once(office, kind):
    assert office().after(failed(CHEAP, 1, kind)).choice.model == DEAR


@pytest.mark.parametrize(
    "attempt",
    [
        proven(CHEAP),
        failed(CHEAP, kind=FailureType.MISSING_CONTEXT),
        failed(CHEAP, kind=FailureType.PERMISSION_ERROR),
        failed(CHEAP, status=Status.ABORTED),
        failed(CHEAP, final=True),
        failed(CHEAP, status=Status.PARTIAL, verdict=Verdict.NEEDS_REVIEW),
    ],
)
def test_what_no_other_try_could_help_ends_the_run(office, attempt):
    step = office().after(attempt)
    assert (step.action, step.choice) == ("stop", None)


def test_a_readers_partial_answer_is_delivered_but_a_writers_escalates(office):
    partial = failed(CHEAP, kind=None, status=Status.PARTIAL)
    assert office().after(partial, role="scout").action == "stop"
    assert office().after(partial).action == "escalate"


def test_a_pin_is_retried_but_never_moves(office):
    assert office().after(failed(CHEAP), model="Cheap").action == "retry"
    assert "pinned" in office().after(failed(CHEAP), failed(CHEAP, 2), model="Cheap").reason


def test_the_retry_settings_bound_the_run(office):
    assert office(retry={"correctedRetriesPerModel": 0}).after(failed(CHEAP)).action == "escalate"
    assert office(retry={"maxAttempts": 1}).after(failed(CHEAP)).action == "stop"
    step = office(retry={"maxEscalations": 0}).after(failed(CHEAP), failed(CHEAP, 2))
    assert "maxEscalations" in step.reason


def test_candidates_count_as_one_attempt_and_no_escalation(office):
    race = [failed(spec, 1, FailureType.TIMEOUT) for spec in (CHEAP, SIBLING, MIDDLING)]
    staffing = office([CHEAP, SIBLING, MIDDLING, DEAR], retry={"maxEscalations": 1})
    assert staffing.after(*race).choice.model == DEAR
    assert staffing.after(*race[:2], proven(MIDDLING)).action == "stop"


def test_a_suppliers_fault_never_buys_a_dearer_model_when_another_is_to_be_had(office):
    staffing = office([CHEAP, MIDDLING, DEAR], routing={"costPolicy": "quality"})
    assert staffing.after(failed(MIDDLING, kind=FailureType.TIMEOUT)).choice.model == DEAR
    assert staffing.after(outage(MIDDLING, ProviderFault.TRANSPORT)).choice.model == CHEAP
    assert staffing.after(outage(CHEAP, ProviderFault.TRANSPORT)).choice.model == MIDDLING


def test_an_overflowing_context_moves_to_a_larger_window(office):
    small, smaller = replace(MIDDLING, context_window=32_000), replace(DEAR, context_window=8_000)
    large = replace(CHEAP, context_window=64_000)
    staffing = office([small, smaller, large], routing={"costPolicy": "quality"})
    assert staffing.after(outage(small, ProviderFault.CONTEXT_OVERFLOW)).choice.model == large


def test_an_empty_quota_skips_the_siblings_even_if_no_marker_was_stored(office):
    step = office([CHEAP, SIBLING, DEAR]).after(outage(CHEAP, ProviderFault.OUT_OF_QUOTA))
    assert step.choice.model == DEAR


@pytest.mark.parametrize(
    ("fault", "kind", "seconds", "marked"),
    [
        (ProviderFault.THROTTLED, "rate-limited", 120, (CHEAP.key, SIBLING.key)),
        (ProviderFault.OUT_OF_QUOTA, "quota-exhausted", 21_600, (CHEAP.key, SIBLING.key)),
        (ProviderFault.TRANSPORT, "transport-unstable", 300, (CHEAP.key,)),
        (ProviderFault.DEAD_MODEL, "unavailable", 86_400, (CHEAP.key,)),
        (ProviderFault.BAD_KEY, "unavailable", 120, (CHEAP.key, SIBLING.key)),
    ],
)
def test_a_marker_has_its_kind_reach_and_lifetime_in_every_instance(
    office, fault, kind, seconds, marked
):
    models = [CHEAP, SIBLING, DEAR]
    assert (
        office(models).record("exec_1", WORKER, outage(CHEAP, fault), has_success_check=True)
        == marked
    )
    other = office(models)
    other.now += seconds - 1
    assert other.first().model.key not in marked
    assert kind in other.inspect("default")["warnings"][0]
    with pytest.raises(UsageError, match=f"marked {kind} until"):
        other.first(model="Cheap")
    other.now += 1
    assert other.first().model == CHEAP


def test_each_custom_url_is_a_provider_of_its_own(office):
    one, two = (model(f"custom/m{n}", 1, account=f"http://127.0.0.1:{n}/v1") for n in (1, 2))
    throttled = outage(one, ProviderFault.THROTTLED)
    assert office([one, two]).record("exec_1", WORKER, throttled, has_success_check=True) == (
        one.key,
    )


@pytest.mark.parametrize("kind", [FailureType.TIMEOUT, FailureType.REASONING_FAILURE])
def test_a_timeout_or_a_report_that_quotes_an_outage_marks_nothing(office, kind):
    staffing = office()
    attempt = failed(CHEAP, kind=kind, summary="502 Bad Gateway: quota exceeded, model_not_found")
    assert staffing.record("exec_1", WORKER, attempt, has_success_check=True) == ()
    assert "a/cheap solved 0 of 1" in staffing.first().reason


def test_an_operator_can_overrule_a_marker(office):
    staffing = office(profiles={"models": {"Cheap": {"overrideUnavailableMarker": True}}})
    staffing.record(
        "exec_1", WORKER, outage(CHEAP, ProviderFault.DEAD_MODEL), has_success_check=True
    )
    assert staffing.first().model == CHEAP


@pytest.mark.parametrize(
    ("scope", "cleared"),
    [
        ("*", ["a/cheap", "a/sibling", "c/dear"]),
        ("a", ["a/cheap", "a/sibling"]),
        ("a/cheap", ["a/cheap"]),
        ("Cheap", ["a/cheap"]),
    ],
)
def test_a_reset_clears_its_scope_for_every_instance(office, scope, cleared):
    one, other = office([CHEAP, SIBLING, DEAR]), office([CHEAP, SIBLING, DEAR])
    for spec in (CHEAP, DEAR):
        one.record(
            spec.name, WORKER, outage(spec, ProviderFault.OUT_OF_QUOTA), has_success_check=True
        )
    assert other.reset(scope) == {"cleared": cleared}
    assert one.first().model == CHEAP
    assert one.reset(scope) == {"cleared": []}


def test_a_reset_of_something_unknown_is_answered_with_the_scopes(office):
    with pytest.raises(UsageError, match="a, a/cheap, c, c/dear"):
        office().reset("nobody")


def test_a_marker_of_a_newer_release_does_not_stop_routing(office):
    staffing = office()
    staffing.database.execute("INSERT INTO markers VALUES ('c/dear', 'on-holiday', 1e12, '')")
    assert staffing.first().model == CHEAP


def advice(staffing, current, *failures):
    previous = [{"model": spec, "type": kind, "summary": "no"} for spec, kind in failures]
    request = EscalateRequest(
        role=WORKER, task="Fix it", current_model=current, previous_failures=previous
    )
    return staffing.escalate(request, "default")


def test_the_escalation_tool_advises_a_retry_then_another_model(office):
    once = ("Cheap", "test_failure")
    retry, escalation = advice(office(), "Cheap", once), advice(office(), "a/cheap", once, once)
    assert (retry["action"], retry["model"]) == ("retry", "a/cheap")
    assert "Reproduce" in retry["correctedInstruction"]
    assert (escalation["action"], escalation["model"]) == ("escalate", "c/dear")


def test_the_escalation_tool_never_advises_the_current_model_as_new(office):
    reply = advice(office([CHEAP, MIDDLING, DEAR]), "Dear", ("Cheap", "timeout"))
    assert reply["model"] == MIDDLING.key


def test_the_escalation_tool_obeys_the_route_policy_and_the_caps(office):
    staffing = office([CHEAP, MIDDLING, DEAR])
    staffing.set_policy(system={"deny": ["b"]}, providers={"c": {"dailyTokenCap": 10}})
    staffing.spend(DEAR, 10)
    reply = advice(staffing, "Cheap", ("Cheap", "timeout"))
    assert reply["action"] == "stop"
    assert "b/middling: denied" in reply["reason"]
    assert "c/dear: at its provider's dailyTokenCap" in reply["reason"]
