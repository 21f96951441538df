import json
import sys
import threading
from dataclasses import replace

import pytest

from orchestrator.demo.exchanges import Stream
from orchestrator.demo.model_server import call, calls, fail
from tests.support.product import FINISH, eventually

WATCHED = {"observability": {"expertWindow": "interactive", "contentStream": "transcript"}}


def event(kind, **fields):
    return json.dumps({"t": "2026-01-01T10:00:00Z", "role": "scout", "kind": kind, **fields}) + "\n"


@pytest.fixture
def watch(product):
    def watch(content, *flags, **env):
        (product.folder / "exec_1.jsonl").write_text(content)
        return product.cli(
            "watch", "--exec", "exec_1", "--dir", product.folder, "--interval-ms", 10, *flags, **env
        )

    return watch


def test_following_goes_past_a_failed_attempt_to_the_final_event(product):
    release = threading.Event()
    read = calls(call("read_file", path="calc.py"), text="Reading.")
    script = {
        "cheap": [fail(404, "The model `cheap` does not exist")],
        "strong": [lambda _: release.wait() and read, FINISH],
    }
    product.script(script, security=WATCHED)
    execution_id = product.serve().delegate("scout")
    process = product.start("watch", "--exec", execution_id[:10], "--follow", "--interval-ms", 20)

    next(row for row in process.stdout if "attempt failed" in row)
    release.set()

    rest = process.stdout.read()
    assert "[scout local/strong #2] says: Reading." in rest
    assert "delegation finished: success" in rest.splitlines()[-1]
    kinds = [
        json.loads(row)["kind"]
        for row in product.cli("watch", "--exec", execution_id, "--json").stdout.splitlines()
    ]
    assert kinds[:3] == ["started", "failed", "started"]


def test_without_a_stream_the_event_log_is_shown(product):
    product.script([FINISH])
    execution_id, _ = product.serve().work("scout")

    assert "phase: working" in product.cli("watch", "--exec", execution_id).stdout


def test_a_model_that_thinks_for_long_is_shown_to(product):
    def thinking(request):
        role, thought, *rest = model.render(replace(FINISH, reasoning="Hm, hm."), request).pieces
        yield role + thought
        release.wait(120)
        yield from rest

    release = threading.Event()
    model = product.script([lambda request: Stream(thinking(request))])
    host = product.serve()
    execution_id = host.delegate("scout")
    process = product.start("watch", "--exec", execution_id, "--follow", "--interval-ms", 20)

    assert any("thinking…" in row for row in process.stdout)
    progress = host.call("expert_result", executionId=execution_id, includeProgress=True)
    release.set()

    assert progress["lastAction"] == "thinking"
    assert "delegation finished: success" in process.stdout.read()


def test_silence_ends_a_watch_only_after_an_attempt_has_ended(watch):
    flags = ("--follow", "--quiet-ms", 1, "--timeout-ms", 500)

    assert "expired" in watch(event("started"), *flags).stderr
    assert "expired" in watch(event("failed") + event("started"), *flags).stderr
    assert "quiet" in watch(event("failed"), *flags).stderr


def test_a_large_stream_is_printed_whole_but_never_half_a_line(watch):
    shown = watch(event("assistant_text", text="x" * 1_000) * 1_200 + event("started")[:-5]).stdout

    assert len(shown.splitlines()) == shown.count("x" * 1_000) == 1_200


@pytest.mark.parametrize("style", ["plain", "panel"])
def test_no_field_can_steer_the_terminal(watch, style):
    hostile = "a\x1b[2J\x9b\r\u2028[bold]b"
    fields = dict.fromkeys(("text", "tool", "model", "argsSummary", "code", "status"), hostile)
    kinds = ("started", "tool_started", "tool_output", "assistant_text", "attention", "failed")

    shown = watch("".join(event(kind, **fields) for kind in kinds), "--style", style).stdout

    assert not set(shown) & set("\x1b\x9b\u2028")
    assert "[bold]b" in shown
    assert style == "panel" or len(shown.splitlines()) == len(kinds)


def test_a_block_shows_its_last_lines_and_colour_only_when_asked(watch):
    block = event("tool_output", tool="run", text="one\ntwo\nthree", line=7)

    bare = watch(block, "--style", "panel", "--max-lines", 2).stdout
    shaded = watch(block, "--style", "panel", "--color", "--columns", 30, NO_COLOR="1").stdout

    assert [row.strip() for row in bare.splitlines()][:3] == [
        "run (line 7 of the stream, 1 lines hidden)",
        "two",
        "three",
    ]
    assert "\x1b[" in shaded and f" two{' ' * 26}\x1b[0m" in shaded


def test_a_window_opens_once_and_gets_no_task_text(product):
    product.script(
        [FINISH],
        security={"observability": {"expertWindow": "interactive", "autoOpenWindow": True}},
    )
    shown, terminal = product.folder / "shown", product.folder / "terminal.py"
    terminal.write_text(
        f"import subprocess, sys\nwith open({str(shown)!r}, 'a') as screen:\n"
        "    print(sys.argv, file=screen, flush=True)\n"
        "    subprocess.run(sys.argv[1:], stdout=screen)\n"
    )

    product.serve(EXPERT_COUNCIL_TERMINAL=f"{sys.executable} {terminal}").work(
        "scout", "SECRET TASK"
    )

    eventually(lambda: shown.exists() and "delegation finished" in shown.read_text())
    assert "SECRET" not in shown.read_text()
    assert "tmux" in str(
        product.serve().call("expert_delegate", role="scout", task="Look")["reminders"]
    )
