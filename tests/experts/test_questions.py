import pytest

from orchestrator.demo.model_server import call, calls, raw
from orchestrator.domain.interactions import Answer
from orchestrator.domain.roles import Role
from tests.support.loops import FINISH, Host, delegate, tool_names

pytestmark = pytest.mark.anyio

ASK = call("request_decision", question="Which?", options=[{"label": "Left"}, "Right"])
WITHHELD = frozenset({"write_file"})


def write(name):
    return calls(call("write_file", path=f"new/{name}", content=""))


def written(root):
    return sorted(path.name for path in root.glob("new/*"))


async def test_the_hosts_answer_reaches_the_expert_and_its_wait_costs_no_time(root):
    answer = Answer(kind="decision", choice="Left", other_text="Gently.")
    run = await delegate(root, [calls(ASK), FINISH], host=Host([answer], 900), timeout_s=600)
    assert run.report.summary == "All done."
    assert run.results == ["Your host answers: Left; Gently."]
    assert [option.label for option in run.host.questions[0].options] == ["Left", "Right"]
    text_sent = [(e.kind, e.text) for e in run.host.events if e.kind.startswith("interaction")]
    assert text_sent == [
        ("interaction_opened", "Which?"),
        ("interaction_answered", "Left; Gently."),
    ]


async def test_without_an_answer_the_expert_goes_on_with_care(root):
    ask = call("request_decision", question="q" * 9_000, options=["o" * 200] * 6)
    run = await delegate(root, [calls(ask), FINISH])
    assert "conservative" in run.results[0]
    (question,) = run.host.questions
    assert (len(question.question), [len(o.label) for o in question.options]) == (2_000, [120] * 4)


async def test_a_second_question_in_one_reply_is_refused_and_not_charged(root):
    batch = calls(ASK, call("request_decision", question="And?"), call("finish", summary="Early."))
    run = await delegate(root, [batch, FINISH])
    assert "one question at a time" in run.results[1]
    assert len(run.host.questions) == run.tally.interaction_rounds == 1
    assert run.report.summary == "All done."


async def test_rounds_are_limited(root):
    run = await delegate(root, [*[calls(ASK)] * 3, FINISH], max_interaction_rounds=2)
    assert len(run.host.questions) == 2 and "no questions left" in run.results[2]


@pytest.mark.parametrize(
    ("scope", "files"), [("once", ["b"]), ("persistent", ["b", "c"]), ("reject", []), (None, [])]
)
async def test_a_grant_lasts_as_long_as_its_scope(root, scope, files):
    host = Host([scope and Answer(kind="tool_approval", scope=scope)])
    request = calls(call("request_tool", tool="write_file", reason="A new file."))
    script = [write("a"), request, write("b"), write("c"), FINISH]
    run = await delegate(root, script, host=host, withheld=WITHHELD)
    assert written(root) == files
    assert "request_tool" in run.results[0]
    assert tool_names(run.requests[0]) == tool_names(run.requests[-1])


async def test_an_operators_grant_needs_no_question(root):
    script = [calls(call("request_tool", tool="write_file")), write("a"), FINISH]
    run = await delegate(root, script, withheld=WITHHELD, granted=WITHHELD)
    assert written(root) == ["a"] and not run.host.questions


@pytest.mark.parametrize("tool", ["write_file", "run", "bash", "edit", "install_dependencies"])
async def test_a_reader_never_gains_a_tool_that_writes_or_executes(root, tool):
    host = Host([Answer(kind="tool_approval", scope="persistent")])
    script = [calls(call("request_tool", tool=tool)), write("a"), FINISH]
    granted = frozenset({tool, "write_file"})
    run = await delegate(root, script, host=host, role=Role.REVIEWER, granted=granted)
    assert "read-only" in run.results[0]
    assert not written(root) and not host.questions
    assert not {"write_file", "edit_file", "run"} & set(tool_names(run.requests[-1]))


GIVE_UP = calls(call("finish", summary="No permission, and the tools fail.", status="failed"))
MISS = calls(call("read_file", path="gone"))
BOTCHED = raw({"error": {"message": "Failed.", "code": "tool_use_failed"}}, 400)


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ([calls(call("request_tool", tool="write_file")), GIVE_UP], "permission_error"),
        ([MISS, GIVE_UP], "tool_call_error"),
        ([BOTCHED] * 3, "tool_call_error"),
        ([MISS, calls(call("read_file", path="calc.py")), GIVE_UP], "reasoning_failure"),
        ([MISS, FINISH], None),
    ],
)
async def test_a_failure_is_typed_by_what_happened_and_not_by_words(root, script, cause):
    host = Host([Answer(kind="tool_approval", scope="reject")])
    run = await delegate(root, script, host=host, withheld=WITHHELD)
    assert run.report.failure_type == cause
