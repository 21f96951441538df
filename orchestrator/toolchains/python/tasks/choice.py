"""Which of a project's environments stands for its tests."""

import re
from collections.abc import Callable, Iterable

from orchestrator.toolchains.python.tasks.task import TEST_NAMES, Task

_MOST_READ = 12
_PYTHON = re.compile(r"(py|cpython)?[23](\.\d+t?)|py[23]\d+t?|pypy[\d.]*|graalpy[\d.]*")
_OTHER_JOB = re.compile(
    r"docs?|lint\w*|flake8|ruff|black|isort|pylint|mypy|pyright|typ(e|es|ing|echeck)|style|format"
    r"|fix|build|release|publish|clean|report|qa|bench\w*|perf\w*|e2e|integration|functional"
)
_UNUSUAL = re.compile(
    r"\w*(main|master|dev|devel|head|nightly|next|pre|latest|min|minimum|minimal|lowest|oldest)"
    r"|(\w+_)?(no\w+|win\w*|darwin|mac\w*|(mysql|maria|oracle|mssql|postg|pg)\w*)"
)


def choose(names: Iterable[str], python: str, read: Callable[[str], Task]) -> Task | None:
    """The plainest one that runs tests. Of a matrix, that for `python` and the newest releases."""
    ranks: dict[str, tuple[object, ...]] = {}
    for name in names:
        factors = name.split("-")
        ours = [_as_version(python, f) if _PYTHON.fullmatch(f) else f for f in factors]
        others = [factor for factor in factors if not _PYTHON.fullmatch(factor)]
        rank = (
            any(map(_OTHER_JOB.fullmatch, others)),
            ours != factors,
            sum(bool(_UNUSUAL.fullmatch(factor)) for factor in others),
            len(others) == len(factors) and not {*others} & {"py", "py3", *TEST_NAMES},
            sum(factor not in TEST_NAMES for factor in others),
            [-number for factor in others for number in _release(factor)],
        )
        if not rank[0]:
            ranks["-".join(ours)] = min(rank, ranks.get("-".join(ours), rank))
    tasks = map(read, sorted(ranks, key=ranks.__getitem__)[:_MOST_READ])
    return next((task for task in tasks if task.runs_tests), None)


def _as_version(python: str, factor: str) -> str:
    """Ours, written as that factor is."""
    prefix = "" if factor[0].isdigit() else "py"
    return prefix + (python if "." in factor else python.replace(".", ""))


def _release(factor: str) -> tuple[int, ...]:
    """`django42` and `django4.2` mean 4.2, and `django111` means 1.11."""
    found = re.search(r"(\d{1,4})\.(\d{1,4})|(\d)(\d{0,3})", factor, re.ASCII)
    return (int(found[1] or found[3]), int(found[2] or found[4] or 0)) if found else ()
