"""Python: the interpreter's own tracing, test by test. It needs no package in the project."""

from collections.abc import Iterator

from orchestrator.domain.tools import WORKSPACE
from orchestrator.toolchains.coverage.tool import OUTPUT, CoverageTool, Hit, Wanted, script
from orchestrator.toolchains.reports import json_lines


class PythonCoverage(CoverageTool):
    """See scripts/council_tracer.py."""

    suffixes = (".py",)
    result = f"{OUTPUT}/python"

    def files(self) -> dict[str, str]:
        files = {
            "helpers/council_tracer.py": script("council_tracer.py"),
            "helpers/council_lines.py": script("council_lines.py"),
            # So that every Python process is traced, also one that a test starts.
            "site/council_tracer.pth": "import council_tracer\n",
        }
        return {f"{each}/{name}": text for each in self.scratches for name, text in files.items()}

    def before(self, wanted: Wanted, *, stops_early: bool) -> str:
        return 'export PYTEST_PLUGINS="${PYTEST_PLUGINS:+$PYTEST_PLUGINS,council_lines}"'

    def read(self, text: str, wanted: Wanted) -> Iterator[Hit]:
        events = list(json_lines(text.encode()))
        if events:
            yield from ((path, line, None) for path, lines in wanted.items() for line in lines)
        for event in events:
            if isinstance(line := event.get("line"), int):
                path = str(event.get("path")).removeprefix(f"{WORKSPACE}/")
                yield path, line, str(event.get("test"))
