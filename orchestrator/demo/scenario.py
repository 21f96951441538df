"""The demo: a sample project with a bug, and the scripted replies that fix it."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from orchestrator.config.loading import Configuration, load_configuration
from orchestrator.config.paths import Paths
from orchestrator.config.settings import Settings
from orchestrator.demo.model_server import HttpRequest, ScriptedModel, Turn, call, calls

TASK = "Fix split: it loses cents when a bill does not divide evenly."
SAMPLE = Path(__file__).with_name("sample")

WORKER_TURNS = (
    calls(call("read_file", path="bills.py")),
    calls(
        call(
            "edit_file",
            path="bills.py",
            old="    share = cents // people\n    return [share] * people\n",
            new="    share, left = divmod(cents, people)\n"
            "    return [share + 1] * left + [share] * (people - left)\n",
        )
    ),
    calls(call("run", command="python -m pytest -q")),
    calls(
        call("finish", summary="The remainder was dropped; the first shares now get a cent each.")
    ),
)
_READER = (
    calls(
        call(
            "finish",
            summary="The shares add up to the bill and differ by at most a cent.",
            judgement="approve",
        )
    ),
)


def demo_script(request: HttpRequest) -> Turn:
    """Keeps no state, so that one server can serve any number of runs."""
    can_write = any(
        tool["function"]["name"] == "edit_file" for tool in request.body.get("tools", ())
    )
    turns = WORKER_TURNS if can_write else _READER
    replies = sum(message["role"] == "assistant" for message in request.messages)
    return turns[min(replies, len(turns) - 1)]


@contextmanager
def prepared_demo(folder: Path) -> Iterator[tuple[Configuration, Path]]:
    """The user's sandbox settings, but state of its own, so that routing learns nothing from it."""
    project = shutil.copytree(
        SAMPLE, folder / "bills", ignore=shutil.ignore_patterns("__pycache__")
    )
    own = load_configuration(None, os.environ)
    with ScriptedModel(demo_script) as model:
        entry = {"name": "Scripted", "provider": "demo", "model_id": "scripted"}
        settings = Settings.model_validate(
            {
                "providers": {"demo": {"base_url": model.base_url, "api_key": "none"}},
                "models": [entry | {"input_cost_per_1m": 0, "output_cost_per_1m": 0}],
                "sandbox": own.settings.sandbox,
            }
        )
        paths = Paths.under(own.paths.data / "demo")
        yield replace(own, settings=settings, paths=paths, warnings=(), unset=None), project
