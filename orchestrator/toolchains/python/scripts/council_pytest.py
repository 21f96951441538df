"""A pytest plugin that writes a line for each test as it ends, so a run cut short still counts.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import json
import os
import re
import sys
import time
from collections import Counter
from pathlib import Path
from types import ModuleType
from typing import Any

import pytest

WORKSPACE = "/workspace"
DETAIL_LIMIT = 2000
ADDRESS = re.compile(r"0x[0-9a-f]{6,}")
UNEXPECTED_PASS = re.compile(r"\[XPASS\(strict\)\]|(Failed: )?Unexpected success")


def pytest_configure(config: Any) -> None:
    # Taken out of the environment, so that a pytest which a test starts stays out of the report.
    folder = os.environ.pop("COUNCIL_REPORTS", None)
    selection = {
        name: _lines(os.environ.pop(f"COUNCIL_{name}", None)) for name in ("ONLY", "FIRST")
    }
    selection = getattr(config, "workerinput", {}).get("council", selection)
    config.pluginmanager.register(Selector(config, selection))
    if folder:
        config.option.continue_on_collection_errors = True
        config.option.maxfail = 0
        config.option.benchmark_disable = True  # a benchmark then runs once, as a test
        config.pluginmanager.register(Reporter(config, Path(folder)))


def _lines(path: str | None) -> list[str]:
    return Path(path).read_text("utf-8").split("\n") if path else []


def _test_id(config: Any, nodeid: str) -> str:
    """The node id, from the repository's root wherever pytest's own root is."""
    file, separator, name = nodeid.partition("::")
    return os.path.relpath(os.path.join(str(config.rootdir), file), WORKSPACE) + separator + name


class Selector:
    """Keeps only the tests that the gate asked for, and puts some files first."""

    def __init__(self, config: Any, selection: dict[str, list[str]]) -> None:
        self.config = config
        self.selection = selection
        self.only = {test.partition("[")[0] if "::" in test else test for test in selection["ONLY"]}
        self.files = {test.partition("::")[0] for test in selection["ONLY"]}

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["council"] = self.selection

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        os.environ.pop("PYTEST_PLUGINS", None)  # by now xdist has started its workers

    if hasattr(pytest, "Stash"):  # older releases name the argument otherwise

        def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
            if not self.files or collection_path.is_dir() or collection_path.name == "__init__.py":
                return None
            path = Path(os.path.relpath(collection_path, WORKSPACE))
            return True if self.files.isdisjoint(map(str, (path, *path.parents))) else None

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        if self.only:
            items[:] = [item for item in items if self.wants(_test_id(self.config, item.nodeid))]
        if first := set(self.selection["FIRST"]):
            items.sort(key=lambda i: _test_id(self.config, i.nodeid).split("::")[0] not in first)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        if hasattr(self.config, "workeroutput"):
            self.config.workeroutput["council"] = _loaded_files()

    def wants(self, test: str) -> bool:
        function = test.partition("[")[0]
        return any(function[:end] in self.only for end in _ends(function))


def _loaded_files() -> list[str]:
    # Without `getattr`, which would make a lazy module load.
    modules = (m for m in list(sys.modules.values()) if issubclass(type(m), ModuleType))
    files = (str(object.__getattribute__(module, "__dict__").get("__file__")) for module in modules)
    return [file[len(WORKSPACE) + 1 :] for file in files if file.startswith(WORKSPACE + "/")]


def _ends(test: str) -> list[int]:
    return [at for at in range(len(test)) if test.startswith(("::", "/"), at)] + [len(test)]


class Reporter:
    """Writes a line of JSON for each test as it starts and as it ends."""

    def __init__(self, config: Any, folder: Path) -> None:
        self.config = config
        # Bound now, since tests freeze time and mock what writes files.
        self.clock, self.write, self.encode = time.monotonic, os.write, json.JSONEncoder().encode
        self.started = self.clock()
        self.ids: dict[str, str] = {}
        self.subtests: Counter[tuple[str, str]] = Counter()
        self.worker_files: list[str] = []
        self.unexpected_passes = 0
        self.file = os.open(folder / "pytest.jsonl", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        self.emit(event="open")

    def emit(self, **event: Any) -> None:
        self.write(self.file, self.encode(event).encode() + b"\n")

    def record(self, report: Any, outcome: str, group: bool = False, subtest: str = "") -> None:
        detail, is_expected = "", outcome == "skipped" and hasattr(report, "wasxfail")
        if outcome == "skipped":
            reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else ""
            detail = "expected to fail" if is_expected else reason
        elif outcome != "passed":
            detail = str(report.longrepr)[-DETAIL_LIMIT:]
        test = self.ids.get(report.nodeid) or _test_id(self.config, report.nodeid)
        self.emit(
            event="case",
            id=test + subtest,
            outcome=outcome,
            detail=detail,
            group=group,
            expected_to_fail=is_expected,
        )

    def subtest_name(self, report: Any) -> str:
        """As a parameter of its test. A number tells apart those that have the same words."""
        context = report.context
        words = [str(context.msg)] if context.msg is not None else []
        words += [f"{key}={value}" for key, value in sorted(context.kwargs.items())]
        name = ADDRESS.sub("0x", " ".join(" ".join(words).split()))[:200]
        self.subtests[report.nodeid, name] += 1
        count = self.subtests[report.nodeid, name]
        return f"[{name}]" if count == 1 else f"[{name} #{count}]"

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            self.record(report, "skipped" if report.skipped else "error", group=True)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.ids[nodeid] = _test_id(self.config, nodeid)
        self.emit(event="start", id=self.ids[nodeid], at=self.clock() - self.started)

    def pytest_runtest_logreport(self, report: Any) -> None:
        is_subtest = hasattr(report, "context")
        if is_subtest:
            self.record(report, report.outcome, subtest=self.subtest_name(report))
        if report.failed and UNEXPECTED_PASS.match(str(report.longrepr)):
            self.unexpected_passes += 1
            self.record(report, "passed")
        elif report.failed:
            self.record(report, "failed" if report.when == "call" else "error")
        elif not is_subtest and (report.skipped or (report.passed and report.when == "call")):
            self.record(report, report.outcome)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self.worker_files += getattr(node, "workeroutput", {}).get("council", [])

    def pytest_keyboard_interrupt(self) -> None:
        self.emit(event="cut")  # also `pytest.exit`, with any status it likes

    def pytest_sessionfinish(self, session: Any, exitstatus: int) -> None:
        if exitstatus == 1 and session.testsfailed == self.unexpected_passes > 0:
            session.exitstatus = 0  # as the report says; a coverage floor counts as a failure too
        if exitstatus in (0, 1, 5):
            self.emit(event="loaded", files=self.worker_files + _loaded_files())
            self.emit(event="close")
