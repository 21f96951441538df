"""The findings about a patch, apart from the caller's checks. Pure."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from orchestrator.domain.sandbox_limits import needs_what_no_sandbox_has
from orchestrator.domain.test_results import Case, End
from orchestrator.domain.trees import is_prose
from orchestrator.domain.verdicts import Verdict
from orchestrator.gate.verdict.comparison import fails_unexplained
from orchestrator.gate.verdict.evidence import Evidence, Part, Run
from orchestrator.gate.verdict.facts import Facts, guards, has_run
from orchestrator.gate.verdict.findings import Finding, details_of, gist, named, names
from orchestrator.gate.verdict.ids import name_of
from orchestrator.gate.verdict.lint_findings import new_findings


def findings_of(facts: Facts, *, check_turned_green: bool) -> Iterator[Finding]:
    if outside := facts.evidence.disallowed_paths:
        yield Finding(Verdict.FAILED, f"It changes files outside allowedPaths: {names(outside)}.")
    if marked := facts.evidence.unresolved:
        yield Finding(Verdict.FAILED, "It leaves conflict markers in {}.", named(marked))
    unrunnable = _new_tests_that_cannot_run(facts)
    yield from (breakage := list(_each(Verdict.FAILED, _breakage(facts, unrunnable))))
    if refused := facts.evidence.not_installed:  # which may be the cause of what broke
        sentence = f"install_dependencies did not allow installing {names(refused)}."
        yield Finding(Verdict.FAILED if breakage else Verdict.NEEDS_REVIEW, sentence)
    yield from _each(Verdict.NEEDS_REVIEW, _doubtful_patch(facts.evidence))
    yield from _each(Verdict.NEEDS_REVIEW, _changed_tests(facts))
    if red := facts.final.failing_without_baseline:
        sentence = "These fail with it, and could not run without it: {}."
        cases = red.values()
        retry = not all(map(facts.is_environment_error, cases))
        yield Finding(Verdict.NEEDS_REVIEW, sentence, details_of(cases), earns_one_retry=retry)
    if unrunnable:
        sentence = "Its new tests need the internet, a browser or Docker, which no sandbox has: {}."
        yield Finding(Verdict.NEEDS_REVIEW, sentence, unrunnable, earns_one_retry=True)
    yield from _each(Verdict.NEEDS_REVIEW, _gaps(facts))
    yield from (Finding(Verdict.NEEDS_REVIEW, gap) for gap in facts.evidence.environment_gaps)
    yield from _untested_parts(facts, check_turned_green or bool(facts.fixed))


def _each(verdict: Verdict, rules: Mapping[str, Mapping[str, str]]) -> Iterator[Finding]:
    return (Finding(verdict, sentence, found) for sentence, found in rules.items() if found)


def _new_red_tests(facts: Facts) -> dict[str, Case]:
    """A test that was red already stays so when its file is renamed."""
    moved = {name_of(test) for test, case in facts.final.vanished.items() if case.outcome.red}
    return {test: c for test, c in facts.final.new_failing.items() if name_of(test) not in moved}


def _new_tests_that_cannot_run(facts: Facts) -> dict[str, str]:
    tests = (case for case in _new_red_tests(facts).values() if case.file and not case.exit_only)
    return details_of(case for case in tests if needs_what_no_sandbox_has(case.detail))


def _breakage(facts: Facts, unrunnable: Collection[str]) -> dict[str, dict[str, str]]:
    evidence, last = facts.evidence, facts.last
    frozen, final = facts.frozen, facts.final

    def unexplained(cases: Iterable[Case]) -> dict[str, str]:
        return details_of(case for case in cases if not facts.is_explained(case))

    broken = unexplained(frozen.broken.values())
    own = {test: case for test, case in _new_red_tests(facts).items() if test not in unrunnable}
    own |= final.broken | facts.by_test_edits.broken
    install = evidence.patched_install_failure if evidence.base_install_failure is None else None
    linters = new_findings(evidence.baseline.lints, last.lints)
    return {
        "Its dependencies cannot be installed.": {"install": install} if install else {},
        "It breaks the build.": {
            f"build of {step}": output
            for step, output in last.build_failures.items()
            if step not in evidence.baseline.build_failures
        },
        "It breaks {}.": broken,
        "With it, these no longer run: {}.": unexplained(frozen.vanished.values()),
        # Where no test could run on the base, a new one is no better off.
        "Its own tests fail: {}.": details_of(
            case for test, case in own.items() if test not in broken and not facts.unusable
        ),
        "`{}` now fails, though no test does.": details_of(final.status_changed_to_red.values()),
        "It has new findings of {}.": {
            name: "\n".join(found[:20]) if any(found) else last.lints[name].output
            for name, found in linters.items()
            if name not in _provoked(evidence)
        },
    }


def _doubtful_patch(evidence: Evidence) -> dict[str, dict[str, str]]:
    return {
        "The patch lacks some of the expert's work: {}.": named(evidence.lost),
        "It changes or withholds files that no test could see: {}.": named(evidence.withheld),
        'It swaps code for a "rest unchanged" comment: {}.': named(evidence.placeholders),
        "Only under its own configuration does {} have new findings.": named(_provoked(evidence)),
        "Building or running it writes to tests: {}.": named(sorted(evidence.tampered)),
    }


def _changed_tests(facts: Facts) -> dict[str, dict[str, str]]:
    evidence, edits = facts.evidence, facts.evidence.edits
    files = names(sorted({*edits.tests, *edits.runner, *edits.inline, *edits.added}), 10)
    see = f" See {files.replace('{}', '{ }')}; mayChangeTests (--may-change) permits such a change."
    unknown = facts.frozen.failing_without_baseline
    made_green = [
        test
        for test in facts.by_test_edits.fixed
        if test in unknown or facts.case(test, evidence.baseline)
    ]
    removed = [test for test in facts.by_test_edits.vanished if test not in facts.base_cases]
    # New tests are the honest way back over a coverage floor.
    may_lower = edits.changes_coverage or not facts.by_test_edits.new_passing
    lowered = facts.frozen.status_changed_to_red if edits.runner - edits.permitted else {}
    groups = {
        "It changed tests that lie in source files: {}.": [*facts.rewritten],
        "It removed, renamed or skipped {}.": [*facts.final.vanished, *removed],
        "These pass only as it changed them, their data or their runner: {}.": [
            *facts.frozen.broken,
            *facts.frozen.vanished,
            *made_green,
            *(lowered if may_lower else ()),
        ],
        "Only its own configuration satisfies {}.": _quieted(evidence),
    }
    said, found = set(facts.permitted), {}
    for sentence, tests in groups.items():
        if fresh := named(test for test in tests if test not in said):
            found[sentence + see] = fresh
            said.update(fresh)
            see = ""
    return found


def _quieted(evidence: Evidence) -> list[str]:
    """Linters that have new findings in source files under the base's configuration."""
    edits = evidence.edits
    return (
        _findings_in_source(evidence, evidence.original) if edits.runner - edits.permitted else []
    )


