"""The failures of a baseline, grouped by cause, each with a remedy."""

import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date

from orchestrator.domain.preflight import Problem
from orchestrator.domain.test_results import NEVER_ENDED, End, Outcome
from orchestrator.environments.environment import Environment
from orchestrator.environments.repairs.diagnosis import MISSING_TABLE
from orchestrator.environments.repairs.repair import Cause, RepairKind, in_project_file
from orchestrator.environments.repairs.tracebacks import frames
from orchestrator.gate.preflight.many_failures import (
    going_without,
    keeping_default_features,
    keeping_other_suites,
    leaving_out,
    trying_later_releases,
    trying_older_releases,
)
from orchestrator.gate.preflight.skip_lists import is_python_test
from orchestrator.gate.report import printable_ids
from orchestrator.gate.runs.errors import (
    Error,
    install_errors,
    is_explained_by_an_install,
    lost_to_installs,
)
from orchestrator.gate.runs.test_runner import RunSpec
from orchestrator.gate.verdict.evidence import Run
from orchestrator.gate.verdict.findings import cause_of, gist, is_harmless, without_colour
from orchestrator.workspace.withholding.stand_ins import ANY_SECRET_KEY

_MOST_TESTS = 50
_MOST_PROBLEMS = 20
_LOOK_INSIDE = "See it with `expert-council verify -- sh -c {}`."


def problems_of(
    spec: RunSpec, run: Run, errors: Sequence[Error], earlier_day: date | None
) -> list[Problem]:
    """Those that kept a whole project from running come first, then those of the most tests."""
    tests: dict[Cause, list[str]] = defaultdict(list)
    has_failures = any(report.exit_code for report in run.reports.values())
    for error in errors:
        # A step that the project's CI runs may well not be needed here.
        is_step = error.source in run.build_failures and error.source != "prepare"
        is_needless = is_step and (not has_failures or is_harmless(error.text))
        if is_explained_by_an_install(error, spec) or is_needless:
            continue
        for cause in causes_of(error, spec):
            tests[replace(cause, repair=None)] += [error.case.id] if error.case else []
    grouped = [_problem(cause, ids) for cause, ids in tests.items()]
    grouped.sort(key=lambda problem: (bool(problem.count), -problem.count))
    plan = spec.environment.project_plan
    lost = {test for cause, ids in tests.items() if cause.is_out_of_reach for test in ids}
    lost |= {error.last_test for error in errors if error.last_test}
    lost |= {test for test, case in run.cases.items() if case.detail == NEVER_ENDED}
    others = {test for ids in tests.values() for test in ids} - lost
    of_tests = [error for error in errors if not is_explained_by_an_install(error, spec)]
    return [
        *_of_installs(spec.environment),
        *grouped[:_MOST_PROBLEMS],
        *trying_later_releases(errors, plan),
        *trying_older_releases(errors, run, plan, earlier_day),
        *leaving_out(lost, others, run, plan.file.python_skip_tests),
        *keeping_other_suites(of_tests, run, plan, lost_to_installs(spec)),
        *keeping_default_features(run),
        *_of_skips(errors, run),
        *_of_time(run),
    ]


def _problem(cause: Cause, tests: Sequence[str]) -> Problem:
    remedy = cause.remedy
    if cause.is_out_of_reach and not all(map(is_python_test, tests)):
        remedy += " Or give a command without them under `test` in .expert-council.yaml."
    shown = printable_ids(tests[:_MOST_TESTS])
    return Problem(cause=cause.text, tests=shown, count=len(tests), remedy=remedy)


def guessed_variables(environment: Environment, errors: Sequence[Error]) -> Iterator[Problem]:
    """Those with a value that only the user can know to be right."""
    for each in (r for r in environment.repairs if r.kind is RepairKind.VARIABLE):
        naming = (error for error in errors if each.name.lower() in error.text.lower())
        if each.is_guess or (each.value == ANY_SECRET_KEY and next(naming, None)):
            yield Problem(
                cause=f'The variable {each.name} is not set, so the tests got "{each.value}".',
                remedy=in_project_file("env", {each.name: "a value for tests"}),
            )


