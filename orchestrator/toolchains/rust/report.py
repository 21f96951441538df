"""Reading what `cargo test` printed."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from orchestrator.domain.test_results import Case, End, Outcome, SuiteReport
from orchestrator.support.text import clamp
from orchestrator.toolchains.folders import decode, join
from orchestrator.toolchains.manifests import read_json
from orchestrator.toolchains.reports import DETAIL_LIMIT, Output, joined, json_lines
from orchestrator.toolchains.rust.build_errors import (
    from_top,
    not_built,
    printed_errors,
    unbuilt_groups,
)
from orchestrator.toolchains.rust.ids import FEATURES, group_id

_COLOUR = re.compile(r"\x1b(\[[\d;]*m|\(B)")
# A binary that ends in the middle of a line leaves the next heading on that line.
_TARGET = re.compile(
    r"(?: {5}Running (?:unittests )?(.+?) \((.*)\)| {3}Doc-tests \S+)$", re.MULTILINE
)
_START = re.compile(r"^running \d+ tests?$", re.MULTILINE)
_END = re.compile(r"^test result: ", re.MULTILINE)
_SECONDS = re.compile(r"^test result: .*; finished in (\d{1,6}\.\d+)s$", re.MULTILINE)
_RESULT = re.compile(
    r"^test (.+?)(?: - (?:should panic|compile fail|compile))? \.\.\. (.*)", re.MULTILINE
)
_FAILURES = re.compile(r"^failures:\n((?:    .+\n)+)", re.MULTILINE)
_DETAIL = re.compile(r"^---- (.+?) stdout ----\n(.*?)(?=^---- |^failures:$)", re.M | re.DOTALL)
_OVERFLOW = re.compile(r"^thread '(?!main')(.+?)'.* has overflowed its stack", re.MULTILINE)
_DOCTEST = re.compile(r"(.+?) - (.*?) ?\(line (\d{1,9})\)")
_NOT_BUILT = re.compile(r"^error: (could not compile|failed to run custom build)", re.MULTILINE)
_TARGET_FAILED = re.compile(r"error: (doc)?test failed, to rerun")
_LAST_WORD = re.compile(r"error: (\d+ targets? |(doc)?test )failed")
_KILLED = re.compile(r"didn't exit successfully: .*\(signal: ")
_FEATURE_FILE = re.compile(r"features/(.+)/messages")


@dataclass(frozen=True, slots=True, kw_only=True)
class _Invocation:
    """One `cargo test`."""

    text: str
    status: int | None
    """None if it was cut off."""
    packages: Mapping[str, str]
    """The folder of each test binary's package, by the binary's name."""


@dataclass(frozen=True, slots=True, kw_only=True)
class _Section:
    """What one test binary, or one package's doctests, printed."""

    source: str | None
    """The target's root file, from its package's folder. None for doctests."""
    binary: str
    text: str


def parse_cargo(output: Output, root: str = "") -> SuiteReport | None:
    """For any command that runs `cargo test`. `root` is the Cargo workspace's folder."""
    status = None if output.timed_out else output.exit_code
    # A command can get past helpers/cargo_shim.sh, for instance by giving cargo's full path.
    printed = _Invocation(text=_COLOUR.sub("", output.text), status=status, packages={})
    reports = []
    for invocation in list(_invocations(output, "")) or [printed]:
        if _TARGET.search(invocation.text):
            reports.append(_read_tests(invocation, output.folder, root))
        elif _NOT_BUILT.search(invocation.text):
            reports.append(SuiteReport.of([not_built(root, printed_errors(invocation.text))]))
        elif invocation is not printed and invocation.status != 0:
            reports.append(SuiteReport(end=End.CRASHED))
    return joined(reports) if reports else None


def parse_suite(output: Output, root: str = "") -> SuiteReport | None:
    """For what helpers/test_cargo.sh leaves behind."""
    if "workspace" not in output.files:
        return parse_cargo(output, root)
    return _read_run(output, "main/", root)


def parse_feature_suite(output: Output, root: str = "") -> SuiteReport | None:
    """The same, for the run with all features and the runs with one that may follow it."""
    reports = [_read_run(output, "main/", root)]
    for found in filter(None, map(_FEATURE_FILE.fullmatch, output.files)):
        single = _read_run(output, f"features/{found[1]}/", root)
        # A feature that never builds must not stand for the one that a patch breaks.
        reports.append(_prefixed(single, found[1], only_groups=True))
    return _prefixed(joined(reports), FEATURES)


def _prefixed(report: SuiteReport, prefix: str, *, only_groups: bool = False) -> SuiteReport:
    cases = (
        replace(case, id=f"{prefix}::{case.id}") if case.group or not only_groups else case
        for case in report.cases.values()
    )
    prefixed = SuiteReport.of(cases, finished=report.end is End.COMPLETE)
    return replace(prefixed, compiled_tests_ms=report.compiled_tests_ms)


def _text(output: Output, name: str) -> str:
    return _COLOUR.sub("", decode(output.files.get(name)))


