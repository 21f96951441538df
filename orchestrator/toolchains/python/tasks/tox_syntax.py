"""Factors and substitutions, read by tox's own parsers.

tox does not also fill in the values, since it would take them from this machine's variables and
files. It is imported late, which saves that time for projects that do not use it.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tox.config.loader.replacer import MatchArg

_MOST_NAMES = 2_000
_LONGEST_LINE = 2_000
_HUGE_RANGE = re.compile(r"\d{4}\s*-\s*\d*\s*[,}]|-\s*\d{4,}\s*[,}]")

Lookup = Callable[[Sequence[str]], str | None]
"""From the parts of `{a:b:c}` to its value. None if that is not known."""


def expand_names(text: str) -> Iterator[str]:
    """`py{311,312}-a, docs` is three names."""
    from tox.config.loader.ini.factor import extend_factors

    for entry in re.findall(r"(?:[^,{\n]|\{[^{}]*\})+", text):
        if _is_small(entry):
            try:
                yield from filter(None, list(extend_factors(entry.strip())))
            except ValueError:
                continue


def lines_for(environment: str, text: str) -> str:
    """Without comments, and without the lines that are meant for other environments."""
    from tox.config.loader.ini.factor import expand_factors

    active = {*environment.split("-"), "linux"}
    kept = []
    for line in (re.sub(r"(^|\s)#.*", "", line).strip() for line in text.splitlines()):
        condition = re.match(r"(.*?):(\s|$)", line)
        if not line or len(line) > _LONGEST_LINE or (condition and not _is_small(condition[1])):
            continue
        groups, content = next(expand_factors(line))
        if groups is None or any(
            all(any(fnmatchcase(f, name) for f in active) != negated for name, negated in group)
            for group in groups
        ):
            kept.append(content)
    return "\n".join(kept).replace("\\\n", " ").removesuffix("\\").replace("\\#", "#")


def substitute(text: str, lookup: Lookup) -> str:
    """What is not known stays as it was written."""
    from tox.config.loader.replacer import MatchError, find_replace_expr

    def joined(parts: "MatchArg") -> str:
        return "".join(part if isinstance(part, str) else filled(part.expr) for part in parts)

    def filled(expression: "Sequence[MatchArg]") -> str:
        arguments = [joined(argument) for argument in expression]
        value = lookup(arguments)
        return "{" + ":".join(arguments) + "}" if value is None else value

    def of_line(line: str) -> str:
        try:
            return joined(find_replace_expr(line)) if line.count("{") < 20 else line
        except (MatchError, RecursionError):
            return line

    return "\n".join(map(of_line, text.split("\n")))


def _is_small(expression: str) -> bool:
    """A few bytes can stand for billions of names."""
    from tox.config.loader.ini.factor import expand_ranges

    if len(expression) > _LONGEST_LINE or _HUGE_RANGE.search(expression):
        return False
    entries = re.findall(r"(?:[^,{]|\{[^{}]*\})+", expand_ranges(expression))
    sizes = (math.prod(g.count(",") + 1 for g in re.findall(r"\{[^{}]*\}", e)) for e in entries)
    return not re.search(r"\{[^}]*\{", expression) and sum(sizes) <= _MOST_NAMES
