"""Giving a host the server and the Skill. Everything else in its files stays as it was."""

import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from orchestrator.config.documents import save
from orchestrator.config.loading import (
    Configuration,
    load_configuration,
    read_dotenv,
    user_config_file,
)
from orchestrator.domain.errors import ConfigError
from orchestrator.domain.wire import Json
from orchestrator.hosts import toml
from orchestrator.hosts.catalogue import Host, Launch, Registration, describe_host, describe_launch
from orchestrator.hosts.names import NAME, HostName
from orchestrator.support import jsonc

PLUGIN = Path(__file__).with_name("plugin")
SKILL = PLUGIN / "skills" / NAME / "SKILL.md"
_BOM = "\ufeff"
_REMOTE_KEYS = {"url", "httpUrl"}
Edit = tuple[tuple[str, ...], Any]


def install(name: HostName, config: Path | None, environ: Mapping[str, str]) -> Json:
    host, warnings = _look_up(name, config, environ)
    files = []
    if host.server:
        old = _read(host.server.file)
        content, replaces = with_entry(host.server, old or b"")
        files.append(_write("server", host.server.file, old, content, back_up=replaces))
    if host.skills:
        path = host.skills / NAME / SKILL.name
        files.append(_write("skill", path, _read(path), SKILL.read_bytes(), back_up=True))
    changed = any(file["status"] != "unchanged" for file in files)
    status = "installed" if changed else "unchanged"
    return {"status": status, "host": name, "files": files, "warnings": warnings}


def preview(name: HostName, config: Path | None, environ: Mapping[str, str]) -> Json:
    """Our part alone: the rest of the host's file may hold other servers' secrets."""
    host, warnings = _look_up(name, config, environ)
    files = []
    if host.server:
        entry = with_entry(host.server, b"")[0].decode()
        files.append({"kind": "server", "path": str(host.server.file), "content": entry})
    if host.skills:
        path = host.skills / NAME / SKILL.name
        files.append({"kind": "skill", "path": str(path), "content": SKILL.read_text("utf-8")})
    return {"status": "printed", "host": name, "files": files, "warnings": warnings}


def _look_up(
    name: HostName, config: Path | None, environ: Mapping[str, str]
) -> tuple[Host, list[str]]:
    configuration = load_configuration(config, environ)
    launch = describe_launch(configuration, environ, name_config=config is not None)
    host = describe_host(name, launch, environ)
    warnings = list(_hidden_variables(launch, configuration)) if host.hides_variables else []
    if host.server is None and not shutil.which(NAME, path=environ.get("PATH")):
        warnings.append(f"This host runs `{NAME}`, which is not on the PATH; add its folder.")
    if host.server and "archive-v0" in Path(launch.command[0]).parts:
        warnings.append("This copy is in uv's cache, which gets pruned; use `uv tool install`.")
    return host, warnings


def _hidden_variables(launch: Launch, configuration: Configuration) -> Iterator[str]:
    dotenv = (*configuration.files, user_config_file())[0].with_name(".env")
    hidden = launch.present - read_dotenv(dotenv).keys()
    if keys := [name for name in launch.keys if name in hidden]:
        yield f"This host will hide {', '.join(keys)} from the server; put them in {dotenv}."
    if settings := [name for name in launch.settings if name in hidden]:
        yield f"This host will hide {', '.join(settings)}; set them under `env` in its entry."


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise ConfigError(f"Cannot read {path} ({error.strerror}); fix that.") from error


def _write(kind: str, path: Path, old: bytes | None, content: bytes, *, back_up: bool) -> Json:
    if content == old:
        return {"kind": kind, "path": str(path), "status": "unchanged"}
    backup = save(path, content, back_up=back_up)
    done = {"kind": kind, "path": str(path), "status": "created" if old is None else "updated"}
    return done | ({"backup": str(backup)} if backup else {})


def with_entry(server: Registration, content: bytes) -> tuple[bytes, bool]:
    """The file's new content, and whether it replaces how an earlier entry started the server."""
    syntax = toml if server.file.suffix == ".toml" else jsonc
    try:
        original = content.decode()
        text = original.removeprefix(_BOM)
        is_crlf = text.count("\r\n") == text.count("\n") > 0
        text = text.replace("\r\n", "\n") if is_crlf else text
        document = syntax.parse(text)
    except UnicodeDecodeError as error:
        raise _refusal(server.file, "is not UTF-8 text", "save it as UTF-8") from error
    except (ValueError, RecursionError) as error:
        raise _refusal(server.file, f"cannot be parsed ({error})", "fix it") from error

    entry = _entry_in(document, server)
    for keys, value in _edits(entry, server):
        text = syntax.put(text, (server.section, NAME, *keys), value)
    text = text.replace("\n", "\r\n") if is_crlf else text
    replaces = any(entry.get(key, value) != value for key, value in server.start.items())
    return ((_BOM if original.startswith(_BOM) else "") + text).encode(), replaces


def _entry_in(document: Any, server: Registration) -> Json:
    """Empty if there is none."""
    entry = document
    for where, key in (("its top", server.section), (server.section, NAME), (NAME, None)):
        if not isinstance(entry, dict):
            raise _refusal(server.file, f"has no keys with values at {where}", "fix it")
        entry = entry.get(key, {}) if key else entry
    if _REMOTE_KEYS & entry.keys():
        raise _refusal(server.file, f"has a remote server called {NAME}", "rename or remove that")
    return dict(entry)


def _edits(entry: Json, server: Registration) -> Iterator[Edit]:
    if not entry:
        yield (), server.start | server.defaults
        return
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


def _refusal(file: Path, cause: str, remedy: str) -> ConfigError:
    return ConfigError(f"{file} {cause}, so nothing was changed; {remedy} and install again.")
