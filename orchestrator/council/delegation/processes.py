"""Starting this program again: as the owner of a detached delegation, or as a window on one."""

import json
import logging
import shlex
import subprocess
import sys

from orchestrator.config.loading import Configuration
from orchestrator.store.streams import stream_path

_log = logging.getLogger(__name__)
_UNTIL_IT_ENDS_MS = 7 * 86_400_000


def own_command(*arguments: str) -> list[str]:
    """This installation's CLI. -P keeps a project in the working directory from shadowing it."""
    return [sys.executable, "-P", "-m", "orchestrator.cli", *arguments]


def spawn_owner(configuration: Configuration, execution_id: str) -> None:
    """Returns once the new process has claimed the execution, or has failed to."""
    named = ["--config", str(configuration.files[0])] if len(configuration.files) == 1 else []
    try:
        with (configuration.paths.execution(execution_id) / "owner.log").open("wb") as log:
            process = subprocess.Popen(
                own_command("own", execution_id, *named),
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
    except OSError as error:
        _log.warning("Could not detach %s: %s", execution_id, error)


def open_window(configuration: Configuration, execution_id: str) -> list[str]:
    """Returns why no window opened, if one was asked for. No task text reaches the command."""
    settings, environ = configuration.settings.security.observability, configuration.environ
    streams = configuration.paths.streams
    if not settings.auto_open_window:
        return []
    if settings.expert_window != "interactive":
        return ["autoOpenWindow has nothing to show; set expertWindow to interactive."]
    arguments = [
        *("watch", "--exec", execution_id, "--dir", str(streams)),
        *("--follow", "--hold", "--style", "panel", "--interval-ms", "200"),
        *("--timeout-ms", str(_UNTIL_IT_ENDS_MS)),
        *("--max-lines", str(settings.content_window_lines)),
        *("--max-chars", str(settings.content_window_chars)),
    ]
    program = environ.get("EXPERT_COUNCIL_CLI")
    watch = [program, *arguments] if program else own_command(*arguments)
    try:
        streams.mkdir(parents=True, exist_ok=True, mode=0o700)
        stream_path(streams, execution_id).touch()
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
