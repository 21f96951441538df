"""The two commands. Each subcommand's module is imported only when it is needed."""

import gc
import io
import os
import sys
from typing import NoReturn

from cyclopts import App, CycloptsError, Group, Parameter, UnknownCommandError, UnusedCliTokensError

from orchestrator import __version__
from orchestrator.domain.errors import CouncilError, UsageError
from orchestrator.domain.platforms import is_windows

_OBJECTS_PER_COLLECTION = 20_000
"""Imports and test reports make many objects that live on, and Python would walk them every 700."""

# By heading in the help, then by module: the commands.
_COMMANDS = {
    "Every day": {
        "gate": "gate",
        "review": "review",
        "run": "run",
        "patches": "diff apply",
        "consult": "consult",
        "executions": "status",
        "ui": "ui",
    },
    "Set-up": {
        "setup": "init doctor install uninstall",
        "hook": "hook",
        "check": "check images",
        "run": "demo",
        "serve": "serve",
        "completion": "completion",
    },
    "Patches": {"patches": "result verify shell cleanup", "run": "rebase"},
    "Experts": {"run": "delegate", "watch": "watch", "executions": "respond abort feedback"},
    "Routing": {"models": "models inspect compositions build reset report"},
}


def main() -> NoReturn:
    _accept_any_text()
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    if sys.argv[1:2] == ["help"]:
        sys.argv[1:] = [*sys.argv[2:], "--help"]
    app = build_app()
    if not set(sys.argv[1:2]) & (set(app) - set(app.help_flags)):
        app.resolved_commands()  # the list of commands shows the first line of each one's help
    _run(app)


def build_app() -> App:
    app = _app("expert-council", "Get a verdict on a change, or have other models make one.")
    for order, (title, modules) in enumerate(_COMMANDS.items()):
        group = Group(title, sort_key=order)
        for module, names in modules.items():
            for name in names.split():
                app.command(f"orchestrator.cli.commands.{module}:{name}", name=name, group=group)
    app["--help"].group = app["--version"].group = Group("Other", sort_key=len(_COMMANDS))
    app.command("orchestrator.cli.commands.serve:own", name="own", show=False)
    return app


def ai_council() -> NoReturn:
    _accept_any_text()
    from orchestrator.cli.commands import serve

    app = _app("ai-council", serve.ai_council.__doc__ or "")
    app.default(serve.ai_council)
    _run(app)


def _app(name: str, summary: str) -> App:
    return App(
        name=name,
        help=summary,
        version=__version__,
        help_format="markdown",
        default_parameter=Parameter(negative=()),
        result_action="return_value",
    )


def _run(app: App) -> NoReturn:
    if is_windows():  # or a `git.exe` in the user's repository would be run in place of git
        os.environ["NoDefaultCurrentDirectoryInExePath"] = "1"  # noqa: SIM112
    try:
        code = app(sys.argv[1:], exit_on_error=False, print_error=False) or 0
        sys.stdout.flush()
    except CycloptsError as error:
        command = " ".join([app.name[0], *(error.command_chain or ()), "--help"])
        code = _fail(f"{error}{_hint(error)} See `{command}`.", 2)
    except CouncilError as error:
        code = _fail(str(error), 2 if isinstance(error, UsageError) else 1)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 0
    except OSError as error:
        code = _fail(f"{error}; check the path, its permissions and the disk's space.", 1)
    except KeyboardInterrupt:
        code = 1
    gc.freeze()  # or Python walks every object once more as it ends
    sys.exit(code)


def _hint(error: CycloptsError) -> str:
    if isinstance(error, UnusedCliTokensError):
        return " Put quotes around text that has spaces."
    is_early = isinstance(error, UnknownCommandError) and sys.argv[1].startswith("-")
    return " Flags go after the command." if is_early else ""


def _fail(message: str, code: int) -> int:
    from orchestrator.cli.views.flag_names import with_flag_names
    from orchestrator.cli.views.terminal import complain, print_json

    if sys.argv[1:2] != ["serve"]:
        message = with_flag_names(message)
    complain(message)
    if "--json" in sys.argv:
        print_json({"status": "error", "message": message})
    # A host takes 2 for "send the agent back", and would do so for ever.
    return 1 if sys.argv[1:2] == ["hook"] and sys.argv[2:3] != ["git"] else code


def _accept_any_text() -> None:
    """Makes any text printable. It may start this program again, so call it first."""
    # Under an ASCII locale Python cannot name a file or read an argument with other letters
    # either, and only a new interpreter can be told otherwise.
    if sys.getfilesystemencoding() == "ascii" and "utf8" not in sys._xoptions:
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding.lower() != "utf-8":
        sys.stdout.reconfigure(errors="backslashreplace")
