"""What the hooks for pytest and for Django's runner share: the report, and the choice of tests."""

from __future__ import annotations

import json
import os
import re
import sys
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

WORKSPACE = "/workspace"
DETAIL_LIMIT = 2000
ERROR_START = re.compile(r"^(?:E   )?[\w.]{0,200}(?:Error|Exception): .{1,500}", re.MULTILINE)
AFTER_A_HANDLED_ERROR = ("During handling of the above", "The above exception was the direct")
ADDRESS = re.compile(r"0x[0-9a-f]{6,}")


def take_lines(variable: str) -> list[str]:
    """Of the file that it names. A runner that a test starts must not find the variable."""
    path = os.environ.pop(variable, None)
    return Path(path).read_text("utf-8").split("\n") if path else []


def take_skipped() -> list[str]:
    """The user's `python_skip_tests`. An acceptance check runs whatever it names."""
    path = os.environ.pop("COUNCIL_SKIP", None)
    is_wanted = "COUNCIL_IS_CHECK" not in os.environ
    return json.loads(Path(path).read_text("utf-8")) if path and is_wanted else []


def loaded_files() -> list[str]:
    # Without `getattr`, which would make a lazy module load.
    modules = (m for m in list(sys.modules.values()) if issubclass(type(m), ModuleType))
    files = (str(object.__getattribute__(module, "__dict__").get("__file__")) for module in modules)
    return [file[len(WORKSPACE) + 1 :] for file in files if file.startswith(WORKSPACE + "/")]


class Selection:
    """The tests, classes, files and folders that the gate asked for. None means all."""

    def __init__(self, ids: Sequence[str], skipped: Sequence[str]) -> None:
        self.ids = {test.partition("[")[0] if "::" in test else test for test in ids}
        self.skipped = set(skipped)

    def wants(self, test: str) -> bool:
        is_asked_for = not self.ids or not self.ids.isdisjoint(groups_of(test.partition("[")[0]))
        return is_asked_for and not self.skips(test)

    def skips(self, test: str) -> bool:
        return bool(self.skipped) and not self.skipped.isdisjoint(groups_of(test))


def groups_of(test: str) -> list[str]:
    """Its folders, its file, its class, its function, and itself."""
    return [*(test[: found.start()] for found in re.finditer(r"/|::|\[", test)), test]


def last_lines(text: str) -> str:
    """Half of a traceback's line would name a file that does not exist."""
    end = text[-DETAIL_LIMIT:]
    if end == text:
        return text
    rest = end.partition("\n")[2]
    end = rest if len(rest) > DETAIL_LIMIT // 2 else end
    # A long message, such as one that holds an SQL statement, must not lose its first line.
    last_error = max(0, *(text.rfind(words) for words in AFTER_A_HANDLED_ERROR))
    starts = list(ERROR_START.finditer(text, last_error))[-1:]
    lost = [each[0] for each in starts if each.start() < len(text) - len(end)]
    return "\n".join([*lost, end])


class Log:
    """A line of JSON for each test as it starts and as it ends, so a run cut short still counts."""

    def __init__(self, folder: str) -> None:
        # Bound now, since tests freeze time and mock what writes files.
        self.clock, self.write, self.encode = time.monotonic, os.write, json.JSONEncoder().encode
        self.started = self.clock()
        self.subtests: Counter[tuple[str, str]] = Counter()
        self.file = os.open(f"{folder}/pytest.jsonl", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        self.emit(event="open")

    def emit(self, **event: Any) -> None:
        self.write(self.file, self.encode(event).encode() + b"\n")

    def start(self, test: str) -> None:
        tracer = getattr(sys.modules.get("council_tracer"), "TRACER", None)
        if tracer:
            tracer.begin(test)
        self.emit(event="start", id=test, at=self.clock() - self.started)

    def case(
        self, test: str, outcome: str, detail: str = "", group: bool = False, expected: bool = False
    ) -> None:
        self.emit(
            event="case",
            id=test,
            outcome=outcome,
            detail=last_lines(detail),
            group=group,
            expected_to_fail=expected,
        )

    def subtest(self, test: str, message: Any, parameters: Mapping[str, Any]) -> str:
        """As a parameter of its test. A number tells apart those that have the same words."""
        words = [str(message)] if message is not None else []
        words += [f"{key}={value}" for key, value in sorted(parameters.items())]
        name = ADDRESS.sub("0x", " ".join(" ".join(words).split()))[:200]
        self.subtests[test, name] += 1
        count = self.subtests[test, name]
        return f"[{name}]" if count == 1 else f"[{name} #{count}]"

    def close(self, more_files: Sequence[str] = ()) -> None:
        self.emit(event="loaded", files=[*more_files, *loaded_files()])
        self.emit(event="close")
