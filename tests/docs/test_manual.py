"""The manual's examples are run, and what it names exists."""

import json
import re
import shlex
from pathlib import Path

import pytest

from orchestrator.cli.main import build_app
from orchestrator.config.documents import parse_document, validate
from orchestrator.config.settings import Settings
from orchestrator.environments.plans.project_file import ProjectFile
from orchestrator.server.tools import TOOLS
from scripts import settings_table
from tests.support.product import FINISH, FIX

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(language):
    pattern = rf"^```{language}\n(.*?)^```"
    return [block for page in PAGES for block in re.findall(pattern, page.read_text(), re.S | re.M)]


def test_the_table_of_settings_is_the_schemas_and_explains_each():
    page = settings_table.page()

    assert settings_table.PAGE.read_text() == page, "run scripts/settings_table.py"
    assert re.findall(r"\| (\S+) \|.*\|  \|", page) == []


def test_every_yaml_example_loads():
    examples = [parse_document(block.encode(), "example") for block in blocks("yaml")]

    for example in examples:
        is_ours = next(iter(example)) in Settings.model_fields
        validate(Settings if is_ours else ProjectFile, example, str(example))
    assert examples


def test_every_command_shown_is_understood():
    lines = [line for block in blocks("sh") for line in block.splitlines()]
    commands = [
        shlex.split(line, comments=True) for line in lines if line.startswith("expert-council ")
    ]

    for command in commands:
        build_app().parse_args(command[1:], exit_on_error=False)
    assert commands


def test_the_example_of_the_main_job_works(product):
    product.script([FIX, FINISH])
    host, execution_id = product.serve(), ""
    page = (ROOT / "docs/tools.md").read_text()

    for tool, arguments in re.findall(r"^```json (\w+)\n(.*?)^```", page, re.S | re.M):
        given = json.loads(arguments.replace("exec_3fa9", execution_id))
        while (reply := host.call(tool, **given))["status"] == "timed-out":
            pass
        execution_id = execution_id or reply["executionId"]

    assert (reply["status"], reply["verdict"]) == ("applied", "proven")


def test_every_tool_and_argument_is_documented():
    manual = (ROOT / "docs/tools.md").read_text() + (ROOT / "docs/consult.md").read_text()
    names = {name for entry in TOOLS for name in (entry.name, *entry.schema["properties"])}

    assert [name for name in sorted(names) if f"`{name}`" not in manual] == []


@each_page
def test_every_link_and_named_test_exists(page):
    text = page.read_text()

    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
    for path, name in re.findall(r"`(tests/[\w/]+\.py)(?:::(\w+))?`", text):
        assert f"def {name or 'test'}" in (ROOT / path).read_text() or "support" in path, (
            path,
            name,
        )


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()

    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []
