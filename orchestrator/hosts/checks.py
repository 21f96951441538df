"""Checking what `install` wrote, for `doctor`. A host that has nothing of ours is passed over."""

import os
import shlex
import shutil
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import get_args

from orchestrator.council.setup.findings import Finding, failed, ok, warning
from orchestrator.domain.errors import UsageError
from orchestrator.hosts.catalogue import Host, Registration, places_of
from orchestrator.hosts.files import Document, read
from orchestrator.hosts.hooks import pre_push
from orchestrator.hosts.hooks.formats import FORMATS
from orchestrator.hosts.hooks.registration import our_entries
from orchestrator.hosts.installation import REMOTE_KEYS, SKILL
from orchestrator.hosts.names import NAME, HostName


def check_hosts(environ: Mapping[str, str]) -> Iterator[Finding]:
    for name in get_args(HostName):
        try:
            yield from _check_host(name, places_of(name, environ))
        except (UsageError, ValueError) as error:
            yield failed(name, error)
    try:
        path = pre_push.script_path(Path.cwd())
        command = pre_push.our_command(read(path) or b"")
    except (UsageError, OSError):  # this is no repository, or git's own check has failed
        return
    if command:
        problem = _why_it_cannot_run(shlex.split(command))
        problem = problem if os.access(path, os.X_OK) else "is not executable"
        yield _finding("git hook", path, problem, "git --hook")


def _check_host(name: str, host: Host) -> Iterator[Finding]:
    if host.server:
        yield from _check_server(name, host.server)
    if host.hooks and (document := _if_it_names_us(host.hooks)):
        yield from _check_hooks(name, document)
    if host.skills and read(path := host.skills / NAME / SKILL.name) not in (
        None,
        SKILL.read_bytes(),
    ):
        remedy = f"`{NAME} install {name}` replaces it"
        yield warning(f"{name} skill", f"{path} is not this version's Skill; {remedy}.")


def _check_server(name: str, server: Registration) -> Iterator[Finding]:
    document = _if_it_names_us(server.file)
    entry = document.section(server.section, NAME) if document else {}
    if entry and not REMOTE_KEYS & entry.keys():
        parts = (entry.get("command"), entry.get("args", []))
        words = [str(w) for part in parts for w in (part if isinstance(part, list) else [part])]
        yield _finding(name, server.file, _why_it_cannot_run(words), name)


def _check_hooks(name: str, document: Document) -> Iterator[Finding]:
    form, check = FORMATS[name], f"{name} hook"
    entries = list(our_entries(document, form))
    if not entries:
        return
    events = {entry.event for entry in entries}
    problems = [
        *(_why_it_cannot_run(shlex.split(e.command)) for e in entries if e.is_only_ours),
        *(f"has no hook for {e}" for e in (form.stop_event, form.prompt_event) if e not in events),
    ]
    if document.section().get("disableAllHooks") is True:
        yield warning(check, f"{document.path} turns all hooks off; remove disableAllHooks.")
    else:
        yield _finding(check, document.path, next(filter(None, problems), None), f"{name} --hook")


def _if_it_names_us(path: Path) -> Document | None:
    """Any other file is the host's own affair, even if it is malformed."""
    content = read(path) or b""
    return (
        Document(path, content) if NAME.encode() in content or b"orchestrator" in content else None
    )


def _why_it_cannot_run(command: Sequence[str]) -> str | None:
    if not command or not shutil.which(os.path.expanduser(command[0])):
        return f"runs {shlex.join(command[:1])}, which is not there"
    named = (value for flag, value in pairwise(command) if flag == "--config")
    gone = next((path for path in named if not os.path.exists(os.path.expanduser(path))), None)
    return gone and f"names the configuration {gone}, which is not there"


def _finding(check: str, path: Path, problem: str | None, arguments: str) -> Finding:
    if problem:
        return failed(check, f"{path} {problem}; run `{NAME} install {arguments}` again.")
    return ok(check, path)
