"""Native Windows, as far as `tests/support/without_posix.py` can imitate it."""

import json
import signal
import subprocess
import sys
from pathlib import PureWindowsPath

import pytest

from orchestrator.demo.model_server import call, calls, say
from orchestrator.domain.platforms import NEEDS_WSL
from sandbox_tools.root import on_same_drive
from tests.support.host import PATIENCE_S, Refused
from tests.support.product import FINISH, REPOSITORY, text_sent

# -P, or the modules of tests/support would shadow those of the standard library.
COMMAND = [
    *(sys.executable, "-P", "-X", "warn_default_encoding"),
    str(REPOSITORY / "tests/support/without_posix.py"),
]
LOOK = calls(
    call("read_file", path="calc.py"),
    call("read_file", path=".env"),
    call("list_dir"),
    call("glob_search", pattern="test_*"),
    call("content_search", pattern="def double"),
    call("git_history", view="blame", path="calc.py"),
)


def cli(product, *arguments, typed=""):
    return subprocess.run(
        [*COMMAND, *arguments],
        env=product.environment(),
        cwd=product.project,
        input=typed,
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
    )


def test_the_server_consults_and_reads_and_refuses_the_rest(product):
    (product.project / ".env").write_text("TOKEN=canary-1234\n")
    model = product.script([LOOK, say("See calc.py:2."), LOOK, FINISH])
    host = product.serve(command=[*COMMAND, "serve"])

    reply = host.call(
        "consult", question="Why?", mode="scholar", workspace_root=str(product.project)
    )
    assert reply["data"]["perspectives"][0]["analysis"] == "See calc.py:2."
    assert host.work("scout")[1]["status"] == "success"
    for request in model.requests[1::2]:
        read, secret, listed, found, matched, blamed = (
            message["content"] for message in request.messages if message["role"] == "tool"
        )
        assert "return a - b" in read and "return a - b" in blamed
        assert "test_calc.py" in listed and "test_calc.py" in found
        assert "calc.py:5" in matched
        assert "withheld" in secret and "canary" not in text_sent(request)

    assert NEEDS_WSL in host.text("expert_inspect")
    for tool, arguments in (
        ("expert_delegate", {"role": "implementation-worker", "task": "Fix add."}),
        ("expert_delegate", {"role": "reviewer", "task": "Review.", "against": "HEAD"}),
        ("expert_delegate", {"role": "scout", "task": "Look.", "base": "head"}),
        ("expert_gate", {}),
    ):
        with pytest.raises(Refused) as refused:
            host.call(tool, **arguments)
        assert str(refused.value) == NEEDS_WSL
    assert len(model.requests) == 4

    host.process.send_signal(signal.SIGINT)
    assert host.process.wait(PATIENCE_S) == 0
    assert "Traceback" not in host.log.read_text()


def test_a_reader_in_a_terminal_gets_the_answer_that_is_typed(product):
    ask = calls(call("request_decision", question="Which?", options=["left", "right"]))
    model = product.script([ask, FINISH])

    done = cli(product, "delegate", "scout", "Look.", typed="go north\n")

    assert done.returncode == 0, done.stderr
    assert "go north" in text_sent(model.requests[1])


@pytest.mark.slow
def test_every_command_works_or_refuses_in_one_sentence(product, tmp_path):
    product.script(lambda request: say("Yes."))
    product.env["HOME"] = str(tmp_path / "home")
    (product.project / "calc.py").write_text("changed = True\n")

    for line in ("--help", "consult Why?", "status", "models", "report", "install cursor"):
        done = cli(product, *line.split())
        assert (done.returncode, "Traceback" in done.stderr) == (0, False), line + done.stderr
    for line in ("run Fix.", "gate", "review", "check", "images list", "demo", "install git", "ui"):
        done = cli(product, *line.split())
        assert (done.returncode, " ".join(done.stderr.split())) == (2, f"error: {NEEDS_WSL}"), line
    stop = json.dumps({"hook_event_name": "Stop", "session_id": "s", "cwd": str(product.project)})
    assert NEEDS_WSL in cli(product, "hook", "claude-code", typed=stop).stdout
    assert NEEDS_WSL in cli(product, "doctor", "--json").stdout

    product.config.write_text("models: [{name: plan, provider: claude-cli, model_id: haiku}]")
    assert "cannot be a worker on Windows" in cli(product, "doctor", "--json").stdout


@pytest.mark.parametrize(
    ("name", "is_looked_up"),
    [
        ("src/app.py", True),
        ("c:/project/app.py", True),
        ("//files.example/share/app.py", False),
        (r"\\files.example\share", False),
        (r"\\?\UNC\files.example\share", False),
        (r"\\.\pipe\name", False),
        ("D:/app.py", False),
    ],
)
def test_a_path_on_another_host_or_drive_is_not_even_looked_up(name, is_looked_up):
    root = PureWindowsPath("C:/project")
    assert on_same_drive(root, root / name) is is_looked_up
