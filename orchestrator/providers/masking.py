"""The one place where text is masked before it leaves for a provider."""

import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from anyio import to_thread

from orchestrator.domain.chat import AssistantMessage, ChatModel, ChatRequest, Message, Reply, Usage
from orchestrator.domain.models import ModelSpec
from orchestrator.domain.sandboxes import WORKSPACE
from orchestrator.domain.supervision import Tally
from orchestrator.domain.tools import Toolbox, ToolOutcome, ToolSpec
from orchestrator.providers.masks import Masks
from orchestrator.providers.scanning import load_scanner
from orchestrator.support.text import clamp, one_line

_WRITING_TOOLS = ("edit_file", "write_file", "run")
_SPARE_TEXTS = 64


class MaskedModel:
    """A model for one conversation, which is sent no secret that the scanner finds."""

    def __init__(self, model: ChatModel, masks: Masks) -> None:
        self._model = model
        self._masks = masks
        self._scanned: dict[str, str] = {}
        self._masked: dict[str, str] = {}

    @property
    def spec(self) -> ModelSpec:
        return self._model.spec

    async def begin(self, tally: Tally) -> None:
        """Loads the scanner before the expert's time starts. `tally` learns what is masked."""
        self._masked = tally.masked
        await to_thread.run_sync(load_scanner, abandon_on_cancel=True)

    def guarding(self, toolbox: Toolbox) -> Toolbox:
        return _MaskedToolbox(toolbox, self, self._masks)

    async def complete(self, request: ChatRequest) -> Reply:
        # What the model itself wrote has been at its provider already.
        texts = [m.text for m in request.messages if not isinstance(m, AssistantMessage)]
        texts.append(request.system)
        for text in [text for text in texts if text not in self._scanned]:
            await self.hide(text, "the task, its context or a skill")
        if len(self._scanned) > len(texts) + _SPARE_TEXTS:
            self._scanned = {text: self._scanned[text] for text in texts}
        if any(self._scanned[text] != text for text in texts):
            messages = list(map(self._hidden, request.messages))
            request = replace(request, system=self._scanned[request.system], messages=messages)
        return await self._model.complete(request)

    def unanswered(self) -> Usage | None:
        return self._model.unanswered()

    async def hide(self, text: str, source: str) -> str:
        if text not in self._scanned:
            hidden = await to_thread.run_sync(self._masks.hide, text, abandon_on_cancel=True)
            self._scanned[text] = self._scanned[hidden] = hidden
            for mask, kind in self._masks.kinds_in(hidden).items():
                self._masked.setdefault(mask, f"{kind} in {source}")
        return self._scanned[text]

    def _hidden(self, message: Message) -> Message:
        if isinstance(message, AssistantMessage) or self._scanned[message.text] == message.text:
            return message
        return replace(message, text=self._scanned[message.text])


class _MaskedToolbox:
    """Puts real values into calls, and masks results before they are recorded or cut."""

    def __init__(self, toolbox: Toolbox, model: MaskedModel, masks: Masks) -> None:
        self._toolbox, self._model, self._masks = toolbox, model, masks
        self._in_the_files: set[str] = set()
        """Text of the project's own that only looks like a mask."""
        self._held: set[tuple[str, str]] = set()
        """Each file that is known to have held a secret, with that secret's mask."""

    @property
    def specs(self) -> Sequence[ToolSpec]:
        return self._toolbox.specs

    async def call(self, name: str, arguments: Mapping[str, Any]) -> ToolOutcome:
        path = arguments.get("path")
        source = clamp(one_line(path), 200) if isinstance(path, str) else f"the output of {name}"
        texts = {key: value for key, value in arguments.items() if isinstance(value, str)}
        unknown = self._masks.unknown_in(" ".join(texts.values())) - self._in_the_files
        if name in _WRITING_TOOLS and (refusal := await self._refusal(name, texts, unknown)):
            return ToolOutcome(f"Nothing was done: {refusal}", ok=False)
        restored = {key: self._masks.restore(text) for key, text in texts.items()}
        outcome = await self._toolbox.call(name, {**arguments, **restored})
        self._in_the_files |= self._masks.unknown_in(outcome.text) - unknown
        hidden = await self._model.hide(outcome.text, source)
        if outcome.ok and name in ("read_file", "edit_file"):
            seen = self._masks.kinds_in(texts.get("old", hidden))
            self._held.update((_file_of(texts), mask) for mask in seen)
        return replace(outcome, text=hidden)

    async def _refusal(self, name: str, texts: Mapping[str, str], unknown: set[str]) -> str | None:
        """Why the call would lose a secret, or copy one to another file."""
        if unknown:
            return (
                f"{min(unknown)} stands for no secret, and the real value would be lost. "
                "Read the file again, and copy its mask exactly."
            )
        written = " ".join(texts.get(key, "") for key in ("content", "new", "command"))
        for mask in self._masks.kinds_in(written):
            # Nobody can tell which files a command writes.
            if name == "run" or not (
                mask in texts.get("old", "") or await self._holds(texts, mask)
            ):
                return (
                    f"{mask} is a secret. Only edit_file and write_file may write it, to a file "
                    "that you have read it in. Elsewhere, write a placeholder or read the value "
                    "from where it is. To move a whole file, use mv."
                )
        return None

    async def _holds(self, texts: Mapping[str, str], mask: str) -> bool:
        file = _file_of(texts)
        if (file, mask) not in self._held:
            pattern = "".join(f"\\x{{{ord(letter):x}}}" for letter in self._masks.restore(mask))
            search = {"pattern": pattern, "glob": re.sub(r"[*\[\]{}]", "?", file)}
            rows = (await self._toolbox.call("content_search", search)).text.splitlines()
            if any(row.startswith(f"{file}:") for row in rows):
                self._held.add((file, mask))
        return (file, mask) in self._held


def _file_of(texts: Mapping[str, str]) -> str:
    return posixpath.relpath(posixpath.join(WORKSPACE, texts.get("path", "")), WORKSPACE)
