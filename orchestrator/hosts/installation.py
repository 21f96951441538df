"""Giving a host the server, the Skill and the hook. All else in its files stays as it was."""

import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from orchestrator.config.documents import require_writable
from orchestrator.config.loading import (
    Configuration,
    load_configuration,
    read_dotenv,
    user_config_file,
)
from orchestrator.domain.errors import UsageError
from orchestrator.domain.platforms import require_posix
from orchestrator.domain.wire import Json
from orchestrator.hosts.catalogue import Launch, Registration, describe_host, describe_launch
from orchestrator.hosts.files import Document, read, write
from orchestrator.hosts.hooks import pre_push
from orchestrator.hosts.hooks.formats import FORMATS
from orchestrator.hosts.hooks.registration import add_hooks
from orchestrator.hosts.names import NAME, HookHost

PLUGIN = Path(__file__).with_name("plugin")
SKILL = PLUGIN / "skills" / NAME / "SKILL.md"
REMOTE_KEYS = {"url", "httpUrl"}
Edit = tuple[tuple[str, ...], Any]
Reader = Callable[[Path], bytes | None]


@dataclass(frozen=True, slots=True)
class _NewFile:
    kind: str
    path: Path
    content: bytes
    back_up: bool = False


def install(
    name: HookHost, config: Path | None, environ: Mapping[str, str], *, hook: bool = False
) -> Json:
    planned, warnings = _plan(name, config, environ, read, hook=hook)
    for each in planned:
        if each.content != read(each.path):
            require_writable(each.path)
    files = [write(each.kind, each.path, each.content, back_up=each.back_up) for each in planned]
    if name == "git":
        planned[0].path.chmod(planned[0].path.stat().st_mode | 0o111)
    changed = any(file["status"] != "unchanged" for file in files)
    status = "installed" if changed else "unchanged"
    return {"status": status, "host": name, "files": files, "warnings": warnings}


def preview(
    name: HookHost, config: Path | None, environ: Mapping[str, str], *, hook: bool = False
) -> Json:
    """Our part alone: the rest of the host's file may hold other servers' secrets."""
    planned, warnings = _plan(name, config, environ, lambda _: None, hook=hook)
    files = [{"kind": e.kind, "path": str(e.path), "content": e.content.decode()} for e in planned]
    return {"status": "printed", "host": name, "files": files, "warnings": warnings}


def _plan(
    name: HookHost, config: Path | None, environ: Mapping[str, str], old: Reader, *, hook: bool
) -> tuple[list[_NewFile], list[str]]:
    """Every file is read before one is written, so that a refusal changes nothing."""
    if hook or name == "git":
        require_posix()  # a hook runs the gate
    if hook and name != "git" and name not in FORMATS:
        raise UsageError(f"{name} has no stop hook; those of {', '.join(FORMATS)} are known.")
    configuration = load_configuration(config, environ)
    launch = describe_launch(configuration, environ, name_config=config is not None)
    warnings = []
    if name != "pi" and "archive-v0" in Path(launch.command[0]).parts:
        warnings.append("This copy is in uv's cache, which gets pruned; use `uv tool install`.")
    if name == "git":
        script = _git_hook(launch, old)
        if ".git" not in (real := Path(os.path.realpath(script.path))).parts:
            warnings.append(
                f"{real} is outside .git, so it may get committed, and every repository that "
                f"uses it is judged; `{NAME} uninstall git` takes our lines out."
            )
        return [script], warnings
    host, planned = describe_host(name, launch, environ), dict[Path, _NewFile]()
    if server := host.server:
        content, replaces = with_entry(server, old(server.file) or b"")
        planned[server.file] = _NewFile("server", server.file, content, replaces)
    if hook and host.hooks:
        first = planned.get(host.hooks) or _NewFile("hook", host.hooks, old(host.hooks) or b"")
        document = Document(host.hooks, first.content)
        back_up = add_hooks(document, FORMATS[name], launch.hook_command(name)) or first.back_up
        planned[host.hooks] = replace(first, content=document.content, back_up=back_up)
    if host.skills:
        path = host.skills / NAME / SKILL.name
        planned[path] = _NewFile("skill", path, SKILL.read_bytes(), back_up=True)
    if host.hides_variables:
        warnings += _hidden_variables(launch, configuration)
    if host.server is None and not shutil.which(NAME, path=environ.get("PATH")):
        warnings.append(f"This host runs `{NAME}`, which is not on the PATH; add its folder.")
    return list(planned.values()), warnings


def _git_hook(launch: Launch, old: Reader) -> _NewFile:
    path = pre_push.script_path(Path.cwd())
    script = old(path) or b""
    is_turned_off = script and not os.access(path, os.X_OK)
    if is_turned_off and pre_push.without_our_lines(script) != pre_push.EMPTY_SCRIPT:
        raise UsageError(
            f"{path} is not executable, and installing would turn its own commands on; make it "
            "executable or move it away, and try again."
        )
    return _NewFile("hook", path, pre_push.with_our_lines(path, script, launch.hook_command("git")))


def _hidden_variables(launch: Launch, configuration: Configuration) -> Iterator[str]:
    dotenv = (*configuration.files, user_config_file())[0].with_name(".env")
    hidden = launch.present - read_dotenv(dotenv).keys()
    if keys := [name for name in launch.keys if name in hidden]:
        yield f"This host will hide {', '.join(keys)} from the server; put them in {dotenv}."
    if settings := [name for name in launch.settings if name in hidden]:
        yield f"This host will hide {', '.join(settings)}; set them under `env` in its entry."


def with_entry(server: Registration, content: bytes) -> tuple[bytes, bool]:
    """The file's new content, and whether it replaces how an earlier entry started the server."""
    document = Document(server.file, content)
    entry = document.section(server.section, NAME)
    if REMOTE_KEYS & entry.keys():
        raise document.refusal(f"has a remote server called {NAME}", "rename or remove that")
    is_new = NAME not in document.section(server.section)
    whole: list[Edit] = [((), server.start | server.defaults)]
    for keys, value in whole if is_new else _edits(entry, server):
        document.text = document.syntax.put(document.text, (server.section, NAME, *keys), value)
    replaces = any(entry.get(key, value) != value for key, value in server.start.items())
    return document.content, replaces


def _edits(entry: Json, server: Registration) -> Iterator[Edit]:
    for key, value in server.start.items():
        if entry.get(key) != value:
            yield (key,), value
    for key, value in server.defaults.items():
        old = entry.get(key)
        if key not in entry:
            yield (key,), value
        elif isinstance(old, dict) and isinstance(value, dict):
            yield from (((key, name), value[name]) for name in value if name not in old)
        elif isinstance(old, list) and isinstance(value, list):
            missing = [name for name in value if name not in old]
            yield from [((key,), old + missing)] if missing else ()
