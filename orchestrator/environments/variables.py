"""Variables as shells, compose files and `.env` files write them. Pure."""

import io
import re
from collections.abc import Mapping

from dotenv.parser import parse_stream

NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_REFERENCE = re.compile(r"\$\$|\$(\w+)|\$\{(\w+)(?:(:?[-?+])([^}]*))?\}", re.ASCII)
_LONGEST_VALUE = 4_000


def substitute(text: str, known: Mapping[str, str], missing: str | None = None) -> str:
    """A variable that is not known becomes `missing`, or by default stays as it is written."""

    def value(found: re.Match[str]) -> str:
        name, operator = found[1] or found[2], found[3] or ""
        if not name:
            return "$"
        if operator.endswith("+"):
            return found[4] if known.get(name) else ""
        if operator.endswith("-"):
            return known.get(name) or found[4]
        return known.get(name, found[0] if missing is None else missing)

    # Values that refer to each other could double in length with each line.
    return _REFERENCE.sub(value, text[:_LONGEST_VALUE])[:_LONGEST_VALUE]


def read_dotenv(text: str) -> dict[str, str]:
    values: dict[str, str] = {}
    for binding in parse_stream(io.StringIO(text)):
        if binding.key and binding.value is not None:
            values[binding.key] = substitute(binding.value, values)
    return values
