"""Text for a page: characters that a reader could not see are named, and nothing is markup."""

import re
import time
import unicodedata
from datetime import datetime

from markupsafe import Markup, escape

_NOT_PLAIN = re.compile(r"[^\t\n -~]")
# Controls, format characters such as bidirectional marks, undecodable bytes and line separators.
_HIDDEN_CATEGORIES = frozenset({"Cc", "Cf", "Cs", "Zl", "Zp"})
# Letters and marks that are drawn as nothing: fillers, and variation selectors.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0"
    "\U000e0000-\U000e0fff]"
)
_PART_OF_PROSE = "\u200c\u200d\ufe0f"  # emoji and several scripts are written with them
_QUOTED = re.compile(r"`([^`\n]+)`")
_FENCED = re.compile(r"\n*^```[^`\n]*\n(.*?)\n```[ \t]*$\n*", re.DOTALL | re.MULTILINE)
_AGES = ((86_400, "d"), (3_600, "h"), (60, "min"))


def visible(text: str) -> str:
    """Still plain text, so it may stand in an attribute too."""

    def shown(found: re.Match[str]) -> str:
        character = found[0]
        is_named = _is_hidden(character) and character not in _PART_OF_PROSE
        return f"⟨{_name(character)}⟩" if is_named else character

    return _NOT_PLAIN.sub(shown, text.replace("\r\n", "\n"))


def code(text: str) -> Markup:
    """For source and file names, where even an unusual space can change the meaning."""

    def shown(found: re.Match[str]) -> str:
        character = found[0]
        if _is_hidden(character) or unicodedata.category(character) == "Zs":
            return f'<mark class="hidden-character">{_name(character)}</mark>'
        return character

    return Markup(_NOT_PLAIN.sub(shown, str(escape(text))))


def path(name: str) -> Markup:
    """A file's name can hold tabs and line breaks too."""
    return code(name.replace("\n", "⟨U+000A⟩").replace("\t", "⟨U+0009⟩"))


def prose(text: str) -> Markup:
    """What stands in backticks or fences is set as code. Nothing else is interpreted."""
    parts = []
    for place, part in enumerate(_FENCED.split(text.strip())):
        if place % 2:
            parts.append(Markup("<pre>{}</pre>").format(code(part)))
        else:
            escaped = str(escape(visible(part)))  # as Markup, it would escape our tags too
            parts.append(Markup(_QUOTED.sub(r"<code>\1</code>", escaped)))
    return Markup().join(parts)


def age(moment: float) -> str:
    seconds = time.time() - moment
    return next((f"{seconds // s:.0f} {unit} ago" for s, unit in _AGES if seconds >= s), "just now")


def clock(milliseconds: float) -> str:
    minutes, seconds = divmod(round(milliseconds / 1000), 60)
    hours = f"{minutes // 60}:{minutes % 60:02}"
    return f"{hours if minutes >= 60 else minutes}:{seconds:02}"


def local_time(moment: float) -> str:
    return datetime.fromtimestamp(moment).astimezone().strftime("%Y-%m-%d %H:%M %Z")


def _is_hidden(character: str) -> bool:
    return unicodedata.category(character) in _HIDDEN_CATEGORIES or bool(_BLANK.match(character))


def _name(character: str) -> str:
    point = ord(character)
    is_undecodable_byte = 0xDC80 <= point <= 0xDCFF
    return f"0x{point - 0xDC00:02X}" if is_undecodable_byte else f"U+{point:04X}"
