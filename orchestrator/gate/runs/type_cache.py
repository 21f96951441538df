"""What mypy learnt on the base. A patch's container gets a copy, and nothing comes back from it."""

import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from orchestrator.domain.tools import Sandbox
from orchestrator.environments.plans.project_plan import SCRATCH, Job
from orchestrator.gate.verdict.evidence import Lint
from orchestrator.support.files import digest, write_whole
from orchestrator.support.threads import off_loop

_FOLDER = f"{SCRATCH}/type-cache"
_IN_TREE = ".git/type-cache"
_LIMIT = 48 * 2**20
_TIMEOUT_S = 120
# mypy trusts a file of the same size and second, and compares the content of any other.
_RESTORE = (
    f"PATH=/usr/bin:/bin; mkdir -p {_FOLDER} && tar -xzf {_IN_TREE} -C {_FOLDER}"
    r" && find . \( -name '*.py' -o -name '*.pyi' \) -exec touch -c {} +"
    f" || rm -rf {_FOLDER}; rm -f {_IN_TREE}"
)
_PACK = (
    f"PATH=/usr/bin:/bin; tar -C {_FOLDER} -I 'gzip -1' -cf {_FOLDER}.part ."
    f" && mv {_FOLDER}.part {_FOLDER}.tgz"
)


@dataclass(frozen=True, slots=True)
class TypeCache:
    """An archive that a run on the base left, and what its linters found."""

    file: Path
    lints: Mapping[str, Lint]

    def bring(self, worktree: Path) -> None:
        """Before a container has the worktree. Blocks."""
        with suppress(OSError):  # without it, mypy only takes longer
            shutil.copyfile(self.file, worktree / _IN_TREE)

    async def restore(self, sandbox: Sandbox) -> None:
        await sandbox.run(_RESTORE, _TIMEOUT_S)


def has_cache(linters: Sequence[Job]) -> bool:
    return any("mypy" in job.command for job in linters)


def cache_env(job: Job) -> dict[str, str]:
    return {"MYPY_CACHE_DIR": f"{_FOLDER}/{digest(job.name)}"} if has_cache([job]) else {}


async def keep_cache(sandbox: Sandbox, file: Path) -> None:
    await sandbox.run(_PACK, _TIMEOUT_S)
    if archive := await sandbox.read(f"{_FOLDER}.tgz", _LIMIT):
        with suppress(OSError):
            await off_loop(write_whole, file, archive)


async def drop_cache(sandbox: Sandbox, job: Job) -> None:
    await sandbox.run(f"rm -rf {_FOLDER}/{digest(job.name)}", _TIMEOUT_S)
