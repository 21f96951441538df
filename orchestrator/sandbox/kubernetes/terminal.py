"""An interactive shell in a running pod, on this process's terminal. Blocks."""

import json
import os
import select
import shutil
from contextlib import suppress

from orchestrator.domain.errors import SandboxError
from orchestrator.domain.wire import Json
from orchestrator.sandbox.kubernetes.client import Cluster
from orchestrator.sandbox.kubernetes.pod_config import CONTAINER
from orchestrator.sandbox.kubernetes.stdio import IN, OUT, RESIZE, STATUS, receive, send
from orchestrator.sandbox.raw_terminal import STDIN, STDOUT, raw_terminal

_VARIABLES = "/tmp/.expert-council-shell"
SAVE_VARIABLES = f"export -p >{_VARIABLES}"
"""To run first. In the request itself, their values would reach the cluster's audit log."""

_SHELL = f"""shell=/bin/bash; [ -x $shell ] || shell=/bin/sh
exec $shell -c '. {_VARIABLES}; TERM=$1 exec $0 -i' $shell "$0" """
_TIMEOUT_S = 30


def interact(cluster: Cluster, pod_name: str) -> int:
    """Gives the shell's exit code."""
    command = ("/bin/sh", "-c", _SHELL, os.environ.get("TERM", "xterm"))
    query = [("container", CONTAINER), *((name, "true") for name in ("stdin", "stdout", "tty"))]
    link = cluster.connect(f"pods/{pod_name}/exec", query + [("command", c) for c in command])
    size, typing, status = None, True, b""
    with raw_terminal(), suppress(OSError):
        while True:
            stream, data = receive(link, 0.02)
            if stream == OUT:
                os.write(STDOUT, data)
            elif stream == STATUS:
                status += data
            if (now := shutil.get_terminal_size()) != size:
                size = now
                shape = json.dumps({"Width": size.columns, "Height": size.lines})
                send(link, RESIZE, shape.encode(), _TIMEOUT_S)
            if typing and select.select([STDIN], [], [], 0)[0]:
                keys = os.read(STDIN, 4096)
                typing = bool(keys)
                send(link, IN, keys or b"\nexit\n", _TIMEOUT_S)
    link.shutdown()  # type: ignore[no-untyped-call]
    return _exit_code(json.loads(status or "{}"))


def _exit_code(status: Json) -> int:
    if status.get("status") == "Success":
        return 0
    for cause in status.get("details", {}).get("causes", ()):
        if cause.get("reason") == "ExitCode":
            return int(cause["message"])
    raise SandboxError("The connection to the shell's pod broke; open another shell.")
