"""What an operator sets holds on every way in."""

import os
import shutil
import signal
import subprocess
import threading
from contextlib import closing

import pytest

from orchestrator.demo.model_server import call, calls, say
from orchestrator.store.database import Database
from tests.support.host import Refused
from tests.support.product import FINISH, FIX, KEY, eventually, text_sent
from tests.support.projects import write_files

READ = calls(call("read_file", path="calc.py"))
ASK = calls(call("request_decision", question="Which key?"))


def test_consult_obeys_the_route_policy(product):
    model = product.script({"a": [say("From a.")], "b": [say("From b.")]}, max_models=1)
    product.write_data("route-policy.json", {"system": {"deny": ["local/a"]}})
    host = product.serve()

    data = host.call("consult", question="Why?", mode="scribe")["data"]
    with pytest.raises(Refused) as refused:
        host.call("consult", question="Why?", mode="scribe", models=["a"])

    assert [p["analysis"] for p in data["perspectives"]] == ["From b."]
    assert data["warnings"] == ["a is denied by the route policy."]
    assert refused.value.reply["error"]["code"] == "NO_MATCHING_MODELS"
    assert [request.model for request in model.requests] == ["b"]


def test_a_key_in_a_plan_or_an_answer_is_not_stored(product):
    product.script([ASK, FINISH, FINISH])
    host = product.serve()

    plan = host.text("expert_build", task=f"Use {KEY}", detail="full")
    execution_id = host.delegate("planner")
    host.wait(execution_id)
    answer = {"kind": "decision", "otherText": KEY}
    host.call("expert_respond", executionId=execution_id, response=answer)
    host.result(execution_id)
    product.cli("run", f"Where is {KEY} used?")

    assert KEY not in plan
    assert not [p for p in product.data.glob("council.db*") if KEY.encode() in p.read_bytes()]


def test_progress_agrees_with_a_question_as_it_opens_and_closes(product):
    product.script([ASK])
    host = product.serve()
    execution_id = host.delegate("planner")
    host.wait(execution_id)
    assert [row["phase"] for row in host.call("expert_status")["running"]] == ["asking"]
    aborted = host.call("expert_abort", executionId=execution_id)
    assert "pendingInteraction" not in aborted["progress"]


def test_an_abort_closes_the_question_before_its_server_has_noticed(product):
    product.script([ASK])
    host = product.serve()
    execution_id = host.delegate("planner")
    assert host.wait(execution_id)["status"] == "interaction"
    with closing(Database(product.data / "council.db")) as database, database.transaction():
        host.process.send_signal(signal.SIGSTOP)  # while it cannot be holding the store's lock
    try:
        product.cli("abort", execution_id)
        assert "Which key?" not in product.cli("status").stdout
    finally:
        host.process.send_signal(signal.SIGCONT)
    assert host.result(execution_id)["status"] == "aborted"


@pytest.mark.parametrize("entry", ["api_key: '${IDE_KEY}'", "quirks: openai"])
def test_a_terminal_without_the_key_can_steer_but_calls_no_model(product, entry):
    model = product.script([ASK, ASK])
    provider = "openai" if "quirks" in entry else "local"
    address = "" if "quirks" in entry else f"base_url: '{model.base_url}', "
    product.config.write_text(
        f"providers: {{{provider}: {{{address}{entry}}}}}\n"
        f"models: [{{name: only, model_id: only, provider: {provider}}}]"
    )
    product.env["EXPERT_COUNCIL_OPENAI_BASE_URL"] = model.base_url
    host = product.serve(IDE_KEY=KEY, OPENAI_API_KEY=KEY)
    execution_id = host.delegate("planner")
    host.wait(execution_id)

    assert "Which key?" in product.cli("status").stdout
    product.cli("abort", execution_id, "--reason", "Enough.")
    assert host.result(execution_id)["status"] == "aborted"
    assert product.json("result", execution_id)["result"]["status"] == "aborted"
    for command in (["delegate", "scout", "Look"], ["consult", "Why?"], ["serve"]):
        assert "_KEY" in product.cli(*command, code=2).stderr
    assert len(model.requests) == 1


