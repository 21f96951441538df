"""The report that our own hooks write for node:test, Mocha, Ruby's runners and ExUnit.

Each process appends lines of JSON to a .jsonl file of its own: `{"file", "name", "outcome",
"detail"}` for a test, the same without a name for a file that did not load, and `{"end": true}`.
"""

from collections.abc import Iterator
from typing import Any

from orchestrator.domain.test_results import Case, Outcome, SuiteReport
from orchestrator.domain.tools import WORKSPACE
from orchestrator.support.text import clamp
from orchestrator.toolchains.common import read_json
from orchestrator.toolchains.folders import decode, join
from orchestrator.toolchains.junit import DETAIL_LIMIT, Output


def json_lines(content: bytes | None) -> Iterator[dict[str, Any]]:
    """Lines that are something else, or were cut short, are passed over."""
    return filter(None, map(read_json, decode(content).split("\n")))


def in_repository(file: str, output: Output) -> str:
    return join(output.folder, file).removeprefix(f"{WORKSPACE}/")


def parse_events(output: Output) -> SuiteReport | None:
    logs = [list(json_lines(data)) for n, data in output.files.items() if n.endswith(".jsonl")]
    cases = [
        _case(event, output)
        for log in logs
        for event in log
        if event.get("outcome") in tuple(Outcome)
    ]
    finished = all(any(event.get("end") for event in log) for log in logs)
    return SuiteReport.of(cases, finished=finished) if logs else None


def _case(event: dict[str, Any], output: Output) -> Case:
    file, name = in_repository(str(event.get("file") or ""), output), event.get("name")
    outcome, detail = Outcome(event["outcome"]), clamp(str(event.get("detail") or ""), DETAIL_LIMIT)
    if not name:
        return Case(file, outcome, file, detail, group=outcome.red)
    # A doctest is run by one file and written in another.
    return Case(f"{file}::{name}", outcome, None if event.get("doctest") else file, detail)
