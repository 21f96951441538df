"""How each host starts the server, and where it keeps its servers and its skills."""

import re
import shutil
import sysconfig
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from os.path import normpath
from pathlib import Path

import platformdirs

from orchestrator.config.loading import Configuration
from orchestrator.config.paths import path_in
from orchestrator.council.delegation.processes import own_command
from orchestrator.domain.wire import Json
from orchestrator.hosts.names import NAME, HostName
from orchestrator.providers.vendors import VENDORS

KEY_VARIABLES = tuple(name for vendor in VENDORS.values() for name in vendor.key_variables)
SETTING_VARIABLES = (
    *("EXPERT_COUNCIL_CONFIG", "EXPERT_COUNCIL_DATA_DIR", "XDG_CONFIG_HOME", "XDG_STATE_HOME"),
    *("DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG", "DOCKER_CERT_PATH", "DOCKER_TLS_VERIFY"),
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"),
    "SSL_CERT_FILE",
)
ADDRESS_VARIABLES = tuple(name for vendor in VENDORS.values() for name in vendor.address_variables)
"""A key is withheld from its vendor while one of these says that it is another service's."""
_RARE_ENDINGS = ("_API_BASE_URL", "_API_URL", "_API_HOST")
"""A host's file names these only if they are set."""
_OWN_PREFIXES = ("EXPERT_COUNCIL_", "AI_COUNCIL_")
_PLACEHOLDER = re.compile(rb"\$\{(\w+)\}")
# `consult` and `expert_verify` may each take ten minutes.
_CALL_TIMEOUT_S = 900
# Without `required`, Codex begins a turn before the server is up, and lacks its tools.
CODEX_DEFAULTS: Json = {
    "required": True,
    "startup_timeout_sec": 60,
    "tool_timeout_sec": _CALL_TIMEOUT_S,
}


@dataclass(frozen=True, slots=True)
class Launch:
    """The command that starts the server, and the variables that it reads."""

    program: tuple[str, ...]
    flags: tuple[str, ...]
    keys: tuple[str, ...]
    """Variables that may also be kept in the `.env` beside the configuration."""
    settings: tuple[str, ...]
    present: frozenset[str]
    """Those of both kinds that are set now."""

    @property
    def command(self) -> tuple[str, ...]:
        return (*self.program, "serve", *self.flags)

    def hook_command(self, host: str) -> tuple[str, ...]:
        return (*self.program, "hook", host, *self.flags)

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys((*self.keys, *self.settings)))


def describe_launch(
    configuration: Configuration, environ: Mapping[str, str], *, name_config: bool
) -> Launch:
    script = shutil.which("expert-council", path=sysconfig.get_path("scripts"))
    keys = [*KEY_VARIABLES, *(name for file in configuration.files for name in _named_in(file))]
    settings = [
        *SETTING_VARIABLES,
        *(
            name
            for name in ADDRESS_VARIABLES
            if name in environ or not name.endswith(_RARE_ENDINGS)
        ),
        *sorted(name for name in environ if name.startswith(_OWN_PREFIXES)),
        *([] if script else ["PYTHONPATH"]),
    ]
    # The project is the host's to choose, not that of the shell in which `install` ran.
    settings = [name for name in settings if name != "EXPERT_COUNCIL_WORKSPACE"]
    return Launch(
        tuple([script] if script else own_command()),
        ("--config", normpath(configuration.files[0])) if name_config else (),
        tuple(dict.fromkeys(keys)),
        tuple(dict.fromkeys(settings)),
        frozenset(name for name in (*keys, *settings) if environ.get(name)),
    )


def _named_in(file: Path) -> list[str]:
    lines = (line for line in file.read_bytes().splitlines() if not line.lstrip().startswith(b"#"))
    return [name.decode() for line in lines for name in _PLACEHOLDER.findall(line)]


@dataclass(frozen=True, slots=True)
class Registration:
    """Our entry in a host's list of servers."""

    file: Path
    section: str
    start: Json
    """How the server is started. It replaces what an earlier entry said."""
    defaults: Json = field(default_factory=dict)
    """What an earlier entry says is kept; lists and objects gain what they lack."""


@dataclass(frozen=True, slots=True)
class Host:
    """Where one host keeps its servers, skills and hooks."""

    server: Registration | None
    skills: Path | None
    hooks: Path | None = None
    hides_variables: bool = False
    """It strips the environment, and has no way to pass a variable on by name."""


def places_of(name: HostName, environ: Mapping[str, str]) -> Host:
    """For finding what was installed, which must work whatever the configuration says."""
    return describe_host(name, Launch((NAME,), (), (), (), frozenset()), environ)


def describe_host(name: HostName, launch: Launch, environ: Mapping[str, str]) -> Host:
    home = Path.home()
    applications = platformdirs.user_config_path(roaming=True)
    start: Json = {"command": launch.command[0], "args": list(launch.command[1:])}
    stdio = {"type": "stdio", **start}
    timeout = {"timeout": _CALL_TIMEOUT_S * 1000}
    folder = partial(path_in, environ)

    def references(form: str) -> Json:
        """Only to those that are set, since the host would turn the others into empty ones."""
        env = {each: form % each for each in launch.variables if each in launch.present}
        return {"env": env} if env else {}

    match name:
        case "claude-code":
            file = folder("CLAUDE_CONFIG_DIR", home) / ".claude.json"
            root = folder("CLAUDE_CONFIG_DIR", home / ".claude")
            server = Registration(file, "mcpServers", stdio)
            return Host(server, root / "skills", root / "settings.json")
        case "claude-desktop":
            file = applications / "Claude/claude_desktop_config.json"
            return Host(Registration(file, "mcpServers", start), None, hides_variables=True)
        case "codex":
            root = folder("CODEX_HOME", home / ".codex")
            defaults = {**CODEX_DEFAULTS, "env_vars": launch.variables}
            server = Registration(root / "config.toml", "mcp_servers", start, defaults)
            return Host(server, root / "skills", root / "hooks.json")
        case "cursor":
            root = home / ".cursor"
            server = Registration(root / "mcp.json", "mcpServers", stdio, references("${env:%s}"))
            return Host(server, root / "skills", root / "hooks.json")
        case "vscode":
            file = applications / "Code/User/mcp.json"
            return Host(Registration(file, "servers", stdio), home / ".copilot/skills")
        case "gemini":
            root = folder("GEMINI_CLI_HOME", home) / ".gemini"
            defaults = timeout | references("${%s}")
            server = Registration(root / "settings.json", "mcpServers", start, defaults)
            return Host(server, root / "skills", server.file)
        case "kilo":
            root = folder("XDG_CONFIG_HOME", home / ".config") / "kilo"
            files = (root / "kilo.jsonc", root / "kilo.json")
            file = next(filter(Path.exists, files), files[0])
            local = {"type": "local", "command": list(launch.command)}
            return Host(Registration(file, "mcp", local, timeout), home / ".kilo/skills")
        case "pi":
            return Host(None, folder("PI_CODING_AGENT_DIR", home / ".pi/agent") / "skills")
