"""What Node's runners said: Jest's and Vitest's JSON, Bun's JUnit XML, and our hooks' own log."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from orchestrator.domain.test_results import Case, End, Outcome, SuiteReport
from orchestrator.support.text import clamp
from orchestrator.toolchains.chain_reports import parse_chain
from orchestrator.toolchains.folders import decode
from orchestrator.toolchains.manifests import dig, items, read_json, strings
from orchestrator.toolchains.reports import (
    DETAIL_LIMIT,
    Output,
    in_repository,
    json_lines,
    merged,
    numbered,
    parse_junit,
)

_LOG = "node.events"
_OUTCOMES = {"passed": Outcome.PASSED, "failed": Outcome.FAILED}
_COLOUR = re.compile(r"\x1b\[[\d;]*m")

_Event = dict[str, Any]


def parse_node(output: Output) -> SuiteReport | None:
    return parse_chain(_parse_runners, output)


def _parse_runners(output: Output) -> SuiteReport | None:
    events = list(json_lines(output.files.get(_LOG)))
    report = merged((_parse_jest(output), _parse_log(events, output)))
    selections = [strings(event, "selected") for event in events if "selected" in event]
    if report and selections:
        files = {in_repository(file, output) for selection in selections for file in selection}
        # Mocha stops at any file that does not load, which is then why nothing ran.
        keeps_groups = report.end is not End.COMPLETE
        cases = {
            test: case
            for test, case in report.cases.items()
            if case.file in files or (case.group and keeps_groups)
        }
        report = replace(report, cases=cases)
    return merged((report, parse_junit(output, _by_file, is_ordered=True)))


def _parse_jest(output: Output) -> SuiteReport | None:
    """Vitest writes the same format."""
    # Named after the process, and so sorted in the order in which they ran.
    names = sorted((n for n in output.files if n.endswith(".jest.json")), key=lambda n: (len(n), n))
    documents = [read_json(decode(output.files[name])) for name in names]
    results = [result for document in documents for result in items(document, "testResults")]
    cases = numbered(case for result in results for case in _of_file(result, output))
    finished = all("testResults" in each and not each.get("wasInterrupted") for each in documents)
    return SuiteReport.of(cases, finished=finished) if documents else None


def _of_file(result: Any, output: Output) -> Iterator[Case]:
    file, red = in_repository(str(dig(result, "name")), output), False
    for test in items(result, "assertionResults"):
        titles = [*filter(None, strings(test, "ancestorTitles")), str(dig(test, "title"))]
        status = str(dig(test, "status"))
        # Jest gives a `test.failing` that failed as passed.
        is_expected = status == "todo" or (status == "passed" and dig(test, "failing") is True)
        outcome = Outcome.SKIPPED if is_expected else _OUTCOMES.get(status, Outcome.SKIPPED)
        detail = _plain("\n".join(strings(test, "failureMessages")))
        name = " > ".join(titles)
        yield Case(f"{file}::{name}", outcome, file, detail, expected_to_fail=is_expected)
        red |= outcome.red
    if dig(result, "status") == "failed" and not red:
        yield Case(file, Outcome.ERROR, file, _plain(str(dig(result, "message"))), group=True)


def _parse_log(events: Sequence[_Event], output: Output) -> SuiteReport | None:
    """Each process writes `start` and `end`. Between them, a test is `{file, name, outcome}`."""
    started = {str(event.get("pid")): event for event in events if event.get("start")}
    ended = {str(event.get("pid")) for event in events if event.get("end")}
    cut_short = {str(event.get("file")) for pid, event in started.items() if pid not in ended}
    counted, uncounted = [], []
    for event in events:
        if event.get("outcome") not in tuple(Outcome):
            continue
        case = _of_event(event, output)
        if not event.get("name") and not case.group and str(event.get("file")) in cut_short:
            continue  # a plain script that was made to exit before its last line
        occurrence = event.get("occurrence")
        if occurrence is None:
            uncounted.append(case)
        else:  # Mocha can fail a test that it has already passed, and that is still one test
            number = "" if occurrence == 1 else f"[{occurrence}]"
            counted.append(replace(case, id=case.id + number))
    cases = [*counted, *numbered(uncounted)]
    # The process of a single file says nothing of its tests, if no reporter listens to it.
    has_runner = any("file" not in event for event in started.values())
    return SuiteReport.of(cases, finished=not cut_short) if has_runner else None


def _of_event(event: _Event, output: Output) -> Case:
    file, name = in_repository(str(event.get("file") or ""), output), str(event.get("name") or "")
    outcome, detail = Outcome(event["outcome"]), _plain(str(event.get("detail") or ""))
    if not name:
        return Case(file, outcome, file, detail, group=outcome.red)
    return Case(f"{file}::{name}", outcome, file, detail, expected_to_fail="expected" in event)


def _plain(text: str) -> str:
    return clamp(_COLOUR.sub("", text), DETAIL_LIMIT)


def _by_file(owner: str, name: str, file: str | None) -> str:
    return "::".join(filter(None, (file, owner, name)))
