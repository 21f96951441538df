"""Keeping the resident's replies out of a cluster's logs, which copy all that a pod prints."""

from __future__ import annotations

import hashlib

_BLOCK = 16 << 10


class Scrambler:
    """XORs a stream with SHAKE-256 of a key and a counter. A second one with that key undoes it.

    A key serves one stream. It reaches the resident on stdin, which is not logged.
    """

    def __init__(self, key: str) -> None:
        self._key = bytes.fromhex(key)
        self._blocks = 0
        self._unused = bytearray()

    def apply(self, data: bytes) -> bytes:
        size = len(data)
        while len(self._unused) < size:
            seed = self._key + self._blocks.to_bytes(8, "big")
            self._unused += hashlib.shake_256(seed).digest(_BLOCK)
            self._blocks += 1
        mixed = int.from_bytes(data, "little") ^ int.from_bytes(self._unused[:size], "little")
        del self._unused[:size]
        return mixed.to_bytes(size, "little")
