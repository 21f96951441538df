"""Noticing that a limit was reached. The kernel holds memory and processes; disk is watched."""

from __future__ import annotations

import os
import signal
import stat
import threading
import time
from contextlib import suppress

from sandbox_tools import processes

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

# For each limit: the counter's name, and its file under cgroup v2 and v1.
_COUNTERS = {
    "memory": (b"oom_kill", ("memory.events", "memory/memory.oom_control")),
    "processes": (b"max", ("pids.events", "pids/pids.events")),
}
_GLANCE_S = 0.1
_COUNT_EVERY_S = 0.25
_LONGEST_WITHOUT_MEASURING_S = 60
_LEAST_COST = 4096  # of an empty file too, since a disk also runs out of inodes
_LONGEST_FOLDER = 4096 - 257  # in a longer one, a file's path may be too long to look up


class KernelLimits:
    """Tells when the kernel has enforced the limit on memory or processes."""

    def __init__(self) -> None:
        self._seen = dict.fromkeys(_COUNTERS, 0)
        self._files = {
            limit: os.open(path, os.O_RDONLY)
            for limit, (_, names) in _COUNTERS.items()
            for path in (f"/sys/fs/cgroup/{name}" for name in names)
            if os.access(path, os.R_OK)
        }

    def newly_reached(self) -> list[str]:
        reached = []
        for limit, descriptor in self._files.items():
            words = os.pread(descriptor, 4096, 0).split()
            count = int(
                dict(zip(words[::2], words[1::2], strict=False)).get(_COUNTERS[limit][0], 0)
            )
            if count > self._seen[limit]:
                reached.append(limit)
            self._seen[limit] = count
        return reached


class ProcessLimit:
    """Counts processes and threads where the engine cannot. Passing it kills every command."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._reached = False

    def watch(self) -> None:
        killed: set[int] = set()  # they take a while to go, and must not cost the next command
        while True:
            time.sleep(_COUNT_EVERY_S)
            living = processes.living()
            killed &= living
            if sum(map(_threads_of, living - killed)) > self._most:
                self._reached = True
                processes.signal_all(signal.SIGSTOP)
                killed = processes.living()
                processes.signal_all(signal.SIGKILL)

    def newly_reached(self) -> list[str]:
        if not self._reached:
            return []
        self._reached = False
        return ["processes"]


def _threads_of(pid: int) -> int:
    try:
        return len(os.listdir(f"/proc/{pid}/task"))
    except OSError:
        return 0


class DiskLimit:
    """Counts the files written since the start, but only once free space has changed enough.

    Passing the limit kills every command, which leaves the chance to delete something. Writing
    as much again ends the container.
    """

    def __init__(self, folders: list[str], limit: int, give_up: Callable[[], None]) -> None:
        self._folders = folders
        self._limit = limit
        self._give_up = give_up
        self._since: int | None = None
        self._lock = threading.Lock()
        self._free = self._free_space()
        self._measured_at = time.monotonic()
        self._used = 0
        self._fallen = 0
        self._risen = 0
        self._ceiling: int | None = None
        self._reached = False

    def count_from_now(self) -> None:
        with self._lock:
            self._since, self._free = time.time_ns(), self._free_space()

    def watch(self) -> None:
        while True:
            time.sleep(_GLANCE_S)
            self._glance()

    def newly_reached(self) -> list[str]:
        self._glance()
        with self._lock:
            reached, self._reached = self._reached, False
        return ["disk"] if reached else []

    def _glance(self) -> None:
        with self._lock:
            if self._since is None:
                return
            free = self._free_space()
            for was, now in zip(self._free, free, strict=True):
                self._fallen += max(was - now, 0)
                self._risen += max(now - was, 0)
            self._free = free
            overdue = time.monotonic() - self._measured_at > _LONGEST_WITHOUT_MEASURING_S
            # What anyone deletes on that disk may hide what is written at the same time.
            if self._used + self._fallen + self._risen > self._limit or overdue:
                self._measure(self._since)

    def _measure(self, since: int) -> None:
        sizes, out_of_sight = {}, False
        for path, status in self._files():
            if status.st_ctime_ns >= since or not status.st_nlink:
                sizes[status.st_dev, status.st_ino] = max(512 * status.st_blocks, _LEAST_COST)
            if stat.S_ISDIR(status.st_mode) and len(os.fsencode(path)) > _LONGEST_FOLDER:
                out_of_sight = True
        before, self._used = self._used, sum(sizes.values())
        if out_of_sight:  # then all that the disk has lost is taken to be there
            self._used = max(self._used, before + self._fallen)
        self._fallen, self._risen, self._measured_at = 0, 0, time.monotonic()
        if self._used <= self._limit:
            self._ceiling = None
        elif self._used > before:
            processes.signal_all(signal.SIGKILL)
            # Until the last kill is reported, what the disk loses may be others' doing.
            was_reported, self._reached = not self._reached, True
            self._ceiling = self._ceiling or 2 * self._used
            if self._used > self._ceiling and was_reported:
                self._give_up()

    def _free_space(self) -> list[int]:
        disks = map(os.statvfs, self._folders)
        return [disk.f_bfree * disk.f_frsize + disk.f_ffree * _LEAST_COST for disk in disks]

    def _files(self) -> Iterator[tuple[str, os.stat_result]]:
        for folder in self._folders:
            yield from walk(folder)
        devices = {os.stat(folder).st_dev for folder in self._folders}
        for pid in processes.living():  # a deleted file keeps its space while it is open
            with suppress(OSError):
                for name in os.listdir(f"/proc/{pid}/fd"):
                    status = os.stat(f"/proc/{pid}/fd/{name}")
                    if status.st_nlink == 0 and status.st_dev in devices:
                        yield name, status


def walk(top: str) -> Iterator[tuple[str, os.stat_result]]:
    """All below `top` but what is mounted, a folder before its content. Opens locked folders."""
    pending, mounts = [top], _mount_points()
    while pending:
        folder = pending.pop()
        with suppress(OSError):
            if not os.access(folder, os.R_OK | os.X_OK):
                os.chmod(folder, 0o755)
            for name in os.listdir(folder):
                path = f"{folder}/{name}"
                try:
                    status = os.lstat(path)
                except OSError:
                    continue
                yield path, status
                if stat.S_ISDIR(status.st_mode) and path not in mounts:
                    pending.append(path)


def _mount_points() -> set[str]:
    """An install that is mounted in the tree, as node_modules is, is no part of it."""
    try:
        with open("/proc/self/mounts", "rb") as table:
            places = [line.split()[1] for line in table]
    except OSError:
        return set()
    return {os.fsdecode(place.decode("unicode_escape").encode("latin-1")) for place in places}