def causes_of(error: Error, spec: RunSpec) -> list[Cause]:
    if error.last_test:  # what the suite printed before is no cause
        return [_crash_in(error.last_test, error.source)]
    # A step that fails may itself be what the rule for its error proposes.
    if causes := [each for each in error.causes if not _proposes(each, error.source)]:
        return [_after_its_repair(cause, spec.environment) for cause in causes]
    if error.case and error.case.outcome is Outcome.SKIPPED:
        return []
    if error.case and error.case.detail == NEVER_ENDED:
        remedy = (
            "If it or its set-up is only slow, give `check` a longer `--timeout`. If it waits for "
            "a server, name that under `services`, or start it under `prepare`, in "
            ".expert-council.yaml."
        )
        return [Cause("A test did not end in time, and kept those after it from running.", remedy)]
    if error.case and MISSING_TABLE.search(error.text):
        remedy = (
            "If you make the tables before the tests, give that command under `prepare` in "
            ".expert-council.yaml. It has no network, so its files must be in the project."
        )
        return [Cause("The database lacks a table.", remedy)]
    said = re.sub(r"0x[0-9a-f]+", "0x…", cause_of(error.text)) or "no output"
    if error.case and not error.case.group and not error.case.exit_only:
        remedy = (
            "A test that already fails counts neither way. If it passes on your machine, set what "
            "it needs under `env`, `prepare` or `carry` in .expert-council.yaml."
        )
        return [Cause(said, remedy, is_environment=False)]
    if error.source == "prepare":
        return [Cause(f"`prepare` in .expert-council.yaml fails: {said}", "Correct that command.")]
    is_suite = any(job.name == error.source for job in spec.suites)
    remedy = (
        f"{_where(without_colour(error.text))}Set what it needs under `env`, `prepare`, "
        "`python_packages` or `packages` (Debian's) in .expert-council.yaml"
    )
    if not is_suite:
        return [Cause(f"The step `{error.source}` fails: {said}", f"{remedy}.")]
    remedy += f", or another command under `test`. {_LOOK_INSIDE.format(shlex.quote(error.source))}"
    return [Cause(said if error.case else f"`{error.source}` stops before its end: {said}", remedy)]


def _proposes(cause: Cause, step: str) -> bool:
    return cause.remedy == in_project_file("prepare", [step])


def _where(text: str) -> str:
    """The last place of a Python traceback that is in the project, as a sentence."""
    own = [str(frame) for frame in frames(text) if frame.is_in_project]
    return f"It arises at {printable_ids(own[-1:])[0]}. " if own else ""


def _crash_in(test: str, suite: str) -> Cause:
    remedy = _LOOK_INSIDE.format(shlex.quote(suite))
    return Cause(f"`{suite}` stops before its end, in the test {printable_ids([test])[0]}.", remedy)


def _after_its_repair(cause: Cause, environment: Environment) -> Cause:
    """Advising what has been done already would be no remedy."""
    if cause.repair not in environment.repairs:
        return cause
    if cause.repair.kind is RepairKind.PYTHON_VERSION:  # a file of the project has overruled it
        return cause
    remedy = (
        f"This was added, and was not enough: {cause.repair}. Supply it in your own way, under "
        "`setup`, `prepare` or `carry` in .expert-council.yaml."
    )
    return Cause(cause.text, remedy)


def _of_installs(environment: Environment) -> Iterator[Problem]:
    parts = {part.deps: part for part in environment.project_plan.parts}
    has_others = bool(parts.keys() - environment.install_errors.keys())
    for error in install_errors(environment):
        part = parts.get(error.source)
        what = f"The dependencies of {part.title}" if part else error.source
        remedy = (
            "Correct the project's manifest, or give your own install under `setup` in "
            ".expert-council.yaml."
        )
        cause = Cause(gist(error.text), remedy)
        cause = _after_its_repair(error.causes[0], environment) if error.causes else cause
        remedy = cause.remedy
        if part and has_others and (key := going_without(part, environment.project_plan.parts)):
            remedy += f" Or go on without this project. {key}"
        yield Problem(cause=f"{what} could not be installed. {cause.text}", remedy=remedy)
    for error_text in environment.service_errors:
        remedy = (
            "Check the network and sandbox.mirrors, or name another version under `services` "
            "in .expert-council.yaml."
        )
        yield Problem(cause=error_text, remedy=remedy)


def _of_skips(errors: Sequence[Error], run: Run) -> Iterator[Problem]:
    """For a suite of which most tests are skipped for a reason that no rule knows."""
    for name, report in run.reports.items():
        unexplained = (e.case for e in errors if e.source == name and e.case and not e.causes)
        skipped = [case for case in unexplained if case.outcome is Outcome.SKIPPED]
        if 2 * len(skipped) > len(report.cases):
            ((why, _),) = Counter(case.detail for case in skipped).most_common(1)
            why = cause_of(why).removeprefix("Skipped: ") or "no reason given"
            cause = f"`{name}` skips {len(skipped):,} of {len(report.cases):,} tests: {why}"
            remedy = (
                "A patch that breaks only those still passes. Set what they ask for under `env`, "
                "`services` or `python_packages` in .expert-council.yaml."
            )
            yield _problem(Cause(cause, remedy), [case.id for case in skipped])


def _of_time(run: Run) -> Iterator[Problem]:
    for name, report in run.reports.items():
        if report.end is End.INTERRUPTED:
            cause = f"`{name}` had run {len(report.cases):,} tests when its time was up."
            remedy = (
                f"Run `expert-council check --timeout {4 * report.duration_ms // 1000}` to "
                "see more."
            )
            yield Problem(cause=cause, remedy=remedy)
