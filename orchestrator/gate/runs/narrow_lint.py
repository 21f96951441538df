"""Giving a slow linter only the changed files, where it judges each file by itself. Pure."""

import posixpath
import re
import shlex
from collections.abc import Sequence
from dataclasses import replace

from orchestrator.domain.trees import Change
from orchestrator.environments.plans.project_plan import Job
from orchestrator.gate.verdict.evidence import Lint

_SLOW_MS = 2_500
_MOST_FILES = 200


def narrowed(job: Job, on_base: Lint | None, changes: Sequence[Change]) -> Job:
    """Any file but a source or a document may be the linter's settings, and keeps it whole."""
    names = {posixpath.basename(change.path) for change in changes}
    sources = sorted(name for name in names if name.endswith(".py"))
    is_plain = all(re.fullmatch(r"[\w.-]+\.(py|md|rst)", name) for name in names)
    is_slow = on_base is not None and on_base.duration_ms >= _SLOW_MS
    if not (job.files_option and is_slow and is_plain and 0 < len(sources) <= _MOST_FILES):
        return job
    # Patterns and not paths, so that what the project excludes stays excluded.
    option = f"{job.files_option}={','.join(f'*{name}' for name in sources)}"
    return replace(
        job,
        command=f"{job.command} {shlex.quote(option)}",
        label=job.label or job.command,
        only_files=tuple(sources),
    )
