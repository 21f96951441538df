"""Records which tests run the wanted lines. Python loads this as it starts.

Only functions that hold such a line are followed line by line. Each finding is written at once,
so a run that is cut short still counts.
"""

from __future__ import annotations

import dis
import inspect
import json
import os
import sys
import threading
from types import CodeType, FrameType
from typing import Any

OUTPUT = "/tmp/council/lines/output"
VARIABLE = "COUNCIL_TEST"
MOST_TESTS = 500
"""A line that more tests run than this is put down to all of them."""


class Tracer:
    """Follows one process."""

    def __init__(self, wanted: dict[str, list[int]]) -> None:
        self.wanted = {path: frozenset(lines) for path, lines in wanted.items()}
        self.test = os.environ.get(VARIABLE, "")
        self.is_child = bool(self.test)
        self.paths: dict[str, str | None] = {}
        self.followed: dict[tuple[str, int, str], bool] = {}
        self.seen: dict[tuple[str, int], set[str]] = {}
        # Bound now, since tests mock what touches files.
        self.open, self.write, self.close = os.open, os.write, os.close
        self.resolve, self.encode = os.path.realpath, json.JSONEncoder().encode
        self.emit(started=True)
        # Tracing slows every call, so it waits until a wanted file loads.
        self.is_needed = False
        sys.addaudithook(self.on_audit)

    def emit(self, **event: Any) -> None:
        try:
            file = self.open(f"{OUTPUT}/python", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
        except OSError:  # such as a test of running out of descriptors
            return
        self.write(file, self.encode(event).encode() + b"\n")
        self.close(file)

    def begin(self, test: str) -> None:
        self.test = os.environ[VARIABLE] = test
        self.trace()  # an earlier test may have put its own tracer there

    def trace(self) -> None:
        if self.is_needed:
            threading.settrace(self.on_call)
            sys.settrace(self.on_call)

    def path_of(self, name: str) -> str | None:
        if name not in self.paths:
            self.paths[name] = None
            path = name if name in self.wanted or name.startswith("<") else self.resolve(name)
            self.paths[name] = path if path in self.wanted else None
        return self.paths[name]

    def on_audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "exec" and self.path_of(getattr(arguments[0], "co_filename", "<>")):
            self.is_needed = True
            self.trace()

    def on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        code = frame.f_code
        path = self.paths.get(code.co_filename)
        return self.on_line if path and self.is_followed(code, path) else None

    def is_followed(self, code: CodeType, path: str) -> bool:
        key = (path, code.co_firstlineno, code.co_name)
        if key not in self.followed:
            lines = (line for _, line in dis.findlinestarts(code))
            self.followed[key] = not self.wanted[path].isdisjoint(lines)
        return self.followed[key]

    def on_line(self, frame: FrameType, event: str, argument: Any) -> Any:
        code, line = frame.f_code, frame.f_lineno
        path = self.paths[code.co_filename]
        if event == "line" and path and line in self.wanted[path]:
            tests = self.seen.setdefault((path, line), set())
            # The body of a module or a class runs once, for all later tests too.
            is_shared = not (code.co_flags & inspect.CO_OPTIMIZED or self.is_child)
            test = "" if is_shared or len(tests) >= MOST_TESTS else self.test
            if test not in tests:
                tests.add(test)
                self.emit(path=path, line=line, test=test)
        return self.on_line


def load() -> Tracer | None:
    if not hasattr(sys, "addaudithook"):  # Python 3.7, whose lines then count as not measured
        return None
    try:
        with open(f"{OUTPUT}/wanted.json", encoding="utf-8") as file:
            return Tracer(json.load(file))
    except OSError:
        return None


TRACER = load()
