"""GitHub's `${{ ... }}` expressions, as far as a workflow's own text decides them. Pure."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

from orchestrator.environments.variables import UNKNOWN

Contexts = Mapping[str, Any]
"""Such as `matrix` and `env`. What is missing from one of these is empty; all else is unknown."""

_PLACEHOLDER = re.compile(r"\$\{\{(.*?)\}\}", re.DOTALL)
_TOKEN = re.compile(r"'(?:[^']|'')*'|[\w.*-]+|&&|\|\||[=!<>]=|\S")
_COMPLETE = ("matrix", "env", "inputs")
_LONGEST = 2_000
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "contains": lambda whole, part: (
        _text(part) in whole if isinstance(whole, list) else _lower(part) in _lower(whole)
    ),
    "startswith": lambda whole, part: _lower(whole).startswith(_lower(part)),
    "endswith": lambda whole, part: _lower(whole).endswith(_lower(part)),
    "format": lambda template, *values: re.sub(
        r"\{(\d)\}", lambda place: _text(values[int(place[1])]), _text(template)
    ),
    "fromjson": lambda text: json.loads(text, parse_float=str, parse_int=str),
    "always": lambda: True,
    "success": lambda: True,
    "failure": lambda: False,
    "cancelled": lambda: False,
}


def expand(template: Any, contexts: Contexts) -> str:
    """The text with each expression replaced by its value, or by `UNKNOWN`."""
    if not isinstance(template, str):
        return ""
    return _PLACEHOLDER.sub(lambda found: _text(_evaluate(found[1], contexts)), template)


def value_of(template: Any, contexts: Contexts) -> Any:
    """A text that is one whole expression may stand for a list or a table."""
    whole = _PLACEHOLDER.fullmatch(template.strip()) if isinstance(template, str) else None
    return _evaluate(whole[1], contexts) if whole else template


def may_hold(condition: Any, contexts: Contexts) -> bool:
    """Whether an `if` is true, or cannot be told."""
    if not isinstance(condition, str) or not condition.strip():
        return True
    return _is_true(_evaluate(_PLACEHOLDER.sub(r"\1", condition), contexts))


def _evaluate(expression: str, contexts: Contexts) -> Any:
    try:
        return _Parser(expression[:_LONGEST], contexts).either()
    except (IndexError, TypeError, ValueError, RecursionError):
        return UNKNOWN


def _text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return value[:_LONGEST] if isinstance(value, str) else UNKNOWN


def _lower(value: Any) -> str:
    return _text(value).lower()


def _is_unknown(*values: Any) -> bool:
    return any(isinstance(value, str) and UNKNOWN in value for value in values)


def _is_true(value: Any) -> bool:
    # A workflow's values are read as text, so its `false` is a word here.
    return value not in (False, "", "false", "0")


class _Parser:
    """Evaluates as it reads. Each method reads operators that bind tighter than the one before."""

    def __init__(self, expression: str, contexts: Contexts) -> None:
        self._tokens: list[str] = _TOKEN.findall(expression)[::-1]
        self._contexts = contexts

    def either(self) -> Any:
        value = self._both()
        while self._take("||"):
            other = self._both()
            # `secrets.X || 'default'` is how a workflow says what forks get.
            is_fallback = _is_unknown(value) and isinstance(other, str)
            value = value if _is_true(value) and not is_fallback else other
        return value

    def _both(self) -> Any:
        value = self._comparison()
        while self._take("&&"):
            other = self._comparison()
            if _is_true(value):
                value = UNKNOWN if _is_unknown(value) and _is_true(other) else other
        return value

    def _comparison(self) -> Any:
        value = self._operand()
        while operator := self._take("==", "!=", "<", ">", "<=", ">="):
            other = self._operand()
            if _is_unknown(value, other) or operator not in ("==", "!="):
                value = UNKNOWN
            else:
                value = (_lower(value) == _lower(other)) == (operator == "==")
        return value

    def _operand(self) -> Any:
        token = self._tokens.pop()
        if token == "!":
            value = self._operand()
            return UNKNOWN if _is_unknown(value) else not _is_true(value)
        if token == "(":
            value = self.either()
            self._take(")")
            return value
        if token.startswith("'"):
            return token[1:-1].replace("''", "'")
        if self._take("("):
            return self._call(token.lower())
        if token[0].isdigit() or token in ("true", "false", "null"):
            return "" if token == "null" else token
        return self._look_up(token.split("."))

    def _call(self, name: str) -> Any:
        arguments = []
        while not self._take(")"):
            arguments.append(self.either())
            self._take(",")
        if name not in _FUNCTIONS or _is_unknown(*arguments):
            return UNKNOWN
        return _FUNCTIONS[name](*arguments)

    def _look_up(self, keys: list[str]) -> Any:
        while self._take("["):
            keys.append(_text(self.either()))
            self._take("]")
        value: Any = self._contexts
        for key in keys:
            if not isinstance(value, Mapping) or key not in value:
                return "" if keys[0] in _COMPLETE and not _is_unknown(value) else UNKNOWN
            value = value[key]
        return value

    def _take(self, *wanted: str) -> str | None:
        return self._tokens.pop() if self._tokens and self._tokens[-1] in wanted else None
