import json
from itertools import pairwise

import pytest

from orchestrator.demo.model_server import Call, call, calls, fail, hang, say
from orchestrator.domain.errors import ProviderFault, SandboxError
from orchestrator.domain.events import EventKind
from orchestrator.domain.results import ExpertReport, FailureType, Status
from orchestrator.domain.roles import Role
from orchestrator.domain.tools import ToolOutcome
from orchestrator.experts.tool_calls import MAX_CALLS
from tests.support.clocks import time_skipper
from tests.support.loops import FINISH, Host, SandboxToolbox, delegate

pytestmark = pytest.mark.anyio

READ = call("read_file", path="./calc.py")
REPAIR = call("edit_file", path="calc.py", old="a - b", new="a + b")
DONE = call("finish", summary="All done.")


async def test_an_expert_reads_edits_and_reports(root):
    report = call("finish", summary="Repaired.", findings=["a"], recommendedNextAction="Apply.")
    run = await delegate(root, [calls(READ, text="Looking."), calls(REPAIR), calls(report)])

    assert run.report == ExpertReport(Status.SUCCESS, "Repaired.", ("a",), (), "Apply.")
    assert "a + b" in (root / "calc.py").read_text()
    assert run.tally.tool_calls == {"read_file": 1, "edit_file": 1}
    assert (run.tally.files_read, run.tally.last_text) == (["calc.py"], "Looking.")
    assert run.tally.messages == run.tally.usage.requests == 3
    assert run.tally.usage.input_tokens == sum(usage.input_tokens for usage in run.host.charges)
    kinds = " ".join(event.kind for event in run.host.events[:5])
    assert kinds == "writing assistant_text tool_started tool_output tool_finished"
    assert json.loads(run.host.events[2].arguments) == {"path": "./calc.py"}


async def test_each_request_extends_the_one_before(root):
    run = await delegate(root, [calls(READ), say("Hm."), *[calls(call("cat"))] * 3, FINISH])
    assert len(run.requests) == 6
    for earlier, later in pairwise(run.requests):
        assert later.messages[: len(earlier.messages)] == earlier.messages
        assert later.body["tools"] == earlier.body["tools"]


@pytest.mark.parametrize("role", Role)
async def test_every_role_gets_its_prompt_and_only_writers_hear_of_the_gate(root, role):
    run = await delegate(root, [FINISH], role=role, context=["Run pytest."])
    system, task = (message["content"] for message in run.requests[0].messages)
    assert ("gate that you cannot touch" in system) == role.writes
    assert task == "Fix the sum.\n\nRun pytest."


@pytest.mark.parametrize("place", [0, 1])
async def test_finish_beside_a_failed_call_is_turned_back(root, place):
    batch = [call("edit_file", path="calc.py", old="invented", new="x")]
    batch.insert(place, call("finish", summary="Too early."))
    run = await delegate(root, [calls(*batch), calls(REPAIR, DONE)])
    assert run.results[place].startswith("Not finished")
    assert run.report.summary == "All done."


@pytest.mark.parametrize(
    ("turn", "said"),
    [
        (calls(call("cat", path="calc.py")), "use one of: read_file"),
        (calls(Call("list_dir", "{'path': 'src'")), "not valid JSON"),
        (calls(Call("read_file", '["calc.py"]')), "one JSON object"),
        (calls(Call("write_file", '{"path": "'), finish_reason="length"), "output limit"),
        (calls(Call("read_file", '{"path": "calc.py", "limit": NaN}')), "not valid JSON"),
        (calls(Call("finish", '{"summary": %s}' % ("[" * 500 + "]" * 500))), "too deeply"),
        (calls(call("read_file", path="calc.py", limit="[" * 99_999)), "whole number"),
        (calls(call("finish")), "summary"),
        (calls(call("finish", summary="x", status="great")), "'success', 'partial' or 'failed'"),
    ],
)
async def test_a_bad_call_gets_help_and_leaves_a_valid_history(root, turn, said):
    run = await delegate(root, [turn, FINISH])
    assert said in run.results[0]
    (resent,) = run.requests[1].messages[2]["tool_calls"]
    assert isinstance(json.loads(resent["function"]["arguments"]), dict)
    assert (run.report.status, run.tally.tool_errors) == (Status.SUCCESS, 1)


async def test_a_duplicate_is_skipped_unless_something_changed_in_between(root):
    run = await delegate(root, [calls(READ, READ, REPAIR, REPAIR, READ), FINISH])
    assert [text.startswith("Not run again") for text in run.results] == [0, 1, 0, 1, 0]
    assert "a + b" in run.results[4]


async def test_calls_over_the_cap_are_answered_but_not_run(root):
    writes = [call("write_file", path=f"new/{n}", content="") for n in range(50)]
    run = await delegate(root, [calls(DONE, *writes), FINISH])
    assert len(list((root / "new").iterdir())) == MAX_CALLS - 1
    assert len(run.results) == 51 and run.results[-1].startswith("Not run")


async def test_a_thought_is_emitted_only_as_reasoning(root):
    run = await delegate(root, [calls(call("think", thought="musing")), FINISH])
    (event,) = (event for event in run.host.events if "musing" in repr(event))
    assert (event.kind, event.reasoning) == (EventKind.ASSISTANT_TEXT, True)


