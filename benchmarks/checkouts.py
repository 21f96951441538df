"""Whether real checkouts get a working baseline with no configuration and no model.

    python -m benchmarks.checkouts RESULTS.jsonl [REPOSITORY...] [--json]

Each git repository is cloned, and `check` is run on it twice. Then the functions of its largest
source files are made to fail, and `gate` judges that. Each repository is added to RESULTS.jsonl as
it ends, and is not done again. Where one does not work, the remedies that `check` gives are pasted
into its .expert-council.yaml, and it is measured again.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tree_sitter import Node

from benchmarks.rig import show
from orchestrator.gate.lines.syntax.source import parse
from orchestrator.gate.preflight.unrun_tests import MOST_ARE_NOT_RUN
from tests.support.projects import git

Row = dict[str, Any]

FAILURES = {
    ".py": b'raise RuntimeError("planted")',
    ".js": b"throw new Error('planted');",
    ".go": b'if len("planted") > 0 { panic("planted") }',
    ".rs": b'assert!("planted".is_empty());',
}
NOT_SOURCE = re.compile(r"test|bench|example|docs?/|scripts/|migrations|alembic|static/|vendor")
A_TEST = re.compile(rb"^ *(?:async )?def test", re.MULTILINE)
PLANTED_FILES = 5
NEEDS_INTERNET = "They need the internet"
PASTED = re.compile(r"this key: (\w+): (.*)")
PLACEHOLDER = re.compile("a value for tests|the command that runs your tests")
MOST_REMEDIES = 3
ONLY_A_LINTER = "It has new findings of"
STOPS_EARLY = "` stops before its end"


def command(name: str, workspace: Path) -> tuple[Row, int]:
    """The reply, and the seconds that it took."""
    words = [sys.executable, "-m", "orchestrator.cli", name, "--json", f"--workspace={workspace}"]
    started = time.monotonic()
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    reply = json.loads(done.stdout) if done.stdout else {"error": done.stderr[-1_000:]}
    return reply, round(time.monotonic() - started)


def last_statements(node: Node) -> Iterator[Node]:
    """Of each function, but for those in Rust's modules, which are mostly tests."""
    for child in node.named_children:
        body = child.child_by_field_name("body")
        if body and re.search("function|method", child.type):
            statements = [each for each in body.named_children if "comment" not in each.type]
            yield from statements[-1:]
        elif child.type != "mod_item":
            yield from last_statements(child)


def with_failures(path: Path) -> tuple[int, bytes]:
    """The file with a failure before the end of each function, and how many those are."""
    content = path.read_bytes()
    lines, count = content.split(b"\n"), 0
    source = parse(path.name, content)
    for statement in reversed(list(last_statements(source.root)) if source else []):
        row, column = statement.start_point
        if not (indent := lines[row][:column]).strip():
            lines.insert(row, indent + FAILURES[path.suffix])
            count += 1
    return count, b"\n".join(lines)


def plant_failures(root: Path, among: slice) -> list[str]:
    """`among` picks from the source files, of which those with the most functions come first."""
    names = [
        name for name in git(root, "ls-files", "-z").split("\0") if not NOT_SOURCE.search(name)
    ]
    sources = [name for name in names if Path(name).suffix in FAILURES and (root / name).is_file()]
    # An application's scripts for the browser are seldom what its suite tests.
    sources = [name for name in sources if not name.endswith(".js")] or sources
    planted = {name: with_failures(root / name) for name in sources}
    largest = sorted(planted, key=lambda name: -planted[name][0])[among]
    for name in largest:
        (root / name).write_bytes(planted[name][1])
    return largest


def pasted(problems: list[Row], given: Row) -> Row:
    """`given` with the remedies added. Tests are left out only if nothing else is proposed."""
    found = (each for problem in problems for each in PASTED.findall(problem["remedy"]))
    proposed = [(key, json.loads(value)) for key, value in found if not PLACEHOLDER.search(value)]
    for leaves_out in (False, True):
        keys = dict(given)
        for key, value in proposed:
            if (key == "python_skip_tests") == leaves_out:
                keys[key] = value if key == "test" else extended(keys.get(key), value)
        if keys != given:
            break
    return keys


def extended(old: Any, new: Any) -> Any:
    if isinstance(old, list):
        return old + [each for each in new if each not in old]
    return old | new if isinstance(old, dict) else new


