"""What a test runner said, in one form for every language."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING
from xml.etree.ElementTree import ParseError

from orchestrator.domain.test_results import Case, Outcome, SuiteReport
from orchestrator.support.text import clamp_tail

if TYPE_CHECKING:
    from junitparser import TestCase

DETAIL_LIMIT = 2_000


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

JunitNamer = Callable[["TestCase", Output], tuple[str, str | None]]
"""A test case's id and file."""


def recorded(command: str, name: str = "output") -> str:
    """`command`, with its whole output also in `Output.files[name]`."""
    file = f'"$COUNCIL_REPORTS/{name}"'
    return f"( {command}\n) >{file} 2>&1; status=$?; cat {file}; exit $status"


def _by_class(case: "TestCase", _: Output) -> tuple[str, str | None]:
    return "::".join(filter(None, (case.classname, case.name))), None


def parse_junit(output: Output, name: JunitNamer = _by_class) -> SuiteReport | None:
    """Reads every .xml file of the output."""
    from junitparser import JUnitXml, JUnitXmlError

    documents = [content for file, content in output.files.items() if file.endswith(".xml")]
    cases, finished = [], True
    for document in documents:
        try:
            suites = JUnitXml.fromstring(document)
        except (ParseError, JUnitXmlError, ValueError, LookupError):
            finished = False
            continue
        cases += [_from_junit(case, *name(case, output)) for suite in suites for case in suite]
    return SuiteReport.of(cases, finished=finished) if documents else None


def _from_junit(case: "TestCase", test: str, file: str | None) -> Case:
    if case.is_error or case.is_failure:
        detail = "\n".join(result.text or result.message or "" for result in case.result)
        outcome = Outcome.ERROR if case.is_error else Outcome.FAILED
        return Case(test, outcome, file, clamp_tail(detail, DETAIL_LIMIT))
    if case.is_skipped:
        return Case(test, Outcome.SKIPPED, file, case.result[0].message or "")
    return Case(test, Outcome.PASSED, file)
