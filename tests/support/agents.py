"""The real Claude Code and the real Codex, against a scripted model (`ScriptedApis`).

Each gets an empty environment and home, and a network that holds only the scripted servers.
"""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

import codex_cli_bin

from tests.support.host import PATIENCE_S

CLAUDE = Path(find_spec("claude_agent_sdk").origin).with_name("_bundled") / "claude"
CODEX = Path(codex_cli_bin.bundled_codex_path())

_CODEX_SETTINGS = """\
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


def codex_settings(model, *, plugins=False):
    """For `~/.codex/config.toml`."""
    return _CODEX_SETTINGS.format(url=model.base_url, plugins=str(plugins).lower())


def claude_variables(model):
    return {
        "ANTHROPIC_BASE_URL": model.root_url,
        "ANTHROPIC_API_KEY": "scripted",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_RETRIES": "0",
    }


def isolated(program, servers):
    """The start of a command that runs `program` where it can reach only these servers."""
    ports = ",".join(str(urlsplit(server.base_url).port) for server in servers)
    launcher = Path(__file__).with_name("loopback_only.py")
    return [sys.executable, "-I", "-S", str(launcher), ports, str(program)]


def run_agent(program, *arguments, servers, home, cwd, variables=()):
    done = subprocess.run(
        [*isolated(program, servers), *map(str, arguments)],
        env={"HOME": str(home), "PATH": os.environ["PATH"], **dict(variables)},
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=PATIENCE_S,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done
