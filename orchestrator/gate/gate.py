"""The gate: it trusts only what it ran itself, in a fresh container, from the patch alone."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from orchestrator.config.paths import Paths
from orchestrator.config.settings import GateSettings
from orchestrator.domain.errors import UsageError
from orchestrator.domain.events import Notify
from orchestrator.domain.preflight import Preflight
from orchestrator.domain.requests import Checks, Goal
from orchestrator.domain.test_results import End
from orchestrator.domain.trees import Omission, TreeId
from orchestrator.domain.verdicts import CheckOutcome, GateReport, Verdict
from orchestrator.environments.environment import Environment
from orchestrator.environments.project_environments import ProjectEnvironments
from orchestrator.gate.files.hidden import HiddenFiles
from orchestrator.gate.files.kinds import FileKinds
from orchestrator.gate.files.reading import PatchReading, read_patch
from orchestrator.gate.lines.judged import Judged
from orchestrator.gate.preflight.report import preflight_report
from orchestrator.gate.report import gate_report, log_text
from orchestrator.gate.runs.acceptance import AcceptanceCheck
from orchestrator.gate.runs.baselines import Baselines
from orchestrator.gate.runs.collector import EvidenceCollector
from orchestrator.gate.runs.older_releases import (
    CHECK_PASSES_ON_OLDER,
    harm_on_todays,
    is_a_whole_update,
    may_move_on,
    says_nothing_of_today,
)
from orchestrator.gate.runs.patch_under_test import PatchUnderTest
from orchestrator.gate.runs.repair_choice import (
    mostly_passes,
    older_releases_did_not_help,
    repairs_for,
)
from orchestrator.gate.runs.test_runner import RunSpec, TestRunner
from orchestrator.gate.verdict.acceptance import is_red_on_base
from orchestrator.gate.verdict.comparison import compare
from orchestrator.gate.verdict.decision import decide
from orchestrator.gate.verdict.evidence import Evidence, Run
from orchestrator.gate.verdict.must_pass import must_pass_is_red
from orchestrator.support.threads import off_loop


def _quietly(_: str) -> None:
    """For runs that nobody waits for."""


class Gate:
    """Judges any number of patches to one snapshot, at once if need be."""

    def __init__(
        self, settings: GateSettings, paths: Paths, environments: ProjectEnvironments
    ) -> None:
        self._settings, self._paths = settings, paths
        # A run that waits for another holds its container, which a cluster may have no room for.
        overlaps = settings.overlap and not environments.engine.is_remote
        self._cores = (os.cpu_count() or 1) if overlaps else 1
        self._environments = environments
        self._store, self._base = environments.store, environments.snapshot.tree
        self._test_runner = TestRunner(
            self._store, settings.timeout_ms / 1000, self._base, settings.failure_repeats
        )
        self._baselines = Baselines(paths.data / "baselines", self._test_runner, self._needs_repair)
        self.judged: dict[TreeId, Judged] = {}
        """What each patch's verdict was made from, for its line evidence."""

    async def judge(
        self,
        patched: TreeId,
        checks: Checks,
        log_path: Path,
        notify: Notify,
        *,
        task: str = "",
        lost: Sequence[Omission] = (),
        withheld: Sequence[Omission] = (),
        parent: TreeId | None = None,
        goal: Goal | None = None,
    ) -> GateReport:
        """`parent` is the earlier patch that this one continues.

        `withheld` is the part of a user's own change that neither tree holds.
        """

        async def judged_by(other: Gate) -> GateReport:
            given = partial(other.judge, task=task, lost=lost, withheld=withheld, goal=goal)
            report = await given(patched, checks, log_path, notify, parent=parent)
            self.judged |= other.judged
            return report

        start = parent or self._base
        while True:
            reading = await self._read(patched, checks, notify)
            today, gaps_today = await self._try_todays_releases(reading, notify)
            if today:
                return await judged_by(today)
            collector = await self._collector(reading, checks, start, notify)
            evidence = await off_loop(reading.evidence, checks, task, lost, goal)
            evidence = replace(
                evidence,
                withheld=tuple(map(str, withheld)),
                is_follow_up=start != self._base,
                environment_gaps=(*evidence.environment_gaps, *gaps_today),
            )
            evidence = await collector.gather(evidence)
            if not await self._repair_after(collector, evidence, notify):
                break
            await self.baseline(checks, notify, [change.path for change in reading.changes])
        decision = await off_loop(decide, evidence)
        if decision.verdict is Verdict.FAILED and reading.after.project_plan.lacks_new_set_up:
            notify("Trying the patch again, with its own services, variables and steps")
            return await judged_by(self._with(self._environments.with_new_set_up()))
        if says_nothing_of_today(decision, reading.before.repairs):
            gaps = (*evidence.environment_gaps, CHECK_PASSES_ON_OLDER)
            evidence = replace(evidence, environment_gaps=gaps)
            decision = await off_loop(decide, evidence)
        if checks.has_check and decision.check is None:  # it had failed before the check's turn
            decision = replace(decision, check=CheckOutcome.NOT_RUN)
        self.judged[patched] = Judged(reading, evidence, checks, start, self._cores)
        await off_loop(_write, log_path, log_text(decision, collector.runs))
        return await off_loop(gate_report, decision, evidence, reading, collector.runs, log_path)

    async def baseline(
        self, checks: Checks, notify: Notify = _quietly, touched: Sequence[str] = ()
    ) -> Run:
        """With each repair that its errors call for."""
        while True:
            environment = await self._environments.provision(
                self._base, touched=touched, named_tests=checks.named_tests, notify=notify
            )
            spec = await self._suites_on_base(environment, await self._hidden(environment, checks))
            run = await self._baselines.run(spec) if spec.suites or spec.linters else Run()
            if not await self._repair(spec, run, notify):
                return run

    async def try_acceptance(self, checks: Checks, task: str, notify: Notify) -> bool:
        """Whether the acceptance check is red on the base. One that can never pass is refused."""
        while checks.acceptance_command or checks.acceptance_files:
            environment = await self._environments.provision(self._base, notify=notify)
            check = self._acceptance(environment, checks, await self._hidden(environment, checks))
            notify("Running the acceptance check without a patch")
            runs = await check.run_on_base()
            if not await self._repair(await check.spec_on_base(), runs.before, notify):
                if why := check.why_it_can_never_pass(runs, task):
                    raise UsageError(why)
                return await off_loop(is_red_on_base, runs)
        return False

    async def must_pass_is_red(self, checks: Checks) -> bool:
        if not checks.must_pass:
            return False
        return await off_loop(must_pass_is_red, await self.baseline(checks), checks.must_pass)

    async def preflight(self, notify: Notify, limit_s: float | None = None) -> Preflight:
        """Each suite is stopped after `limit_s`, and judged by what it has run."""
        while True:
            environment = await self._environments.provision(self._base, notify=notify)
            spec = await self._suites_on_base(
                environment, await self._hidden(environment, Checks())
            )
            run = Run()
            if spec.suites or spec.linters:
                run = await self._baselines.look(
                    spec, limit_s or self._test_runner.budget_s, notify
                )
            if not await self._repair(spec, run, notify):
                return await off_loop(preflight_report, spec, run, self._environments)

    async def passes_tests_of(self, patched: TreeId, other: TreeId) -> bool:
        """Whether `patched` passes the tests that the patch `other` added or changed."""
        theirs = (await self._read(other, Checks(), _quietly)).split
        if not theirs.edits.tests and not theirs.edits.added:
            return True
        tree = await off_loop(theirs.with_tests_of, other, patched)
        ours = await self._read(tree, Checks(), _quietly)
        on_base = await self._suites_on_base(ours.before, ours.hidden)
        baseline = await self._baselines.run(on_base)
        run = await self._test_runner.run(RunSpec(ours.after, tree, on_base.suites))
        difference = await off_loop(compare, baseline.reports, run.reports)
        crashed = any(report.end is End.CRASHED for report in run.reports.values())
        return not (crashed or difference.new_failing or difference.broken)

    def _with(self, environments: ProjectEnvironments) -> "Gate":
        return Gate(self._settings, self._paths, environments)

    async def _try_todays_releases(
        self, reading: PatchReading, notify: Notify
    ) -> "tuple[Gate | None, list[str]]":
        """A gate with those, if the patch makes the project work on them again.

        Otherwise what it does to the tests that pass on them.
        """
        touched = [each.path for each in reading.changes]
        files_holding = partial(self._store.files_holding, self._base)
        if not await off_loop(may_move_on, reading.before.repairs, touched, files_holding):
            return None, []
        notify("Trying the patch on today's releases, on which the project's code fails")
        today = self._with(self._environments.on_todays_releases())
        patched, suites = reading.split.patched, reading.before.project_plan.suites
        without = await today.baseline(Checks(), notify, touched)
        environment = (await today._read(patched, Checks(), notify)).after
        spec = RunSpec(environment, patched, suites)
        on_todays = await self._test_runner.run(spec)
        baseline = await self.baseline(Checks(), notify, touched)
        if mostly_passes(spec, on_todays) and is_a_whole_update(baseline, on_todays):
            return today, []
        return None, harm_on_todays(without, on_todays)

    async def _collector(
        self, reading: PatchReading, checks: Checks, start: TreeId, notify: Notify
    ) -> EvidenceCollector:
        has_acceptance = checks.acceptance_command or checks.acceptance_files
        before, hidden = reading.before, reading.hidden
        patch = PatchUnderTest(
            on_base=await self._suites_on_base(before, hidden),
            environment=reading.after,
            split=reading.split,
            changes=reading.changes,
            hidden=hidden,
            start=start,
        )
        return EvidenceCollector(
            test_runner=self._test_runner,
            baselines=self._baselines,
            patch=patch,
            acceptance=self._acceptance(before, checks, hidden) if has_acceptance else None,
            notify=notify,
            cores=self._cores,
        )

    async def _repair_after(
        self, collector: EvidenceCollector, evidence: Evidence, notify: Notify
    ) -> bool:
        """Whether the evidence was gathered in an environment that has since been repaired."""
        if collector.acceptance and evidence.acceptance:
            spec = await collector.acceptance.spec_on_base()
            await self._repair(spec, evidence.acceptance.before, notify)
        return await self._repair(collector.patch.on_base, evidence.baseline, notify)

    async def _repair(self, spec: RunSpec, run: Run, notify: Notify) -> bool:
        found = await off_loop(repairs_for, spec, run, self._environments)
        environments = self._environments
        if not spec.is_check and mostly_passes(spec, run):
            await environments.confirm_guesses(spec.environment)
        elif not environments.new_among(found) and await off_loop(
            older_releases_did_not_help, spec, run, environments
        ):
            environments.give_up_older_releases(spec.environment)
        return await environments.repair(spec.environment, found, notify)

    def _needs_repair(self, spec: RunSpec, run: Run) -> bool:
        environments = self._environments
        is_outdated = spec.environment.repairs != environments.repairs
        return is_outdated or bool(environments.new_among(repairs_for(spec, run, environments)))

    async def _read(self, patched: TreeId, checks: Checks, notify: Notify) -> PatchReading:
        environments = self._environments
        changes = await off_loop(self._store.changes, self._base, patched)
        touched = [change.path for change in changes]
        before, after = await environments.provision_both(
            patched, touched, checks.named_tests, notify
        )
        return await off_loop(
            lambda: read_patch(
                patched,
                changes,
                checks,
                before=before,
                after=after,
                hidden=self._hidden_now(after, checks),
                subfolder=environments.subfolder,
            )
        )

    async def _hidden(self, environment: Environment, checks: Checks) -> HiddenFiles:
        return await off_loop(self._hidden_now, environment, checks)

    def _hidden_now(self, environment: Environment, checks: Checks) -> HiddenFiles:
        kinds = FileKinds.of(self._store, self._base, environment.project_plan)
        files = {file.path: file.content.encode() for file in checks.acceptance_files}
        return HiddenFiles(self._store, kinds, files)

    def _acceptance(
        self, on_base: Environment, checks: Checks, hidden: HiddenFiles
    ) -> AcceptanceCheck:
        return AcceptanceCheck(
            runner=self._test_runner,
            baselines=self._baselines,
            on_base=on_base,
            command=checks.acceptance_command,
            hidden=hidden,
        )

    async def _suites_on_base(self, environment: Environment, hidden: HiddenFiles) -> RunSpec:
        project_plan, tree = environment.project_plan, await off_loop(hidden.for_suites, self._base)
        linters = project_plan.linters if self._settings.lint else ()
        return RunSpec(environment, tree, project_plan.suites, linters)


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
