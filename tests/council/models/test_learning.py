"""What attempts teach, and what the report shows of them."""

import pytest

from orchestrator.council.models.savings import saving
from orchestrator.domain.chat import Usage
from orchestrator.domain.errors import ProviderFault
from orchestrator.domain.experience import GateRecord
from orchestrator.domain.results import FailureType, Status
from orchestrator.domain.verdicts import Verdict
from tests.support.routing import CHEAP, DEAR, WORKER, failed, model, open_routing, outage, proven

__all__ = ["open_routing"]


def run(routing, execution_id, *attempts, role=WORKER):
    for attempt in attempts:
        routing.record(execution_id, role, attempt, has_success_check=True)


def test_a_failed_first_choice_is_learned_from_as_well_as_the_last_model(open_routing):
    run(open_routing(), "exec_1", failed(CHEAP), failed(CHEAP, 2), proven(DEAR, 3))
    reason = open_routing().first().reason
    assert "a/cheap solved 0 of 2" in reason
    assert "c/dear solved 1 of 1" in reason


def test_a_model_that_keeps_failing_loses_first_place_unless_learning_is_off(open_routing):
    routing = open_routing()
    for n in range(10):
        run(routing, f"exec_{n}", failed(CHEAP), proven(DEAR, 2))
    assert routing.first().model == DEAR
    assert routing.first("debugger").model == CHEAP
    assert open_routing(routing={"localLearningMaxAdjustment": 0}).first().model == CHEAP


def test_a_low_token_price_loses_to_a_low_cost_per_attempt(open_routing):
    wordy, terse = model("a/wordy", 1), model("b/terse", 2)
    routing = open_routing([wordy, terse])
    assert routing.first().model == wordy
    for n in range(10):
        run(routing, f"wordy_{n}", proven(wordy, usage=Usage(cost_usd=0.9)))
        run(routing, f"terse_{n}", proven(terse, usage=Usage(cost_usd=0.1)))
    assert routing.first().model == terse


def test_a_new_model_gets_tried_beside_one_with_a_fair_record(open_routing):
    known, new = model("a/known", 1), model("b/new", 1)
    routing = open_routing([known, new])
    for n in range(40):
        run(routing, f"exec_{n}", proven(known) if n % 5 < 3 else failed(known))
    assert routing.first().model == new


def test_a_model_that_never_rescues_the_strongest_stops_being_paid_to_try(open_routing):
    strong, weak = model("a/strong", 1), model("b/weak", 1)
    routing, beaten = open_routing([strong, weak]), failed(strong, kind=FailureType.TIMEOUT)
    assert routing.after(beaten).choice.model == weak
    for n in range(60):
        run(routing, f"strong_{n}", proven(strong))
        run(routing, f"weak_{n}", proven(weak) if n % 3 == 0 else failed(weak))
    assert "b/weak is not worth its cost" in routing.after(beaten).reason
    assert open_routing([strong, weak], routing={"costPolicy": "quality"}).after(beaten).choice


def test_a_readers_score_moves_only_from_the_third_attempt(open_routing):
    one, two = model("a/one", 1), model("b/two", 1)
    routing = open_routing([one, two])
    for n in range(3):
        assert routing.first("scout").model == one
        run(routing, f"exec_{n}", failed(one, kind=FailureType.TIMEOUT), role="scout")
    assert routing.first("scout").model == two
    assert "a/one solved 0 of 3" in routing.first("scout").reason


@pytest.mark.parametrize(
    "attempt",
    [
        outage(CHEAP, ProviderFault.TRANSPORT),
        outage(CHEAP, ProviderFault.THROTTLED),
        failed(CHEAP, blameless=True),
        failed(CHEAP, status=Status.ABORTED),
        failed(CHEAP, kind=FailureType.MISSING_CONTEXT),
    ],
)
def test_outages_and_broken_environments_teach_nothing_even_with_feedback(open_routing, attempt):
    routing = open_routing()
    before = routing.first()
    run(routing, "exec_1", attempt)
    routing.feedback("exec_1", False)
    routing.reset("*")
    assert routing.first() == before


def test_feedback_overwrites_the_gate_and_itself(open_routing):
    routing = open_routing()
    run(routing, "exec_1", proven(CHEAP))
    for passed in (False, False, True, True):
        routing.feedback("exec_1", passed)
        assert f"a/cheap solved {int(passed)} of 1" in routing.first().reason


def test_feedback_is_about_the_attempt_that_was_delivered(open_routing):
    routing = open_routing()
    best = failed(CHEAP, status=Status.PARTIAL, verdict=Verdict.FAILED)
    run(routing, "exec_1", best, failed(DEAR, 2, FailureType.TIMEOUT))
    routing.feedback("exec_1", True)
    assert "a/cheap solved 1 of 1, c/dear solved 0 of 1" in routing.first().reason


def test_a_patch_that_needs_review_counts_once_it_is_reviewed(open_routing):
    routing = open_routing()
    run(routing, "exec_1", failed(CHEAP, status=Status.PARTIAL, verdict=Verdict.NEEDS_REVIEW))
    assert "no results yet" in routing.first().reason
    routing.feedback("exec_1", True)
    assert "a/cheap solved 1 of 1" in routing.first().reason


