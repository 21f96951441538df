"""Node: V8's own coverage, for each test file. Under Jest, Jest's own."""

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
from orchestrator.toolchains.folders import relative
from orchestrator.toolchains.manifests import items, strings, table
from orchestrator.toolchains.reports import json_lines


class NodeCoverage(CoverageTool):
    """A file that a runner compiles before V8 sees it, as Vitest does, is not measured."""

    suffixes = (".js", ".cjs", ".mjs", ".jsx", ".ts", ".cts", ".mts", ".tsx")
    result = f"{OUTPUT}/node"
    runs_whole_files = True

    @staticmethod
    def started_with(test: str) -> str:
        return test.partition("::")[0]

    def files(self) -> dict[str, str]:
        return {f"{FOLDER}/{name}": script(name) for name in ("node_start.cjs", "node_export.cjs")}

    def before(self, wanted: Wanted, *, stops_early: bool) -> str:
        measuring = f" NODE_V8_COVERAGE={OUTPUT}/v8" if wanted else ""
        return f'export NODE_OPTIONS="--require={FOLDER}/node_start.cjs $NODE_OPTIONS"{measuring}'

    def after(self, wanted: Wanted) -> str:
        return f"node {FOLDER}/node_export.cjs >{self.result}"

    def read(self, text: str, wanted: Wanted) -> Iterator[Hit]:
        processes = list(json_lines(text.encode()))
        unloaded = set(wanted)
        for process in processes:
            yield from read_lcov(str(process.get("lcov", "")), self.tree)
            loaded = {relative(file, WORKSPACE) for file in strings(process, "loaded")}
            unloaded -= loaded
            scopes = list(filter(self.is_test, loaded)) or [ANY_TEST]
            for file in table(process, "ran"):
                path = relative(file, WORKSPACE)
                yield from ((path, line, None) for line in wanted.get(path, ()))
                for line in items(process, "ran", file):
                    yield from ((path, line, scope) for scope in scopes if isinstance(line, int))
        if processes and not self.is_built and not any(p.get("compiles") for p in processes):
            yield from ((path, line, None) for path in unloaded for line in wanted[path])
