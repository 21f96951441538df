"""Changes a module of another package once it has been imported, and costs nothing until then."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any


class _Finder:
    def __init__(self, name: str, change: Callable[[Any], None]) -> None:
        self.name, self.change = name, change

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != self.name:
            return None
        import importlib.util

        sys.meta_path.remove(self)
        spec: Any = importlib.util.find_spec(name)
        if spec:
            execute = spec.loader.exec_module

            def execute_and_change(module: Any) -> None:
                execute(module)
                if module.__name__ == name:  # pytest has one loader for all modules
                    self.change(module)

            spec.loader.exec_module = execute_and_change
        return spec


def after_import(name: str, change: Callable[[Any], None]) -> None:
    sys.meta_path.insert(0, _Finder(name, change))


def stay_ahead_of_pytest(assertion: Any) -> None:
    """Its own finder takes every module that `python_files` matches, also an installed one."""
    install = assertion.install_importhook

    def install_behind_ours(config: Any) -> Any:
        hook = install(config)
        sys.meta_path.sort(key=lambda finder: not isinstance(finder, _Finder))
        return hook

    assertion.install_importhook = install_behind_ours