def _provoked(evidence: Evidence) -> list[str]:
    """Linters that have those only under the patch's, as when it drops one with its settings."""
    if not (evidence.own and evidence.edits.runner):
        return []
    anyway = new_findings(evidence.baseline.lints, evidence.original.lints)
    return [name for name in _findings_in_source(evidence, evidence.own) if name not in anyway]


def _findings_in_source(evidence: Evidence, run: Run) -> list[str]:
    tests = [path.rpartition("/")[2] for path in evidence.edits.tests | evidence.edits.added]
    return [
        name
        for name, findings in new_findings(evidence.baseline.lints, run.lints).items()
        if any(not any(test in finding for test in tests) for finding in findings)
    ]


def _gaps(facts: Facts) -> dict[str, dict[str, str]]:
    """A verdict covers only what ran."""
    evidence, before = facts.evidence, facts.evidence.baseline.reports
    runs = () if facts.unusable else (evidence.baseline, evidence.original, facts.last)
    touched = {s for part in evidence.parts if part.sources and runs for s in part.suites}
    retired = facts.frozen.retired | facts.final.retired
    return {
        "These no longer run with that parameter: {}.": named(
            test for test in retired if test not in facts.permitted
        ),
        "These pass and fail with it, and never failed without it: {}.": named(
            sorted(evidence.newly_flaky)
        ),
        "These fail with it, and no further run could confirm that they do without it: {}.": named(
            test
            for test in sorted(evidence.unconfirmed)
            if (case := facts.case(test, facts.last)) and case.outcome.red
        ),
        "`{}` still fails, though no test does any more.": {
            suite: report.output
            for suite, report in facts.last.reports.items()
            if fails_unexplained(report)
            and suite in before
            and before[suite].exit_code
            and not fails_unexplained(before[suite])
        },
        "`{}` stops before its end, with and without it, so not every test ran.": {
            suite: report.output
            for suite, report in facts.last.reports.items()
            if report.end is End.CRASHED and (has_run(report) or suite in touched)
        },
        "Not every test of {} ran within gate.timeout_ms.": named(
            suite
            for run in runs
            for suite, report in run.reports.items()
            if report.end is End.INTERRUPTED
        ),
        "The build fails with and without it, so nothing tested its changes to {}.": named(
            path
            for step in facts.last.build_failures
            if runs
            for path in evidence.built_sources.get(step, ())
        ),
        "`{}` gives a result without it, and none with it.": {
            name: lint.output
            for name, lint in facts.last.lints.items()
            if lint.crashed and (old := evidence.baseline.lints.get(name)) and not old.crashed
        },
        "The tests ran without {}, which could not be installed.": named(evidence.missing_packages),
        "The project's install scripts did not run again for its changes to {}.": named(
            evidence.stale_inputs
        ),
        "A step before the tests replaces its changes to {}, so nothing tested those.": named(
            _replaced_by_a_step(evidence)
        ),
        "These projects were not tested; set the workspace to one to test it: {}.": named(
            evidence.left_out
        ),
    }


