"""Keeping secrets from providers with masks, and API keys out of errors and results."""

import hmac
import posixpath
import re
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import unquote

from orchestrator.config.settings import Settings
from orchestrator.domain.chat import AssistantMessage, ChatRequest, Message, Reply, Usage, Worker
from orchestrator.domain.supervision import Tally
from orchestrator.domain.tools import WORKSPACE, Toolbox, ToolOutcome, ToolSpec
from orchestrator.providers.secret_scanner import SecretSpan, find_secrets, load_scanner
from orchestrator.providers.vendors import PLACEHOLDER_KEY, VENDORS
from orchestrator.support.text import clamp, one_line
from orchestrator.support.threads import off_loop_cancellable

# Letters, digits and underscores only: it stays one word in a shell, a pattern and an address.
MASK = re.compile(r"MASKED_SECRET_[0-9a-f]{12}")
_LIKE_A_MASK = re.compile(r"MASKED_SECRET_[0-9a-f]{0,12}")
_WORD = re.compile(r"(?:[A-Z]+|[a-z]*(?:[A-Z][a-z]{2,})*)\d*[a-z]?")
_LONGEST_WORD = 15
_SHORTEST_RANDOM = 8
_WRITING_TOOLS = ("edit_file", "write_file", "run")
_SPARE_TEXTS = 64
_SECRET_IN_URL = re.compile(
    r"//[^/:@]*:([^/]*)@|[?&][\w-]*(?:key|token|secret|sig|code)=([^&#]*)", re.IGNORECASE
)
_SECRET_HEADER = re.compile(r"auth|key|token|secret|cookie|sig|pass|credential", re.IGNORECASE)
_SHORTEST_KEY = 6
_SHORTEST_ISSUED_KEY = 20


class Masks:
    """The secrets that this process has met, in memory only. Safe across threads."""

    def __init__(self, provider_keys: Iterable[str] = ()) -> None:
        # Without a salt, a provider could test guesses at a weak password against its mask.
        self._salt = secrets.token_bytes(32)
        self._values: dict[str, str] = {}
        self._kinds: dict[str, str] = {}
        self._distinctive = dict.fromkeys(provider_keys, "provider's key")

    def hide(self, text: str) -> str:
        """Scans the text. Blocks."""
        found = [f for f in find_secrets(text) if not MASK.search(text, f.start, f.end)]
        for one in found:
            self._mask_of(text[one.start : one.end], one.kind)
        return self._replaced(text, [*found, *self._known_in(text)])

    def hide_known(self, text: str) -> str:
        """Only what was found before, so it needs no scanner."""
        return self._replaced(text, self._known_in(text))

    def restore(self, text: str) -> str:
        return MASK.sub(lambda match: self._values.get(match[0], match[0]), text)

    def kinds_in(self, text: str) -> dict[str, str]:
        """For each mask in the text, what it stands for."""
        return {m: self._kinds[m] for m in MASK.findall(text) if m in self._kinds}

    def unknown_in(self, text: str) -> set[str]:
        """What looks like a mask, but stands for nothing."""
        return {mask for mask in _LIKE_A_MASK.findall(text) if mask not in self._values}

    def _known_in(self, text: str) -> Iterator[SecretSpan]:
        for value, kind in self._distinctive.copy().items():
            start = text.find(value)
            while start >= 0:
                yield SecretSpan(start, start + len(value), kind)
                start = text.find(value, start + len(value))

    def _replaced(self, text: str, found: Iterable[SecretSpan]) -> str:
        parts, done = [], 0
        for one in sorted(found, key=lambda one: (one.start, -one.end)):
            if one.end > done:
                start = max(one.start, done)
                parts += [text[done:start], self._mask_of(text[start : one.end], one.kind)]
                done = one.end
        return "".join([*parts, text[done:]]) if parts else text

    def _mask_of(self, value: str, kind: str) -> str:
        digest = hmac.digest(self._salt, value.encode(errors="surrogatepass"), "sha256")
        mask = f"MASKED_SECRET_{digest.hex()[:12]}"
        self._values[mask] = value
        self._kinds.setdefault(mask, kind)
        # A password such as `shop_api` is masked in its address, but not wherever the name is.
        if _looks_random(value):
            self._distinctive.setdefault(value, kind)
        return mask


def _looks_random(value: str) -> bool:
    words = re.split(r"[-_.,()\[\] ]", value)
    is_name = all(len(word) <= _LONGEST_WORD and _WORD.fullmatch(word) for word in words)
    return len(value) >= _SHORTEST_RANDOM and not is_name


class MaskedModel:
    """A model for one conversation, which is sent no secret that the scanner finds."""

    def __init__(self, model: Worker, masks: Masks) -> None:
        self._model, self.spec = model, model.spec
        self._masks = masks
        self._scanned: dict[str, str] = {}
        self._masked: dict[str, str] = {}

    async def begin(self, tally: Tally) -> None:
        """Loads the scanner before the expert's time starts. `tally` learns what is masked."""
        self._masked = tally.masked
        await off_loop_cancellable(load_scanner)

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

    async def aclose(self) -> None:
        await self._model.aclose()

    def unanswered(self) -> Usage | None:
        return self._model.unanswered()

    async def hide(self, text: str, source: str) -> str:
        if text not in self._scanned:
            hidden = await off_loop_cancellable(self._masks.hide, text)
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


@dataclass(frozen=True, slots=True)
class Redactor:
    """Replaces the user's API keys in a text."""

    keys: tuple[str, ...] = field(repr=False)

    def __call__(self, text: str) -> str:
        for key in self.keys:
            text = text.replace(key, "[redacted]")
        return text

    def for_prompts(self) -> "Redactor":
        """Only the keys too long to be a word of the code that a model must see as it is."""
        return Redactor(tuple(key for key in self.keys if len(key) >= _SHORTEST_ISSUED_KEY))


def redactor(settings: Settings, environ: Mapping[str, str]) -> Redactor:
    configured = [
        settings.openai_api_key,
        settings.openrouter_api_key,
        *(provider.api_key for provider in settings.providers.values()),
        *(model.api_key for model in settings.models),
    ]
    keys = {secret.get_secret_value().strip() for secret in configured if secret}
    for vendor in VENDORS.values():
        keys.update(environ.get(name, "").strip() for name in vendor.key_variables)
    keys.update(_secrets_in_addresses(settings))
    keys.update(_secrets_in_headers(settings))
    real = (key for key in keys if len(key) >= _SHORTEST_KEY and not PLACEHOLDER_KEY.fullmatch(key))
    # Longest first, since one key may begin with another.
    return Redactor(tuple(sorted(real, key=len, reverse=True)))


def _secrets_in_addresses(settings: Settings) -> Iterator[str]:
    """Errors and redirects repeat the address that was asked for."""
    addresses = [provider.base_url for provider in settings.providers.values()]
    addresses += [model.base_url for model in settings.models]
    for address in filter(None, addresses):
        for password, parameter in _SECRET_IN_URL.findall(address.strip()):
            yield from (password, parameter, unquote(password), unquote(parameter))


def _secrets_in_headers(settings: Settings) -> Iterator[str]:
    """Not a short, plain word such as a team's name, which is hidden only in providers' errors."""
    for provider in settings.providers.values():
        for name, secret in provider.headers.items():
            value = secret.get_secret_value()
            is_long = len(value) >= _SHORTEST_ISSUED_KEY
            if _SECRET_HEADER.search(name) or is_long or _looks_random(value):
                yield from (value, re.sub(r"(?i)^(bearer|basic|token) +", "", value))
