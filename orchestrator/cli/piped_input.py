"""Reading what another program pipes into a command."""

import codecs
import os
import queue
import stat
import sys
import threading
from contextlib import suppress

from orchestrator.cli.views.terminal import warn
from orchestrator.domain.errors import UsageError

_PATIENCE_SECONDS = 3
_CHUNK = 65_536


def read_piped_input(most_characters: int) -> str:
    """Empty if nothing is piped. An agent's shell may leave a pipe open and never write to it."""
    try:
        descriptor = sys.stdin.fileno()
        is_device = stat.S_ISCHR(os.fstat(descriptor).st_mode)
    except (AttributeError, OSError, ValueError):  # it is closed
        return ""
    if is_device:  # a terminal, or /dev/null
        return ""
    data = _first_chunk(descriptor)
    if data is None:
        warn(f"No piped input came within {_PATIENCE_SECONDS} s; going on without it.")
        return ""
    if not data:
        warn("The piped input is empty.")
    most_bytes = 4 * most_characters + len(codecs.BOM_UTF8)
    while data and len(data) <= most_bytes and (chunk := os.read(descriptor, _CHUNK)):
        data += chunk
    is_utf_16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # A diff holds each file's own bytes, so a few that are not UTF-8 are no reason to refuse it.
    text = data.decode("utf-16" if is_utf_16 else "utf-8-sig", errors="replace")
    if "\0" in text:
        raise UsageError("The piped input is binary; pipe text.")
    text = text.replace("\r\n", "\n")
    if len(data) > most_bytes or len(text) > most_characters:
        raise UsageError(
            f"The piped input is over {most_characters:,} characters; pipe less, "
            "or let the models read the files with --mode scholar."
        )
    return text


def _first_chunk(descriptor: int) -> bytes | None:
    """None if it takes too long. In a thread, since Windows cannot wait on a pipe otherwise."""
    arrived = queue.SimpleQueue[bytes]()

    def read() -> None:
        chunk = b""
        with suppress(OSError):  # nohup leaves an input that cannot be read
            chunk = os.read(descriptor, _CHUNK)
        arrived.put(chunk)

    threading.Thread(target=read, daemon=True).start()
    try:
        return arrived.get(timeout=_PATIENCE_SECONDS)
    except queue.Empty:
        return None
