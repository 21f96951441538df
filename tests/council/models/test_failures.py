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
    open_routing,
    outage,
    proven,
)

__all__ = ["open_routing"]

SIBLING = model("a/sibling", 0.2)


@pytest.mark.parametrize("kind", [FailureType.TEST_FAILURE, FailureType.TOOL_CALL_ERROR])
def test_a_correctable_failure_gets_one_guided_retry_and_then_another_model(open_routing, kind):
    routing, tries = open_routing(), [failed(CHEAP, 1, kind), failed(CHEAP, 2, kind)]
    retry, escalation = routing.after(tries[0]), routing.after(*tries)
    assert (retry.action, retry.choice.model) == ("retry", CHEAP)
    assert 0 < len(retry.guidance) <= 500
    assert (escalation.action, escalation.choice.model) == ("escalate", DEAR)
    assert "maxAttempts" in routing.after(*tries, failed(DEAR, 3, kind)).reason


@pytest.mark.parametrize("kind", [FailureType.TIMEOUT, FailureType.REASONING_FAILURE, None])
def test_other_failures_escalate_at_once(open_routing, kind):
    assert open_routing().after(failed(CHEAP, 1, kind)).choice.model == DEAR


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
def test_what_no_other_try_could_help_ends_the_run(open_routing, attempt):
    step = open_routing().after(attempt)
    assert (step.action, step.choice) == ("stop", None)


def test_a_patch_that_needs_a_review_gets_one_retry_at_most_and_no_other_model(open_routing):
    routing = open_routing()
    first = failed(CHEAP, verdict=Verdict.NEEDS_REVIEW, earns_one_retry=True)
    step = routing.after(first)
    assert (step.action, step.choice.model) == ("retry", CHEAP)
    assert routing.after(first, replace(failed(CHEAP), number=2)).action == "stop"


def test_a_readers_partial_answer_is_delivered_but_a_writers_escalates(open_routing):
    partial = failed(CHEAP, kind=None, status=Status.PARTIAL)
    assert open_routing().after(partial, role="scout").action == "stop"
    assert open_routing().after(partial).action == "escalate"


def test_a_pin_is_retried_but_never_moves(open_routing):
    assert open_routing().after(failed(CHEAP), model="Cheap").action == "retry"
    assert "pinned" in open_routing().after(failed(CHEAP), failed(CHEAP, 2), model="Cheap").reason


def test_the_retry_settings_bound_the_run(open_routing):
    assert (
        open_routing(retry={"correctedRetriesPerModel": 0}).after(failed(CHEAP)).action
        == "escalate"
    )
    assert open_routing(retry={"maxAttempts": 1}).after(failed(CHEAP)).action == "stop"
    step = open_routing(retry={"maxEscalations": 0}).after(failed(CHEAP), failed(CHEAP, 2))
    assert "maxEscalations" in step.reason


def test_candidates_count_as_one_attempt_and_no_escalation(open_routing):
    race = [failed(spec, 1, FailureType.TIMEOUT) for spec in (CHEAP, SIBLING, MIDDLING)]
    routing = open_routing([CHEAP, SIBLING, MIDDLING, DEAR], retry={"maxEscalations": 1})
    assert routing.after(*race).choice.model == DEAR
    assert routing.after(*race[:2], proven(MIDDLING)).action == "stop"


def test_a_suppliers_fault_never_buys_a_dearer_model_when_another_is_to_be_had(open_routing):
    routing = open_routing([CHEAP, MIDDLING, DEAR], routing={"costPolicy": "quality"})
    assert routing.after(failed(MIDDLING, kind=FailureType.TIMEOUT)).choice.model == DEAR
    assert routing.after(outage(MIDDLING, ProviderFault.TRANSPORT)).choice.model == CHEAP
    assert routing.after(outage(CHEAP, ProviderFault.TRANSPORT)).choice.model == MIDDLING


def test_an_overflowing_context_moves_to_a_larger_window(open_routing):
    small, smaller = replace(MIDDLING, context_window=32_000), replace(DEAR, context_window=8_000)
    large = replace(CHEAP, context_window=64_000)
    routing = open_routing([small, smaller, large], routing={"costPolicy": "quality"})
    assert routing.after(outage(small, ProviderFault.CONTEXT_OVERFLOW)).choice.model == large


