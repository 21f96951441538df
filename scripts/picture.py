"""Redraws docs/run.svg from the real output of `run` in a terminal, with the demo's script."""

import os
import pty
import re
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from shutil import copytree

import yaml
from rich.console import Console
from rich.text import Text

from orchestrator.demo.model_server import ScriptedModel
from orchestrator.demo.scenario import SAMPLE, demo_script

PICTURE = Path(__file__).parents[1] / "docs" / "run.svg"
TASK = "Fix split: it loses cents"
COLUMNS = 92


def on_a_terminal(command: list[str], **options: object) -> str:
    ours, theirs = pty.openpty()
    process = subprocess.Popen(command, stdout=theirs, stderr=theirs, **options)
    os.close(theirs)
    output = b""
    with suppress(OSError):  # how Linux reports that the other end has closed
        while chunk := os.read(ours, 65_536):
            output += chunk
    assert process.wait() == 0, output
    return output.decode()


def what_stays(output: str) -> str:
    """Without the spinner's lines, which the terminal erased."""
    rows: list[str] = []
    for row in output.split("\r\n"):
        if "\x1b[1A" in row:
            rows.pop()
        rows.append(re.split(r"\x1b\[2K", row)[-1])
    return re.sub(r"\x1b\[\?25[lh]", "", "\n".join(rows))


def main() -> None:
    with tempfile.TemporaryDirectory() as name, ScriptedModel(demo_script) as model:
        folder = Path(name)
        entry = {"name": "Scripted", "provider": "demo", "model_id": "scripted"}
        settings = {
            "providers": {"demo": {"base_url": model.base_url}},
            "models": [entry | {"input_cost_per_1m": 0.3, "output_cost_per_1m": 1.2}],
            "line_evidence": {"budget_ms": 300_000},  # so that a busy machine marks every line too
        }
        (folder / "config.yaml").write_text(yaml.safe_dump(settings))
        variables = {
            "EXPERT_COUNCIL_CONFIG": str(folder / "config.yaml"),
            "EXPERT_COUNCIL_DATA_DIR": str(folder / "data"),
            "TERM": "xterm-256color",
            "COLUMNS": str(COLUMNS),
        }
        command = [sys.executable, "-m", "orchestrator.cli", "run", TASK]
        output = on_a_terminal(
            command, cwd=copytree(SAMPLE, folder / "bills"), env=os.environ | variables
        )
    console = Console(record=True, width=COLUMNS)
    console.print(Text(f'$ expert-council run "{TASK}"', "bold"))
    console.print(Text.from_ansi(what_stays(output).rstrip()))
    svg = console.export_svg(title="expert-council, with a scripted model")
    svg = svg.replace("<text ", '<text xml:space="preserve" ')  # or some viewers drop indents
    # The template would fetch a font from the web.
    PICTURE.write_text(re.sub(r"\s*@font-face \{.*?\}", "", svg, flags=re.S), encoding="utf-8")


if __name__ == "__main__":
    main()
