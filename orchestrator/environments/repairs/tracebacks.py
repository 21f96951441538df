"""The frames of a Python traceback, as Python or pytest prints it. Pure."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from orchestrator.domain.tools import WORKSPACE

_FRAME = re.compile(r'(?<![^\s"])([^\s"]+\.py)(?::|", line )(\d+)(?:[:,]? in (\S+))?')
_PACKAGES = "/site-packages/"
_IMPORTED_AGAIN = re.compile(
    r"AttributeError: partially initialized module '[\w.]+' .{0,200}has no attribute"
    r"|Table '[\w.]+' is already defined for this MetaData|populate\(\) isn't reentrant"
)


@dataclass(frozen=True, slots=True)
class Frame:
    """One line of code that an error passed through."""

    path: str
    line: int
    function: str
    """Empty where none is printed, as for a syntax error."""

    @property
    def package(self) -> str | None:
        """The top-level module of the installed package that holds the file."""
        found = re.search(rf"{_PACKAGES}(\w+)", self.path)
        return found[1] if found else None

    @property
    def is_in_project(self) -> bool:
        return bool(re.match(r"\w", self.path.removeprefix(f"{WORKSPACE}/")))

    def __str__(self) -> str:
        path = self.path.rpartition(_PACKAGES)[2].removeprefix(f"{WORKSPACE}/")
        return f"{path}:{self.line}"


def frames(text: str) -> list[Frame]:
    """The innermost comes last."""
    return [Frame(path, int(line[:9]), function) for path, line, function in _FRAME.findall(text)]


def after_last_frame(text: str) -> str:
    return text[max((found.end() for found in _FRAME.finditer(text)), default=0) :]


def first_import_errors(errors: Iterable[str]) -> dict[str, str]:
    """An import that fails halfway leaves state behind, for which each later try fails otherwise.

    For the error of each such later try, this gives the first error of the same module.
    """
    first: dict[str, str] = {}
    later: dict[str, str] = {}
    for text in errors:
        modules = [f.path for f in frames(text) if f.function == "<module>" and f.is_in_project]
        if _IMPORTED_AGAIN.search(text):
            later[text] = modules[-1] if modules else ""
        else:
            first |= {module: text for module in modules if module not in first}
    return {text: first[module] for text, module in later.items() if module in first}
