"""The programs that can be workers, and where the user's copy of each is."""

import os
import re
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from hashlib import sha256

from orchestrator.config.settings import ProviderSettings
from orchestrator.domain.chat import WORKER_VARIABLE
from orchestrator.domain.errors import ConfigError, ProviderError, ProviderFault
from orchestrator.domain.models import ModelSpec, Price
from orchestrator.domain.platforms import is_windows
from orchestrator.providers.addresses import host_of, is_local_host

OWN_SETTINGS = frozenset({"command", "home"})
# What a program needs to find its own login and the network. No key and no token is among them.
_INHERITED = re.compile(
    r"HOME|USER|LOGNAME|PATH|LANG|LC_\w+|TZ|TMPDIR|XDG_\w+_(HOME|DIR)|DBUS_SESSION_BUS_ADDRESS"
    r"|(?i:(https?|all|no)_proxy)|SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|CODEX_CA_CERTIFICATE"
)
# Small, middle and large, as the makers name them, with what such a model costs by the call.
_SIZES = (
    (re.compile(r"haiku|luna|mini|nano"), Price(1, 5)),
    (re.compile(r"opus|fable|sol|astra|pro"), Price(5, 25)),
    (re.compile(""), Price(3, 15)),
)


@dataclass(frozen=True, slots=True, kw_only=True)
class Program:
    """A maker's agent, which its user signs in to a plan."""

    provider: str
    command: str
    plan: str
    host: str
    oldest: tuple[int, ...]
    """The version that our tests run. A newer one is rehearsed before each use."""
    sign_in: str
    home_variable: str
    address_variable: str | None = None
    key_variables: tuple[str, ...] = ()
    """With one of these, the program would send that key to the address, and not its sign-in."""


CLAUDE = Program(
    provider="claude-cli",
    command="claude",
    plan="Claude",
    host="api.anthropic.com",
    oldest=(2, 1, 358),
    sign_in="auth login",
    home_variable="CLAUDE_CONFIG_DIR",
    address_variable="ANTHROPIC_BASE_URL",
    key_variables=("ANTHROPIC_AUTH_TOKEN", "ANTHROPIC_API_KEY"),
)
CODEX = Program(
    provider="codex-cli",
    command="codex",
    plan="ChatGPT",
    host="chatgpt.com",
    oldest=(0, 169, 0),
    sign_in="login",
    home_variable="CODEX_HOME",
)
PROGRAMS = {program.provider: program for program in (CLAUDE, CODEX)}


@dataclass(frozen=True, slots=True)
class Installation:
    """How to start the user's copy of a program."""

    program: Program
    command: str
    environment: Mapping[str, str] = field(repr=False, hash=False)
    refusal: str | None = None
    """Why it may not be started, if it may not."""

    def locate(self) -> str:
        """Blocks. Raises ProviderError if it is not installed."""
        name = self.program.provider
        if is_windows():  # nothing there would end the program with us
            raise unusable(
                f"`{self.program.command}` cannot be a worker on Windows; use a model with a key, "
                "or install Expert Council in WSL2."
            )
        if self.refusal:
            raise unusable(self.refusal)
        # A relative entry of PATH would be a folder of the repository that the user is in.
        folders = filter(os.path.isabs, self.environment.get("PATH", os.defpath).split(os.pathsep))
        if found := shutil.which(self.command, path=os.pathsep.join(folders)):
            return found
        if os.sep in self.command:
            raise unusable(
                f"`{self.command}` is not installed there, or cannot be run; correct "
                f"providers.{name}.command."
            )
        raise unusable(
            f"`{self.command}` is not installed, or not on this process's PATH; install it, or "
            f"give its full path in providers.{name}.command."
        )

    def signed_out(self, state: str = "is signed out") -> ProviderError:
        program = self.program
        home = self.environment.get(program.home_variable)
        line = (
            f"{program.home_variable}={home} " * bool(home) + f"{program.command} {program.sign_in}"
        )
        return ProviderError(
            ProviderFault.BAD_KEY,
            f"`{program.command}` {state}; sign in to your {program.plan} plan with `{line}`.",
        )

    def model(self, model_id: str) -> ModelSpec:
        program = self.program
        address = self.environment.get(program.address_variable or "", "")
        host = host_of(address) or program.host
        home = self.environment.get(program.home_variable)
        return ModelSpec(
            key=f"{program.provider}/{model_id}",
            name=f"{program.provider}/{model_id}",
            provider=program.provider,
            model_id=model_id,
            account=program.provider,
            price=Price(0, 0),
            plan_value=next(price for size, price in _SIZES if size.search(model_id)),
            access=sha256(f"{self.command} {home}".encode()).hexdigest()[:6],
            host=f"{host} through {program.command}",
        )


def installation_of(
    program: Program, entry: ProviderSettings, environ: Mapping[str, str], *, built_in: bool
) -> Installation:
    """`built_in` says whether a maker's own address may be used without being named."""
    section = f"providers.{program.provider}"
    if foreign := sorted(entry.model_fields_set - OWN_SETTINGS):
        raise ConfigError(
            f"{section} uses the program's own sign-in, so it takes no {foreign[0]}; remove that."
        )
    own = (program.home_variable, program.address_variable)
    environment = {n: v for n, v in environ.items() if v and (_INHERITED.fullmatch(n) or n in own)}
    environment[WORKER_VARIABLE] = "1"
    command = os.path.expanduser(entry.command or program.command)
    if os.path.isabs(command):  # npm's launchers need the `node` that lies beside them
        path = environment.get("PATH", os.defpath)
        environment["PATH"] = f"{path}{os.pathsep}{os.path.dirname(command)}"
    elif os.sep in command:
        raise ConfigError(f"{section}.command must be a program's name or its full path.")
    if entry.home:
        environment[program.home_variable] = os.path.expanduser(entry.home)
        if not os.path.isabs(environment[program.home_variable]):
            raise ConfigError(f"{section}.home must be a folder's full path.")
    refusal = _address_of_a_key(program, environ)
    if not (built_in or entry.command or program.address_variable in environment):
        refusal = f"Built-in addresses are off, so {program.provider} needs its own `command`."
    return Installation(program, command, environment, refusal)


def _address_of_a_key(program: Program, environ: Mapping[str, str]) -> str | None:
    """The program gets no key, so it would send its sign-in to a service meant to have the key."""
    host = host_of(environ.get(program.address_variable or "", ""))
    key = next((name for name in program.key_variables if environ.get(name, "").strip()), None)
    if key is None or host in ("", program.host) or is_local_host(host):
        return None
    return (
        f"`{program.command}` is not used, because it would send your plan's sign-in to {host}, "
        f"which is set up for {key}; unset {program.address_variable} for Expert Council, or "
        f"{key} if that address may have the sign-in."
    )


def unusable(message: str) -> ProviderError:
    return ProviderError(ProviderFault.UNUSABLE_PROGRAM, message)


def unconfined(program: Program, why: str) -> ProviderError:
    return unusable(
        f"`{program.command}` is not used, because it cannot be held to Expert Council's tools "
        f"and instructions: {why}."
    )
