"""The real `claude` and `codex` as workers, each against a scripted model."""

import os
import shutil

import pytest
import yaml

from orchestrator.demo.model_server import call, calls, hang
from orchestrator.demo.scenario import SAMPLE, TASK, WORKER_TURNS
from orchestrator.support.text import timestamp
from tests.support.plans import MODELS, PROVIDERS, RESETS_AT, limit_reached, open_plan
from tests.support.product import FINISH, eventually

each_program = pytest.mark.parametrize("provider", PROVIDERS)


def serve(product, plan):
    """With the plan beside whatever models the product's script has."""
    settings = {"providers": {}, "models": []} | yaml.safe_load(product.config.read_text())
    settings["providers"] |= plan.settings["providers"]
    settings["models"] += plan.settings["models"]
    product.config.write_text(yaml.safe_dump(settings))
    docker = os.getenv("DOCKER_CONFIG") or os.path.expanduser("~/.docker")
    unset = dict.fromkeys(("CODEX_HOME", "CLAUDE_CONFIG_DIR"))
    return product.serve(HOME=str(plan.home), DOCKER_CONFIG=docker, **unset)


@each_program
def test_it_mends_the_demos_bug_and_its_use_is_not_money(provider, product):
    ignored = shutil.ignore_patterns("__pycache__")
    bills = shutil.copytree(SAMPLE, product.folder / "bills", ignore=ignored)
    ask = calls(
        call("request_decision", question="Who pays the odd cent?", options=["First", "Last"])
    )
    with open_plan(provider, product.folder, [ask, *WORKER_TURNS]) as plan:
        host = serve(product, plan)
        execution_id = host.delegate(task=TASK, workspace=str(bills), maxCostUsd=0.000001)
        assert host.wait(execution_id)["status"] != "completed"
        host.call(
            "expert_respond",
            executionId=execution_id,
            response={"kind": "decision", "choice": "First"},
        )
        result = host.result(execution_id)

    assert (result["status"], result["gate"]["verdict"]) == ("success", "proven")
    assert result["model"] == f"{provider}/{MODELS[provider]}"
    assert "Your host answers: First" in plan.sent() and " passed" in plan.sent()
    assert result["executionMetadata"]["usage"]["estimatedCost"] == 0
    assert plan.processes() == []
    report = product.json("report")
    (used,) = report["plans"]
    assert (used["provider"], used["attempts"], report["total"]["costUsd"]) == (provider, 1, 0)
    assert used["inputTokens"] == result["executionMetadata"]["usage"]["inputTokens"] > 0


@each_program
def test_a_limit_moves_the_task_on_and_marks_the_plan_until_it_resets(provider, product):
    metered = product.script([FINISH, FINISH], prices=[0.1])
    with open_plan(provider, product.folder, [limit_reached(provider)]) as plan:
        host = serve(product, plan)
        (_, first), (_, second) = host.work("scout"), host.work("scout")

    limited, _ = first["executionMetadata"]["attemptHistory"]
    assert f"limit is reached until {timestamp(RESETS_AT)}" in limited["summary"]
    assert (first["status"], second["status"], second["model"]) == (
        "success",
        "success",
        "local/only",
    )
    assert (len(plan.server.requests), len(metered.requests)) == (1, 2)
    report = product.json("report")
    assert report["plans"][0]["limitResetsAt"] == timestamp(RESETS_AT)
    assert (report["rows"][0]["excused"], report["rows"][0]["successRate"]) == (1, None)


@each_program
def test_it_ends_with_an_abort_and_with_its_owner(provider, product):
    with open_plan(provider, product.folder, [hang(), hang()]) as plan:
        host = serve(product, plan)
        execution_id = host.delegate("scout")
        eventually(lambda: plan.server.requests)
        host.call("expert_abort", executionId=execution_id)
        aborted = host.result(execution_id)
        assert aborted["status"] == "aborted" and plan.processes() == []
        assert aborted["executionMetadata"]["usage"]["estimatedCost"] == 0

        host.delegate("scout")
        eventually(lambda: len(plan.server.requests) == 2)
        (pid,) = plan.processes()
        folder = os.readlink(f"/proc/{pid}/cwd")
        assert os.listdir(folder) == []
        host.process.kill()
        eventually(lambda: not plan.processes() and not os.path.exists(folder))
