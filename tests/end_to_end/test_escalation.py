"""Retry, escalation, candidates and the limits on what an execution may spend."""

import threading
from pathlib import Path

import pytest

from orchestrator.demo.model_server import call, calls, fail, hang
from tests.support.host import Refused
from tests.support.product import BREAK, FINISH, FIX, eventually, text_sent

STILL_BROKEN = calls(call("edit_file", path="calc.py", old="a * 3", new="a * 4"))
LOOK = calls(call("list_dir", path="."), usage={"cost": 0.3})


def history(result):
    return [
        (a["model"], a.get("verdict") or a.get("failureType"))
        for a in result["executionMetadata"]["attemptHistory"]
    ]


def test_a_cheap_model_fails_twice_a_stronger_one_is_proven_and_routing_learns(product):
    model = product.script(
        {"cheap": [BREAK, FINISH, STILL_BROKEN, FINISH], "strong": [FIX, FINISH]}
    )
    host = product.serve()
    before = host.call("expert_build", task="Fix add.", detail="full")["experts"][0]

    _, result = host.work(mustPass=["test_calc.py::test_add"])

    assert history(result) == [
        ("local/cheap", "failed"),
        ("local/cheap", "failed"),
        ("local/strong", "proven"),
    ]
    assert (result["model"], result["executionMetadata"]["escalationCount"]) == ("local/strong", 1)
    assert "a * 4" not in Path(result["patchPath"]).read_text()
    briefing = text_sent(next(request for request in model.requests if request.model == "strong"))
    assert "Attempt 2" in briefing and "test_double" in briefing
    after = host.call("expert_build", task="Fix add.", detail="full")["experts"][0]
    assert "0 of 1" not in str(before)
    assert "0 of 1" in str(after) or "0 of 2" in str(after), after
    assert {row["model"]: row["attempts"] for row in product.json("report")["rows"]} == {
        "local/cheap": 2,
        "local/strong": 1,
    }


def test_the_best_patch_is_kept_when_a_later_attempt_is_worse(product):
    product.script(
        {"cheap": [FIX, BREAK, FINISH], "strong": [FINISH]},
        retry={"corrected_retries_per_model": 0},
    )

    _, result = product.serve().work(acceptanceCommand="python -m pytest")

    assert history(result) == [("local/cheap", "failed"), ("local/strong", "reasoning_failure")]
    assert result["model"] == "local/cheap"
    assert "a + b" in Path(result["patchPath"]).read_text()


def test_a_dead_model_is_marked_and_skipped_until_it_is_reset(product):
    gone = fail(404, {"error": {"code": "model_not_found", "message": "No such model: cheap"}})
    product.script({"cheap": [gone, FINISH], "strong": [FINISH, FINISH]})
    host = product.serve()

    _, first = host.work("scout")
    _, second = host.work("scout")
    cleared = host.call("expert_availability_reset", scope="*")
    _, third = host.work("scout")

    assert history(first) == [("local/cheap", "provider_error"), ("local/strong", None)]
    assert "No such model" in first["executionMetadata"]["attemptHistory"][0]["summary"]
    assert first["executionMetadata"]["unavailableModels"] == cleared["cleared"] == ["local/cheap"]
    assert (second["model"], third["model"]) == ("local/strong", "local/cheap")


def test_a_timeout_gives_the_next_model_longer(product):
    model = product.script({"cheap": [hang()], "strong": [hang()]})

    _, result = product.serve().work("scout", timeoutMs=4_000)

    first, second = result["executionMetadata"]["attemptHistory"]
    assert first["durationMs"] >= 4_000 and second["durationMs"] >= 6_000
    assert model.requests[-1].model == "strong"


def test_the_wall_ceiling_bounds_even_the_first_attempt(product):
    product.script(
        {"cheap": [hang()], "strong": [FINISH]}, security={"guardrails": {"maxTotalWallMs": 1_500}}
    )

    _, result = product.serve().work("scout", timeoutMs=3_600_000)

    assert history(result) == [("local/cheap", "timeout")]
    assert "maxTotalWallMs" in " ".join(result["risks"])


def test_max_cost_stops_before_the_next_call_and_keeps_the_work(product):
    model = product.script(
        {"cheap": [calls(*FIX.calls, usage={"cost": 0.3}), LOOK, LOOK], "strong": [FINISH]}
    )

    _, result = product.serve().work(maxCostUsd=0.5, acceptanceCommand="python -m pytest")

    assert len(model.requests) == 2
    assert (result["status"], result["filesChanged"]) == ("partial", ["calc.py"])
    assert "maxCostUsd" in result["summary"]
    assert result["executionMetadata"]["usage"]["estimatedCost"] == pytest.approx(0.6)


def test_the_daily_budget_holds_across_processes_and_for_consultants(product):
    model = product.script(lambda _: LOOK, budget={"daily_usd": 0.5})
    product.serve().work("scout")
    other = product.serve()

    with pytest.raises(Refused, match=r"budget\.daily_usd"):
        other.delegate("scout")
    with pytest.raises(Refused) as refused:
        other.call("consult", question="Why?")

    assert "budget.daily_usd" in str(refused.value.reply)
    assert len(model.requests) == 2


def test_the_first_proven_candidate_wins_and_stops_the_rest(product):
    slow_has_begun = threading.Event()

    def stall(request):
        slow_has_begun.set()
        return hang()

    model = product.script(
        {"alpha": [stall], "beta": [lambda _: slow_has_begun.wait() and FIX, FINISH]}
    )

    _, result = product.serve().work(candidates=2, mustPass=["test_add"])

    assert (result["status"], result["model"]) == ("success", "local/beta")
    assert history(result) == [("local/alpha", "aborted"), ("local/beta", "proven")]
    assert next(r for r in model.requests if r.model == "alpha").hung_up.wait(30)
    product.wait_until_no_container_is_left()


