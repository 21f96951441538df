import anyio
import pytest

from orchestrator.config.security import GuardrailSettings
from orchestrator.demo.model_server import call, calls
from orchestrator.domain.supervision import Tally
from orchestrator.domain.tools import ToolOutcome
from tests.support.clocks import time_skipper
from tests.support.loops import FINISH, Host, SandboxToolbox, delegate
from tests.support.product import text_sent

pytestmark = pytest.mark.anyio

READ = calls(call("read_file", path="calc.py"))
FAILURES = [calls(call("read_file", path=f"gone{n}")) for n in range(8)]
STRUGGLE = [*FAILURES, READ, READ, READ, FINISH]


def warnings(run):
    return [(warning.code, warning.nudged_expert) for warning in run.host.warnings]


def nudges(run):
    return sum(text.count("[Council]") for text in run.results)


async def test_each_sign_warns_once_two_nudge_and_none_aborts(root):
    run = await delegate(root, STRUGGLE)
    assert warnings(run) == [
        ("consecutive_tool_failures", True),
        ("failure_ratio_high", True),
        ("repeated_call", False),
    ]
    assert [(w.tool_calls, w.tool_errors) for w in run.host.warnings] == [(3, 3), (8, 8), (11, 8)]
    assert nudges(run) == 2 and run.report.status == "success"


@pytest.mark.parametrize("warn_host", [True, False])
async def test_an_earlier_attempts_nudges_count(root, warn_host):
    settings = GuardrailSettings(warn_host=warn_host)
    first = await delegate(root, [*FAILURES[:3], FINISH], guardrails=settings)
    carried = Tally(nudges=first.tally.nudges)
    second = await delegate(root, STRUGGLE, tally=carried, guardrails=settings)
    assert (nudges(first), nudges(second), second.tally.nudges) == (1, 1, 2)


async def test_warnings_and_nudges_are_switched_off_apart(root):
    quiet = await delegate(root, STRUGGLE, guardrails=GuardrailSettings(warn_host=False))
    assert (warnings(quiet), nudges(quiet), quiet.tally.tool_errors) == ([], 2, 8)
    gentle = await delegate(root, STRUGGLE, guardrails=GuardrailSettings(nudge_expert=False))
    assert (len(warnings(gentle)), nudges(gentle)) == (3, 0)


async def test_ordinary_work_raises_nothing(root):
    edits = [calls(call("write_file", path="calc.py", content=str(n))) for n in range(3)]
    steps = [turn for n in range(3) for turn in (FAILURES[n], edits[n], READ)]
    assert warnings(await delegate(root, [*steps, FINISH])) == []


async def test_time_warns_while_a_model_hangs(root):
    host, skip = Host(), time_skipper()

    def hanging(request):
        skip(900)
        while len(host.warnings) < 3 and not request.hung_up.wait(0.02):
            pass
        return FINISH

    run = await delegate(root, [hanging], host=host, timeout_s=1_000)
    expected = [("tool_silence", False), ("budget_fraction", False), ("budget_fraction", True)]
    assert warnings(run) == expected


async def test_time_warns_while_a_tool_hangs_and_the_nudge_comes_with_its_result(root):
    host, skip = Host(), time_skipper()

    async def install():
        skip(300)
        while len(host.warnings) < 2:
            await anyio.sleep(0.02)
        return ToolOutcome("At last.")

    run = await delegate(
        root,
        [calls(call("install_dependencies")), FINISH],
        host=host,
        toolbox=SandboxToolbox(None, install),
        timeout_s=1_000,
        guardrails=GuardrailSettings(budget_fractions=(0.25,), tool_silence_fraction=0.2),
    )
    assert warnings(run) == [("tool_silence", False), ("budget_fraction", True)]
    assert "25% of the time limit is used" in run.results[0]


def test_the_cap_spans_an_executions_attempts_also_when_the_host_is_not_warned(product):
    give_up = calls(call("finish", summary="Lost.", status="failed"))
    script = {"cheap": [*FAILURES, give_up], "dear": [*FAILURES, give_up]}
    model = product.script(
        script, security={"guardrails": {"warnHost": False}}, retry={"correctedRetriesPerModel": 0}
    )
    host = product.serve()
    result = host.result(host.delegate("scout"))
    last_requests = {request.model: request for request in model.requests}
    assert [text_sent(request).count("[Council]") for request in last_requests.values()] == [2, 0]
    assert "attention" not in result["executionMetadata"]


async def test_the_thresholds_can_be_moved(root):
    lax = GuardrailSettings(consecutive_tool_failures=9, min_calls_for_ratio=12, repeated_calls=4)
    assert warnings(await delegate(root, STRUGGLE, guardrails=lax)) == []


async def test_failures_that_the_same_reply_got_past_earn_no_nudge(root):
    missing = [call("read_file", path=f"gone{n}") for n in range(3)]
    run = await delegate(root, [calls(*missing, call("read_file", path="calc.py")), FINISH])
    assert (warnings(run), nudges(run), run.tally.nudges) == ([], 0, 0)
