"""Taking back what `install` wrote. What the user changed in it is kept in a backup."""

import shutil
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from orchestrator.config.documents import backup_path
from orchestrator.domain.wire import Json
from orchestrator.hosts.catalogue import Host, Registration, places_of
from orchestrator.hosts.files import Document, read, write
from orchestrator.hosts.hooks import pre_push
from orchestrator.hosts.hooks.formats import FORMATS
from orchestrator.hosts.hooks.registration import our_entries, remove_hooks
from orchestrator.hosts.installation import REMOTE_KEYS, SKILL
from orchestrator.hosts.names import NAME, HookHost


def uninstall(name: HookHost, environ: Mapping[str, str], *, only_hook: bool) -> Json:
    warnings = []
    if name == "git":
        files = _from_git()
    else:
        host = places_of(name, environ)
        files = _from_documents(name, host, only_hook=only_hook)
        if host.skills and not only_hook:
            files += _skill(host.skills / NAME / SKILL.name)
        if host.hooks:
            left = our_entries(Document(host.hooks, read(host.hooks) or b""), FORMATS[name])
            warnings = [
                f"In {host.hooks}, a command of your own runs our hook at {entry.event}; edit it."
                for entry in left
            ]
    status = "uninstalled" if files else "unchanged"
    return {"status": status, "host": name, "files": files, "warnings": warnings}


def _from_documents(name: str, host: Host, *, only_hook: bool) -> list[Json]:
    server = None if only_hook else host.server
    kinds = {host.hooks: "hook"} if host.hooks else {}
    kinds |= {server.file: "server"} if server else {}
    old = {path: read(path) or b"" for path in kinds}
    documents = {path: Document(path, content) for path, content in old.items()}
    with_own_settings = None
    if host.hooks:
        remove_hooks(documents[host.hooks], FORMATS[name])
    if server:
        document = documents[server.file]
        entry = document.section(server.section, NAME)
        if entry and not REMOTE_KEYS & entry.keys():
            document.text = document.syntax.remove(document.text, [server.section, NAME])
            if _has_own_settings(entry, server):
                with_own_settings = server.file
    return [
        write(kinds[path], path, document.content, back_up=path == with_own_settings)
        for path, document in documents.items()
        if document.content != old[path]
    ]


def _has_own_settings(entry: Json, server: Registration) -> bool:
    """Such as a key, which may be written nowhere else. We write only references to variables."""
    env = entry.get("env", {})
    if not isinstance(env, dict) or not all(str(each).startswith("${") for each in env.values()):
        return True
    command = entry.get("args") or entry.get("command")
    if isinstance(command, list) and command[-1:] != ["serve"]:  # a flag follows
        return True
    plain = {key: value for key, value in server.defaults.items() if isinstance(value, int)}
    if any(entry.get(key, value) != value for key, value in plain.items()):
        return True
    return bool(entry.keys() - {"env", *server.start, *server.defaults})


def _skill(path: Path) -> list[Json]:
    content = read(path)
    if content is None:
        return []
    done = {"kind": "skill", "path": str(path), "status": "removed"}
    if path.parent.is_symlink():  # what it leads to is a checkout, or the user's own copy
        path.parent.unlink()
        return [done]
    if content != SKILL.read_bytes():
        done["backup"] = str(shutil.copy(path, backup_path(path)))
    path.unlink()
    with suppress(OSError):
        path.parent.rmdir()
    return [done]


def _from_git() -> list[Json]:
    path = pre_push.script_path(Path.cwd())
    script = read(path) or b""
    rest = pre_push.without_our_lines(script)
    if rest == script:
        return []
    if rest != pre_push.EMPTY_SCRIPT or path.is_symlink():
        return [write("hook", path, rest)]
    path.unlink()
    return [{"kind": "hook", "path": str(path), "status": "removed"}]
