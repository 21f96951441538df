"""The caller's `acceptanceFiles`, which are laid over a tree and never shown to the expert."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from orchestrator.domain.trees import TreeId
from orchestrator.gate.files.kinds import FileKinds, holds_tests
from orchestrator.gate.files.split import blended, separator_of
from orchestrator.toolchains.source_files import is_code
from orchestrator.workspace.trees import TreeStore


@dataclass(frozen=True, slots=True)
class HiddenFiles:
    """Everything here blocks."""

    store: TreeStore
    kinds: FileKinds
    files: Mapping[str, bytes]

    @property
    def replace_tests(self) -> bool:
        """If so, every run has them, since the tests that they replace are out of date."""
        return any(self.kinds.base.has(path) and not self._is_source(path) for path in self.files)

    @property
    def with_tests(self) -> list[str]:
        return [path for path, content in self.files.items() if holds_tests(path, content)]

    def lay_over(self, tree: TreeId) -> TreeId:
        """Of a file that also holds source, only the tests are taken."""
        view = self.store.view(tree)
        return self.store.edit(tree, write={p: self.over(p, view.read(p)) for p in self.files})

    def over(self, path: str, code: bytes | None) -> bytes:
        """What one of these files becomes, laid over a file that holds `code`."""
        separator = None if self.kinds.is_test(path) else separator_of(self.kinds, path)
        content = self.files[path]
        return blended(separator, code, content) if separator and code is not None else content

    def for_suites(self, tree: TreeId) -> TreeId:
        return self.lay_over(tree) if self.replace_tests else tree

    def overwritten(self, changed: Iterable[str]) -> tuple[str, ...]:
        """The changed source files whose change these files would undo."""
        return tuple(
            path
            for path in changed
            if path in self.files and self.kinds.base.has(path) and self._is_source(path)
            if is_code(path) and not path.endswith(".sh")
        )

    def _is_source(self, path: str) -> bool:
        kinds = self.kinds
        return not (
            kinds.is_test(path)
            or kinds.is_runner(path, is_new=False)
            or kinds.is_test_data(path)
            or separator_of(kinds, path)
        )
