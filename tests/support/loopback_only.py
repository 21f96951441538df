"""Runs a command in a network namespace that holds nothing but some of our loopback ports.

    python loopback_only.py PORT[,PORT...] COMMAND...

The command takes this process's place. A child stays outside, and relays each connection.
"""

import ctypes
import fcntl
import os
import select
import socket
import struct
import sys
import threading
from contextlib import suppress
from pathlib import Path

_NEW_NETWORK, _NEW_USER = 0x40000000, 0x10000000
_SET_FLAGS, _UP = 0x8914, 0x1


def main(ports, command):
    ours, theirs = socket.socketpair()
    parent = os.pidfd_open(os.getpid())
    if os.fork() == 0:
        for stream in (0, 1, 2):  # or whoever reads the command's output would wait for us
            os.dup2(os.open(os.devnull, os.O_RDWR), stream)
        ours.close()
        for descriptor in socket.recv_fds(theirs, 1, len(ports))[1]:
            _in_background(_relay, socket.socket(fileno=descriptor))
        select.select([parent], [], [])
        os._exit(0)
    _leave_the_network()
    listeners = [socket.create_server(("127.0.0.1", port)) for port in ports]
    socket.send_fds(ours, [b"."], [listener.fileno() for listener in listeners])
    os.execvp(command[0], command)


def _leave_the_network():
    uid, gid = os.getuid(), os.getgid()
    if ctypes.CDLL(None, use_errno=True).unshare(_NEW_NETWORK | (_NEW_USER if uid else 0)):
        sys.exit(f"No network namespace can be made here: {os.strerror(ctypes.get_errno())}")
    if uid:
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{uid} {uid} 1")
        Path("/proc/self/gid_map").write_text(f"{gid} {gid} 1")
    with socket.socket() as control:
        fcntl.ioctl(control, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))


def _relay(listener):
    while True:
        inside = listener.accept()[0]
        outside = socket.create_connection(listener.getsockname())
        _in_background(_copy, inside, outside)
        _in_background(_copy, outside, inside)


def _copy(source, target):
    with suppress(OSError):
        while data := source.recv(65_536):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_WR)


def _in_background(function, *arguments):
    threading.Thread(target=function, args=arguments, daemon=True).start()


if __name__ == "__main__":
    main([int(port) for port in sys.argv[1].split(",")], sys.argv[2:])
