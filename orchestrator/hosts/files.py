"""Reading and editing a host's own files, so that all that is not ours stays as it was."""

from pathlib import Path
from typing import Any

from orchestrator.config.documents import save
from orchestrator.domain.errors import ConfigError
from orchestrator.domain.wire import Json
from orchestrator.hosts import toml
from orchestrator.support import jsonc

_BOM = "\ufeff"


class Document:
    """A host's JSON or TOML file, being edited. It keeps its byte-order mark and line endings."""

    def __init__(self, path: Path, content: bytes) -> None:
        self.path = path
        self.syntax = toml if path.suffix == ".toml" else jsonc
        try:
            original = content.decode()
            text = original.removeprefix(_BOM)
            self._is_crlf = text.count("\r\n") == text.count("\n") > 0
            self.text = text.replace("\r\n", "\n") if self._is_crlf else text
            self.syntax.parse(self.text)
        except UnicodeDecodeError as error:
            raise self.refusal("is not UTF-8 text", "save it as UTF-8") from error
        except (ValueError, RecursionError) as error:
            raise self.refusal(f"cannot be parsed ({error})", "fix it") from error
        self._mark = _BOM if original.startswith(_BOM) else ""

    @property
    def content(self) -> bytes:
        text = self.text.replace("\n", "\r\n") if self._is_crlf else self.text
        return (self._mark + text).encode()

    def section(self, *keys: str) -> Json:
        """Empty if it is not there."""
        found: Any = self.syntax.parse(self.text)
        for where, key in zip(("its top", *keys), (*keys, None), strict=True):
            if not isinstance(found, dict):
                raise self.refusal(f"has no keys with values at {where}", "fix it")
            found = found.get(key, {}) if key else found
        return dict(found)

    def refusal(self, cause: str, remedy: str) -> ConfigError:
        return ConfigError(f"{self.path} {cause}, so nothing was changed; {remedy} and try again.")


def read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None
    except OSError as error:
        raise ConfigError(f"Cannot read {path} ({error.strerror}); fix that.") from error


def write(kind: str, path: Path, content: bytes, *, back_up: bool = False) -> Json:
    """Gives the line of a reply that says what became of the file."""
    old = read(path)
    if content == old:
        return {"kind": kind, "path": str(path), "status": "unchanged"}
    backup = save(path, content, back_up=back_up)
    done = {"kind": kind, "path": str(path), "status": "created" if old is None else "updated"}
    return done | ({"backup": str(backup)} if backup else {})
