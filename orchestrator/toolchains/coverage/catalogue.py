"""The coverage tool of each toolchain that has one."""

from orchestrator.toolchains.coverage.go import GoCoverage
from orchestrator.toolchains.coverage.node import NodeCoverage
from orchestrator.toolchains.coverage.python import PythonCoverage
from orchestrator.toolchains.coverage.rust import RustCoverage
from orchestrator.toolchains.coverage.tool import CoverageTool

TOOLS: dict[str, type[CoverageTool]] = {
    "python": PythonCoverage,
    "node": NodeCoverage,
    "go": GoCoverage,
    "rust": RustCoverage,
}


def tool_for(path: str) -> type[CoverageTool] | None:
    return next((tool for tool in TOOLS.values() if path.endswith(tool.suffixes)), None)
