"""Plants a line that no test can hold in real commits, and sees what line evidence lists.

    python -m benchmarks.lines RESULTS.jsonl [REPOSITORY...] [--each N] [--budget-s S] [--json]

Of each git repository it takes the newest N commits that change a statement in a function, change
at most 80 lines of source, and pass the gate. A Node project is tested with `node --test`, without
its devDependencies. Each commit is added to RESULTS.jsonl as it ends, and is not done again.

Which lines the tests do hold is found without the product's own undoing: up to two changed lines
of each commit are reverted as text, one at a time, and the whole suite is run in a new container.
"""

import argparse
import difflib
import json
import os
import random
import re
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

import anyio
from tree_sitter import Node

from benchmarks.rig import remove_volumes, show
from orchestrator.domain.errors import CouncilError
from orchestrator.domain.test_results import Outcome
from orchestrator.domain.verdicts import GateReport, Verdict
from orchestrator.gate.lines.judged import Judged
from orchestrator.gate.lines.measure import with_line_evidence
from orchestrator.gate.lines.syntax.source import parse
from orchestrator.gate.runs.test_runner import RunSpec, TestRunner
from tests.support.gates import Judge, open_gate
from tests.support.lines import listed, states
from tests.support.projects import git, make_repository

Row = dict[str, Any]
Files = Mapping[str, bytes]

LANGUAGES = {".py": "python", ".js": "node", ".go": "go", ".rs": "rust"}
PLANTS = {
    ".py": ('len("planted")', 'if len("never") > 9:\n    raise SystemExit("planted")'),
    ".js": ("String('planted');", "if ('never'.length > 9) {\n  throw new Error('planted');\n}"),
    ".go": ('_ = len("planted")', 'if len("never") > 9 {\n\tpanic("planted")\n}'),
    ".rs": ('let _ = "planted".len();', 'if "never".len() > 9 {\n    panic!("planted");\n}'),
}
"""One that runs and has no effect, and one that never runs."""
NOT_SOURCE = re.compile(r"test|bench|example|fuzz|docs?/|scripts/|config|setup\.py|build\.rs|viz/")
NO_FAIR_FAILURE = re.compile(r"(Name|UnboundLocal|Reference|Syntax|Import)Error|has no attribute")
MOST_LINES, REVERTED_LINES, MOST_COMMITS = 80, 2, 400


@dataclass(frozen=True)
class Change:
    """A commit, with its planted line."""

    repository: Path
    commit: str
    before: Files
    after: Files
    sources: Sequence[str]
    planted: tuple[str, int]


def changes_of(repository: Path) -> Iterator[Change]:
    for commit in git(repository, "rev-list", "--no-merges", "--min-parents=1", "HEAD").split()[
        :MOST_COMMITS
    ]:
        code = (f"*{suffix}" for suffix in LANGUAGES)
        counts = git(repository, "diff", "--numstat", "--no-renames", f"{commit}^!", "--", *code)
        sizes = {
            path: int(added) + int(removed)
            for added, removed, path in (line.split("\t") for line in counts.splitlines())
            if not NOT_SOURCE.search(path) and added != "-"
        }
        if not 0 < sum(sizes.values()) <= MOST_LINES:
            continue
        before, after = files_at(repository, f"{commit}^"), files_at(repository, commit)
        sources = [path for path in sizes if path in after]
        places = [(p, row) for p in sources for row in statement_rows(p, before.get(p), after[p])]
        has_tests = not any(path.endswith(".js") for path in sources) or any(
            b"node:test" in content for content in before.values()
        )
        if places and has_tests:
            chance = random.Random(commit)
            path, row = chance.choice(places)
            after[path], line = plant(after[path], row, chance.choice(PLANTS[Path(path).suffix]))
            yield Change(repository, commit, before, after, sources, (path, line))


def files_at(repository: Path, commit: str) -> dict[str, bytes]:
    entries = git(repository, "ls-tree", "-rz", commit).split("\0")
    blobs = {each.partition("\t")[2]: each.split()[2] for each in entries if each.startswith("100")}
    output = subprocess.run(
        ["git", "-C", str(repository), "cat-file", "--batch"],
        input="".join(f"{blob}\n" for blob in blobs.values()).encode(),
        capture_output=True,
        check=True,
    ).stdout
    files, at = {}, 0
    for path in blobs:
        start = output.index(b"\n", at) + 1
        size = output[at:start].split()[-1]
        at = start
        if size.isdigit():
            files[path], at = output[start : start + int(size)], start + int(size) + 1
    if b"node:test" in b"".join(files.values()) and "package.json" in files:
        package = json.loads(files["package.json"]) | {"scripts": {"test": "node --test"}}
        package.pop("devDependencies", None)
        package.pop("packageManager", None)
        files = {path: content for path, content in files.items() if "-lock." not in path}
        files["package.json"] = json.dumps(package, indent=2).encode()
    return files