@pytest.mark.parametrize(("text", "status"), [("I called finish.", "partial"), ("", "failed")])
async def test_a_writer_that_never_finishes_is_reminded_twice(root, text, status):
    run = await delegate(root, lambda request: say(text))
    assert (run.report.status, len(run.requests)) == (status, 3)
    assert run.report.failure_type is FailureType.REASONING_FAILURE
    assert text in run.report.summary
    assert all(message["content"] for message in run.requests[-1].messages)


async def test_a_readers_whole_text_is_its_answer(root):
    text = 'The file holds {"summary": "not a report"}.'
    run = await delegate(root, [say("The fi", finish_reason="length"), say(text)], role=Role.SCOUT)
    assert run.report == ExpertReport(Status.SUCCESS, text)


@pytest.mark.parametrize("frame", ["%s", "```json\n%s\n```", 'Here {"it} is: {%s} }'])
async def test_a_json_report_in_prose_is_read(root, frame):
    report = json.dumps({"summary": "Half.", "status": "Partial", "risks": "One."})
    run = await delegate(root, [say(frame % report)])
    assert (run.report.status, run.report.summary, run.report.risks) == (
        "partial",
        "Half.",
        ("One.",),
    )


async def test_oversized_text_is_clamped_with_a_mark(root):
    long = "é" * 9_000
    finish = call("finish", summary=long, findings=[long] * 30, recommendedNextAction=long)
    report = (await delegate(root, [calls(finish)])).report
    texts = report.summary, report.findings[0], report.recommended_next_action
    assert [len(text) for text in texts] == [4_000, 2_000, 1_000]
    assert all(text.endswith("[cut]") for text in texts)
    assert len(report.findings) == 20 and "11 more" in report.findings[-1]


async def test_a_readers_long_answer_goes_on_in_the_findings(root):
    report = (await delegate(root, [say("é" * 9_000 + "The end")], role=Role.PLANNER)).report
    assert len(report.summary) == 4_000 and report.summary.endswith("[cut]")
    assert "".join([report.summary, *report.findings]).count("é") >= 9_000
    assert "The end" in report.findings[-1]


async def test_a_filler_stop_is_bounced_exactly_once(root):
    run = await delegate(root, lambda request: calls(call("report_and_stop", reason="N/A")))
    assert len(run.requests) == 2 and run.report.stopped_by_expert


async def test_a_stop_with_a_reason_is_missing_context(root):
    stop = call("report_and_stop", reason="The schema is absent.", findings=["x" * 900])
    report = (await delegate(root, [calls(stop)])).report
    assert (report.status, report.failure_type) == ("partial", "missing_context")
    assert (report.summary, len(report.findings[0])) == ("The schema is absent.", 500)


async def test_a_timeout_keeps_the_text_and_usage(root):
    skip = time_skipper()
    script = [calls(READ, text="A minus sign."), lambda request: skip(600) or hang()]
    run = await delegate(root, script, timeout_s=600)
    assert run.report.failure_type is FailureType.TIMEOUT
    assert "A minus sign." in run.report.summary
    assert run.tally.usage.input_tokens > 0 and run.tally.budget_fraction_used == 1


async def test_a_providers_error_and_a_spent_budget_are_reports(root):
    refused = (await delegate(root, [fail(401, "Wrong key.")])).report
    assert refused.provider_error.fault is ProviderFault.BAD_KEY and "Wrong key" in refused.summary
    run = await delegate(root, lambda request: calls(READ), host=Host(affordable_calls=2))
    assert run.report.over_budget and len(run.requests) == 2


async def test_a_dead_sandbox_is_raised_as_itself(root):
    def dead():
        raise SandboxError("The container died.")

    with pytest.raises(SandboxError, match="died"):
        await delegate(root, [calls(READ)], toolbox=SandboxToolbox(dead, None))


async def test_installing_is_offered_only_where_it_can_be_done(root):
    async def install():
        return ToolOutcome("Installed.")

    script = [calls(call("install_dependencies")), FINISH]
    run = await delegate(root, script, toolbox=SandboxToolbox(None, install))
    assert run.results == ["Installed."]
    assert "There is no tool" in (await delegate(root, script)).results[0]


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>{"name": "read_file", "arguments": {path: calc.py}}</tool_call>',
        'Let me look.\n<tool_call>{"name": "cat", "arguments": {}}</tool_call>',
    ],
)
async def test_a_botched_call_is_not_a_readers_answer(root, text):
    answer = "The parser looks for this:\n```\n<tool_call>\n```"
    run = await delegate(root, [say(text), say(answer)], role=Role.SCOUT)
    assert run.report == ExpertReport(Status.SUCCESS, answer)


async def test_a_report_that_an_answer_only_quotes_does_not_replace_it(root):
    text = 'It returns {"status": "failed", "summary": "No."} here.' + " It goes on." * 30
    assert (await delegate(root, [say(text)], role=Role.SCOUT)).report == ExpertReport(
        Status.SUCCESS, text
    )
