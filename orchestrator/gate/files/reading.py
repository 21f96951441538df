"""All that is known of a patch before anything runs. Everything here blocks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from orchestrator.domain.errors import ConfigError
from orchestrator.domain.requests import Checks, Goal
from orchestrator.domain.trees import Change, Omission, TreeId
from orchestrator.domain.verdicts import ChangedAssertion
from orchestrator.environments.environment import Environment
from orchestrator.environments.plans.project_file import NAMES, project_file
from orchestrator.gate.files.edited_lines import adds_an_exit, changed_assertions
from orchestrator.gate.files.given_paths import disallowed_paths, path_matcher
from orchestrator.gate.files.hidden import HiddenFiles
from orchestrator.gate.files.new_scripts import decided_by_new_scripts
from orchestrator.gate.files.parts import built_sources, outside_projects, touched_parts
from orchestrator.gate.files.placeholders import swaps_code_for_placeholder
from orchestrator.gate.files.split import PatchSplit, blended, split_patch
from orchestrator.gate.verdict.evidence import Evidence
from orchestrator.gate.verdict.findings import names, words_of
from orchestrator.toolchains.base import NOT_AS_LOCKED
from orchestrator.toolchains.source_files import is_code

_MOST_ASSERTIONS_OF_A_FILE = 10


@dataclass(frozen=True, slots=True, kw_only=True)
class PatchReading:
    """A patch's changes, sorted, with the environment of each side."""

    changes: Sequence[Change]
    split: PatchSplit
    hidden: HiddenFiles
    before: Environment
    after: Environment
    subfolder: str

    def evidence(
        self, checks: Checks, task: str, lost: Sequence[Omission], goal: Goal | None = None
    ) -> Evidence:
        """Without any run yet."""
        changes, paths = self.changes, [change.path for change in self.changes]
        parts = touched_parts(self.before, changes, self.split)
        rewrites = [c.path for c in changes if c.added_lines and c.removed_lines > 1]
        code = [p for p in paths if is_code(p) and p not in self.split.whole]
        added = {c.path for c in changes if c.kind == "added"} - self.hidden.files.keys()
        return Evidence(
            edits=self.split.edits,
            wants_failing_test=goal == "failing-test",
            changed=tuple(paths),
            changed_code=self._changed_code() if goal else (),
            changed_assertions=tuple(each.path for each in self.changed_assertions())
            if goal
            else (),
            unresolved=tuple(self.split.store.unresolved(self.split.base, self.split.patched)),
            must_pass=checks.must_pass,
            may_change=checks.may_change_tests,
            task_words=frozenset(words_of(" ".join([task, *paths]))),
            parts=tuple(part for _, part in parts),
            outside_projects=outside_projects(self.before.project_plan, changes, self.split),
            built_sources=built_sources(parts),
            disallowed_paths=disallowed_paths(changes, checks.allowed_paths, self.subfolder),
            lost=tuple(map(str, lost)),
            placeholders=tuple(
                path for path, *texts in self._texts(rewrites) if swaps_code_for_placeholder(*texts)
            ),
            new_exits=tuple(
                path
                for path, old, new in self._texts(code if checks.acceptance_command else ())
                if old and adds_an_exit(old, new)
            ),
            decided_by_new_scripts=decided_by_new_scripts(checks.acceptance_command or "", added),
            overwritten=self.hidden.overwritten(paths),
            environment_gaps=(
                *(gap for project, _ in parts if (gap := project.plan.version_gap)),
                *self.after.version_gaps,
                *self.before.service_errors,
                *self.after.service_errors,
                *self._packages_of_one_side(),
                *self._other_versions(),
                *self._install_gaps(),
                *(gap for part in self.after.project_plan.parts for gap in part.plan.test_gaps),
                *self._broken_settings(),
                *self._set_up_of_one_side(),
            ),
            not_installed=self.after.not_installed,
            missing_packages=self.before.missing_for_tests,
            stale_inputs=self.after.stale_inputs,
            left_out=self.after.project_plan.left_out,
            base_install_failure=self.before.install_failure,
            patched_install_failure=self.after.install_failure,
        )

    def changed_assertions(self) -> Iterator[ChangedAssertion]:
        split = self.split
        for path, old, new in self._texts(sorted(split.edits.tests)):
            if blend := split.blends.get(path):  # the changes to its code are no changes to tests
                old = blended(blend, new, old)
            yield from islice(changed_assertions(path, old, new), _MOST_ASSERTIONS_OF_A_FILE)

    def _changed_code(self) -> tuple[str, ...]:
        split = self.split
        without_tests = split.with_tests_of(split.base, split.patched)
        return tuple(change.path for change in split.store.changes(split.base, without_tests))

    def _packages_of_one_side(self) -> list[str]:
        errors = [each.package_error for each in (self.before, self.after) if each.package_error]
        sentence = "Only one side had its system packages, so the runs cannot be compared: "
        return [sentence + errors[0]] if len(errors) == 1 else []

    def _set_up_of_one_side(self) -> list[str]:
        plan = self.after.project_plan
        changes = [f"It changes how {title} is set up" for title in plan.changed_services]
        if plan.changed_variables:
            changes += [f"It was tested with its own {names(plan.changed_variables)}"]
        if plan.has_own_steps:
            changes += ["It was tested with its own steps before the tests"]
        return [f"{change}, so the runs cannot be compared." for change in changes]

    def _other_versions(self) -> list[str]:
        """A test may turn green for the version alone."""
        if self.before.spec.image == self.after.spec.image:
            return []
        recipes = {part.title: part.plan.recipe for part in self.before.project_plan.parts}
        return [
            f"Its pins lead to another version of {part.name}, so the runs cannot be compared."
            for part in self.after.project_plan.parts
            if recipes.get(part.title, part.plan.recipe) != part.plan.recipe
        ]

    def _install_gaps(self) -> list[str]:
        """Where the tests ran on other packages than the patch asks for."""
        before, after = self.before, self.after
        plan = after.project_plan
        left_out = (gap for part in plan.parts for gap in part.plan.install_gaps if plan.installs)
        known = after.install_fallbacks if before.install_errors else before.install_fallbacks
        on_both = {NOT_AS_LOCKED} & {*before.install_fallbacks} & {*after.install_fallbacks}
        unlocked = (f"{risk} Renew the lockfile or the constraints." for risk in on_both)
        new = (f"Only with it: {risk}" for risk in after.install_fallbacks if risk not in known)
        # Tests that pass only as the older releases could now be had show nothing of the patch.
        gone = set(before.install_fallbacks if plan.packages_as_of else ())
        gone -= set(after.install_fallbacks)
        return [*left_out, *unlocked, *new, *(f"Only without it: {risk}" for risk in sorted(gone))]

    def _broken_settings(self) -> list[str]:
        try:
            if any(change.path in NAMES for change in self.changes):
                project_file(self.split.store.view(self.split.patched))
        except ConfigError as error:
            return [f"After it, no change could be tested: {error}"]
        return []

    def _texts(self, paths: Sequence[str]) -> Iterator[tuple[str, bytes, bytes]]:
        before, after = map(self.split.store.view, (self.split.base, self.split.patched))
        return ((path, before.read(path) or b"", after.read(path) or b"") for path in paths)


def read_patch(
    patched: TreeId,
    changes: Sequence[Change],
    checks: Checks,
    *,
    before: Environment,
    after: Environment,
    hidden: HiddenFiles,
    subfolder: str,
) -> PatchReading:
    command = checks.acceptance_command
    job = before.project_plan.own_command(command) if command else None
    is_permitted = path_matcher([g for g in checks.may_change_tests if "::" not in g], subfolder)
    return PatchReading(
        changes=changes,
        split=split_patch(hidden.store, hidden.kinds, patched, changes, job, is_permitted),
        hidden=hidden,
        before=before,
        after=after,
        subfolder=subfolder,
    )
