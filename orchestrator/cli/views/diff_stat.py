"""The size of a patch, for a person."""

from collections.abc import Sequence

from rich.console import Group, RenderableType

from orchestrator.cli.views.change import size
from orchestrator.cli.views.terminal import line, table
from orchestrator.domain.results import DiffStat
from orchestrator.domain.trees import Change


def diff_stat_view(changes: Sequence[Change]) -> RenderableType:
    rows = [
        (line(f"+{c.added_lines}", "green"), line(f"-{c.removed_lines}", "red"), c.path)
        for c in changes
    ]
    total = line(size(DiffStat.of(changes)))
    return Group(table(("ADDED", "REMOVED", "FILE"), rows, wrap="FILE"), total)
