"""The tool loop against a scripted model over HTTP, with a host that remembers everything."""

from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from types import SimpleNamespace

import anyio

from orchestrator.config.security import GuardrailSettings
from orchestrator.config.settings import Settings
from orchestrator.demo.model_server import ScriptedModel, call, calls
from orchestrator.domain.errors import BudgetExceeded
from orchestrator.domain.roles import Role
from orchestrator.domain.supervision import Tally
from orchestrator.domain.tools import ToolOutcome
from orchestrator.experts.expert import ExpertJob, run_expert
from orchestrator.experts.toolboxes import INSTALL_TOOL, WRITER_TOOLS, host_ripgrep
from orchestrator.providers.pool import ModelPool
from sandbox_tools.secret_files import SecretFiles
from sandbox_tools.toolset import invoke, read_tools, write_tools
from tests.support.clocks import time_skipper

KEY = "sk-scripted-0123456789"
FINISH = calls(call("finish", summary="All done."))


@dataclass
class Host:
    answers: list = field(default_factory=list)
    answer_after_s: float = 0
    affordable_calls: int = 1_000
    events: list = field(default_factory=list)
    questions: list = field(default_factory=list)
    charges: list = field(default_factory=list)

    @property
    def warnings(self):
        return [event.attention for event in self.events if event.attention]

    async def before_call(self):
        if len(self.charges) >= self.affordable_calls:
            raise BudgetExceeded("The budget is spent.")

    async def after_call(self, usage):
        self.charges.append(usage)

    async def ask(self, question):
        self.questions.append(question)
        time_skipper()(self.answer_after_s)
        await anyio.sleep(0.01)
        return self.answers.pop(0) if self.answers else None

    def emit(self, event):
        self.events.append(event)


class SandboxToolbox:
    """A writer's tools with no delegation around them. `sandbox` is a function that gives one."""

    def __init__(self, sandbox, install):
        self._sandbox, self._install = sandbox, install
        self.specs = (*WRITER_TOOLS, INSTALL_TOOL) if install else WRITER_TOOLS

    async def call(self, name, arguments):
        if name == INSTALL_TOOL.name:
            return await self._install()
        return await self._sandbox().call(name, arguments)


class Folder:
    """The real file tools on a folder. Containers and commands have their own tests."""

    def __init__(self, root):
        secrets = SecretFiles()
        self._tools = read_tools(root, secrets, host_ripgrep()) | write_tools(root, secrets)

    async def call(self, tool, arguments):
        return ToolOutcome(*invoke(self._tools, tool, arguments))


def model_entry(server, name, **more):
    endpoint = {"provider": "custom", "base_url": server.base_url, "api_key": KEY}
    return {"name": name, "model_id": name.lower(), **endpoint, **more}


@asynccontextmanager
async def scripted(script, window=None):
    with ScriptedModel(script) as server:
        entry = model_entry(server, "Model", context_window=window)
        pool = ModelPool(Settings.model_validate({"models": [entry]}), {})
        try:
            model = pool.open(pool.configured().models[0])
            await pool.probe(model.spec)  # loads the client before any clock runs
            yield server, model
        finally:
            await pool.aclose()


async def delegate(root, script, *, host=None, tally=None, window=None, toolbox=None, **job):
    host, tally = host or Host(), tally or Tally()
    defaults = {
        "role": Role.WORKER,
        "task": "Fix the sum.",
        "timeout_s": 120,
        "reasoning_level": None,
        "guardrails": GuardrailSettings(),
    }
    toolbox = toolbox or SandboxToolbox(lambda: Folder(root), None)
    async with scripted(script, window) as (server, model):
        report = await run_expert(model, toolbox, ExpertJob(**defaults | job), host, tally)
    requests = server.requests
    results = tool_results(requests[-1]) if requests else []
    return SimpleNamespace(
        report=report, host=host, tally=tally, requests=requests, results=results
    )


def tool_results(request):
    return [message["content"] for message in request.messages if message["role"] == "tool"]


def tool_names(request):
    return [tool["function"]["name"] for tool in request.body.get("tools", ())]
