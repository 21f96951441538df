"""Our two entries among a host's hooks: one for each prompt, and one for each stop."""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from orchestrator.council.changes.turns import TIME_LIMIT_S
from orchestrator.domain.wire import Json
from orchestrator.hosts.files import Document
from orchestrator.hosts.hooks.formats import HookFormat
from orchestrator.support import jsonc

_OURS = re.compile(r"(expert-council|orchestrator\.cli)['\"]? hook ")
_WORD = r"""(?:[^\s'";&|<>()`]|'[^']*'|"[^"]*")+"""
_ONLY_OURS = re.compile(
    rf"{_WORD}(?: (?:-P )?-m orchestrator\.cli)? hook [\w-]+(?: --config {_WORD})?"
)
_PROMPT_LIMIT_S = 60


@dataclass(frozen=True, slots=True)
class Entry:
    """One of our hooks in a host's file."""

    event: str
    command: str
    keys: tuple[str | int, ...]
    """The way to it, or to its group if it is the only one there."""
    command_keys: tuple[str | int, ...]

    @property
    def is_only_ours(self) -> bool:
        """If not, the user has put it into a command of their own, which we never edit."""
        return bool(_ONLY_OURS.fullmatch(self.command))


def our_entries(document: Document, form: HookFormat) -> Iterator[Entry]:
    for event, listed in document.section("hooks").items():
        for at, item in enumerate(listed if isinstance(listed, list) else ()):
            place = ("hooks", event, at)
            inner = item.get("hooks") if form.is_nested and isinstance(item, dict) else [item]
            for index, hook in enumerate(inner if isinstance(inner, list) else ()):
                if isinstance(hook, dict) and _OURS.search(command := str(hook.get("command"))):
                    own = (*place, "hooks", index) if form.is_nested else place
                    keys = place if inner == [hook] else own
                    yield Entry(event, command, keys, (*own, "command"))


def add_hooks(document: Document, form: HookFormat, command: Sequence[str]) -> bool:
    """Whether an earlier entry's command was replaced. It keeps its other settings."""
    line, replaces = shlex.join(command), False
    for key, value in form.file_defaults.items():
        if key not in document.section():
            document.text = jsonc.put(document.text, [key], value)
    for event, seconds in ((form.prompt_event, _PROMPT_LIMIT_S), (form.stop_event, TIME_LIMIT_S)):
        entries = [entry for entry in our_entries(document, form) if entry.event == event]
        for entry in entries:
            if entry.is_only_ours and entry.command != line:
                document.text, replaces = jsonc.put(document.text, entry.command_keys, line), True
        if entries:
            continue
        hook: Json = {"command": line, "timeout": seconds * form.timeout_per_second}
        item = {"hooks": [{"type": "command", **hook}]} if form.is_nested else hook
        listed = document.section("hooks").get(event)
        if listed is None:
            document.text = jsonc.put(document.text, ["hooks", event], [item])
        elif isinstance(listed, list):
            document.text = jsonc.append(document.text, ["hooks", event], item)
        else:
            raise document.refusal(f"has no list at hooks.{event}", "fix it")
    return replaces


def remove_hooks(document: Document, form: HookFormat) -> None:
    while entry := next((each for each in our_entries(document, form) if each.is_only_ours), None):
        document.text = jsonc.remove(document.text, entry.keys)
        if not document.section("hooks")[entry.event]:
            document.text = jsonc.remove(document.text, ["hooks", entry.event])
        if not document.section("hooks"):
            document.text = jsonc.remove(document.text, ["hooks"])
