"""One report from the parts of a chain, each of which reported into a folder of its own."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from orchestrator.domain.test_results import Case, End, Outcome, SuiteReport
from orchestrator.support.text import clamp_tail
from orchestrator.toolchains.folders import decode
from orchestrator.toolchains.reports import DETAIL_LIMIT, Output, Parser, numbered, parse_junit

# `helpers/chain.sh` writes these.
_IN_PART = re.compile(r"(part-\d+)/(.+)")
_HEADING = "[expert-council] "
_NAME, _LOG, _STATUS, _NARROWED = (f"council-{n}" for n in ("name", "log", "status", "narrowed"))
_NOT_RUN = (126, 127)


def parse_chain(parse: Parser, output: Output) -> SuiteReport | None:
    """The tests of every part, and for each part a case that stands for its exit status."""
    if not any(map(_IN_PART.fullmatch, output.files)):
        return parse(output)
    reports = list(_reports(parse, output, is_excused=False))
    cases = numbered(case for report in reports for case in report.cases.values())
    finished = all(report.end is End.COMPLETE for report in reports)
    return SuiteReport.of(cases, finished=finished) if reports else None


def _reports(parse: Parser, output: Output, *, is_excused: bool) -> Iterator[SuiteReport]:
    """`is_excused`: a command further out, such as `... || true`, took no notice of failures."""
    own, parts = dict[str, bytes](), defaultdict[str, dict[str, bytes]](dict)
    for name, content in output.files.items():
        if found := _IN_PART.fullmatch(name):
            parts[found[1]][found[2]] = content
        else:
            own[name] = content
    before_parts = replace(output, files=own, text=output.text.partition(_HEADING)[0])
    if report := parse(before_parts) or parse_junit(before_parts):
        yield report
    for name in sorted(parts):
        yield from _of_part(parse, output, parts[name], is_excused or not output.exit_code)


def _of_part(
    parse: Parser, chain: Output, files: dict[str, bytes], is_excused: bool
) -> Iterator[SuiteReport]:
    status = decode(files.get(_STATUS)).strip()
    has_ended = status.isdecimal()
    output = replace(
        chain,
        files=files,
        text=decode(files.get(_LOG)),
        exit_code=int(status) if has_ended else chain.exit_code,
        timed_out=chain.timed_out and not has_ended,
    )
    reports = list(_reports(parse, output, is_excused=is_excused))
    yield from reports
    if not has_ended:
        yield SuiteReport(end=End.CRASHED)
    elif _NARROWED not in files:  # with only some tests, a coverage floor fails for no fault
        is_explained = any(case.outcome.red for each in reports for case in each.cases.values())
        outcome, detail = Outcome.PASSED, ""
        if output.exit_code and not is_explained and not is_excused:
            outcome = Outcome.ERROR if output.exit_code in _NOT_RUN else Outcome.FAILED
            detail = clamp_tail(output.text, DETAIL_LIMIT)
        name = decode(files.get(_NAME))
        yield SuiteReport.of([Case(name, outcome, None, detail, exit_only=True)])
