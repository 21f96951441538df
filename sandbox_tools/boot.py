"""Passed to `python3 -c`. Reads the rest of this package from stdin, so that no image holds it."""

import importlib
import importlib.machinery
import json
import select
import sys
from types import ModuleType

_NEEDED_SOON = ("subprocess", "ctypes", "hashlib", "queue", "struct", "typing", "pathlib", "shutil")


class SourceImporter:
    """Imports modules from source that is held in memory."""

    def __init__(self, sources: dict[str, str]) -> None:
        self._sources = sources

    def find_spec(self, name: str, *_: object) -> importlib.machinery.ModuleSpec | None:
        if name not in self._sources:
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package="." not in name)  # type: ignore[arg-type]

    def create_module(self, _: object) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(compile(self._sources[module.__name__], module.__name__, "exec"), vars(module))


def use_the_wait() -> None:
    """A pod runs for a while before the cluster says so, and only then is it sent anything."""
    for name in _NEEDED_SOON:
        if not select.select([sys.stdin], [], [], 0)[0]:
            importlib.import_module(name)


if __name__ == "__main__":
    use_the_wait()
    sys.meta_path.insert(0, SourceImporter(json.loads(sys.stdin.buffer.readline())))
    importlib.import_module("sandbox_tools.resident").main()
