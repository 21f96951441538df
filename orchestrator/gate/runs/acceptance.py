"""Running the caller's acceptance check, on the base and with the patch."""

import re
from dataclasses import dataclass, replace

from orchestrator.domain.test_results import End
from orchestrator.domain.trees import TreeId
from orchestrator.domain.verdicts import CheckOutcome
from orchestrator.environments.environment import Environment
from orchestrator.gate.files.hidden import HiddenFiles
from orchestrator.gate.files.split import PatchSplit
from orchestrator.gate.runs.baselines import Baselines
from orchestrator.gate.runs.confirmation import Side, changed_since, confirm
from orchestrator.gate.runs.test_runner import RunSpec, TestRunner, patience_after
from orchestrator.gate.verdict.acceptance import (
    NOT_FOUND,
    failures_of,
    is_red_on_base,
    judge_acceptance,
)
from orchestrator.gate.verdict.evidence import AcceptanceRuns, Evidence, Run
from orchestrator.gate.verdict.findings import cause_of, names
from orchestrator.support.threads import off_loop
from orchestrator.toolchains.folders import within

# The words of sh and of pytest, each with the program or the option that it does not know.
_UNKNOWN_PROGRAM = re.compile(r"^\S*sh: (?:line )?\d+: ([^/\s]+): (?:command )?not found", re.M)
_UNKNOWN_OPTION = re.compile(
    r"^\S*(?:pytest|__main__\.py): error: unrecognized arguments: ([^\s=]+)", re.M
)
_BAD_SYNTAX = re.compile(r"\A\S*sh: (?:-c: )?(?:line )?\d+: [Ss]yntax error")


@dataclass(frozen=True, slots=True, kw_only=True)
class AcceptanceCheck:
    """The caller's command. Without one, the suites run on the caller's files."""

    runner: TestRunner
    baselines: Baselines
    on_base: Environment
    command: str | None
    hidden: HiddenFiles

    async def spec_on_base(self) -> RunSpec:
        return await self._spec(self.on_base, self.runner.base)

    async def run_on_base(self) -> AcceptanceRuns:
        """Both sides are the base, until `run` has the patch."""
        spec = await self.spec_on_base()
        before = self._only_given(await self.baselines.run(spec)) if spec.suites else Run()
        return AcceptanceRuns(
            before=before,
            after=before,
            command=self.command,
            files=frozenset(self.hidden.files),
            unrun_files=self._unrun(before),
        )

    def why_it_can_never_pass(self, runs: AcceptanceRuns, task: str) -> str | None:
        """A program or an option that the task mentions may be what the patch is to add."""
        if runs.unrun_files:
            files = names(runs.unrun_files)
            return f"No suite runs {files} of acceptanceFiles; give acceptanceCommand."
        for report in runs.before.reports.values() if not self.on_base.install_errors else ():
            pattern = _UNKNOWN_PROGRAM if report.exit_code == NOT_FOUND else _UNKNOWN_OPTION
            unknown = pattern.search(report.output) if report.exit_code else None
            if (unknown and unknown[1] not in task) or _BAD_SYNTAX.match(report.output):
                said = cause_of(unknown[0] if unknown else report.output)
                return f"acceptanceCommand cannot run ({said}); correct it and try again."
        return None

    async def run(
        self, evidence: Evidence, environment: Environment, split: PatchSplit, start: TreeId
    ) -> AcceptanceRuns:
        """`start` holds the code that the patch's own tests must fail on."""
        runs = await self.run_on_base()
        if runs.unrun_files:
            return runs
        frozen = await off_loop(split.with_tests_of, split.base, split.patched)
        base = Side(await self._spec(self.on_base, split.base), runs.before)
        spec = await self._spec(environment, frozen)
        if not failures_of(runs, runs.before):  # a check that fails at once says nothing of time
            spec = replace(spec, patience_s=patience_after(runs.before))
        after = self._only_given(await self.runner.run(spec, changed_since(runs.before.reports)))
        confirmed = await confirm(
            self.runner, self.baselines, base, Side(spec, after), is_stored=False
        )
        runs = replace(
            runs,
            before=confirmed.baseline,
            after=after,
            flaky=confirmed.flaky,
            unrun_files=self._unrun(after) if not failures_of(runs, after) else (),
        )
        if not failures_of(runs, after) and _failed_without_a_test(runs):
            again = await self.runner.run(base.spec)  # it may only have been slow, or unlucky
            runs = replace(runs, before=self._only_given(again))
        edits = split.edits
        # A new hook alone must not turn a red test green, but a new test may be what is asked for.
        may_differ = (
            edits.tests or edits.permitted or edits.adds_helpers or not _has_red_test(after)
        )
        if frozen == split.patched or not failures_of(runs, after) or not may_differ:
            return runs
        spec = await self._spec(environment, split.patched)
        own = await self.runner.run(spec, changed_since(runs.before.reports))
        runs = replace(runs, own=self._only_given(own), flaky=runs.flaky | own.flaky)
        result = await off_loop(judge_acceptance, evidence, runs)
        if result.outcome is CheckOutcome.PASSED_WITH_OWN_TESTS and not result.findings:
            tree = await off_loop(split.with_tests_of, split.patched, start)
            without = await self.runner.run(await self._spec(environment, tree))
            runs = replace(runs, own_on_base=self._only_given(without))
        return runs

    async def _spec(self, environment: Environment, tree: TreeId) -> RunSpec:
        project_plan, tree = self.on_base.project_plan, await off_loop(self.hidden.lay_over, tree)
        if self.command:
            return RunSpec(
                environment, tree, [project_plan.own_command(self.command)], is_check=True
            )
        only = {
            job.name: files
            for job in project_plan.suites
            if job.suite and job.suite.reader
            if job.suite.reader.selects_files or not job.suite.must_report
            if (files := [path for path in self.hidden.files if within(path, job.folder)])
        }
        jobs = [job for job in project_plan.suites if job.name in only]
        return RunSpec(environment, tree, jobs, only=only, is_check=True)

    def _only_given(self, run: Run) -> Run:
        """A suite that cannot select has run other tests too, which are no part of the check."""
        if self.command:
            return run
        reports = {
            suite: replace(
                report,
                cases={
                    test: case
                    for test, case in report.cases.items()
                    if case.file in self.hidden.files or (case.file is None and not case.exit_only)
                },
            )
            for suite, report in run.reports.items()
        }
        return replace(run, reports=reports)

    def _unrun(self, run: Run) -> tuple[str, ...]:
        if self.command or any(report.end is not End.COMPLETE for report in run.reports.values()):
            return ()
        seen = {case.file for case in run.cases.values()}
        expected = self.hidden.with_tests or ([] if seen else list(self.hidden.files))
        return () if None in seen else tuple(path for path in expected if path not in seen)


def _has_red_test(run: Run) -> bool:
    return any(
        case.outcome.red and not (case.group or case.exit_only) for case in run.cases.values()
    )


def _failed_without_a_test(runs: AcceptanceRuns) -> bool:
    """Whether the base's run was cut short, which leaves nothing for `confirm` to repeat."""
    before = runs.before
    is_cut_short = any(report.end is not End.COMPLETE for report in before.reports.values())
    return is_cut_short and not _has_red_test(before) and is_red_on_base(runs)
