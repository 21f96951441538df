"""The reports of Jest, Vitest, Bun, Mocha and node:test. One script may start several."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from orchestrator.domain.test_results import Case, End, Outcome, SuiteReport
from orchestrator.support.text import clamp
from orchestrator.toolchains.common import read_json
from orchestrator.toolchains.events import in_repository, parse_events
from orchestrator.toolchains.folders import decode
from orchestrator.toolchains.junit import DETAIL_LIMIT, Output, parse_junit
from orchestrator.toolchains.sections import dig, items, strings

if TYPE_CHECKING:
    from junitparser import TestCase

_OUTCOMES = {"passed": Outcome.PASSED, "failed": Outcome.FAILED}
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


def parse_node(output: Output) -> SuiteReport | None:
    found = (parse_jest(output), parse_events(output), parse_junit(output, _by_file))
    reports = [report for report in found if report]
    cases = (case for report in reports for case in report.cases.values())
    finished = all(report.end is End.COMPLETE for report in reports)
    return SuiteReport.of(cases, finished=finished) if reports else None


def parse_jest(output: Output) -> SuiteReport | None:
    """Vitest writes the same format."""
    documents = [read_json(decode(c)) for n, c in output.files.items() if n.endswith(".jest.json")]
    results = [result for document in documents for result in items(document, "testResults")]
    cases = (case for result in results for case in _of_file(result, output))
    finished = all("testResults" in document for document in documents)
    return SuiteReport.of(cases, finished=finished) if documents else None


def _of_file(result: Any, output: Output) -> Iterator[Case]:
    file, red = in_repository(str(dig(result, "name")), output), False
    for test in items(result, "assertionResults"):
        titles = [*filter(None, strings(test, "ancestorTitles")), str(dig(test, "title"))]
        outcome = _OUTCOMES.get(str(dig(test, "status")), Outcome.SKIPPED)
        detail = _plain("\n".join(strings(test, "failureMessages")))
        yield Case(f"{file}::{' > '.join(titles)}", outcome, file, detail)
        red |= outcome.red
    if dig(result, "status") == "failed" and not red:
        yield Case(file, Outcome.ERROR, file, _plain(str(dig(result, "message"))), group=True)


def _plain(text: str) -> str:
    return clamp(_COLOUR.sub("", text), DETAIL_LIMIT)


def _by_file(case: "TestCase", output: Output) -> tuple[str, str | None]:
    named = case._elem.get("file")
    file = in_repository(named, output) if named else None
    return "::".join(filter(None, (file, case.classname, case.name))), file
