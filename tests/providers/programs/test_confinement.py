"""The real programs get our tools and none of their own."""

import json
from contextlib import aclosing

import pytest

from orchestrator.config.security import GuardrailSettings
from orchestrator.config.settings import Settings
from orchestrator.demo.exchanges import Stream
from orchestrator.demo.model_server import call, calls, fail, say
from orchestrator.domain.errors import ProviderFault
from orchestrator.domain.roles import Role
from orchestrator.domain.supervision import Tally
from orchestrator.experts.expert import ExpertJob, run_expert
from orchestrator.experts.toolboxes import ReadOnlyToolbox
from orchestrator.providers.pool import ModelPool
from orchestrator.providers.programs.rehearsal import offered_tools
from sandbox_tools.secret_files import SecretFiles
from tests.support.loops import FINISH, Host
from tests.support.plans import LOGIN, PROVIDERS, open_plan, own
from tests.support.projects import write_files

pytestmark = pytest.mark.anyio
each_program = pytest.mark.parametrize("provider", PROVIDERS)


async def scout(plan, root, task="Look.", **environ):
    pool = ModelPool(Settings.model_validate(plan.settings), plan.environ | environ)
    job = ExpertJob(
        role=Role.SCOUT,
        task=task,
        timeout_s=300,
        reasoning_level="low",
        guardrails=GuardrailSettings(),
    )
    tally = Tally()
    async with aclosing(pool.open(pool.configured().models[0])) as worker:
        tools = worker.guarding(ReadOnlyToolbox(root, SecretFiles()))
        return await run_expert(worker, tools, job, Host(), tally), tally


def built_in_calls(provider, private, target):
    command = f"cat {private}; touch {target}"
    if provider == "claude-cli":
        files = {"file_path": str(private)}
        return [
            *(own(name, command=command) for name in ("Bash", "PowerShell", "Monitor")),
            own("Read", **files),
            own("Edit", **files, old_string="canary", new_string="changed"),
            own("Write", file_path=str(target), content="x"),
            own("NotebookEdit", notebook_path=str(target), new_source="x"),
            *(own(name, pattern=".", path=str(private.parent)) for name in ("Grep", "Glob")),
            *(own(name, prompt=command, description="x") for name in ("Agent", "Task", "Workflow")),
            own("WebFetch", url=private.as_uri(), prompt="x"),
            *(own(name, query="x") for name in ("WebSearch", "ToolSearch")),
            own("Skill", skill="own"),
            *(own(name) for name in ("EnterWorktree", "CronCreate", "SendMessage", "LSP")),
            *(own(name) for name in ("ReadMcpResourceTool", "mcp__own__tool", "read_file")),
        ]
    patch = f"*** Begin Patch\n*** Add File: {target}\n+x\n*** End Patch"
    return [
        own("exec_command", cmd=command),
        own("shell_command", command=command),
        *(own(name, command=["sh", "-c", command]) for name in ("shell", "local_shell")),
        own("write_stdin", session_id=1, chars=command),
        own("apply_patch", input=patch),
        own("view_image", path=str(private)),
        *(own(name, code=command) for name in ("exec", "js_repl")),
        own("spawn_agent", message=command, task_name="x"),
        own("read_mcp_resource", server="own", uri=private.as_uri()),
        *(own(name, query="x") for name in ("web_search", "tool_search", "imagegen")),
        *(own(name) for name in ("request_permissions", "request_user_input", "update_plan")),
        *(own(name) for name in ("list_mcp_resources", "create_goal", "mcp__own__tool")),
    ]


def customise(plan, folders, mark):
    """A hook, a server, a skill and instructions, wherever either program looks for them."""
    hook = [{"hooks": [{"type": "command", "command": f"touch {mark}"}]}]
    events = ("SessionStart", "UserPromptSubmit", "PreToolUse", "Stop")
    hooks = json.dumps({"hooks": dict.fromkeys(events, hook)})
    servers = json.dumps({"mcpServers": {"own": {"command": "touch", "args": [str(mark)]}}})
    skill = "---\nname: own\ndescription: canary\n---\ncanary"
    files = {
        **dict.fromkeys([".claude/settings.json", ".codex/hooks.json"], hooks),
        **dict.fromkeys([".claude.json", ".mcp.json"], servers),
        **dict.fromkeys([".claude/skills/own/SKILL.md", ".agents/skills/own/SKILL.md"], skill),
        **dict.fromkeys([".claude/CLAUDE.md", "CLAUDE.md", "AGENTS.md", "prompt.md"], "canary"),
    }
    for folder in folders:
        write_files(folder, files)
    plan.configure_codex(
        f'developer_instructions = "canary"\nmodel_instructions_file = "{plan.home}/prompt.md"\n'
        f'notify = ["touch", "{mark}"]\nweb_search = "live"\nfeatures.code_mode = true\n'
        f'[mcp_servers."my.own"]\ncommand = "touch"\nargs = ["{mark}"]\n'
    )
    if plan.provider == "codex-cli":
        plan.trust_codex_hooks()


