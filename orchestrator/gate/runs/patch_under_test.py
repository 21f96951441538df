"""A patch, and the trees that are made of it and its base to be run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from orchestrator.domain.trees import Change, TreeId
from orchestrator.environments.environment import Environment
from orchestrator.gate.files.hidden import HiddenFiles
from orchestrator.gate.files.split import PatchSplit
from orchestrator.gate.runs.test_runner import RunSpec
from orchestrator.support.threads import off_loop


@dataclass(frozen=True, slots=True, kw_only=True)
class PatchUnderTest:
    """What each run for one verdict is made from."""

    on_base: RunSpec
    environment: Environment
    """With the patch's dependencies."""
    split: PatchSplit
    changes: Sequence[Change]
    hidden: HiddenFiles
    start: TreeId
    """What the expert began from: the base, or for a follow-up its parent's patch."""

    async def tree(self, *, tests: TreeId, code: TreeId) -> TreeId:
        return await off_loop(lambda: self.hidden.for_suites(self.split.with_tests_of(tests, code)))

    def related_tests(self, must_pass: Sequence[str]) -> list[str]:
        """Test files named after a changed file or by the caller, or changed themselves."""
        stems = {PurePosixPath(change.path).stem.strip("_").lower() for change in self.changes}
        named = [test.partition("::")[0] for test in must_pass]
        return sorted(
            path
            for path in self.split.store.view(self.split.patched).paths
            if any(stem and stem in PurePosixPath(path).stem.lower() for stem in stems)
            or any(path.endswith(file) for file in named)
            if self.hidden.kinds.is_test(path)
        )
