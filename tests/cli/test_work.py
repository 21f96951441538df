"""The commands that run experts, as a user types them."""

import json
import os
import re
import signal
import time
from functools import partial

import pytest

from orchestrator.demo.model_server import call, calls, hang, say
from tests.support.product import BREAK, FINISH, FIX, eventually, text_sent
from tests.support.projects import git, write_files

ASK = calls(
    call("request_decision", question="Which?", options=[{"label": "Left"}, {"label": "Right"}])
)


def test_the_demo_ends_with_a_diff_and_proven_and_teaches_routing_nothing(product):
    shown = product.cli("demo").stdout

    assert "scripted" in shown
    assert "+    share, left = divmod(cents, people)" in shown
    assert re.search(r"Verdict +proven", shown)
    assert "\x1b" not in shown
    assert product.json("report")["rows"] == []


def test_run_plays_a_council_and_the_commands_it_suggests_work(product):
    plan = calls(call("finish", summary="Plan ready.", findings=["The sign is wrong."]))
    model = product.script([plan, FIX, FINISH, say("Reviewed."), say("Verified.")])

    shown = product.cli("run", "Implement a complex cross-module refactor of add").stdout

    assert "The sign is wrong." in text_sent(model.requests[1])
    assert "+    return a + b" in text_sent(model.requests[3])
    assert "Reviewed." in text_sent(model.requests[4])
    short = re.search(r"Next +expert-council apply (\w+)", shown)[1]
    (product.folder / "fix.patch").write_text(product.cli("diff", short).stdout)
    git(product.project, "apply", "--check", product.folder / "fix.patch")
    assert "proven" in product.cli("result", short).stdout
    product.cli("verify", "--exec", short, "--command", '["python", "-m", "pytest"]')
    assert "a + b" in product.cli("shell", short, typed="cat calc.py\n").stdout
    product.cli("apply", short)
    assert "a + b" in (product.project / "calc.py").read_text()
    assert "applied" in product.cli("status").stdout
    assert product.json("feedback", short, "--verification", "passed")["status"] == "recorded"
    assert product.json("cleanup", short)["status"] == "cleaned"


def test_run_applies_only_an_accepted_patch(product):
    product.script([BREAK, FINISH, FIX, FINISH, say("Fine.")], retry={"max_attempts": 1})
    arguments = ("run", "Fix add", "--accept", "python -m pytest", "--apply")

    failed = product.json(*arguments, code=1)
    assert (failed["gate"]["verdict"], git(product.project, "status", "--short")) == ("failed", "")

    fixed = product.json(*arguments)
    assert (fixed["apply"]["status"], git(product.project, "status", "--short")) == (
        "applied",
        " M calc.py\n",
    )


def test_a_question_is_asked_at_the_prompt_until_it_is_answered(product):
    model = product.script([ASK, FINISH])

    done = product.cli("delegate", "architecture-oracle", "Plan it", typed="\n2\n")

    assert "Which?" in done.stderr and "not an option" in done.stderr
    assert "Right" in model.requests[1].messages[-1]["content"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_ctrl_c_or_sigterm_aborts_and_keeps_the_patch(product, stop):
    model = product.script([FIX, hang()])
    process = product.start("run", "Fix add", "--json", start_new_session=True)
    eventually(lambda: len(model.requests) == 2)

    os.killpg(process.pid, stop)

    result = json.loads(process.communicate(timeout=120)[0])
    assert (process.returncode, result["status"]) == (1, "aborted")
    assert "+    return a + b" in result["diff"]


@pytest.mark.docker
def test_an_interrupt_that_arrives_several_times_stops_check_cleanly(product):
    write_files(product.project, {"test_slow.py": "def test_it(): __import__('time').sleep(600)"})
    # A suite that runs in the background would pass on that the signal is to be ignored.
    process = product.start(
        "check", preexec_fn=partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    )
    next(line for line in process.stderr if "Running the tests" in line)

    for _ in range(20):
        process.send_signal(signal.SIGINT)
        time.sleep(0.001)

    assert "Traceback" not in process.communicate(timeout=120)[1]
    assert product.json("watch")["running"] == []


def test_another_terminal_aborts_a_run(product):
    model = product.script([hang()])
    process = product.start("delegate", "scout", "Look")
    eventually(lambda: model.requests)
    (row,) = product.json("watch")["running"]

    assert "scout" in product.cli("watch").stdout
    product.cli("abort", row["id"], "--reason", "Not needed.")

    assert "Not needed." in process.communicate(timeout=120)[0]


def test_a_models_text_stays_text(product):
    hostile = "\x1b]0;title\x07\x1b[2J\x9b1m[red]markup[/red] :smile:\rover"
    product.script(
        [
            calls(call("read_file", path=hostile)),
            calls(call("finish", summary=hostile)),
            say(hostile),
        ]
    )

    outputs = [
        product.cli("delegate", "scout", hostile),
        product.cli("status"),
        product.cli("consult", "Why?"),
    ]

    for done in outputs:
        assert "[red]markup[/red] :smile:" in done.stdout
        assert not re.search("[\x1b\x07\x9b]", done.stdout + done.stderr)


def test_consult_shows_each_answer_as_it_arrives(product):
    product.script(
        {"slow": [hang()], "quick": [say("See calc.py:2 and calc.py:99.")]}, parallel_timeout=600
    )
    process = product.start("consult", "Why?", "--mode", "translator")

    shown = [
        next(row for row in process.stdout if text in row)
        for text in ("See calc.py:2", "calc.py:99")
    ]

    assert process.poll() is None
    assert "not exist" in shown[1]


def test_check_shows_the_baseline_without_a_model(product):
    shown = product.cli("check").stdout

    assert "pytest" in shown and "test_add" in shown


def test_run_fails_when_its_writer_never_starts(product):
    model = product.script([calls(*FINISH.calls, usage={"cost": 1})])
    task = "Implement a complex cross-module refactor of add"

    assert "--max-cost-usd" in product.cli("run", task, "--max-cost-usd", 0.5, code=1).stderr
    assert len(model.requests) == 1

    model = product.script([FINISH], security={"workspaceStrategy": "read-only"})
    assert "read-only" in product.cli("run", task, code=2).stderr
    assert model.requests == []
