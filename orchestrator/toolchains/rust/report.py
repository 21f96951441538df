"""What `cargo test` prints. Stable Rust has no other report."""

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

from orchestrator.domain.test_results import Case, Outcome, SuiteReport
from orchestrator.support.text import clamp
from orchestrator.toolchains.folders import decode, join
from orchestrator.toolchains.junit import DETAIL_LIMIT, Output

GROUP = "cargo"
"""Every id starts with it, since one target that does not compile stops all the others."""

_TARGET = re.compile(r"^ +(?:Running (?:unittests )?(.+?) \(.*\)|Doc-tests \S+)$", re.MULTILINE)
_START = re.compile(r"^running \d+ tests?$", re.MULTILINE)
_END = re.compile(r"^test result: ", re.MULTILINE)
_RESULT = re.compile(
    r"^test (.+?)(?: - (?:should panic|compile fail|compile))? \.\.\. (.*)", re.MULTILINE
)
_FAILURES = re.compile(r"^failures:\n((?:    .+\n)+)", re.MULTILINE)
_DETAIL = re.compile(r"^---- (.+?) stdout ----\n(.*?)(?=^---- |^failures:$)", re.M | re.DOTALL)
_DOCTEST = re.compile(r"(.+?) - (.*?) ?\(line (\d{1,9})\)")
_NOT_BUILT = re.compile(r"^error: (could not compile|failed to run custom build)", re.MULTILINE)
_LAST_WORD = re.compile(r"^error: (\d+ targets? |(doc)?test )failed", re.MULTILINE)
_MAX_FILTERS = 50


def parse_cargo(output: Output, root: str = "") -> SuiteReport | None:
    """`root` is the Cargo workspace's, from which the files of doctests are named."""
    text = decode(output.files["output"]) if "output" in output.files else output.text
    before, *rest = _TARGET.split(text)
    if not rest:
        if not _NOT_BUILT.search(before):
            return None
        errors = re.findall(r"^error.*(?:\n.+)*", before, re.MULTILINE)
        detail = clamp("\n\n".join(errors), DETAIL_LIMIT)
        return SuiteReport.of([Case(GROUP, Outcome.ERROR, None, detail, group=True)])
    cases: list[Case] = []
    finished = not output.exit_code or bool(_LAST_WORD.search(text))
    for target, printed in zip(rest[::2], rest[1::2], strict=True):
        finished &= len(_END.findall(printed)) >= len(_START.findall(printed))
        results = list(_results(printed))
        if target is None:
            cases += _doctests(results, root)
            continue
        prefix = f"{GROUP}::{join(output.folder, target)}"
        cases += [Case(f"{prefix}::{name}", outcome, None, why) for name, outcome, why in results]
        if finished and not _START.search(printed):  # it has a harness of its own
            failed = re.search(r"^error: test failed", printed, re.MULTILINE)
            outcome = Outcome.FAILED if failed else Outcome.PASSED
            cases.append(Case(prefix, outcome, None, clamp(printed, DETAIL_LIMIT)))
    return SuiteReport.of(cases, finished=finished)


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


def _doctests(results: Sequence[tuple[str, Outcome, str]], root: str) -> Iterator[Case]:
    """They are named by their line, which any edit moves, so they are counted instead."""
    found = [(m, how, why) for name, how, why in results if (m := _DOCTEST.fullmatch(name))]
    seen: Counter[str] = Counter()
    for match, outcome, detail in sorted(found, key=lambda each: int(each[0][3])):
        file = join(root, match[1])
        test = f"{GROUP}::{file}::doc {match[2].rpartition('::')[2]}".rstrip()
        seen[test] += 1
        yield Case(f"{test}[{seen[test]}]", outcome, file, detail)


def filters(tests: Sequence[str]) -> str:
    """Arguments that make `cargo test` run at least these."""
    names = [test.split("::", 2)[2] if test.count("::") > 1 else "" for test in tests]
    if len(names) > _MAX_FILTERS or not all(re.fullmatch(r"[\w:#]+", name) for name in names):
        return ""
    return f" --tests -- {shlex.join(names)}"
