"""The real `claude` and `codex`, signed in to a made-up plan whose model is scripted.

Each is started through a launcher that gives it a network with only the scripted server and the
product's own recorder in it.
"""

import base64
import json
import shlex
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import urlsplit

from orchestrator.demo.exchanges import Completion
from orchestrator.demo.model_server import Call, fail, raw
from orchestrator.providers.programs.claude import TOOL_PREFIX
from tests.support.agents import CLAUDE, CODEX
from tests.support.projects import write_files
from tests.support.scripted_apis import ScriptedApis

PROVIDERS = ("claude-cli", "codex-cli")
MODELS = {"claude-cli": "sonnet", "codex-cli": "gpt-6.1-sol"}
LOGIN = "made-up-login"
RESETS_AT = int(time.time()) + 3 * 86_400

_LAUNCHER = """\
#!/bin/sh
ports=$(echo "$* $ANTHROPIC_BASE_URL" | grep -o '127.0.0.1:[0-9]*' | cut -d: -f2 | tr '\\n' ,)
env >>{folder}/environments
echo $$ >>{folder}/pids
{before}
export ANTHROPIC_BASE_URL="${{ANTHROPIC_BASE_URL:-{url}}}"
exec {python} -I -S {isolate} "${{ports}}{port}" {program} "$@" {after}
"""


def own(name, /, **arguments):
    """A call of one of the program's own tools."""
    return Call(f"own:{name}", json.dumps(arguments))


def limit_reached(provider):
    if provider == "claude-cli":
        facts = {"status": "rejected", "reset": RESETS_AT, "representative-claim": "seven_day"}
        headers = {f"anthropic-ratelimit-unified-{k}": str(v) for k, v in facts.items()}
        error = {"type": "error", "error": {"type": "rate_limit_error", "message": "No more."}}
    else:
        facts = {"used-percent": 100, "window-minutes": 10_080, "reset-at": RESETS_AT}
        headers = {f"x-codex-secondary-{k}": str(v) for k, v in facts.items()}
        error = {"error": {"type": "usage_limit_reached", "resets_at": RESETS_AT}}
    return fail(429, error, headers)


class PlanServer(ScriptedApis):
    """Takes scripts that name our tools plainly, and serves nothing but completions."""

    def render(self, turn: Completion, request):
        prefix = TOOL_PREFIX if "/messages" in request.path else ""
        names = (c.name[4:] if c.name.startswith("own:") else prefix + c.name for c in turn.calls)
        made = tuple(replace(c, name=name) for c, name in zip(turn.calls, names, strict=True))
        return super().render(replace(turn, calls=made), request)

    def _list(self, request):
        self.listings.append(request)
        if request.path.endswith("/accounts/check"):
            account = {"id": "a", "workspace_backend_origin": "https://plan.invalid"}
            return raw({"accounts": [account | {"account_routing_override": "NO_CONSTRAINT"}]})
        # 426 turns Codex from WebSocket to HTTP.
        return fail(426 if request.path.endswith("/responses") else 404, "Not here.")

    def _answer(self, request, connection):
        if not request.path.partition("?")[0].endswith(("/messages", "/responses")):
            return fail(404, "Not here.")
        return super()._answer(request, connection)


@dataclass
class Plan:
    provider: str
    folder: Path
    server: PlanServer

    @property
    def home(self):
        return self.folder / "home"

    @property
    def command(self):
        return self.folder / "bin" / self.provider.removesuffix("-cli")

    @property
    def environ(self):
        return {"HOME": str(self.home), "PATH": "/usr/bin:/bin"}

    @property
    def settings(self):
        model = {"name": "Plan", "provider": self.provider, "model_id": MODELS[self.provider]}
        return {"providers": {self.provider: {"command": str(self.command)}}, "models": [model]}

    def sent(self, number=-1):
        return json.dumps(self.server.requests[number].body)

    def install(self, *, before="", after=""):
        """`before` is a line of shell, and `after` more arguments."""
        launcher = _LAUNCHER.format(
            folder=shlex.quote(str(self.folder)),
            python=shlex.quote(sys.executable),
            isolate=shlex.quote(str(Path(__file__).with_name("loopback_only.py"))),
            program=shlex.quote(str(CLAUDE if self.provider == "claude-cli" else CODEX)),
            url=self.server.root_url,
            port=urlsplit(self.server.base_url).port,
            before=before,
            after=after,
        )
        write_files(self.command.parent, {self.command.name: launcher})
        self.command.chmod(0o755)

    def sign_in(self):
        scopes = ["user:inference", "user:profile"]
        claude = {"accessToken": LOGIN, "refreshToken": LOGIN, "expiresAt": 4_102_444_800_000}
        claude |= {"scopes": scopes, "subscriptionType": "max"}
        claims = {"chatgpt_plan_type": "plus", "chatgpt_account_id": "a", "chatgpt_user_id": "u"}
        facts = {"exp": 4_102_444_800, "email": "a@example.invalid"}
        facts["https://api.openai.com/auth"] = claims
        payload = base64.urlsafe_b64encode(json.dumps(facts).encode()).decode().rstrip("=")
        token = f"e30.{payload}.{LOGIN}"
        tokens = {
            "id_token": token,
            "access_token": token,
            "refresh_token": LOGIN,
            "account_id": "a",
        }
        codex = {
            "tokens": tokens,
            "last_refresh": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        }
        files = {
            ".claude/.credentials.json": json.dumps({"claudeAiOauth": claude}),
            ".codex/auth.json": json.dumps(codex),
        }
        write_files(self.home, files)

    def configure_codex(self, more=""):
        url = self.server.base_url
        own = f'openai_base_url = "{url}"\nchatgpt_base_url = "{url}"\nanalytics.enabled = false\n'
        write_files(self.home, {".codex/config.toml": own + more})

    def trust_codex_hooks(self):
        """As a person does under /hooks. Codex would not run them otherwise."""
        client = {"clientInfo": {"name": "test", "version": "1"}}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        with subprocess.Popen(
            [self.command, "app-server"], env=self.environ, cwd=self.folder, text=True, **pipes
        ) as codex:
            for method, parameters in (("initialize", client), ("hooks/list", {})):
                request = {"id": method, "method": method, "params": parameters}
                print(json.dumps(request), file=codex.stdin, flush=True)
                answer = next(m for m in map(json.loads, codex.stdout) if m.get("id") == method)
        hooks = answer["result"]["data"][0]["hooks"]
        assert hooks
        with (self.home / ".codex/config.toml").open("a") as settings:
            for hook in hooks:
                settings.write(f'[hooks.state."{hook["key"]}"]\n')
                settings.write(f'trusted_hash = "{hook["currentHash"]}"\n')

    def processes(self):
        """Those of the program that are still running."""
        pids = (self.folder / "pids").read_text().split()
        return [pid for pid in pids if _is_running(pid)]


def _is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@contextmanager
def open_plan(provider, folder, script=()):
    with PlanServer(script) as server:
        plan = Plan(provider, folder / provider, server)
        plan.install()
        plan.sign_in()
        plan.configure_codex()
        yield plan
