"""What every command has in common, and those that only look."""

import re
import subprocess
import sys

import pytest

from orchestrator import __version__
from tests.support.product import FINISH

COMMANDS = [
    "serve",
    "run",
    "demo",
    "models",
    "inspect",
    "compositions",
    "build",
    "delegate",
    "feedback",
    "status",
    "abort",
    "reset",
    "verify",
    "respond",
    "cleanup",
    "watch",
    "check",
    "shell",
    "consult",
    "result",
    "diff",
    "apply",
    "report",
    "images",
    "init",
    "doctor",
    "install",
    "uninstall",
    "gate",
    "review",
    "rebase",
    "completion",
]


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_an_example_and_json(command, capsys, monkeypatch):
    from orchestrator.cli.main import main

    monkeypatch.setattr(sys, "argv", ["expert-council", command, "--help"])
    with pytest.raises(SystemExit) as ended:
        main()

    shown = capsys.readouterr().out
    assert ended.value.code == 0
    assert re.search(rf"Examples?:\s+expert-council {command}", shown)
    assert "--json" in shown or command in ("serve", "images", "completion")


@pytest.mark.parametrize("arguments", [["--help"], ["status"], ["status", "--json"]])
def test_help_and_status_import_no_heavy_library(product, arguments):
    product.script([FINISH])
    command = [sys.executable, "-X", "importtime", "-m", "orchestrator.cli", *arguments]

    done = subprocess.run(
        command, env=product.environment(), capture_output=True, text=True, check=True
    )

    imported = {row.rpartition("|")[2].strip() for row in done.stderr.splitlines()}
    assert "rich" in imported
    assert not imported & {"fastmcp", "mcp", "openai", "docker"}


def test_version(product):
    assert product.cli("--version").stdout.strip() == __version__


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["rn"], "--help"),
        (["delegate", "wizard", "Look"], "scout"),
        (["run", "Fix it", "--model"], "--model"),
        (["run", "Fix it", "--model", "--apply"], "--model"),
        (["run", "Fix it", "--candidates", "9"], "4"),
        (["run", "Fix it", "--workspace", "~projects/x"], "not a folder"),
        (["run", "Fix \udcff"], "nicode"),
        (["apply", "abc"], "no execution"),
        (["verify", "--command", "[oops"], "--command"),
        (["watch", "--exec", "../x"], "execution_id"),
        (["status", "--config", "absent.yaml"], "does not exist"),
        (["serve", "--config", "absent.yaml"], "does not exist"),
        (["build", "Fix it", "--composition", "none"], "composition"),
    ],
)
def test_wrong_usage_exits_2_with_the_cause(product, arguments, said):
    product.script([FINISH])

    done = product.cli(*arguments, code=2)

    assert said in done.stderr and done.stdout == ""


def test_the_commands_that_only_look_show_routing(product):
    product.script({"cheap": [FINISH], "strong": []})
    product.write_data(
        "council-compositions.json",
        {"compositions": [{"name": "best", "roles": {"scout": ["local/strong"]}}]},
    )
    product.cli("delegate", "scout", "Look")
    expected = {
        ("models",): "$10.00",
        ("inspect",): "route-policy.json",
        ("inspect", "--detail", "full"): "route-policy.json",
        ("compositions",): "best",
        ("build", "Fix the race in the cache", "--cost-policy", "economy"): "verifier",
        ("reset", "*"): "nothing was marked",
        ("report",): "local/cheap",
    }

    for arguments, shown in expected.items():
        assert shown in product.cli(*arguments).stdout
    assert [model["key"] for model in product.json("models")["models"]] == [
        "local/cheap",
        "local/strong",
    ]
    assert "SQLite" not in product.cli("status").stderr
    assert "ignored" in product.cli("status", "--state", "x").stderr


def test_an_unusable_data_directory_is_named(product):
    done = product.cli("status", code=2, EXPERT_COUNCIL_DATA_DIR=str(product.config / "data"))

    assert "EXPERT_COUNCIL_DATA_DIR" in done.stderr
