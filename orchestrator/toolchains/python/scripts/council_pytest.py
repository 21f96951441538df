"""A pytest plugin that writes a line for each test as it ends, so a run cut short still counts.

PYTEST_DONT_REWRITE
"""

from __future__ import annotations

import gc
import os
import re
from collections import Counter
from pathlib import Path
from typing import Any

import pytest
from _pytest.runner import CollectReport  # type: ignore[attr-defined]
from council_report import WORKSPACE, Log, Selection, loaded_files, take_lines, take_skipped

UNEXPECTED_PASS = re.compile(r"\[XPASS\(strict\)\]|(Failed: )?Unexpected success")

# All that exists by now is pytest's own. Walking it in each collection took a fifth of a short run.
if hasattr(gc, "freeze"):
    gc.freeze()


def pytest_configure(config: Any) -> None:
    # Taken out of the environment, so that a pytest which a test starts stays out of the report.
    folder = os.environ.pop("COUNCIL_REPORTS", None)
    selection = {name: take_lines(f"COUNCIL_{name}") for name in ("ONLY", "FIRST")}
    selection["SKIP"] = take_skipped()
    selection = getattr(config, "workerinput", {}).get("council", selection)
    config.pluginmanager.register(Selector(config, selection))
    if folder:
        config.option.continue_on_collection_errors = True
        config.option.maxfail = 0
        config.option.benchmark_disable = True  # a benchmark then runs once, as a test
        config.pluginmanager.register(Reporter(config, folder))
    if os.environ.pop("COUNCIL_IS_CHECK", None):
        _lift_coverage_floor(config)


def _lift_coverage_floor(config: Any) -> None:
    """A few tests cannot reach a floor that is meant for all. The suite is still held to it."""
    coverage = config.pluginmanager.get_plugin("_cov")
    if coverage is None:
        return
    given = [str(each) for each in config.invocation_params.args]
    if "--cov" in " ".join([*given, os.environ.get("PYTEST_ADDOPTS", "")]):
        return  # the check is about coverage too
    if any(each.partition("::")[0].endswith(".py") or each.startswith("-k") for each in given):
        coverage.options.cov_fail_under = 0


def _test_id(config: Any, nodeid: str) -> str:
    """The node id, from the repository's root wherever pytest's own root is."""
    file, separator, name = nodeid.partition("::")
    return os.path.relpath(os.path.join(str(config.rootdir), file), WORKSPACE) + separator + name


class Selector:
    """Keeps only the tests that the gate asked for, and puts some files first."""

    def __init__(self, config: Any, selection: dict[str, list[str]]) -> None:
        self.config = config
        self.selection = selection
        self.only = Selection(selection["ONLY"], selection["SKIP"])
        self.files = {test.partition("::")[0] for test in selection["ONLY"]}
        self.first_ids: dict[int, str] = {}
        """By the item's `id`, since its hash changes with its name."""

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["council"] = self.selection

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        os.environ.pop("PYTEST_PLUGINS", None)  # by now xdist has started its workers

    if hasattr(pytest, "Stash"):  # older releases name the argument otherwise

        def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
            path = Path(os.path.relpath(collection_path, WORKSPACE))
            if self.only.skips(str(path)):
                return True
            if not self.files or collection_path.is_dir() or collection_path.name == "__init__.py":
                return None
            return True if self.files.isdisjoint(map(str, (path, *path.parents))) else None

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(self, collector: Any) -> Any:
        """pytest does not ask whether to ignore a file that its command names."""
        is_file = isinstance(collector, pytest.File)
        if is_file and self.only.skips(_test_id(self.config, collector.nodeid)):
            return CollectReport(collector.nodeid, "passed", None, [])
        return None

    @pytest.hookimpl(tryfirst=True)
    def pytest_itemcollected(self, item: Any) -> None:
        self.first_ids[id(item)] = item.nodeid

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        self.restore_ids(items)
        items[:] = [item for item in items if self.only.wants(_test_id(self.config, item.nodeid))]
        first = set(self.selection["FIRST"])
        if first:
            items.sort(key=lambda i: _test_id(self.config, i.nodeid).split("::")[0] not in first)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: Any) -> None:
        self.restore_ids(session.items)  # a hook that wraps the others renames after them

    def restore_ids(self, items: list[Any]) -> None:
        """Projects rename tests to their docstrings, which name no file and may be alike."""
        counts = Counter(item.nodeid for item in items)
        for item in items:
            name, first = item.nodeid, self.first_ids.get(id(item), item.nodeid)
            is_elsewhere = name.partition("::")[0] != first.partition("::")[0]
            if name != first and (is_elsewhere or counts[name] > 1):
                item._nodeid = first

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        if hasattr(self.config, "workeroutput"):
            self.config.workeroutput["council"] = loaded_files()


class Reporter:
    """Writes a line of JSON for each test as it starts and as it ends."""

    def __init__(self, config: Any, folder: str) -> None:
        self.config = config
        self.log = Log(folder)
        self.ids: dict[str, str] = {}
        self.worker_files: list[str] = []
        self.unexpected_passes = 0

    def record(self, report: Any, outcome: str, group: bool = False, subtest: str = "") -> None:
        detail, is_expected = "", outcome == "skipped" and hasattr(report, "wasxfail")
        if outcome == "skipped":
            reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else ""
            detail = "expected to fail" if is_expected else reason
        elif outcome != "passed":
            detail = str(report.longrepr)
        test = self.ids.get(report.nodeid) or _test_id(self.config, report.nodeid)
        self.log.case(test + subtest, outcome, detail, group, is_expected)

    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed:
            self.record(report, "skipped" if report.skipped else "error", group=True)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.ids[nodeid] = _test_id(self.config, nodeid)
        self.log.start(self.ids[nodeid])

    def pytest_runtest_logreport(self, report: Any) -> None:
        is_subtest = hasattr(report, "context")
        if is_subtest:
            name = self.log.subtest(report.nodeid, report.context.msg, report.context.kwargs)
            self.record(report, report.outcome, subtest=name)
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
        self.log.emit(event="cut")  # also `pytest.exit`, with any status it likes

    def pytest_sessionfinish(self, session: Any, exitstatus: int) -> None:
        if exitstatus == 1 and session.testsfailed == self.unexpected_passes > 0:
            session.exitstatus = 0  # as the report says; a coverage floor counts as a failure too
        if exitstatus in (0, 1, 5):
            self.log.close(self.worker_files)
