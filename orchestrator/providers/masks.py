"""Swapping secrets for masks, and masks for secrets."""

import hmac
import re
import secrets
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from orchestrator.providers.scanning import Found, find_secrets

# Letters, digits and underscores only: it stays one word in a shell, a pattern and an address.
MASK = re.compile(r"MASKED_SECRET_[0-9a-f]{12}")
_LIKE_A_MASK = re.compile(r"MASKED_SECRET_[0-9a-f]{0,12}")
_WORD = re.compile(r"(?:[A-Z]+|[a-z]*(?:[A-Z][a-z]{2,})*)\d*[a-z]?")
_LONGEST_WORD = 15
_SHORTEST_RANDOM = 8


@dataclass(frozen=True, slots=True)
class _Secret:
    value: str = field(repr=False)
    kind: str


class Masks:
    """The secrets that this process has met, in memory only. Safe across threads."""

    def __init__(self, provider_keys: Iterable[str] = ()) -> None:
        # Without a salt, a provider could test guesses at a weak password against its mask.
        self._salt = secrets.token_bytes(32)
        self._by_mask: dict[str, _Secret] = {}
        self._distinctive: dict[str, str] = {}
        for key in provider_keys:
            self._distinctive[key] = "provider's key"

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
        def value(match: re.Match[str]) -> str:
            secret = self._by_mask.get(match[0])
            return secret.value if secret else match[0]

        return MASK.sub(value, text)

    def kinds_in(self, text: str) -> dict[str, str]:
        """For each mask in the text, what it stands for."""
        return {m: self._by_mask[m].kind for m in MASK.findall(text) if m in self._by_mask}

    def unknown_in(self, text: str) -> set[str]:
        """What looks like a mask, but stands for nothing."""
        return {mask for mask in _LIKE_A_MASK.findall(text) if mask not in self._by_mask}

    def _known_in(self, text: str) -> Iterator[Found]:
        for value, kind in self._distinctive.copy().items():
            start = text.find(value)
            while start >= 0:
                yield Found(start, start + len(value), kind)
                start = text.find(value, start + len(value))

    def _replaced(self, text: str, found: Iterable[Found]) -> str:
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
        self._by_mask.setdefault(mask, _Secret(value, kind))
        # A password such as `shop_api` is masked in its address, but not wherever the name is.
        if _looks_random(value):
            self._distinctive.setdefault(value, kind)
        return mask


def _looks_random(value: str) -> bool:
    words = re.split(r"[-_.,()\[\] ]", value)
    is_name = all(len(word) <= _LONGEST_WORD and _WORD.fullmatch(word) for word in words)
    return len(value) >= _SHORTEST_RANDOM and not is_name
