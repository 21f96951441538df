"""Rust: the compiler's `instrument-coverage` and its `llvm-cov`, for each test binary."""

import re
import shlex
from collections.abc import Iterator

from orchestrator.domain.tools import WORKSPACE
from orchestrator.toolchains.coverage.formats import read_lcov
from orchestrator.toolchains.coverage.tool import (
    ANY_TEST,
    FOLDER,
    OUTPUT,
    CoverageTool,
    Hit,
    Wanted,
    script,
)
from orchestrator.toolchains.folders import join, relative
from orchestrator.toolchains.rust.ids import FEATURES, group_id, group_of

_SCRIPTS = ("rust_compile.sh", "rust_run.sh", "rust_export.sh")
_HEADING = re.compile(r"^binary:(.*)\t(.*)$", re.MULTILINE)


class RustCoverage(CoverageTool):
    """Every run is instrumented, so that each compiles only what differs from the last."""

    suffixes = (".rs",)
    result = f"{OUTPUT}/rust"

    @staticmethod
    def started_with(test: str) -> str:
        return group_of(test)

    def files(self) -> dict[str, str]:
        return {f"{FOLDER}/{name}": script(name) for name in _SCRIPTS}

    def before(self, wanted: Wanted, *, stops_early: bool) -> str:
        profiles = f"{OUTPUT}/rust-others/%m.profraw" if wanted else "/dev/null"
        return (
            f"export RUSTC_WORKSPACE_WRAPPER={FOLDER}/rust_compile.sh; "
            f"export LLVM_PROFILE_FILE={profiles}; "
            "for host in X86_64 AARCH64; do name=CARGO_TARGET_${host}_UNKNOWN_LINUX_GNU_RUNNER; "
            f'old=$(printenv $name) && export $name="{FOLDER}/rust_run.sh $old"; done'
        )

    def after(self, wanted: Wanted) -> str:
        sources = shlex.join(f"{WORKSPACE}/{path}" for path in wanted)
        return f"{FOLDER}/rust_export.sh {sources} >{self.result}"

    def read(self, text: str, wanted: Wanted) -> Iterator[Hit]:
        _, *rest = _HEADING.split(text)
        for package, source, lcov in zip(rest[::3], rest[1::3], rest[2::3], strict=True):
            for scope in self._scopes(relative(package, WORKSPACE), source):
                yield from read_lcov(lcov, self.tree, scope=scope)

    def _scopes(self, package: str, source: str) -> list[str]:
        """`source` is the target's root file, from the root of the workspace above `package`."""
        pieces = package.split("/")
        for length in range(len(pieces) + 1) if source else ():
            path = join(*pieces[:length], source)
            if path.startswith(package) and self.tree.has(path):
                return [group_id(path), f"{FEATURES}::{group_id(path)}"]
        return [ANY_TEST]