def test_an_undo_counts_against_a_model_until_it_is_applied_again_or_vouched_for(open_routing):
    routing = open_routing()
    run(routing, "exec_1", proven(CHEAP))
    for kept in (True, False, True, False):
        routing.inputs.samples.set_kept("exec_1", kept, CHEAP.key)
        assert f"a/cheap solved {int(kept)} of 1" in routing.first().reason
    routing.feedback("exec_1", True)
    assert "a/cheap solved 1 of 1" in routing.first().reason


def test_a_patch_applied_against_the_gate_counts_as_solved(open_routing):
    routing = open_routing()
    run(routing, "exec_1", failed(CHEAP, status=Status.PARTIAL, verdict=Verdict.FAILED))
    routing.inputs.samples.set_kept("exec_1", True, CHEAP.key)
    assert "a/cheap solved 1 of 1" in routing.first().reason
    assert routing.inputs.samples.gate_record(had_check=True) == GateRecord()


def test_undos_of_another_models_patches_end_the_trust_in_checks(open_routing):
    routing, gone = open_routing(), model("z/gone", 1)
    samples = routing.inputs.samples
    run(routing, "caught", failed(gone, verdict=Verdict.FAILED), proven(gone, 2))
    for n in range(20):
        run(routing, f"exec_{n}", proven(gone))
        samples.set_kept(f"exec_{n}", True, gone.key)
    assert routing.first().model == CHEAP
    for n in range(15):
        samples.set_kept(f"exec_{n}", False, gone.key)
    assert samples.gate_record(had_check=True) == GateRecord(1, 21, 20, 15)
    assert samples.gate_record(had_check=False) == GateRecord()
    assert routing.first().model == DEAR
    assert open_routing(routing={"localLearningMaxAdjustment": 0}).first().model == CHEAP


def test_applies_alone_never_make_a_cheap_first_try_safe_without_a_check(open_routing):
    routing, gone = open_routing(), model("z/gone", 1)
    for n in range(50):
        for attempt in (failed(gone, verdict=Verdict.FAILED), proven(gone, 2)):
            routing.record(f"exec_{n}", WORKER, attempt, has_success_check=False)
        routing.inputs.samples.set_kept(f"exec_{n}", True, gone.key)
    assert routing.first(has_success_check=False).model == DEAR


def test_the_measured_rates_decide_whether_a_cheap_model_goes_first(open_routing):
    routing = open_routing(routing={"falsePassWithCheck": 0.6, "falsePassWithoutCheck": 0.05})
    assert routing.first().model == DEAR
    assert routing.first(has_success_check=False).model == CHEAP


def test_a_cheap_model_stays_first_where_nearly_every_task_is_solved(open_routing):
    routing = open_routing()
    for n in range(200):
        run(routing, f"cheap_{n}", proven(CHEAP))
        run(routing, f"dear_{n}", proven(DEAR))
    assert routing.first().model == CHEAP


def test_the_saving_is_against_the_strongest_model_and_not_the_dearest(open_routing):
    able = model("b/able", 1)
    routing = open_routing([CHEAP, able, DEAR])
    run(routing, "first", proven(CHEAP, usage=Usage(input_tokens=1_000_000, cost_usd=0.2)))
    assert saving(routing.inputs).to_json() == {
        "comparedWith": DEAR.key,
        "wouldHaveCostUsd": 5,
        "savedUsd": 4.8,
    }
    usage = Usage(input_tokens=1_000, cost_usd=0.01)
    for n in range(10):
        run(routing, f"exec_{n}", failed(DEAR, usage=usage), proven(able, 2, usage=usage))
    assert saving(routing.inputs).compared_with == able.key


def test_the_report_survives_a_restart_with_every_count(open_routing):
    usage = Usage(input_tokens=1_000, output_tokens=50, cache_read_tokens=750, cost_usd=0.25)
    first = failed(CHEAP, verdict=Verdict.FAILED, usage=usage, tool_calls=10, tool_errors=3)
    run(
        open_routing(), "exec_1", first, proven(CHEAP, 2, usage=usage, tool_calls=10, tool_errors=2)
    )
    run(open_routing(), "exec_2", outage(DEAR, ProviderFault.TRANSPORT))
    open_routing().feedback("exec_1", True)
    report = open_routing().report()
    cheap, dear = report["rows"]
    assert cheap == {
        "model": "a/cheap",
        "role": WORKER,
        "attempts": 2,
        "accepted": 1,
        "excused": 0,
        "verdicts": {"failed": 1, "proven": 1},
        "costUsd": 0.5,
        "costPerAcceptedUsd": 0.5,
        "inputTokens": 2_000,
        "outputTokens": 100,
        "cacheHitRate": 0.75,
        "successRate": 0.5,
        "firstPassRate": 0,
        "verificationPassRate": 1,
        "retryRate": 0.5,
        "averageAttempts": 2,
        "toolErrors": 5,
        "toolErrorRate": 0.25,
    }
    assert (dear["excused"], dear["costUsd"], dear["successRate"]) == (1, None, None)
    assert (report["total"]["attempts"], report["total"]["costUsd"]) == (3, 0.5)


def test_nothing_that_a_model_or_a_provider_said_is_stored(open_routing):
    routing = open_routing()
    run(routing, "exec_1", failed(CHEAP, summary="def private_source(): ..."))
    run(routing, "exec_2", outage(CHEAP, ProviderFault.THROTTLED))
    stored = b"".join(path.read_bytes() for path in routing.paths.data.glob("council.db*"))
    assert b"exec_2" in stored
    assert b"private_source" not in stored
    assert b"provider's words" not in stored