def test_an_empty_quota_skips_the_siblings_even_if_no_marker_was_stored(open_routing):
    step = open_routing([CHEAP, SIBLING, DEAR]).after(outage(CHEAP, ProviderFault.OUT_OF_QUOTA))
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
    open_routing, fault, kind, seconds, marked
):
    models = [CHEAP, SIBLING, DEAR]
    assert (
        open_routing(models).record("exec_1", WORKER, outage(CHEAP, fault), has_success_check=True)
        == marked
    )
    other = open_routing(models)
    other.now += seconds - 1
    assert other.first().model.key not in marked
    assert kind in other.inspect("default")["warnings"][0]
    with pytest.raises(UsageError, match=f"marked {kind} until"):
        other.first(model="Cheap")
    other.now += 1
    assert other.first().model == CHEAP


def test_each_custom_url_is_a_provider_of_its_own(open_routing):
    one, two = (model(f"custom/m{n}", 1, account=f"http://127.0.0.1:{n}/v1") for n in (1, 2))
    throttled = outage(one, ProviderFault.THROTTLED)
    assert open_routing([one, two]).record("exec_1", WORKER, throttled, has_success_check=True) == (
        one.key,
    )


@pytest.mark.parametrize("kind", [FailureType.TIMEOUT, FailureType.REASONING_FAILURE])
def test_a_timeout_or_a_report_that_quotes_an_outage_marks_nothing(open_routing, kind):
    routing = open_routing()
    attempt = failed(CHEAP, kind=kind, summary="502 Bad Gateway: quota exceeded, model_not_found")
    assert routing.record("exec_1", WORKER, attempt, has_success_check=True) == ()
    assert "a/cheap solved 0 of 1" in routing.first().reason


def test_an_operator_can_overrule_a_marker(open_routing):
    routing = open_routing(profiles={"models": {"Cheap": {"overrideUnavailableMarker": True}}})
    routing.record(
        "exec_1", WORKER, outage(CHEAP, ProviderFault.DEAD_MODEL), has_success_check=True
    )
    assert routing.first().model == CHEAP


@pytest.mark.parametrize(
    ("scope", "cleared"),
    [
        ("*", ["a/cheap", "a/sibling", "c/dear"]),
        ("a", ["a/cheap", "a/sibling"]),
        ("a/cheap", ["a/cheap"]),
        ("Cheap", ["a/cheap"]),
    ],
)
def test_a_reset_clears_its_scope_for_every_instance(open_routing, scope, cleared):
    one, other = open_routing([CHEAP, SIBLING, DEAR]), open_routing([CHEAP, SIBLING, DEAR])
    for spec in (CHEAP, DEAR):
        one.record(
            spec.name, WORKER, outage(spec, ProviderFault.OUT_OF_QUOTA), has_success_check=True
        )
    assert other.reset(scope) == {"cleared": cleared}
    assert one.first().model == CHEAP
    assert one.reset(scope) == {"cleared": []}


def test_a_reset_of_something_unknown_is_answered_with_the_scopes(open_routing):
    with pytest.raises(UsageError, match="a, a/cheap, c, c/dear"):
        open_routing().reset("nobody")


def test_a_marker_of_a_newer_release_does_not_stop_routing(open_routing):
    routing = open_routing()
    routing.database.execute("INSERT INTO markers VALUES ('c/dear', 'on-holiday', 1e12, '')")
    assert routing.first().model == CHEAP


def advice(routing, current, *failures):
    previous = [{"model": spec, "type": kind, "summary": "no"} for spec, kind in failures]
    request = EscalateRequest(
        role=WORKER, task="Fix it", current_model=current, previous_failures=previous
    )
    return routing.escalate(request, "default")


def test_the_escalation_tool_advises_a_retry_then_another_model(open_routing):
    once = ("Cheap", "test_failure")
    retry, escalation = (
        advice(open_routing(), "Cheap", once),
        advice(open_routing(), "a/cheap", once, once),
    )
    assert (retry["action"], retry["model"]) == ("retry", "a/cheap")
    assert "Reproduce" in retry["correctedInstruction"]
    assert (escalation["action"], escalation["model"]) == ("escalate", "c/dear")


def test_the_escalation_tool_never_advises_the_current_model_as_new(open_routing):
    reply = advice(open_routing([CHEAP, MIDDLING, DEAR]), "Dear", ("Cheap", "timeout"))
    assert reply["model"] == MIDDLING.key


def test_the_escalation_tool_obeys_the_route_policy_and_the_caps(open_routing):
    routing = open_routing([CHEAP, MIDDLING, DEAR])
    routing.set_policy(system={"deny": ["b"]}, providers={"c": {"dailyTokenCap": 10}})
    routing.spend(DEAR, 10)
    reply = advice(routing, "Cheap", ("Cheap", "timeout"))
    assert reply["action"] == "stop"
    assert "b/middling: denied" in reply["reason"]
    assert "c/dear: at its provider's dailyTokenCap" in reply["reason"]
