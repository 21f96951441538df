"""Commands for the first five minutes."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import anyio
from cyclopts import Parameter
from rich.text import Text

from orchestrator.cli.views.terminal import console, note, print_json, text, warn
from orchestrator.hosts.names import HookHost

if TYPE_CHECKING:
    from orchestrator.council.setup.findings import Finding

_Json = Annotated[bool, Parameter(help="Print JSON.")]
_Config = Annotated[Path | None, Parameter(help="The configuration file.")]
_Print = Annotated[bool, Parameter(name="--print", help="Show it, and write nothing.")]
_MARKS = {"ok": "green", "warning": "yellow", "failed": "red"}


def init(
    *,
    model: list[str] | None = None,
    yes: Annotated[bool, Parameter(alias="-y")] = False,
    base_url: str | None = None,
    key_variable: str | None = None,
    force: bool = False,
    only_print: _Print = False,
    config: _Config = None,
    json: _Json = False,
) -> int:
    """Find keys and local servers, choose models, and write a configuration.

    Example: `expert-council init --model ollama/qwen3-coder --model deepseek/deepseek-chat`

    Parameters
    ----------
    model
        Take this model, and do not ask. `claude-cli` or `codex-cli` takes those of your plan.
    yes
        Take the local models, or else the only vendor's, as is done when there is no terminal.
    base_url
        Look only at this OpenAI-compatible server.
    key_variable
        The variable that holds that server's key.
    force
        Replace an existing configuration, keeping a copy.
    """
    from orchestrator.cli.views.model_choice import agrees_to, ask_for_models
    from orchestrator.config.documents import save
    from orchestrator.config.loading import read_dotenv
    from orchestrator.council.setup import init as setup
    from orchestrator.council.setup import plan_offers

    path = setup.destination(config, os.environ)
    if not (force or only_print):
        setup.refuse_to_displace(path, os.environ)
    environ = {**read_dotenv(path.with_name(".env")), **os.environ}
    search = anyio.run(setup.search, environ, base_url, key_variable)
    offers = setup.offers_of(search.found)
    installed = [] if base_url else plan_offers.installed_programs(environ)
    may_ask = sys.stdin.isatty() and not (model or yes or json)
    wanted = [offer.provider for offer in installed if may_ask and agrees_to(offer)]
    wanted += filter(plan_offers.names_a_plan, model or ())
    plans = anyio.run(plan_offers.choose_plans, wanted, environ)
    if model:
        chosen = [setup.choose(name, search.found) for name in model if name not in wanted]
    elif offers and may_ask:
        chosen = ask_for_models(search.found, may_be_none=bool(plans))
    elif plans:
        chosen = []
    else:
        chosen = setup.suggestions(search)
    chosen = list(dict.fromkeys(chosen))
    content = setup.render(chosen, search.found, plans)
    backup = None if only_print else save(path, content.encode(), back_up=force)
    keys = [offer.model.key for offer in chosen] + [m.key for plan in plans for m in plan.models]
    warnings = setup.warnings_about(search, chosen, plans)
    warnings += [] if may_ask else plan_offers.left_out(installed, plans)

    if json:
        done = {"status": "printed" if only_print else "written", "path": str(path), "models": keys}
        done |= {"backup": str(backup)} if backup else {}
        print_json({**done, "content": content, "warnings": warnings})
        return 0
    warn(*warnings)
    if only_print:
        print(content, end="")
        return 0
    out = console()
    out.print(text(f"Wrote {path} with {', '.join(keys) or 'no model'}."), soft_wrap=True)
    if backup:
        out.print(text(f"The earlier one is now {backup}."), soft_wrap=True)
    if keys:
        out.print("Next: `expert-council doctor`, then `expert-council install HOST`.")
    else:
        out.print("Next: do as the warning says, then `expert-council init --force`.")
    return 0


def doctor(*, live: bool = False, config: _Config = None, json: _Json = False) -> int:
    """Check the configuration, git, containers, endpoints and hosts, and say how to fix what fails.

    Example: `expert-council doctor --live`

    Parameters
    ----------
    live
        Also have each model make one tiny tool call, and a local one read a long prompt.
    """
    from orchestrator.council.setup.doctor import examine
    from orchestrator.hosts.checks import check_hosts

    findings: list[Finding] = []

    def report(finding: "Finding") -> None:
        findings.append(finding)
        if not json:
            mark = Text(f"{finding.status:7}", _MARKS[finding.status])
            console().print(
                mark, text(f"{finding.check:13}", "dim"), text(finding.message), soft_wrap=True
            )

    anyio.run(lambda: examine(config, os.environ, report, note, live=live))
    for finding in check_hosts(os.environ):
        report(finding)
    has_failed = any(finding.status == "failed" for finding in findings)
    if json:
        checks = [finding.to_json() for finding in findings]
        print_json({"status": "failed" if has_failed else "ok", "checks": checks})
    return int(has_failed)


def install(
    host: HookHost,
    /,
    *,
    hook: bool = False,
    only_print: _Print = False,
    config: _Config = None,
    json: _Json = False,
) -> int:
    """Register the MCP server and the Skill with a host, for all of your projects.

    Example: `expert-council install codex --hook`

    Parameters
    ----------
    host
        The agent that will call us. `git` is this repository, which gets only a pre-push hook.
    hook
        Also have the gate judge the agent's changes whenever it stops.
    """
    from orchestrator.hosts import installation

    act = installation.preview if only_print else installation.install
    reply = act(host, config, os.environ, hook=hook)
    if json:
        print_json(reply)
        return 0
    warn(*reply["warnings"])
    if only_print:
        for file in [each for each in reply["files"] if each["kind"] != "skill"] or reply["files"]:
            note(f"For {file['path']}:")
            print(file["content"], end="")
        return 0
    _show_files(reply)
    if reply["status"] == "installed" and host != "git":
        trust = " Then trust the two hooks under /hooks." if hook and host == "codex" else ""
        console().print(f"Restart {host} to load it.{trust}")
    return 0


def uninstall(host: HookHost, /, *, hook: bool = False, json: _Json = False) -> int:
    """Take back what `install` wrote: the server, the Skill and the hooks.

    Example: `expert-council uninstall codex`

    Parameters
    ----------
    host
        The agent, or `git` for this repository's pre-push hook.
    hook
        Take out the hooks alone.
    """
    from orchestrator.hosts import removal

    reply = removal.uninstall(host, os.environ, only_hook=hook)
    if json:
        print_json(reply)
        return 0
    warn(*reply["warnings"])
    _show_files(reply)
    if not (reply["files"] or reply["warnings"]):
        console().print(f"There is nothing of ours to take out of {host}.")
    return 0


def _show_files(reply: dict[str, Any]) -> None:
    for file in reply["files"]:
        kept = f" (the earlier one is now {file['backup']})" if "backup" in file else ""
        console().print(text(f"{file['status']:9} {file['path']}{kept}"), soft_wrap=True)
