"""The real Codex CLI as the host. Only its model, and our expert's, are scripted."""

import json
import os
import re
import shlex
import subprocess

import codex_cli_bin
import pytest

from orchestrator.demo.model_server import ScriptedModel, raw
from tests.support.host import PATIENCE_S
from tests.support.product import COMMAND, FINISH, FIX, KEY, REPOSITORY

SETTINGS = """\
model = "scripted"  # a comment of the user's
model_provider = "scripted"
chatgpt_base_url = "{url}"
check_for_update_on_startup = false
web_search = "disabled"
analytics.enabled = false
feedback.enabled = false
features.plugins = {plugins}
features.apps = false

[model_providers.scripted]
name = "scripted"
base_url = "{url}"
wire_api = "responses"
"""
APPROVE = ("-c", 'mcp_servers.expert-council.default_tools_approval_mode="approve"')
DONE = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Ok"}]}


def streamed(item):
    events = [
        {"type": "response.created", "response": {"id": "r"}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": {"id": "r"}},
    ]
    body = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    return raw(body, headers={"content-type": "text/event-stream"})


def replies_in(request):
    """What our tools have answered so far, as Codex shows it to its model."""
    outputs = [item["output"] for item in request.body["input"] if "output" in item]
    texts = [out if isinstance(out, str) else out[-1]["text"] for out in outputs]
    return [json.loads(text[text.index("{") :]) for text in texts]


def hosts_model(plan):
    """`plan` gives the next tool and its arguments from the replies so far, or None to end."""

    def turn(request):
        replies = replies_in(request)
        if not (step := plan(replies)):
            return streamed(DONE)
        tools = request.body["tools"]
        (namespace,) = (tool["name"] for tool in tools if "council" in tool.get("name", ""))
        made = {"name": step[0], "arguments": json.dumps(step[1]), "call_id": f"c{len(replies)}"}
        return streamed({"type": "function_call", "namespace": namespace, **made})

    return ScriptedModel(turn)


@pytest.fixture
def codex(user, product):
    def run(model, *arguments, **variables):
        # Should Codex reach for anything else, it meets only the scripted server.
        fence = {"HTTPS_PROXY": model.base_url.removesuffix("/v1"), "NO_PROXY": "127.0.0.1"}
        fence |= {name.lower(): value for name, value in fence.items()}
        done = subprocess.run(
            [codex_cli_bin.bundled_codex_path(), *map(str, arguments)],
            env=product.environment(EXPERT_COUNCIL_WORKSPACE=None, **fence, **variables),
            cwd=product.project,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=PATIENCE_S,
        )
        assert done.returncode == 0, done.stdout + done.stderr

    return run


def delegate_wait_read_apply(replies):
    if not replies:
        task = {"role": "implementation-worker", "task": "Fix add."}
        return "expert_delegate", {**task, "acceptanceCommand": "python -m pytest test_calc.py"}
    execution, last = {"executionId": replies[0]["executionId"]}, replies[-1]
    if len(replies) == 1 or last.get("status") == "timed-out":
        return "expert_wait", {"executionIds": [execution["executionId"]]}
    if "diff" in last:
        return "expert_apply", execution
    if sum(reply.get("status") == "completed" for reply in replies) == 1 and "files" not in last:
        return "expert_result", {**execution, "includeDiff": True}
    return None


def test_codex_delegates_waits_reads_and_applies(user, product, codex):
    expert = product.script([FIX, FINISH])
    product.config.write_text(product.config.read_text().replace(KEY, "${EXPERT_KEY}"))
    product.env["EXPERT_KEY"] = KEY

    with hosts_model(delegate_wait_read_apply) as model:
        file = user.write(
            ".codex/config.toml", SETTINGS.format(url=model.base_url, plugins="false")
        )
        product.cli("install", "codex")
        codex(model, "exec", *APPROVE, "Fix add.")

    *_, read, applied = replies_in(model.requests[-1])
    assert read["result"]["gate"]["verdict"] == "proven"
    assert "+    return a + b" in read["diff"]
    assert (applied["status"], applied["files"]) == ("applied", ["calc.py"])
    assert "a + b" in (product.project / "calc.py").read_text()
    assert re.search(r"expert-council: Hand a bounded", json.dumps(model.requests[0].body))
    assert KEY not in file.read_text()
    assert expert.requests[0].headers["authorization"] == f"Bearer {KEY}"


def test_the_plugin_gives_codex_the_skill_and_the_tools(user, product, codex):
    product.script([FINISH])
    python = f"PYTHONPATH={shlex.quote(str(REPOSITORY))} exec {shlex.join(COMMAND)}"
    program = user.write("bin/expert-council", f'#!/bin/sh\n{python} "$@"\n')
    program.chmod(0o755)

    with hosts_model(lambda replies: None if replies else ("list_models", {})) as model:
        user.write(".codex/config.toml", SETTINGS.format(url=model.base_url, plugins="true"))
        codex(model, "plugin", "marketplace", "add", REPOSITORY)
        codex(model, "plugin", "add", "expert-council@expert-council")
        codex(model, "exec", "Look.", PATH=f"{program.parent}:{os.environ['PATH']}")

    last = [request for request in model.requests if "input" in request.body][-1]
    assert "only" in json.dumps(replies_in(last))
    assert "Hand a bounded coding task" in json.dumps(last.body)
