"""The real Claude Code and Codex as hosts. Only their model, and our expert's, are scripted."""

import json
import os
import re
import shlex

import pytest

from orchestrator.demo.model_server import call, calls, say
from tests.support.agents import CLAUDE, CODEX, claude_variables, codex_settings, run_agent
from tests.support.product import BUGGY, COMMAND, FINISH, FIX, KEY, REPOSITORY
from tests.support.projects import write_files
from tests.support.scripted_apis import ScriptedApis

# What the product needs to find its state, its engine and its packages.
OURS = re.compile(r"EXPERT_COUNCIL_(?!WORKSPACE)|EXPERT_KEY|DOCKER_|PYTHONPATH|SSL_CERT_FILE")
APPROVE = ("-c", 'mcp_servers.expert-council.default_tools_approval_mode="approve"')
BREAK_IT = "sed -i 's/a \\* 2/a * 3/' calc.py"
MEND_IT = "sed -i 's/a \\* 3/a + a/' calc.py"


@pytest.fixture
def agent(user, product):
    def run(program, model, *arguments, **variables):
        variables |= {k: v for k, v in product.environment().items() if OURS.match(k)}
        return run_agent(
            program,
            *arguments,
            servers=filter(None, [model, product.model]),
            home=user.home,
            cwd=product.project,
            variables=variables | (claude_variables(model) if program == CLAUDE else {}),
        )

    return run


def replies_in(request):
    """What our tools have answered so far, as the host shows it to its model."""
    outputs = [item["output"] for item in request.body.get("input", ()) if "output" in item]
    blocks = [b for m in request.messages if isinstance(m["content"], list) for b in m["content"]]
    outputs += [block["content"] for block in blocks if block["type"] == "tool_result"]
    texts = [out if isinstance(out, str) else "".join(b["text"] for b in out) for out in outputs]
    return [json.JSONDecoder().raw_decode(text, text.index("{"))[0] for text in texts]


def following(plan, prefix=""):
    """`plan` gives the next tool and its arguments from the replies so far, or None to end."""

    def turn(request):
        step = plan(replies_in(request))
        return calls(call(prefix + step[0], **step[1])) if step else say("Ok")

    return ScriptedApis(turn)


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


@pytest.mark.parametrize("host", ["claude-code", "codex"])
def test_an_agent_that_breaks_a_test_is_sent_back_and_mends_it(user, product, agent, host):
    del product.env["EXPERT_COUNCIL_CONFIG"]
    # The user's own unfinished work, for which the agent is not to blame.
    write_files(product.project, {"test_draft.py": "def test_draft():\n    assert False\n"})
    tool, argument = ("Bash", "command") if host == "claude-code" else ("exec_command", "cmd")
    breaks, mends = (calls(call(tool, **{argument: line})) for line in (BREAK_IT, MEND_IT))

    with ScriptedApis([breaks, say("Done."), mends, say("Mended.")]) as model:
        user.write(".codex/config.toml", codex_settings(model))
        product.cli("install", host, "--hook")
        if host == "codex":
            # A person trusts a hook under /hooks, which `exec` does not have.
            flags = ("--dangerously-bypass-hook-trust", "--sandbox", "workspace-write")
            agent(CODEX, model, "exec", *flags, "Tidy up.")
        else:
            flags = ("--allowedTools", "Bash", "--output-format", "stream-json", "--verbose")
            shown = agent(CLAUDE, model, "-p", "Tidy up.", *flags).stdout
            assert "Expert Council: no-regression." in shown

    sent = [json.dumps(request.body) for request in model.requests]
    assert ["It breaks test_calc.py::test_double." in body for body in sent] == [0, 0, 1, 1]
    assert "assert 12 == 8" in sent[2]
    assert (product.project / "calc.py").read_text() == BUGGY["calc.py"].replace("* 2", "+ a")
    verdicts = [row["verdict"] for row in product.json("status")["recentCompleted"]]
    assert verdicts == ["no-regression", "failed"]


@pytest.mark.parametrize("host", ["claude-code", "codex"])
def test_an_agent_delegates_waits_reads_and_applies(user, product, agent, host):
    expert = product.script([FIX, FINISH])
    product.config.write_text(product.config.read_text().replace(KEY, "${EXPERT_KEY}"))
    product.env["EXPERT_KEY"] = KEY
    prefix = "mcp__expert-council__" if host == "claude-code" else ""

    with following(delegate_wait_read_apply, prefix) as model:
        user.write(".codex/config.toml", codex_settings(model))
        product.cli("install", host)
        assert not any(KEY.encode() in content for content in user.files().values())
        if host == "codex":
            agent(CODEX, model, "exec", *APPROVE, "Fix add.")
        else:
            flags = ("--allowedTools", "mcp__expert-council")
            agent(CLAUDE, model, "-p", "Fix add.", *flags, MCP_TIMEOUT="120000")

    *_, read, applied = replies_in(model.requests[-1])
    assert read["result"]["gate"]["verdict"] == "proven"
    assert "+    return a + b" in read["diff"]
    assert (applied["status"], applied["files"]) == ("applied", ["calc.py"])
    assert "a + b" in (product.project / "calc.py").read_text()
    assert re.search(r"expert-council: Hand a bounded", json.dumps(model.requests[0].body))
    assert expert.requests[0].headers["authorization"] == f"Bearer {KEY}"


def test_the_plugin_gives_codex_the_skill_and_the_tools(user, product, agent):
    product.script([FINISH])
    python = f"PYTHONPATH={shlex.quote(str(REPOSITORY))} exec {shlex.join(COMMAND)}"
    program = user.write("bin/expert-council", f'#!/bin/sh\n{python} "$@"\n')
    program.chmod(0o755)

    with following(lambda replies: None if replies else ("list_models", {})) as model:
        user.write(".codex/config.toml", codex_settings(model, plugins=True))
        agent(CODEX, model, "plugin", "marketplace", "add", REPOSITORY)
        agent(CODEX, model, "plugin", "add", "expert-council@expert-council")
        agent(CODEX, model, "exec", "Look.", PATH=f"{program.parent}:{os.environ['PATH']}")

    last = [request for request in model.requests if "input" in request.body][-1]
    assert "only" in json.dumps(replies_in(last))
    assert "Hand a bounded coding task" in json.dumps(last.body)
