"""The Skill and the three manifests stay in step with each other and with the product."""

import json
import re
import shlex
from importlib import import_module

import pytest
import yaml

from orchestrator import __version__
from orchestrator.cli.main import _COMMANDS, _app
from orchestrator.domain.lines import Advice
from orchestrator.domain.results import ExpertResult
from orchestrator.domain.roles import Role
from orchestrator.domain.verdicts import Basis, GateReport, Verdict
from orchestrator.hosts.catalogue import (
    ADDRESS_VARIABLES,
    CODEX_DEFAULTS,
    KEY_VARIABLES,
    SETTING_VARIABLES,
)
from orchestrator.hosts.installation import PLUGIN, SKILL
from orchestrator.server.tools import TOOLS
from tests.support.product import REPOSITORY

NAME = "expert-council"
START = {"command": NAME, "args": ["serve"]}
TEXT = SKILL.read_text()
EXAMPLES = re.findall(r"^expert-council (.*)", TEXT, re.MULTILINE)
MODULES = {
    n: m for group in _COMMANDS.values() for m, names in group.items() for n in names.split()
}


def read(path):
    return json.loads(path.read_text())


def test_every_package_is_this_version_and_loads_the_one_skill():
    claude, codex, pi = (
        read(PLUGIN / path)
        for path in (".claude-plugin/plugin.json", ".codex-plugin/plugin.json", "package.json")
    )
    assert {(each["name"], each["version"]) for each in (claude, codex, pi)} == {
        (NAME, __version__)
    }
    for folder in ("skills", codex["skills"], *pi["pi"]["skills"]):
        assert list((PLUGIN / folder).glob("*/SKILL.md")) == [SKILL]
    assert claude["mcpServers"] == {NAME: START}
    assert read(PLUGIN / codex["mcpServers"])["mcpServers"] == {
        NAME: START
        | CODEX_DEFAULTS
        | {"env_vars": [*KEY_VARIABLES, *SETTING_VARIABLES, *ADDRESS_VARIABLES]}
    }


def test_both_marketplaces_lead_to_the_plugin():
    (claude,) = read(REPOSITORY / ".claude-plugin/marketplace.json")["plugins"]
    (codex,) = read(REPOSITORY / ".agents/plugins/marketplace.json")["plugins"]
    assert REPOSITORY / claude["source"] == REPOSITORY / codex["source"]["path"] == PLUGIN


def test_the_skill_is_short_and_explains_every_verdict():
    front = yaml.safe_load(TEXT.split("---")[1])
    assert front["name"] == SKILL.parent.name and 0 < len(front["description"]) <= 1024
    assert len(TEXT) < 4_500
    assert all(f"| `{verdict}` |" in TEXT for verdict in Verdict)
    assert "read each range in `gate.toRead`" in TEXT


def test_the_skill_names_only_what_exists():
    known = {
        *Role,
        *Verdict,
        *Basis,
        *Advice,
        "toReadCount",
        "running",
        "conflict",
        "failing-test",
        *(tool.name for tool in TOOLS),
    }
    known |= {
        key.alias for reply in (ExpertResult, GateReport) for key in reply.model_fields.values()
    }
    known |= {name for tool in TOOLS for name in tool.schema["properties"]}
    known |= MODULES.keys() | {word for example in EXAMPLES for word in example.split()}
    assert set(re.findall(r"`([\w-]+)`", TEXT)) - known == set()


@pytest.mark.parametrize("example", EXAMPLES)
def test_each_command_in_the_skill_parses(example):
    words = shlex.split(example)
    command = getattr(import_module(f"orchestrator.cli.commands.{MODULES[words[0]]}"), words[0])
    app = _app(NAME, "")
    app.command(command)
    assert app.parse_args(words, exit_on_error=False)[0] is command