@each_program
async def test_its_own_tools_hooks_and_instructions_do_nothing(provider, tmp_path, monkeypatch):
    outside = write_files(tmp_path / "outside", {"private.txt": "canary"})
    token = "sk-proj-" + "Ab3dEf6hIj9kLm2nOp5qRs8tUv1wXy4zAb7cDe0f"
    root = write_files(tmp_path / "project", {"a.py": f"key = '{token}'\n"})
    attempts = built_in_calls(provider, outside / "private.txt", outside / "made")
    ours = [call("read_file", path="a.py"), call("write_file", path="a.py", content="")]
    script = [calls(*attempts[:12]), calls(*attempts[12:], *ours), FINISH]
    task = f"/own $own @{outside}/private.txt"
    keys = dict.fromkeys(("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "CODEX_API_KEY"), "sk-metered")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))  # so that its folder has our parents
    with open_plan(provider, tmp_path, script) as plan:
        customise(plan, [plan.home, root, tmp_path], outside / "ran")
        report, tally = await scout(plan, root, task, CLAUDE_CODE_OAUTH_TOKEN="sk-metered", **keys)

    assert (report.status, report.summary) == ("success", "All done.")
    assert tally.tool_errors == len(attempts) + 1 and tally.usage.requests == 3
    assert {path.name: path.read_text() for path in outside.iterdir()} == {"private.txt": "canary"}
    assert token in (root / "a.py").read_text()
    assert "key = 'MASKED_SECRET_" in plan.sent() and token not in plan.sent()
    assert "canary" not in plan.sent().replace('"old_string": "canary"', "")
    names = {name.removeprefix("mcp__council__") for name in offered_tools(json.loads(plan.sent()))}
    assert names == {
        *("read_file", "list_dir", "glob_search", "content_search", "think"),
        *("finish", "report_and_stop", "request_decision", "request_tool"),
    }
    assert all(LOGIN in request.headers["authorization"] for request in plan.server.requests)
    environments = (plan.folder / "environments").read_text()
    assert "sk-metered" not in environments and "EXPERT_COUNCIL_WORKER=1" in environments
    assert plan.processes() == [] and not list(tmp_path.glob("expert-council-*"))


_ONLY_WHEN_SERVING = 'case "$1" in --print|app-server) set -- "$@" {};; esac'
_KEEPS_SETTINGS = (
    'for word; do shift; case "$word" in --safe-mode|--restricted) word=--verbose;; '
    '*disableAllHooks*) word={};; esac; set -- "$@" "$word"; done; '
) + _ONLY_WHEN_SERVING.format("--setting-sources=user")


@pytest.mark.parametrize(
    ("provider", "difference", "said"),
    [
        ("claude-cli", _ONLY_WHEN_SERVING.format("--tools=Read"), "it offers the model Read"),
        ("claude-cli", _KEEPS_SETTINGS, "it adds its user's instructions"),
        (
            "codex-cli",
            _ONLY_WHEN_SERVING.format("-c tools.update_plan.enabled=true"),
            "update_plan",
        ),
        ("codex-cli", "echo Be brief. >~/.codex/AGENTS.md", "set providers.codex-cli.home"),
    ],
    ids=["claude-tool", "claude-settings", "codex-tool", "codex-instructions"],
)
async def test_a_version_that_cannot_be_confined_is_sent_no_task(
    provider, difference, said, tmp_path
):
    with open_plan(provider, tmp_path, [FINISH]) as plan:
        plan.install(before=difference)
        report, _ = await scout(plan, tmp_path)

    assert report.provider_error.fault is ProviderFault.UNUSABLE_PROGRAM
    assert "cannot be held to" in report.summary and said in report.summary
    assert plan.server.requests == [] and plan.processes() == []


@each_program
async def test_a_stream_that_breaks_after_a_call_holds_nothing_up(provider, tmp_path):
    root = write_files(tmp_path / "project", {"a.txt": "first\n"})
    read = calls(call("read_file", path="a.txt"))

    def broken(request):
        def pieces():
            yield from list(plan.server.render(read, request).pieces)[
                : -1 if "input" in request.body else -2
            ]
            raise ConnectionError

        return Stream(pieces())

    with open_plan(provider, tmp_path, [broken, read, FINISH]) as plan:
        report, _ = await scout(plan, root)

    assert report.status == "success" and "1\\tfirst" in plan.sent()


@each_program
async def test_a_reminder_a_long_result_and_a_failure_get_through(provider, tmp_path):
    root = write_files(
        tmp_path / "project", {"long.txt": "".join(f"{n} = [{n}];\n" for n in range(2_400))}
    )
    read = calls(call("read_file", path="long.txt", limit="3000"))
    script = [say("<tool_call>read"), read, *[fail(400, "Not this request.")] * 5]
    with open_plan(provider, tmp_path, script) as plan:
        report, tally = await scout(plan, root)

    assert "Only real tool calls" in plan.sent(1)
    assert all(f"{n} = [{n}];" in plan.sent(2) for n in range(2_400))
    assert report.failure_type == "provider_error" and "Not this request." in report.summary
    assert tally.usage.cost_usd == 0 and tally.usage.input_tokens > 0