def statement_rows(path: str, before: bytes | None, after: bytes) -> list[int]:
    """The changed rows, from 0, at which a statement of a function starts."""
    changed = {row for row, _ in changed_rows(before or b"", after)}
    lines, rows = after.split(b"\n"), set()

    def visit(node: Node, in_function: bool) -> None:
        for child in node.named_children:
            row, column = child.start_point
            is_in_block = node.type in ("block", "statement_block", "statement_list")
            is_text = "comment" in child.type or lines[row].lstrip().startswith((b'"', b'r"', b"'"))
            if in_function and is_in_block and not is_text and not lines[row][:column].strip():
                rows.add(row)
            if not re.search(rb"mod tests?\b", lines[row]):
                visit(child, in_function or bool(re.search("function|method", child.type)))

    if source := parse(path, after):
        visit(source.root, False)
    return sorted(rows & changed)


def changed_rows(before: bytes, after: bytes) -> Iterator[tuple[int, list[bytes] | None]]:
    """Each with the lines that would revert it alone, where a plain diff can tell."""
    old, new = before.split(b"\n"), after.split(b"\n")
    for kind, a, b, c, d in difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        for row in range(c, d) if kind != "equal" else ():
            yield row, [] if a == b else [old[a + row - c]] if b - a == d - c else None


def plant(content: bytes, row: int, text: str) -> tuple[bytes, int]:
    lines = content.split(b"\n")
    indent = lines[row][: -len(lines[row].lstrip())]
    lines[row:row] = [indent + line for line in text.encode().split(b"\n")]
    return b"\n".join(lines), row + 1 + ("\n" in text)


async def measure(change: Change, data: Path, budget_s: float | None) -> Row:
    settings = {"gate": {"lint": False}, "line_evidence": {}}
    if budget_s:
        settings["line_evidence"] = {"budget_ms": int(budget_s * 1000)}
    patch = dict.fromkeys(change.before.keys() - change.after.keys()) | {
        path: content
        for path, content in change.after.items()
        if change.before.get(path) != content
    }
    with tempfile.TemporaryDirectory(dir=data) as folder:
        root = make_repository(Path(folder) / change.repository.name, change.before)
        async with open_gate(root, settings, data=data, store_id=store_id(data)) as judge:
            report = await judge.judge(patch)
            if report.verdict in (Verdict.FAILED, Verdict.UNVERIFIED):
                return {"skipped": f"{report.verdict}: {report.reason}"[:300]}
            judged, started = judge.gate.judged[judge.tree(patch)], time.monotonic()
            report = await with_line_evidence(report, judged, judge.settings.line_evidence)
            row = describe(change, report) | {
                "seconds": round(time.monotonic() - started, 1),
                "load": round(os.getloadavg()[0], 1),
            }
            return row | {"reverted": await reverted_lines(change, judge, judged, report)}


def describe(change: Change, report: GateReport) -> Row:
    to_read, marked = listed(report), states(report.marked_lines)
    added = {
        (path, row + 1)
        for path, content in change.after.items()
        if content != change.before.get(path)
        for row, _ in changed_rows(change.before.get(path, b""), content)
    }
    is_planted = re.compile(rb"""["'](planted|never)["']""").search
    real = {(p, n) for p, n in added if not is_planted(change.after[p].split(b"\n")[n - 1])}
    source = real & marked.keys()
    return {
        "verdict": report.verdict,
        "advice": report.advice,
        "planted": {"listed": change.planted in to_read, "state": marked.get(change.planted)},
        "diff": [len(real & to_read.keys()), len(real)],
        "source": [len(source & to_read.keys()), len(source)],
        "reasons": Counter(to_read[place] for place in source & to_read.keys()),
    }


async def reverted_lines(
    change: Change, judge: Judge, judged: Judged, report: GateReport
) -> list[Row]:
    """For a sample of whole statements: whether the suite fails without that line's change."""
    evidence, environment = judged.evidence, judged.reading.after
    cases = evidence.last.cases
    passing = {test for test, case in cases.items() if case.outcome is Outcome.PASSED}
    to_read, marked, rows = listed(report), states(report.marked_lines), []
    candidates = list(revertible(change))
    for path, line, content in random.Random(change.commit).sample(
        candidates, min(len(candidates), REVERTED_LINES)
    ):
        tree = judge.store.edit(judged.reading.split.patched, write={path: content})
        spec = RunSpec(environment, tree, environment.project_plan.suites)
        run = await TestRunner(judge.store, 120, judge.snapshot.tree).run(spec)
        now = [run.cases.get(test) for test in passing]
        failed = [case for case in now if case and case.outcome.red and not case.exit_only]
        if (failed or all(now)) and not any(NO_FAIR_FAILURE.search(c.detail) for c in failed):
            place = (path, line)
            found = {"state": marked.get(place), "why": to_read.get(place)}
            rows.append({"place": f"{path}:{line}", "fails": bool(failed)} | found)
    return rows