def test_among_self_tested_candidates_the_one_that_passes_the_others_tests_wins(product):
    def feature(name, body, check):
        test = f"from sign import sign\n\n\ndef test_{name}():\n    assert {check}\n"
        return calls(
            call("write_file", path="sign.py", content=f"def sign(n):\n    return {body}\n"),
            call("write_file", path=f"test_{name}.py", content=test),
        )

    product.script(
        {
            "alpha": [feature("negative", "1 if n > 0 else -1", "sign(-2) == -1"), FINISH],
            "beta": [feature("positive", "1", "sign(2) == 1"), FINISH],
        }
    )

    _, result = product.serve().work(task="Add sign.", candidates=2)

    assert (result["gate"]["verdict"], result["model"]) == ("self-tested", "local/alpha")


def test_work_over_a_providers_limit_queues_and_its_clock_starts_when_it_runs(product):
    release = threading.Event()
    model = product.script([lambda _: release.wait() and FINISH, FINISH])
    product.write_data(
        "route-policy.json", {"version": 1, "providers": {"local": {"maxConcurrency": 1}}}
    )
    first, second = product.serve(), product.serve()
    holder = first.delegate("scout")
    eventually(lambda: model.requests)

    queued = second.delegate("scout", timeoutMs=8_000)
    assert (
        second.call("expert_wait", executionIds=[queued], timeoutMs=9_000)["status"] == "timed-out"
    )
    rows = {row["id"]: row["phase"] for row in second.call("expert_status")["running"]}
    release.set()

    assert rows == {holder: "working", queued: "queued"}
    assert second.result(queued)["status"] == "success"


def test_a_reviewer_sees_a_patch_and_a_worker_continues_from_it(product):
    read = calls(call("read_file", path="calc.py"))
    review = calls(call("finish", summary="It needs a note.", findings=["No notes file."]))
    note = calls(call("write_file", path="NOTES.md", content="Fixed.\n"))
    model = product.script([FIX, FINISH, read, review, note, FINISH])
    host = product.serve()

    worker, _ = host.work()
    reviewer, _ = host.work("reviewer", "Review it.", basedOn=worker)
    _, result = host.work(task="Act on the review.", basedOn=reviewer)

    assert "+    return a + b" in text_sent(model.requests[2])
    assert "a + b" in model.requests[3].messages[-1]["content"]
    assert "No notes file." in text_sent(model.requests[4])
    assert (result["filesChanged"], result["gate"]["verdict"]) == (
        ["NOTES.md", "calc.py"],
        "no-regression",  # the fix was its parent's
    )


def test_sending_a_failed_patch_back_lifts_none_of_its_checks(product):
    note = calls(call("write_file", path="NOTES.md", content="Hello\n"))
    product.script([FIX, FINISH, FINISH, note, FINISH], retry={"max_attempts": 1})
    host = product.serve()
    failed, first = host.work(allowedPaths=["docs/**"])

    _, idle = host.work(basedOn=failed, allowedPaths=["calc.py"])
    _, busy = host.work(basedOn=failed)

    assert (idle["status"], idle["risks"][0]) == ("partial", "The expert changed nothing.")
    assert busy["gate"]["verdict"] == "failed"
    with pytest.raises(Refused, match="basedOn"):
        host.delegate("reviewer", workspace=first["executionMetadata"]["workspace"])


def test_feedback_never_goes_to_a_model_whose_answer_was_not_delivered(product):
    product.script({"cheap": [hang()], "strong": [LOOK]})
    host = product.serve()
    execution_id, result = host.work("scout", timeoutMs=5_000, maxCostUsd=0.1)

    host.call("expert_feedback", executionId=execution_id, verificationPassed=True)

    assert result["model"] == "local/strong"
    assert [row["accepted"] for row in product.json("report")["rows"]] == [0, 0]


def test_an_aborted_attempt_is_paid_for_in_the_report_and_blames_nobody(product):
    model = product.script([calls(call("think", thought="Hm.")), hang()])
    host = product.serve()
    execution_id = host.delegate("scout")
    eventually(lambda: len(model.requests) == 2)

    host.call("expert_abort", executionId=execution_id)

    spent = host.result(execution_id)["executionMetadata"]["usage"]["estimatedCost"]
    (row,) = product.json("report")["rows"]
    assert (row["costUsd"], row["successRate"]) == (pytest.approx(spent, abs=1e-4), None)


def test_run_without_a_check_starts_with_the_likeliest_model(product):
    (product.project / "test_calc.py").unlink()
    weak, strong = ({"coding": score, "reasoning": score} for score in (8, 10))
    model = product.script(
        {"cheap": [FIX, FINISH], "dear": [FIX, FINISH]},
        profiles={"models": {"local/cheap": weak, "local/dear": strong}},
    )

    assert product.json("build", "Swap the sign")["experts"][0]["model"] == "local/cheap"
    product.cli("run", "Swap the sign", code=1)  # with no test, it is unverified

    assert model.requests[0].model == "dear"


def test_apply_asks_for_a_writer_whatever_the_task_sounds_like(product):
    product.script([FIX, FINISH])

    product.cli("run", "The architecture of add is wrong", "--apply")

    assert "a + b" in (product.project / "calc.py").read_text()
