"""What `check` prints."""

from collections.abc import Sequence

from rich.console import Console

from orchestrator.cli.views.flag_names import with_flag_names
from orchestrator.cli.views.terminal import duration, labelled, table, text
from orchestrator.domain.preflight import CheckResult, PartReadiness, Problem, RunningService
from orchestrator.domain.verdicts import GateRun
from orchestrator.support.text import clamp, first_few

_MOST_LISTED = 8
_MOST_PROBLEMS = 6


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
    for problem in preflight.problems[:_MOST_PROBLEMS]:
        console.print()
        console.print(
            labelled([("Problem", text(_cause(problem))), ("Remedy", text(problem.remedy))])
        )
    if (more := len(preflight.problems) - _MOST_PROBLEMS) > 0:
        console.print(text(f"\n--json shows {more} more problems.", "dim"))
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
    more = f" and {problem.count - 1} more" if problem.count > 1 else ""
    return f"{problem.cause}\nIn {problem.tests[0]}{more}"
