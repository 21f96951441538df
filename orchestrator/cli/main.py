"""The two commands. Each subcommand's module is imported only when it is needed."""

import os
import sys
from importlib import import_module
from typing import NoReturn

from cyclopts import App, CycloptsError, Group, Parameter, UnknownCommandError, UnusedCliTokensError

from orchestrator import __version__
from orchestrator.cli.encoding import accept_any_text
from orchestrator.domain.errors import CouncilError, UsageError

_COMMANDS: dict[str, dict[str, tuple[str, ...]]] = {
    "Work": {
        "commands.run": ("run", "delegate", "demo"),
        "commands.consult": ("consult",),
    },
    "Patches": {
        "commands.patches": ("result", "diff", "apply", "verify", "shell", "cleanup"),
    },
    "Running experts": {
        "commands.executions": ("status", "respond", "abort", "feedback"),
        "commands.watch": ("watch",),
    },
    "Routing": {
        "commands.models": ("models", "inspect", "compositions", "build", "reset", "report"),
    },
    "Set-up": {
        "commands.setup": ("init", "doctor", "install"),
        "commands.serve": ("serve",),
        "commands.check": ("check", "images"),
    },
}


def main() -> NoReturn:
    accept_any_text()
    if sys.argv[1:2] == ["help"]:
        sys.argv[1:] = [*sys.argv[2:], "--help"]
    _run(build_app(sys.argv[1] if len(sys.argv) > 1 else None))


def build_app(asked: str | None) -> App:
    """With just the command that is asked for, if there is one of that name."""
    app = _app("expert-council", "Hand a coding task to other models; get back a tested patch.")
    groups = {title: Group(title, sort_key=order) for order, title in enumerate(_COMMANDS)}
    every = [
        (groups[title], module, name)
        for title, modules in _COMMANDS.items()
        for module, names in modules.items()
        for name in names
    ]
    for group, module, name in [each for each in every if each[2] == asked] or every:
        app.command(getattr(import_module(f"orchestrator.cli.{module}"), name))
        app[name].group = group
    if asked == "own":
        app.command(import_module("orchestrator.cli.commands.serve").own)
    return app


def ai_council() -> NoReturn:
    accept_any_text()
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
    sys.exit(code)


def _hint(error: CycloptsError) -> str:
    if isinstance(error, UnusedCliTokensError):
        return " Put quotes around text that has spaces."
    is_early = isinstance(error, UnknownCommandError) and sys.argv[1].startswith("-")
    return " Flags go after the command." if is_early else ""


def _fail(message: str, code: int) -> int:
    from orchestrator.cli.views.terminal import complain, print_json

    complain(message)
    if "--json" in sys.argv:
        print_json({"status": "error", "message": message})
    return code
