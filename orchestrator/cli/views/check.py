"""What `check` prints."""

from collections.abc import Sequence

from rich.console import Console

from orchestrator.cli.views.flag_names import with_flag_names
from orchestrator.cli.views.terminal import duration, labelled, table, text
from orchestrator.domain.preflight import CheckResult, PartReadiness, Problem, RunningService
from orchestrator.domain.verdicts import GateRun
from orchestrator.environments.repairs.repair import BEFORE_A_KEY
from orchestrator.support.text import clamp, first_few

_MOST_LISTED = 8
_MOST_PROBLEMS = 6
COMMIT_IT = "Then commit .expert-council.yaml by itself: `gate` reads the committed one."


def show_check(console: Console, result: CheckResult) -> None:
    preflight, install = result.preflight, result.preflight.provisioning
    facts: dict[str, Sequence[str | None]] = {
        "Project": [result.workspace],
        "Toolchain": preflight.toolchains,
        "Read from": preflight.ci_jobs,
        "Image": [preflight.image],
        "Install": [": ".join(filter(None, (install.status, clamp(install.command or "", 200))))],
        "Services": [_service(service) for service in preflight.services],
        "Repairs": preflight.repairs,
        "Stand-ins": first_few(preflight.stand_ins, _MOST_LISTED),
        "Loads from": [f"{module}: {path}" for module, path in preflight.loads_from.items()],
        "Commands": [row for run in preflight.runs for row in _command(run)],
        "Failing": first_few(preflight.failing, _MOST_LISTED),
        "Flaky": first_few(preflight.flaky, _MOST_LISTED),
        "Left out": first_few(result.left_out, _MOST_LISTED),
        "Look at": preflight.risks,
    }
    rows = [(label, text("\n".join(filter(None, said)))) for label, said in facts.items() if said]
    console.print(labelled(rows))
    if preflight.parts:
        headings = ("PART", "READY", "TESTS", "TIME", "CAUSE")
        console.print()
        console.print(table(headings, map(_part, preflight.parts), wrap="CAUSE"))
    _show_problems(console, preflight.problems)
    console.print()
    console.print(
        labelled(
            [
                (
                    "Result",
                    text(with_flag_names(preflight.reason), "green" if preflight.ok else "red"),
                )
            ]
        )
    )


def _show_problems(console: Console, problems: Sequence[Problem]) -> None:
    """Those of the whole project are all shown, and of single tests only the most common."""
    hidden = [problem for problem in problems if problem.count][_MOST_PROBLEMS:]
    for problem in (each for each in problems if each not in hidden):
        lines = [line.partition(BEFORE_A_KEY) for line in problem.remedy.split("\n")]
        remedy = "\n".join(before + words for before, words, _ in lines)
        console.print()
        console.print(labelled([("Problem", text(_cause(problem))), ("Remedy", text(remedy))]))
        for key in filter(None, (key for *_, key in lines)):
            console.print(text(key), soft_wrap=True)  # a line break would be pasted with it
    if hidden:
        console.print(text(f"\n--json shows {len(hidden)} more problems.", "dim"))
    if any(BEFORE_A_KEY in problem.remedy for problem in problems):
        console.print(text(f"\n{COMMIT_IT}", "dim"))


def _service(service: RunningService) -> str:
    ports = " and ".join(map(str, service.ports))
    return f"{service.name} {service.version} at {', '.join(service.hosts)}, port {ports}"


def _command(run: GateRun) -> list[str]:
    if run.name.endswith("lint"):
        return [f"{run.command} ({run.failed} findings, which count against no patch)"]
    return [run.command, *(f"  skipped: {why}" for why in run.skips)]


def _part(part: PartReadiness) -> tuple[str, ...]:
    counts = {"passed": part.passed, "failed": part.failed, "skipped": part.skipped}
    tests = ", ".join(f"{count} {word}" for word, count in counts.items() if count) or "none"
    ready = "yes" if part.ready else "no"
    return part.name, ready, tests, duration(part.duration_ms), clamp(part.cause or "", 200)


def _cause(problem: Problem) -> str:
    if not problem.count:
        return problem.cause
    how_many = f"{problem.count:,} tests, starting with " if problem.count > 1 else ""
    return f"{problem.cause}\nIn {how_many}{problem.tests[0]}"
