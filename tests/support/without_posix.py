"""Runs the CLI as far as Linux can imitate Windows: `python without_posix.py ARGUMENTS...`.

The product's modules see `sys.platform == "win32"`, and only the modules and names that typeshed
lists for Windows. Libraries still see Linux, since their Windows branches cannot run here.
"""

import ast
import builtins
import errno
import importlib.util
import os
import signal
import socket
import sys
import warnings
from pathlib import Path
from types import ModuleType, SimpleNamespace

PRODUCT = ("orchestrator", "sandbox_tools")
_ABSENT = {"fcntl", "grp", "posix", "pty", "pwd", "resource", "syslog", "termios", "tty", "xattr"}
_STUBS = Path(importlib.util.find_spec("mypy").origin).parent / "typeshed/stdlib"
_WINDOWS = SimpleNamespace(platform="win32", version_info=sys.version_info)
_REDUCED = {"os": "os/__init__.pyi", "select": "select.pyi", "signal": "signal.pyi"}
_real_import = builtins.__import__


def _declared(statements):
    """The names that a stub declares on Windows."""
    for node in statements:
        if isinstance(node, ast.If):
            holds = eval(ast.unparse(node.test), {"sys": _WINDOWS})
            yield from _declared(node.body if holds else node.orelse)
        elif isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.AnnAssign):
            yield node.target.id
        elif isinstance(node, ast.Assign):
            yield from (target.id for target in node.targets)
        elif isinstance(node, ast.ImportFrom):
            yield from (alias.asname or alias.name for alias in node.names)


class _View(ModuleType):
    """A module with some names replaced and, if `names` is given, with no others than those."""

    def __init__(self, module, names=None, **replaced):
        super().__init__(module.__name__)
        vars(self).update(replaced, _module=module, _names=names)

    def __getattr__(self, name):
        if self._names is not None and name not in self._names:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r} on Windows")
        return getattr(self._module, name)


def _unsupported(*_, **__):
    raise NotImplementedError("not on Windows")


def _select_sockets(readable, *rest):
    if not all(isinstance(each, socket.socket) for each in readable):
        raise OSError(errno.ENOTSOCK, "Windows can only select sockets")
    return _real_import("select").select(readable, *rest)


_REPLACED = {
    "sys": {"platform": "win32"},
    "os": {"name": "nt"},
    "select": {"select": _select_sockets},
    "signal": {"SIGBREAK": signal.SIGUSR1},
    "anyio": {"open_signal_receiver": _unsupported},
}
_NAMES = {
    name: set(_declared(ast.parse((_STUBS / stub).read_bytes()).body))
    for name, stub in _REDUCED.items()
}


def _import(name, globals=None, locals=None, fromlist=(), level=0):
    if not (globals or {}).get("__name__", "").startswith(PRODUCT):
        return _real_import(name, globals, locals, fromlist, level)
    if name in _ABSENT:
        raise ModuleNotFoundError(f"No module named {name!r} on Windows")
    module = _real_import(name, globals, locals, fromlist, level)
    if module.__name__ in _REPLACED:
        return _View(module, _NAMES.get(module.__name__), **_REPLACED[module.__name__])
    return module


def _keep_open_files(event, arguments):
    """Windows neither deletes nor replaces a file that is open."""
    if event not in ("os.remove", "os.rename"):
        return
    caller = sys._getframe(1)
    while caller.f_globals["__name__"].startswith("pathlib"):
        caller = caller.f_back
    if caller.f_globals["__name__"].startswith(PRODUCT):
        held = {os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()}
        for path in arguments[: 2 if event == "os.rename" else 1]:
            if os.path.realpath(path) in held:
                raise PermissionError(errno.EACCES, "The file is in use", path)


if __name__ == "__main__":
    builtins.__import__ = _import
    sys.addaudithook(_keep_open_files)
    # With -X warn_default_encoding. The default on Windows is not UTF-8.
    warnings.simplefilter("ignore", EncodingWarning)
    warnings.filterwarnings("error", category=EncodingWarning, module="|".join(PRODUCT))
    from orchestrator.cli.main import main

    main()
