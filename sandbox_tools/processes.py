"""Running shell commands in a container, and ending the processes that they leave."""

from __future__ import annotations

import os
import select
import signal
import time
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping

_LONGEST_ARGUMENT = 100_000
_PIPE_CAPACITY = 1 << 20
_SCRIPT = "/tmp/.expert-council-command"
_PATIENCE_S = 5
_REPORT_EVERY_S = 5


class BoundedOutput:
    """The first quarter and the last three quarters of `limit` bytes."""

    def __init__(self, limit: int) -> None:
        self._head_size = limit // 4
        self._tail_size = limit - self._head_size
        self._head = bytearray()
        self._tail = bytearray()
        self._total = 0

    def add(self, chunk: bytes) -> None:
        self._total += len(chunk)
        room = self._head_size - len(self._head)
        self._head += chunk[:room]
        self._tail += chunk[room:]
        del self._tail[: -self._tail_size]

    def kept(self) -> bytes:
        if self._total == len(self._head) + len(self._tail):
            return bytes(self._head + self._tail)
        from sandbox_tools.read_tools import whole_words  # only now, for a fast start

        head = whole_words(self._head.decode("latin-1"))
        tail = whole_words(self._tail.decode("latin-1")[::-1])[::-1]
        dropped = self._total - len(head) - len(tail)
        return f"{head}\n[{dropped:,} of {self._total:,} bytes left out]\n{tail}".encode("latin-1")


class Runner:
    """What a command leaves in the background lives on, unless the command itself is stopped."""

    def __init__(self) -> None:
        self._shell = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
        self._woken, self._waker = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._background: list[int] = []
        self._oom_score: int | None = None
        with suppress(OSError):
            self._oom_score = os.open("/proc/self/oom_score_adj", os.O_RDWR)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.set_wakeup_fd(self._waker, warn_on_full_buffer=False)

    def wake(self) -> None:
        with suppress(BlockingIOError):
            os.write(self._waker, b"\0")

    def run(
        self,
        command: str,
        env: Mapping[str, str],
        timeout: float,
        output: BoundedOutput,
        cancelled: Callable[[], bool],
        report: Callable[[], None] | None = None,
    ) -> int | None:
        """The exit code, or None if it had to be stopped. `report` is called every few seconds."""
        reap()
        earlier = living()
        pipe, writer = os.pipe()
        self._background.append(pipe)
        try:
            pid = self._spawn(command, env, writer)
        except (OSError, ValueError) as error:
            output.add(f"The command could not be started: {error}\n".encode(errors="replace"))
            if isinstance(error, BlockingIOError):  # no room for a process, not even for `kill`
                kill_all_but(set())
            return 126
        finally:
            os.close(writer)

        deadline = time.monotonic() + timeout
        due = time.monotonic() + _REPORT_EVERY_S if report else deadline
        while (code := reap().get(pid)) is None:
            if cancelled() or time.monotonic() >= deadline:
                kill_all_but(earlier & living())
                break
            if report and time.monotonic() >= due:
                report()
                due = time.monotonic() + _REPORT_EVERY_S
            output.add(self._wait(pipe, min(deadline, due) - time.monotonic()))
        output.add(self._wait(pipe, 0))
        return code

    def _wait(self, pipe: int, seconds: float) -> bytes:
        """What `pipe` holds. Earlier commands' pipes are emptied too, so their writers go on."""
        poll = select.poll()
        for descriptor in (self._woken, *self._background):
            poll.register(descriptor, select.POLLIN)
        wanted = b""
        for descriptor, _ in poll.poll(min(max(seconds, 0), 60) * 1000):
            chunk = os.read(descriptor, _PIPE_CAPACITY)
            if descriptor == pipe:
                wanted = chunk
            if not chunk:
                self._background.remove(descriptor)
                os.close(descriptor)
        return wanted

    def _spawn(self, command: str, env: Mapping[str, str], writer: int) -> int:
        script = command.encode()
        if len(script) > _LONGEST_ARGUMENT:
            with suppress(FileNotFoundError):
                os.unlink(_SCRIPT)
            with open(_SCRIPT, "xb") as file:
                file.write(script)
            script = f". {_SCRIPT}".encode()
        # The command inherits this score, so that it is what the kernel kills for memory.
        own_score = self._swap_oom_score(b"1000")
        try:
            return os.posix_spawn(
                self._shell,
                (self._shell, "-c", "--", script),
                {"SHELL": self._shell, **env},  # or bash spends time looking the user up
                file_actions=[
                    (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                    (os.POSIX_SPAWN_DUP2, writer, 1),
                    (os.POSIX_SPAWN_DUP2, writer, 2),
                ],
                setsid=True,
                setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
            )
        finally:
            self._swap_oom_score(own_score)

    def _swap_oom_score(self, score: bytes) -> bytes:
        previous = b"0"
        if self._oom_score is not None:
            with suppress(OSError):
                previous = os.pread(self._oom_score, 16, 0)
                os.write(self._oom_score, score)
        return previous


def living() -> set[int]:
    """Every process but this one."""
    return {int(name) for name in os.listdir("/proc") if name.isdigit()} - {os.getpid()}


def signal_all(number: int) -> None:
    """One step in the kernel, which no fork can outrun."""
    if os.getpid() != 1:
        raise RuntimeError("not the first process of a container")
    with suppress(ProcessLookupError):
        os.kill(-1, number)


def reap() -> dict[int, int]:
    """The exit codes, as a shell gives them, of the children and orphans that have ended."""
    ended = {}
    with suppress(ChildProcessError):
        while (child := os.waitpid(-1, os.WNOHANG))[0]:
            code = os.waitstatus_to_exitcode(child[1])
            ended[child[0]] = code if code >= 0 else 128 - code
    return ended


def kill_all_but(spared: set[int]) -> bool:
    """Spares those and their descendants. Whether the rest are known to have gone."""
    if spared:
        signal_all(signal.SIGSTOP)
        doomed = _outside(spared)
        for pid in doomed:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        signal_all(signal.SIGCONT)
    else:
        signal_all(signal.SIGKILL)
        doomed = living()
    deadline = time.monotonic() + _PATIENCE_S
    while doomed and time.monotonic() < deadline:
        time.sleep(0.001)
        reap()
        doomed &= living()
    return not doomed


def _outside(families: set[int]) -> set[int]:
    parents = {}
    for pid in living():
        with suppress(OSError), open(f"/proc/{pid}/stat", "rb") as status:
            parents[pid] = int(status.read().rpartition(b")")[2].split()[1])
    members = set(families)
    while joined := {pid for pid, parent in parents.items() if parent in members} - members:
        members |= joined
    return parents.keys() - members