def _replaced_by_a_step(evidence: Evidence) -> list[str]:
    runs = (evidence.last, *([evidence.acceptance.after] if evidence.acceptance else ()))
    replaced = {path for run in runs for path in run.rewritten} - evidence.tampered
    return [path for path in evidence.changed if path in replaced]


def _untested_parts(facts: Facts, something_turned_green: bool) -> Iterator[Finding]:
    evidence = facts.evidence
    if uninstalled := [path for p in evidence.parts if not p.is_installed for path in p.changed]:
        cause = gist(evidence.base_install_failure or "")
        sentence = (
            f"Nothing could test {names(uninstalled)}. "
            f"The dependencies could not be installed: {cause}"
        )
        yield Finding(Verdict.UNVERIFIED, sentence, is_hopeless=True)
    elif evidence.base_install_failure and not evidence.patched_install_failure:
        cause = gist(evidence.base_install_failure)
        sentence = f"The install fails only on the base, so the runs cannot be compared: {cause}"
        yield Finding(Verdict.UNVERIFIED, sentence, is_hopeless=True)
    elif facts.unusable and (evidence.acceptance or _has_red_test(evidence.own)):
        yield Finding(Verdict.UNVERIFIED, facts.unusable, is_hopeless=True)
    elif any(map(has_run, facts.last.reports.values())):
        with_sources = [part for part in evidence.parts if part.sources]
        # A test that the change of one part alone turned green has tested that part.
        is_shown = len(with_sources) == 1 and something_turned_green
        idle = [part for part in with_sources if not _is_tested(facts, part) and not is_shown]
        if files := [path for part in idle for path in untested_in(facts, part)]:
            sentence = "No test of their project ran for {}; only other projects were tested."
            yield Finding(Verdict.UNVERIFIED, sentence, named(files), is_hopeless=True)
        elif _changes_only_outside(facts) and not (something_turned_green or evidence.acceptance):
            sentence = (
                "These belong to no project, so nothing tested them: {}. Give acceptanceCommand, "
                "or set `test` in .expert-council.yaml."
            )
            files = list(evidence.outside_projects)
            yield Finding(Verdict.UNVERIFIED, sentence, named(files), is_hopeless=True)


def _has_red_test(run: Run | None) -> bool:
    return run is not None and any(case.outcome.red for case in run.cases.values())


def _changes_only_outside(facts: Facts) -> bool:
    evidence = facts.evidence
    loaded = {path for report in facts.last.reports.values() for path in report.loaded or ()}
    outside = evidence.outside_projects
    inside = [path for part in evidence.parts for path in part.changed if not is_prose(path)]
    return bool(outside) and loaded.isdisjoint(outside) and not inside


def untested_in(facts: Facts, part: Part) -> list[str]:
    """Changed source files that nothing compiled or loaded."""
    reports = facts.last.reports
    loaded = {path for report in reports.values() for path in report.loaded or ()}
    is_opaque = any(suite in reports and reports[suite].loaded is None for suite in part.suites)
    if is_opaque and _is_tested(facts, part):
        return []
    return [path for path in part.sources if path not in loaded]


def _is_tested(facts: Facts, part: Part) -> bool:
    return any(guards(facts.last.reports.get(suite)) for suite in part.suites)