def revertible(change: Change) -> Iterator[tuple[str, int, bytes]]:
    for path in change.sources:
        before, after = change.before.get(path, b""), change.after[path]
        lines, starts = after.split(b"\n"), statement_rows(path, before, after)
        real = [n for n, line in enumerate(lines) if not re.search(rb"['\"](planted|never)", line)]
        for at, old in changed_rows(before, b"\n".join(lines[n] for n in real)):
            if (row := real[at]) in starts and old is not None:
                if not old and path.endswith(".py"):
                    old = [lines[row][: -len(lines[row].lstrip())] + b"pass"]
                content = b"\n".join([*lines[:row], *old, *lines[row + 1 :]])
                if parses(path, content):
                    yield path, row + 1, content


def parses(path: str, content: bytes) -> bool:
    if not path.endswith(".py"):
        return (source := parse(path, content)) is not None and not source.root.has_error
    try:
        compile(content, path, "exec")
    except SyntaxError:
        return False
    return True


def figures(rows: Sequence[Row]) -> Row:
    reverted = [each for row in rows for each in row["reverted"]]
    held = [each for each in reverted if each["fails"]]
    unheld = [each for each in reverted if not each["fails"]]

    def median_share(key: str) -> float | None:
        shares = [row[key][0] / row[key][1] for row in rows if row[key][1]]
        return round(statistics.median(shares), 2) if shares else None

    return {
        "changes": len(rows),
        "planted_listed": sum(row["planted"]["listed"] for row in rows),
        "planted_states": dict(Counter(row["planted"]["state"] for row in rows)),
        "held_lines": len(held),
        "held_lines_listed": dict(Counter(each["why"] for each in held if each["why"])),
        "unheld_lines": len(unheld),
        "unheld_lines_called_held": sum(each["state"] == "held" for each in unheld),
        "median_share_of_diff_to_read": median_share("diff"),
        "median_share_of_source_to_read": median_share("source"),
        "median_seconds": statistics.median(row["seconds"] for row in rows),
        "median_load": statistics.median(row["load"] for row in rows),
    }


def read_rows(results: Path) -> list[Row]:
    return list(map(json.loads, results.read_text().splitlines())) if results.exists() else []


def store_id(data: Path) -> str:
    return f"benchmark-{data.name}"


def still_to_do(repository: Path, results: Path, each: int) -> Iterator[Change]:
    """Gives up on a repository once as many of its commits were skipped."""
    for change in changes_of(repository):
        rows = [row for row in read_rows(results) if row["repository"] == str(repository)]
        if max(Counter("skipped" in row for row in rows).values(), default=0) >= each:
            return
        if all(row["commit"] != change.commit for row in rows):
            yield change


def run(repositories: Sequence[Path], results: Path, each: int, budget_s: float | None) -> None:
    """The repositories take turns, so that an unfinished run is a fair sample."""
    with tempfile.TemporaryDirectory(dir=results.parent) as folder:
        data = Path(folder)
        try:
            for turn in zip_longest(*(still_to_do(r, results, each) for r in repositories)):
                for change in filter(None, turn):
                    try:
                        row = anyio.run(measure, change, data, budget_s)
                    except CouncilError as error:
                        row = {"skipped": str(error)[:300]}
                    name = {"repository": str(change.repository), "commit": change.commit}
                    language = LANGUAGES[Path(change.planted[0]).suffix]
                    with results.open("a") as file:
                        print(json.dumps(name | {"language": language} | row), file=file)
        finally:
            remove_volumes(store_id(data))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("repositories", type=Path, nargs="*")
    parser.add_argument("--each", type=int, default=10)
    parser.add_argument("--budget-s", type=float, help="By default, the product's own budget.")
    parser.add_argument("--json", action="store_true")
    given = parser.parse_args()
    if given.repositories:
        repositories = [each.resolve() for each in given.repositories]
        run(repositories, given.results.resolve(), given.each, given.budget_s)
    rows = read_rows(given.results)
    done = [row for row in rows if "skipped" not in row]
    groups = {name: [r for r in done if r["language"] == name] for name in LANGUAGES.values()}
    shown = {name: figures(group) for name, group in (groups | {"all": done}).items() if group}
    show(shown | {"skipped": len(rows) - len(done)})


if __name__ == "__main__":
    main()
