"""The verdict on a change that no expert made, as Markdown and as GitHub's annotations."""

import re
from collections.abc import Iterator, Sequence

from orchestrator.domain.changes import GateResult
from orchestrator.domain.results import DiffStat, ExpertResult, Status
from orchestrator.domain.verdicts import RUN_NAMES, Basis, Failure, GateReport, GateRun, Verdict
from orchestrator.support.text import counted, first_few, one_line, printable

BASES = {
    Basis.CHECK: "the check that you named",
    Basis.EXISTING_TESTS: "existing tests, which nobody tied to the task; read the diff",
    Basis.OWN_TESTS: "tests that the patch added or changed",
}
_LISTED = 20
_ANNOTATED = 50
_IN_MESSAGE = r"%\r\n"
_IN_PROPERTY = _IN_MESSAGE + ":,"
_MARKDOWN_SIGN = re.compile(r"[\\`*_\[\]<>&|~$]|^[#+-]")
# What would mention a person, or link to an issue or a site.
_LINKING = re.compile(r"@|#(?=\d)|:(?=//)|(?<=www)\.", re.IGNORECASE)


def size(stat: DiffStat) -> str:
    return f"{counted(stat.files, 'file')}, +{stat.insertions} -{stat.deletions}"


def extent(result: GateResult) -> str:
    if not (withheld := result.files_withheld):
        return size(result.diff_stat)
    unseen = counted(len(withheld), "withheld file")
    return f"{size(result.diff_stat)}, and {unseen}" if result.diff_stat.files else unseen


def markdown(result: GateResult) -> str:
    gate = result.gate
    if gate is None:
        return f"## Expert Council: no verdict\n\n{prose(result.summary)}\n"
    about = f"Judged: {prose(result.change)} ({extent(result)})."
    about += f" The verdict rests on {BASES[gate.basis]}." if gate.basis in BASES else ""
    about += f" Acceptance check: {gate.acceptance}." if gate.acceptance else ""
    parts = [f"## Expert Council: {gate.verdict}", prose(gate.reason), about]
    if gate.advice:
        counts = f" Lines: {gate.lines}." if gate.has_measured_lines else ""
        parts.append(f"**Advice: {gate.advice}.** {gate.advice_in_words}{counts}")
    named = {
        "Broken": gate.broken,
        "Fixed": gate.fixed,
        "Failing with and without it": gate.still_failing,
        "Flaky": gate.flaky,
        "Not tested": gate.untested or (),
        "Look at": gate.flags,
    }
    lists = {heading: [_code(name) for name in names] for heading, names in named.items()}
    for heading, items in (lists | gate.line_findings(_finding)).items():
        if items:
            bullets = (f"- {item}" for item in first_few(items, _LISTED))
            parts += [f"**{heading}**", "\n".join(bullets)]
    for each in gate.changed_assertions or ():
        rows = [f"- {row}" for row in each.before.splitlines()]
        rows += [f"+ {row}" for row in each.after.splitlines()]
        where = _code(f"{each.path}:{each.line}")
        parts += [f"**Changed test** {where}", _block("\n".join(rows), "diff")]
    for failure in result.failures or ():
        parts += [f"**Output of** {_code(failure.name)}", _block(failure.output, "text")]
    if gate.runs:
        parts.append(_runs_table(gate.runs))
    return "\n\n".join(parts) + "\n"


def review_markdown(result: ExpertResult) -> str:
    outcome = result.judgement if result.status is Status.SUCCESS else result.status
    findings = "\n".join(f"- {prose(finding)}" for finding in result.findings or ())
    parts = [f"### {prose(result.model)}: {outcome}", prose(result.summary), findings]
    return "\n\n".join(filter(None, parts)) + "\n"


def prose(text: str) -> str:
    """One line that Markdown shows as it is."""
    escaped = _MARKDOWN_SIGN.sub(r"\\\g<0>", one_line(text))
    return _LINKING.sub(r"\g<0>&#8203;", escaped)


def _finding(place: str, said: str) -> str:
    return f"{_code(place)}: {prose(said)}" if said else _code(place)


def _code(text: str) -> str:
    text = one_line(text)
    ticks = _more_backticks(text, 1)
    return f"{ticks} {text} {ticks}" if "`" in text else f"`{text}`"


def _block(text: str, language: str) -> str:
    fence = _more_backticks(text, 3)
    return f"{fence}{language}\n{printable(text)}\n{fence}"


def _more_backticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _runs_table(runs: Sequence[GateRun]) -> str:
    rows = [
        f"| {RUN_NAMES.get(run.name.removesuffix(' lint'), run.name)} | "
        f"{prose(run.command)} | {run.passed} | {run.failed + run.errors} "
        f"| {run.skipped} | {'-' if run.exit_code is None else run.exit_code} |"
        for run in runs
    ]
    heading = "| Run | Command | Passed | Failed | Skipped | Exit code |"
    return "\n".join([heading, "|---" * 6 + "|", *rows])


def annotations(result: GateResult, gate: GateReport) -> Iterator[str]:
    """Workflow commands, one to a line."""
    level = "notice" if result.status is Status.SUCCESS else "error"
    yield _annotation(level, gate.reason, title=f"Expert Council: {gate.verdict}")
    level = "error" if gate.verdict is Verdict.FAILED else "warning"
    for failure in result.failures or ():
        place: dict[str, object] = {"file": failure.path, "line": _line_in_its_file(failure)}
        yield _annotation(level, failure.output, **place, title=failure.name)
    for each in gate.changed_assertions or ():
        message = f"Before:\n{each.before}\nAfter:\n{each.after}"
        yield _annotation("warning", message, file=each.path, line=each.line, title="Changed test")
    for lines in (gate.to_read or ())[:_ANNOTATED]:
        place = {"file": lines.path, "line": lines.start, "endLine": lines.end}
        yield _annotation("warning", lines.why, **place, title="To read")
    for use in (gate.leftover_names or ())[:_ANNOTATED]:
        message = f"{use.name} was renamed, but is still used here."
        yield _annotation("notice", message, file=use.path, line=use.line, title="Old name")
    for test in (gate.weak_tests or ())[:_ANNOTATED]:
        yield _annotation("notice", f"{test.name}: {test.why}", title="Weak test")


def _line_in_its_file(failure: Failure) -> str | None:
    if failure.path is None:
        return None
    name = re.escape(failure.path.rpartition("/")[2])
    found = re.search(rf'(?<![\w.-]){name}(?::|", line )(\d+)', failure.output)
    return found[1] if found else None


def _annotation(level: str, message: str, **properties: object) -> str:
    def escaped(value: object, signs: str) -> str:
        return re.sub(f"[{signs}]", lambda sign: f"%{ord(sign[0]):02X}", printable(str(value)))

    listed = ",".join(f"{k}={escaped(v, _IN_PROPERTY)}" for k, v in properties.items() if v)
    return f"::{level} {listed}::{escaped(message, _IN_MESSAGE)}"
