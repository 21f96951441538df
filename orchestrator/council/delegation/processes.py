"""Giving an execution to a process of its own, which outlives the host."""

import json
import logging
import subprocess
import sys

from orchestrator.council.services import Services
from orchestrator.store.executions import Execution
from orchestrator.support.threads import off_loop

_log = logging.getLogger(__name__)


def own_command(*arguments: str) -> list[str]:
    """This installation's CLI. -P keeps a project in the working directory from shadowing it."""
    return [sys.executable, "-P", "-m", "orchestrator.cli", *arguments]


async def hand_over(council: Services, execution: Execution) -> bool:
    """False if no process could take it, so that the caller runs it after all."""
    configuration = council.configuration
    named = ["--config", str(configuration.files[0])] if len(configuration.files) == 1 else []

    def spawn() -> None:
        with (council.paths.execution(execution.id) / "owner.log").open("wb") as log:
            process = subprocess.Popen(
                own_command("own", execution.id, *named),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
            )
        assert process.stdin and process.stdout
        with process.stdin, process.stdout:
            # Flags may hold keys, so they stay off the command line.
            process.stdin.write(json.dumps(dict(configuration.flags)).encode())
            process.stdin.close()
            process.stdout.readline()

    try:
        await off_loop(spawn)
    except OSError as error:
        _log.warning("Could not detach %s: %s", execution.id, error)
    return not await off_loop(council.executions.claim, execution, council.owners.me)