def test_allowed_roots_hold_for_an_executions_project_too(product):
    product.script([FINISH])
    execution_id, _ = product.serve().work("scout")
    product.script([], security={"allowedWorkspaceRoots": [str(product.folder / "elsewhere")]})

    with pytest.raises(Refused, match="allowedWorkspaceRoots"):
        product.serve().call("expert_verify", executionId=execution_id, command=["true"])
    assert "allowedWorkspaceRoots" in product.cli("shell", execution_id, code=2).stderr


def test_a_relative_workspace_starts_from_the_open_project(product):
    model = product.script([READ, FINISH, READ, say("Seen.")])
    host = product.serve()

    host.work("scout", workspace=".")
    host.call("consult", question="Why?", mode="translator", workspace_root="")

    assert ["a - b" in text_sent(request) for request in model.requests] == [False, True] * 2


def test_an_exempt_file_can_be_read_and_other_secrets_cannot(product):
    write_files(product.project, {"test.pem": "fixture", "real.pem": "treasure"})
    both = calls(call("read_file", path="test.pem"), call("read_file", path="real.pem"))
    model = product.script([both, FINISH], security={"secretExemptions": ["test.pem"]})

    product.serve().work("scout")

    assert "fixture" in text_sent(model.requests[1]) and "treasure" not in text_sent(
        model.requests[1]
    )


@pytest.mark.parametrize(("mode", "rounds"), [("translator", 2), ("scholar", 3)])
def test_each_mode_has_its_own_tool_budget(product, mode, rounds):
    budgets = {"max_tool_iterations": 2, "scholar_max_tool_iterations": 3}
    product.script([*[READ] * rounds, say("Seen.")], synthesizer_tools=budgets)

    reply = product.serve().call("consult", question="Why?", mode=mode, tool_budget=50)

    assert reply["data"]["perspectives"][0]["telemetry"]["tool_rounds_budget"] == rounds


def test_candidates_share_their_executions_questions(product):
    product.script({"a": [ASK, FINISH], "b": [ASK, FINISH]}, security={"interactionRounds": 1})
    host = product.serve()
    execution_id = host.delegate("planner", candidates=2)

    host.wait(execution_id)
    answer = {"kind": "decision", "otherText": "Any."}
    host.call("expert_respond", executionId=execution_id, response=answer)

    result = host.result(execution_id)
    assert (result["executionMetadata"]["interactionRounds"], result["model"]) == (1, "local/a")


def test_worktrees_go_where_the_operator_says(product):
    product.script([FIX, FINISH])

    product.serve(EXPERT_COUNCIL_WORKTREES=str(product.folder / "fast")).work()

    assert list((product.folder / "fast").rglob("calc.py"))
    assert not list(product.data.rglob("calc.py"))


def test_a_runs_cost_policy_ends_with_the_run(product):
    product.script([FINISH])

    product.cli("run", "Where is add?", "--cost-policy", "quality")

    assert product.json("inspect")["costPolicy"] == "balanced"


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
def test_a_tmux_pane_follows_the_execution_within_the_windows_limits(product):
    release = threading.Event()
    write_files(product.project, {"long.txt": "".join(f"row{n} {'x' * 60}\n" for n in range(9))})
    shown = {"expertWindow": "interactive", "autoOpenWindow": True, "contentStream": "transcript"}
    limits = {"contentWindowLines": 2, "contentWindowChars": 30}
    product.script(
        [calls(call("read_file", path="long.txt")), lambda _: release.wait() and FINISH],
        security={"observability": shown | limits},
    )

    def tmux(*arguments):
        command = ["tmux", "-S", str(product.folder / "tmux"), *arguments]
        options = {"env": product.environment(), "capture_output": True, "text": True}
        return subprocess.run(command, check=True, **options).stdout

    tmux("-f", os.devnull, "new-session", "-d", "-x", "120", "-y", "60")
    try:
        product.serve(TMUX=f"{product.folder / 'tmux'},0,0").delegate("scout")
        eventually(lambda: len(tmux("list-panes").splitlines()) == 2)
        pane = eventually(lambda: "row" in (text := tmux("capture-pane", "-pt.1")) and text)
    finally:
        release.set()
        tmux("kill-server")

    assert 1 <= pane.count("row") <= 2 and "x" * 31 not in pane
