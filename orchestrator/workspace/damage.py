"""Finding the files of a private store that a crash or a bad disk has spoiled."""

import hashlib
import os
import zlib
from collections.abc import Iterator
from pathlib import Path

_BLOCK = 2**20
_CHECKSUM_BYTES = 20


def damaged_files(objects: Path, checked_ns: int) -> Iterator[Path]:
    """Empty files, and those changed since `checked_ns` that do not fit their checksum."""
    for folder in objects.iterdir():
        if folder.name != "pack" and len(folder.name) != 2:
            continue
        with os.scandir(folder) as entries:
            for entry in entries:
                is_packed = entry.name.endswith((".pack", ".idx"))
                if not is_packed and (folder.name == "pack" or len(entry.name) != 38):
                    continue
                status = entry.stat()
                if status.st_size and status.st_ctime_ns < checked_ns:
                    continue
                path = Path(entry.path)
                if not (_is_sound_pack(path) if is_packed else _is_sound_object(path)):
                    yield path


def _is_sound_object(path: Path) -> bool:
    try:
        content = zlib.decompress(path.read_bytes())
    except zlib.error:
        return False
    return hashlib.sha1(content, usedforsecurity=False).hexdigest() == path.parent.name + path.name


def _is_sound_pack(path: Path) -> bool:
    """A pack, and its index too, ends with the checksum of all before it."""
    digest = hashlib.sha1(usedforsecurity=False)
    left = path.stat().st_size - _CHECKSUM_BYTES
    with path.open("rb") as stream:
        while left > 0 and (block := stream.read(min(left, _BLOCK))):
            digest.update(block)
            left -= len(block)
        return stream.read() == digest.digest()
