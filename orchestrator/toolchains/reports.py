"""What a test runner said, read from the formats that several languages share.

One is JUnit XML. The other is written by our own hooks for Ruby's runners and ExUnit. Each process
appends lines of JSON to a .jsonl file of its own: `{"file", "name", "outcome", "detail"}` for a
test, the same without a name for a file that did not load, and `{"end": true}`.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any
from xml.etree.ElementTree import ParseError

from orchestrator.domain.test_results import Case, End, Outcome, SuiteReport
from orchestrator.domain.tools import WORKSPACE
from orchestrator.support.text import clamp, clamp_tail
from orchestrator.toolchains.folders import decode, join
from orchestrator.toolchains.manifests import read_json

if TYPE_CHECKING:
    from junitparser import TestCase


DETAIL_LIMIT = 2_000
_PYTESTS_LOG = "pytest.jsonl"
"""It has another format, and one command may start both kinds of runner."""


@dataclass(frozen=True, slots=True)
class Output:
    """What a test command left behind."""

    folder: str
    """Where it ran, from the repository's root."""
    exit_code: int
    text: str
    """Of a long output, only the head and the tail. See `recorded` for all of it."""
    files: Mapping[str, bytes]
    """What it wrote to the folder $COUNCIL_REPORTS, by name."""
    duration_ms: int = 0
    timed_out: bool = False


Parser = Callable[[Output], SuiteReport | None]
"""None if the output holds no report at all."""

JunitNamer = Callable[[str, str, str | None], str]
"""A test's id, from its class, its name and its file."""


def recorded(command: str, name: str = "output") -> str:
    """`command`, with its whole output also in `Output.files[name]`."""
    file = f'"$COUNCIL_REPORTS/{name}"'
    return f"( {command}\n) >{file} 2>&1; status=$?; cat {file}; exit $status"


def merged(reports: Iterable[SuiteReport | None]) -> SuiteReport | None:
    found = [report for report in reports if report]
    return joined(found) if len(found) > 1 else next(iter(found), None)


def joined(reports: Sequence[SuiteReport]) -> SuiteReport:
    cases = (case for report in reports for case in report.cases.values())
    report = SuiteReport.of(cases, finished=all(each.end is End.COMPLETE for each in reports))
    with_tests = (each for each in reports if any(not c.group for c in each.cases.values()))
    times = [each.compiled_tests_ms for each in with_tests]
    is_known = times and None not in times
    return replace(report, compiled_tests_ms=sum(filter(None, times)) if is_known else None)


def numbered(cases: Iterable[Case]) -> Iterator[Case]:
    """The second test with an id gets `[2]` after it, so the order must be alike in every run."""
    given = list(cases)
    taken, seen = {case.id for case in given}, Counter[str]()
    for case in given:
        seen[case.id] += not case.group
        if case.group or seen[case.id] == 1:
            yield case
            continue
        while (test := f"{case.id}[{seen[case.id]}]") in taken:
            seen[case.id] += 1
        yield replace(case, id=test)


def parse_junit(
    output: Output, name: JunitNamer | None = None, *, is_ordered: bool = False
) -> SuiteReport | None:
    """Reads every .xml file. Without `name`, an id is the class and the name, and has no file.

    `is_ordered` says that the runner keeps its order, so that tests of one name can be numbered.
    """
    from junitparser import JUnitXml, JUnitXmlError

    documents = [content for file, content in output.files.items() if file.endswith(".xml")]
    cases, finished = [], True
    for document in documents:
        try:
            suites = JUnitXml.fromstring(document)
        except (ParseError, JUnitXmlError, ValueError, LookupError):
            finished = False
            continue
        cases += [_from_junit(case, output, name) for suite in suites for case in suite]
    distinct = numbered(cases) if is_ordered else cases
    return SuiteReport.of(distinct, finished=finished) if documents else None


def _from_junit(case: "TestCase", output: Output, name: JunitNamer | None) -> Case:
    test, file = "::".join(filter(None, (case.classname, case.name))), None
    if name:
        named = case._elem.get("file", "").partition("::")[0]
        file = in_repository(named, output) if named else None
        test = name(case.classname or "", case.name or "", file)
    if case.is_error or case.is_failure:
        detail = "\n".join(result.text or result.message or "" for result in case.result)
        outcome = Outcome.ERROR if case.is_error else Outcome.FAILED
        return Case(test, outcome, file, clamp_tail(detail, DETAIL_LIMIT))
    if case.is_skipped:
        return Case(test, Outcome.SKIPPED, file, case.result[0].message or "")
    return Case(test, Outcome.PASSED, file)


def json_lines(content: bytes | None) -> Iterator[dict[str, Any]]:
    """Lines that are something else, or were cut short, are passed over."""
    return filter(None, map(read_json, decode(content).split("\n")))


def in_repository(file: str, output: Output) -> str:
    return join(output.folder, file).removeprefix(f"{WORKSPACE}/")


def parse_events(output: Output) -> SuiteReport | None:
    names = (name for name in output.files if name.endswith(".jsonl") and name != _PYTESTS_LOG)
    logs = [list(json_lines(output.files[name])) for name in names]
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