def with_remedies(root: Path, row: Row) -> Row:
    keys: Row = {}
    for _ in range(MOST_REMEDIES):
        if row["working"] or (more := pasted(row["check"].get("problems", []), keys)) == keys:
            break
        keys = more
        git(root, "reset", "--quiet", "--hard")
        (root / ".expert-council.yaml").write_text(json.dumps(keys))
        git(root, "add", "--force", ".expert-council.yaml")
        # The day of the last commit decides which older releases are tried.
        os.environ["GIT_COMMITTER_DATE"] = git(root, "log", "-1", "--format=%cI").strip()
        git(root, "commit", "--quiet", "--message=Follow the remedies")
        row = measure(root)
    return row | {"pasted": keys}


def tests_that_did_not_load(root: Path, problems: list[Row]) -> int:
    """`check` counts a Python file or folder that did not load as one failure."""
    offline = (each for each in problems if not each["cause"].startswith(NEEDS_INTERNET))
    loading = (each for each in offline if not each["cause"].startswith(MOST_ARE_NOT_RUN))
    places = {root / test for each in loading for test in each["tests"] if "::" not in test}
    files = {file for place in places for file in (place, *place.rglob("*.py")) if file.is_file()}
    return sum(len(A_TEST.findall(file.read_bytes())) for file in files)


def measure(root: Path) -> Row:
    first, first_s = command("check", root)
    row: Row = {"check": first, "first_s": first_s, "working": False}
    parts = first.get("parts", [])
    passed, failed = (sum(part[key] for part in parts) for key in ("passed", "failed"))
    problems = first.get("problems", [])
    online = sum(each["count"] for each in problems if each["cause"].startswith(NEEDS_INTERNET))
    unrun = sum(each["count"] for each in problems if each["cause"].startswith(MOST_ARE_NOT_RUN))
    unrun += tests_that_did_not_load(root, problems)
    is_unprepared = first.get("reason", "").startswith("`prepare`")
    if not passed or is_unprepared or any(STOPS_EARLY in each["cause"] for each in problems):
        return row
    _, second_s = command("check", root)
    for among in (slice(PLANTED_FILES), slice(PLANTED_FILES, 4 * PLANTED_FILES)):
        git(root, "reset", "--quiet", "--hard")
        planted = plant_failures(root, among)
        gate = command("gate", root)[0].get("gate") or {}
        only_lint = gate.get("reason", "").startswith(ONLY_A_LINTER)
        if gate.get("verdict") != "no-regression" and not only_lint:  # else no test runs that code
            break
    is_noticed = gate.get("verdict") == "failed" and not only_lint
    return row | {
        "second_s": second_s,
        "passed": passed,
        "failed": failed,
        "need_internet": online,
        "not_run": unrun,
        "planted": planted,
        "verdict": gate.get("verdict"),
        "reason": gate.get("reason"),
        "working": passed >= 9 * (failed + unrun - online) and is_noticed,
    }


def read_rows(results: Path) -> list[Row]:
    return list(map(json.loads, results.read_text().splitlines())) if results.exists() else []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    parser.add_argument("repositories", type=Path, nargs="*")
    parser.add_argument("--json", action="store_true")
    given = parser.parse_args()
    for repository in (each.resolve() for each in given.repositories):
        if all(row["repository"] != str(repository) for row in read_rows(given.results)):
            with tempfile.TemporaryDirectory() as folder:
                root = Path(folder, "checkout")
                git(root.parent, "clone", "--quiet", str(repository), str(root))
                row = measure(root)
                row |= {} if row["working"] else {"with_remedies": with_remedies(root, row)}
            with given.results.open("a") as file:
                print(json.dumps({"repository": str(repository)} | row), file=file)
    rows = read_rows(given.results)
    shown = ("working", "passed", "failed", "verdict", "first_s", "second_s")
    figures = {row["repository"]: {key: row.get(key) for key in shown} for row in rows}
    for row in (each for each in rows if "with_remedies" in each):
        after = row["with_remedies"]
        figures[row["repository"]] |= {"pasted": [*after["pasted"]], "then": after["working"]}
    show(figures | {"working": f"{sum(row['working'] for row in rows)} of {len(rows)}"})


if __name__ == "__main__":
    main()