def _invocations(output: Output, within: str) -> Iterator[_Invocation]:
    for name in output.files:
        if name.startswith(f"{within}cargo-test-") and name.endswith("/output"):
            folder = posixpath.dirname(name)
            status = re.match(r"\d{1,3}", _text(output, f"{folder}/status"))
            binaries = re.findall(r"(.*)\t(.*)", _text(output, f"{folder}/binaries"))
            yield _Invocation(
                text=_text(output, name),
                status=int(status[0]) if status else None,
                packages={binary: from_top(path) for binary, path in binaries},
            )


def _read_run(output: Output, folder: str, root: str) -> SuiteReport:
    workspace = read_json(_text(output, "workspace"))
    messages = list(json_lines(output.files.get(f"{folder}messages")))
    groups = list(unbuilt_groups(workspace, messages, _text(output, f"{folder}build")))
    reports = [_read_tests(each, output.folder, root) for each in _invocations(output, folder)]
    return joined([*reports, SuiteReport.of(groups, finished=bool(reports or groups))])


def _read_tests(invocation: _Invocation, folder: str, root: str) -> SuiteReport:
    sections = list(_sections(invocation.text))
    targets = _targets(sections, invocation.packages, folder)
    finished = invocation.status == 0 or bool(
        invocation.status and _LAST_WORD.search(invocation.text)
    )
    cases: list[Case] = []
    all_ended = True
    for section, target in zip(sections, targets, strict=True):
        if target is None:
            found = list(_doctests(section.text, root))
        elif _START.search(section.text):
            found = list(_tests(section.text, target))
        elif _KILLED.search(section.text) or (section is sections[-1] and not finished):
            found = []
        else:
            found = [_with_own_harness(section.text, target)]
        all_ended &= _has_ended(section.text, found)
        cases += found
    times = (s for each in sections if each.source for s in _SECONDS.findall(each.text))
    report = SuiteReport.of(cases, finished=finished and all_ended)
    return replace(report, compiled_tests_ms=round(sum(map(float, times)) * 1000))


def _has_ended(printed: str, cases: Sequence[Case]) -> bool:
    """A binary can exit in the middle of its tests, or fail after the last of them."""
    if _TARGET_FAILED.search(printed) and not any(case.outcome.red for case in cases):
        return False
    return len(_END.findall(printed)) >= len(_START.findall(printed))


def _sections(text: str) -> Iterator[_Section]:
    _, *rest = _TARGET.split(text)
    for source, binary, printed in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
        yield _Section(source=source, binary=posixpath.basename(binary or ""), text=printed)


def _targets(
    sections: list[_Section], packages: Mapping[str, str], folder: str
) -> Iterator[str | None]:
    """The root file of each. Where a binary's package is not known, namesakes are numbered."""
    seen: Counter[str] = Counter()
    for section in sections:
        if section.source is None:
            yield None
        elif section.binary in packages:
            yield from_top(join(packages[section.binary], section.source))
        else:
            target = join(folder, section.source)
            seen[target] += 1
            yield target if seen[target] == 1 else f"{target}#{seen[target]}"


def _tests(printed: str, target: str) -> Iterator[Case]:
    is_test_file = "tests" in target.split("/")[:-1] and "#" not in target
    for name, outcome, detail in _results(printed):
        # A test in a module may be written in another file.
        file = target if is_test_file and "::" not in name else None
        yield Case(f"{group_id(target)}::{name}", outcome, file, detail)


def _with_own_harness(printed: str, target: str) -> Case:
    outcome = Outcome.FAILED if _TARGET_FAILED.search(printed) else Outcome.PASSED
    return Case(group_id(target), outcome, None, clamp(printed.strip(), DETAIL_LIMIT))


def _results(printed: str) -> Iterator[tuple[str, Outcome, str]]:
    details = dict(_DETAIL.findall(printed))
    failed = {line.strip() for block in _FAILURES.findall(printed) for line in block.splitlines()}
    ended = _END.search(printed)
    for name, said in _RESULT.findall(printed):
        if name in failed or said.startswith("FAILED"):
            yield name, Outcome.FAILED, clamp(details.get(name, "").strip(), DETAIL_LIMIT)
        elif said.startswith("ignored"):
            yield name, Outcome.SKIPPED, said
        elif said == "ok" or ended:  # a child process can print between the name and its `ok`
            yield name, Outcome.PASSED, ""
    if not ended and (overflow := _OVERFLOW.search(printed)):
        yield overflow[1], Outcome.FAILED, overflow[0]


def _doctests(printed: str, root: str) -> Iterator[Case]:
    """They are named by their line, which any edit moves, so they are counted instead."""
    results = _results(printed)
    found = [(m, how, why) for name, how, why in results if (m := _DOCTEST.fullmatch(name))]
    seen: Counter[str] = Counter()
    for match, outcome, detail in sorted(found, key=lambda each: int(each[0][3])):
        file = join(root, match[1])
        test = f"{group_id(file)}::doc {match[2].rpartition('::')[2]}".rstrip()
        seen[test] += 1
        yield Case(f"{test}[{seen[test]}]", outcome, file, detail)
