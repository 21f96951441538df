"""Splitting a shell script into its commands. Pure."""

import re
import shlex
from collections.abc import Iterator

_HERE_DOCUMENT = r"""<<-?\s*["']?(?P<end>\w+)["']?[^\n]*\n.*?\n[ \t]*(?P=end)\b"""
_QUOTED = re.compile(rf"""{_HERE_DOCUMENT}|'[^']*'|"(?:[^"\\]|\\.)*"|\\.""", re.DOTALL)
_PIECE = re.compile(
    rf"{_QUOTED.pattern}|(?<!\S)(?P<comment>\#[^\n]*)|(?P<separator>&&|[;\n])|.", re.DOTALL
)
_LONGEST_SCRIPT = 20_000
_OPENS, _CLOSES = ("if", "for", "while", "until", "case"), ("fi", "done", "esac", "}")
_BRACE = re.compile(r"(^|[\s)])\{(\s|$)")
_CONDITION = re.compile(r"(\[\[?|test) ")


def simple_commands(script: str) -> Iterator[tuple[str, bool]]:
    """Each with whether it is nested: after a condition, in a loop, a function or parentheses."""
    blocks, parentheses, is_guarded = 0, 0, False
    for text, separator in _split(script):
        first, bare = text.split()[0], _QUOTED.sub("", text)
        opens = first in _OPENS or bool(_BRACE.search(bare))
        blocks = max(0, blocks + opens - (first in _CLOSES))
        before, parentheses = parentheses, max(0, parentheses + bare.count("(") - bare.count(")"))
        if before or parentheses:
            yield text.strip("() "), True
        else:
            yield text, blocks > 0 or is_guarded
        is_guarded = separator == "&&" and (is_guarded or bool(_CONDITION.match(text)))


def _split(script: str) -> Iterator[tuple[str, str]]:
    """Each command, with the separator after it."""
    pieces: list[str] = []
    script = re.sub(r"(?:`|\$\()which ([\w.-]+)[`)]", r"\1", script[:_LONGEST_SCRIPT])
    joined = re.sub(r"[ \t]*\\\n[ \t]*", " ", script)
    for piece in _PIECE.finditer(f"{joined}\n"):
        if piece["separator"]:
            if text := "".join(pieces).strip():
                yield text, piece["separator"]
            pieces = []
        elif not piece["comment"]:
            pieces.append(piece[0])


def words_of(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError:
        return text.split()
