"""`autoOpenWindow`: a terminal that follows one execution."""

import shlex
import subprocess

from orchestrator.council.delegation.processes import own_command
from orchestrator.council.services import Services
from orchestrator.store.executions import Execution
from orchestrator.store.streams import stream_path

_UNTIL_IT_ENDS_MS = 7 * 86_400_000


def open_window(council: Services, execution: Execution) -> list[str]:
    """Returns why no window opened, if one was asked for. No task text reaches the command."""
    settings, environ = council.settings.security.observability, council.configuration.environ
    if not settings.auto_open_window:
        return []
    if settings.expert_window != "interactive":
        return ["autoOpenWindow has nothing to show; set expertWindow to interactive."]
    arguments = [
        *("watch", "--exec", execution.id, "--dir", str(council.paths.streams)),
        *("--follow", "--hold", "--style", "panel", "--interval-ms", "200"),
        *("--timeout-ms", str(_UNTIL_IT_ENDS_MS)),
        *("--max-lines", str(settings.content_window_lines)),
        *("--max-chars", str(settings.content_window_chars)),
    ]
    program = environ.get("EXPERT_COUNCIL_CLI")
    watch = [program, *arguments] if program else own_command(*arguments)
    try:
        council.paths.streams.mkdir(parents=True, exist_ok=True, mode=0o700)
        stream_path(council.paths.streams, execution.id).touch()
        if terminal := environ.get("EXPERT_COUNCIL_TERMINAL"):
            command = [*shlex.split(terminal), *watch]
        elif environ.get("TMUX"):
            command = ["tmux", "split-window", "-d", "--", *watch]
        else:
            return ["No window was opened; run inside tmux, or set EXPERT_COUNCIL_TERMINAL."]
        quiet = subprocess.DEVNULL
        subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True)
    except (OSError, ValueError) as error:
        return [f"No window was opened ({error}); check EXPERT_COUNCIL_TERMINAL."]
    return []
