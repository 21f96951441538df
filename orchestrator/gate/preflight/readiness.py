"""Whether each project of a repository is ready to have its changes judged. Blocks."""

from collections import Counter
from collections.abc import Iterator, Sequence

from orchestrator.domain.preflight import PartReadiness
from orchestrator.domain.test_results import End, Outcome
from orchestrator.domain.trees import TreeView
from orchestrator.environments.plans.project_plan import Job
from orchestrator.environments.repairs.python_errors import arose_in_a_dependency
from orchestrator.gate.preflight.problems import causes_of
from orchestrator.gate.runs.errors import Error, install_errors, tests_behind
from orchestrator.gate.runs.test_runner import RunSpec
from orchestrator.gate.verdict.evidence import Run
from orchestrator.gate.verdict.facts import guards
from orchestrator.gate.verdict.findings import gist

_NO_TESTS = "No tests were found."


def readiness_of(
    spec: RunSpec, run: Run, errors: Sequence[Error], tree: TreeView
) -> Iterator[PartReadiness]:
    environment, plan = spec.environment, spec.environment.project_plan
    failed = {error.source: error for error in install_errors(environment)}
    for part in plan.parts:
        if error := failed.get(part.deps):
            said = error.causes[0].text if error.causes else gist(error.text)
            cause = f"The dependencies could not be installed: {said}"
            yield _row(part.title, plan.suites_of(part), run, cause)
        elif plan.file.test is None:
            jobs = plan.suites_of(part)
            yield _row(part.title, jobs, run, _why_not(jobs, spec, run, errors, tree))
    for job in plan.suites if plan.file.test is not None else ():
        yield _row(job.name, [job], run, _why_not([job], spec, run, errors, tree))


def has_no_tests(part: PartReadiness) -> bool:
    return not (part.passed or part.failed or part.skipped) and part.cause == _NO_TESTS


def _row(name: str, jobs: Sequence[Job], run: Run, cause: str | None) -> PartReadiness:
    reports = [run.reports[job.name] for job in jobs if job.name in run.reports]
    counts = Counter(case.outcome for report in reports for case in report.cases.values())
    return PartReadiness(
        name=name,
        ready=cause is None,
        passed=counts[Outcome.PASSED],
        failed=counts[Outcome.FAILED] + counts[Outcome.ERROR],
        skipped=counts[Outcome.SKIPPED],
        duration_ms=sum(report.duration_ms for report in reports),
        cause=cause,
    )


def _why_not(
    jobs: Sequence[Job], spec: RunSpec, run: Run, errors: Sequence[Error], tree: TreeView
) -> str | None:
    if jobs and "prepare" in run.build_failures:
        return "`prepare` fails."
    reports = {job.name: run.reports[job.name] for job in jobs if job.name in run.reports}
    weights, crashed = Counter[str](), None
    cases = [case for report in reports.values() for case in report.cases.values()]
    none_passes = not any(case.outcome is Outcome.PASSED for case in cases)
    for error in (each for each in errors if each.source in reports):
        is_foreign = none_passes and arose_in_a_dependency(error.text)
        for cause in causes_of(error, spec)[:1]:
            if error.case is None:
                crashed = crashed or cause.text
            elif cause.is_environment or is_foreign or error.case.outcome is Outcome.ERROR:
                weights[cause.text] += tests_behind(error.case, tree)
    if crashed:
        return crashed
    total, lost = sum(tests_behind(case, tree) for case in cases), weights.total()
    if 2 * lost > total or (lost and not any(map(guards, reports.values()))):
        return f"About {lost:,} of {total:,} tests could not run. {weights.most_common(1)[0][0]}"
    if any(map(guards, reports.values())):
        return None
    if any(report.end is End.INTERRUPTED for report in reports.values()):
        return "No test ended in time."
    return "Every test is skipped." if cases else _NO_TESTS
