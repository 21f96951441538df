"""Syntax colours for the lines of a hunk. They never change, drop or hide a character."""

from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import groupby

from markupsafe import Markup
from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_for_filename
from pygments.token import Token, _TokenType

from orchestrator.page.diffs.files import Line
from orchestrator.page.text import code

# On minified or made-up text a lexer can take far longer than anyone would wait.
_LONGEST_LINE = 500
_DOCSTRING = '"""'
_CLASSES = (
    (Token.Comment, "c"),
    (Token.String, "s"),
    (Token.Number, "n"),
    (Token.Keyword.Constant, "n"),
    (Token.Keyword, "k"),
    (Token.Operator.Word, "k"),
    (Token.Name.Tag, "k"),
    (Token.Name.Function, "f"),
    (Token.Name.Class, "f"),
    (Token.Name.Decorator, "f"),
    (Token.Name.Builtin, "n"),
)


def coloured(path: str, lines: Sequence[Line], most: int) -> list[Markup]:
    """The HTML of each line. Only the first `most` get colours."""
    first, lexer = lines[:most], _lexer_for(path.rpartition("/")[2]) if most > 0 else None
    done: dict[int, Markup] = {}
    # The two sides are read apart, since each by itself is a program.
    for changed, other in (("removed", "added"), ("added", "removed")):
        side = {place: line for place, line in enumerate(first) if line.kind != other}
        if lexer and any(line.kind == changed for line in side.values()):
            texts = tuple(line.text for line in side.values())
            done.update(zip(side, _lexed(lexer, texts), strict=True))
    return [done.get(place) or code(line.text) for place, line in enumerate(lines)]


@lru_cache(maxsize=1_000)
def _lexer_for(name: str) -> Lexer | None:
    found = find_lexer_class_for_filename(name)
    return _instance(found) if found else None


@cache
def _instance(lexer: type[Lexer]) -> Lexer:
    return lexer()


@lru_cache(maxsize=1_000)
def _lexed(lexer: Lexer, texts: tuple[str, ...]) -> list[Markup]:
    short = [text if len(text) <= _LONGEST_LINE else "" for text in texts]
    opening = _DOCSTRING if lexer.name == "Python" and _starts_in_docstring(short) else ""
    tokens = lexer.get_tokens_unprocessed("\n".join([opening, *short, ""]))
    rows: list[list[tuple[str, str]]] = [[]]
    for name, group in groupby(tokens, lambda token: _class_of(token[1])):
        for number, piece in enumerate("".join(token[2] for token in group).split("\n")):
            if number:
                rows.append([])
            if piece:
                rows[-1].append((name, piece))
    rows += [[]] * len(texts)
    return [_html(row, text) for row, text in zip(rows[1:], texts, strict=False)]


def _html(row: Sequence[tuple[str, str]], text: str) -> Markup:
    if "".join(piece for _, piece in row) != text:
        return code(text)
    spans = (f'<span class="{name}">{code(t)}</span>' if name else code(t) for name, t in row)
    return Markup("".join(spans))


@cache
def _class_of(kind: _TokenType) -> str:
    return next((name for family, name in _CLASSES if kind[: len(family)] == family), "")


def _starts_in_docstring(texts: Sequence[str]) -> bool:
    """A hunk can begin anywhere. Its code would look like a string if we missed this."""
    place = next((n for n, text in enumerate(texts) if _DOCSTRING in text), None)
    if place is None:
        return False
    before, _, after = texts[place].partition(_DOCSTRING)
    lead = "\n".join([*texts[:place], before]).rstrip()
    if after.strip() or lead.endswith((":", "=", "(", ",", " r", " f", "(r", "(f")):
        return False
    return bool(lead) or bool(before)
