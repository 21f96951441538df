"""`install --hook`, `uninstall`, and what `doctor` says of the files in between."""

import json
import os
import shlex
import subprocess
import sys
from typing import get_args

import pytest
from hypothesis import given, seed
from hypothesis import strategies as st

from orchestrator.hosts.checks import check_hosts
from orchestrator.hosts.hooks.pre_push import with_our_lines
from orchestrator.hosts.installation import SKILL
from orchestrator.hosts.names import HostName
from orchestrator.support import jsonc
from tests.support.projects import git, make_repository

NESTED = """\
{
  // mine
  "hooks": {
    "%s": [
      {"hooks": [{"type": "command", "command": "say done"}]} // stays
    ],
    "Other": []
  }
}
"""
FLAT = '{\r\n\t"version": 1,\r\n\t"hooks": {\r\n\t"stop": [\r\n{"command": "say done"},\r\n]\r\n}}'
HOOKS = {
    "claude-code": (".claude/settings.json", "UserPromptSubmit", "Stop", 900),
    "codex": (".codex/hooks.json", "UserPromptSubmit", "Stop", 900),
    "gemini": (".gemini/settings.json", "BeforeAgent", "AfterAgent", 900_000),
    "cursor": (".cursor/hooks.json", "beforeSubmitPrompt", "stop", 900),
}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(make_repository(tmp_path / "project", {}))
    return tmp_path / "project"


def findings():
    return {each.check: (each.status, each.message) for each in check_hosts(os.environ)}


@pytest.mark.parametrize("host", HOOKS)
def test_the_users_hooks_stay_and_uninstall_gives_the_file_back(user, host):
    name, prompt, stop, timeout = HOOKS[host]
    original = FLAT if host == "cursor" else NESTED % stop
    file = user.write(name, original)

    user.run("install", host, "--hook")

    hooks = jsonc.parse(file.read_text())["hooks"]
    theirs, ours = (group.get("hooks", [group])[0] for group in hooks[stop])
    assert (theirs["command"], ours["timeout"]) == ("say done", timeout)
    assert shlex.split(ours["command"])[-2:] == ["hook", host]
    assert ours["command"] in json.dumps(hooks[prompt])
    assert user.json("install", host, "--hook")["status"] == "unchanged"
    assert findings()[f"{host} hook"] == ("ok", str(file))

    user.run("uninstall", host, "--hook")
    assert list(findings()) == [host]
    user.run("uninstall", host)
    if host == "gemini":  # which keeps its servers there too
        original = original.replace("\n  }\n", '\n  },\n  "mcpServers": {}\n')
    assert file.read_bytes().decode() == original


@pytest.mark.parametrize("host", get_args(HostName))
def test_nothing_of_ours_is_left(user, host):
    user.run("install", host, *["--hook"] * (host in HOOKS))

    assert user.json("uninstall", host)["status"] == "uninstalled"

    assert not [path for path, content in user.files().items() if b"council" in content]
    assert user.json("uninstall", host)["status"] == "unchanged"


def test_what_the_user_added_to_our_parts_is_kept_in_a_backup(user):
    theirs = '# About the other\n[mcp_servers.other]\ncommand = "x"\n'
    file = user.write(".codex/config.toml", 'model = "m"\n')
    user.run("install", "codex")
    file.write_text(f'{file.read_text()}env = {{KEY = "only here"}}\n\n{theirs}')
    user.write(".codex/skills/expert-council/SKILL.md", "My own words")

    server, skill = user.json("uninstall", "codex")["files"]

    assert file.read_text() == f'model = "m"\n\n{theirs}'
    kept = user.files()
    assert b"only here" in kept[user.home / server["backup"]]
    assert kept[user.home / skill["backup"]] == b"My own words"


@pytest.mark.parametrize("host", ["cursor", "kilo"])
def test_a_flag_that_the_user_gave_the_server_is_kept_in_a_backup(user, host):
    file = user.home / user.json("install", host)["files"][0]["path"]
    file.write_text(file.read_text().replace('"serve"', '"serve", "--openai-api-key=only-here"'))

    server, _ = user.json("uninstall", host)["files"]

    assert b"only-here" in user.files()[user.home / server["backup"]]


@pytest.mark.parametrize(
    "command",
    [
        "make lint && expert-council hook claude-code",
        "DOCKER_HOST=x /bin/expert-council hook claude-code",
        "expert-council hook claude-code;say",
    ],
)
def test_a_command_of_the_users_that_calls_ours_is_left_alone(user, command):
    hooks = {"Stop": [{"hooks": [{"type": "command", "command": command}]}]}
    file = user.write(".claude/settings.json", json.dumps({"hooks": hooks}))

    user.run("install", "claude-code", "--hook")
    assert jsonc.parse(file.read_text())["hooks"]["Stop"] == hooks["Stop"]
    assert findings()["claude-code hook"][0] == "ok"

    assert "a command of your own" in user.run("uninstall", "claude-code").err
    assert jsonc.parse(file.read_text()) == {"hooks": hooks}


def test_a_hooks_command_that_is_replaced_is_kept_in_a_backup(user):
    old = '{"hooks": {"stop": [{"command": "expert-council hook cursor --config mine.yaml"}]}}'
    user.write(".cursor/hooks.json", old)

    user.run("install", "cursor", "--hook")

    assert (user.home / ".cursor/hooks.json.1.bak").read_text() == old


def test_a_linked_skill_loses_only_its_link(user):
    checkout = user.write("checkout/SKILL.md", SKILL.read_bytes())
    link = user.write(".codex/skills/other", "").with_name("expert-council")
    link.symlink_to(checkout.parent)

    user.run("uninstall", "codex")

    assert (checkout.exists(), link.is_symlink()) == (True, False)


def test_a_wrong_flag_does_not_send_an_agent_back(user):
    assert "--verbose" in user.run("hook", "claude-code", "--verbose", code=1).err


FAILS_THE_PUSH = '#!/bin/sh\n[ "$3" = --help ]\n'


@pytest.mark.parametrize(
    ("name", "program", "ending"),
    [
        ("pre-push", FAILS_THE_PUSH, (1, "")),
        ("pre-push", "#!/an/interpreter/that/is/gone\n", (0, "refs\n")),
        ("pre-push", f"#!{sys.executable}\nimport a_package_that_is_gone\n", (0, "refs\n")),
        ("pre-commit", FAILS_THE_PUSH, (0, "refs\n")),  # a link to the same script
    ],
)
def test_only_a_failed_push_ends_the_users_script(user, name, program, ending):
    ours, script = user.write("expert-council", program), user.home / name
    script.write_bytes(with_our_lines(script, b"#!/bin/sh -e\ncat\n", [str(ours), "hook", "git"]))
    for file in (ours, script):
        file.chmod(0o755)

    done = subprocess.run([script], input="refs\n", capture_output=True, text=True)

    assert (done.returncode, done.stdout) == ending
    said = "Expert Council gave no verdict. It cannot start; install it again.\n"
    assert done.stderr == ("" if program == FAILS_THE_PUSH else said)


def test_a_part_that_cannot_be_imported_lets_a_push_through(user, monkeypatch):
    monkeypatch.setitem(sys.modules, "orchestrator.cli.pre_push", None)

    (said,) = user.run("hook", "git").err.splitlines()

    assert said.startswith("Expert Council gave no verdict.")


def test_a_refusal_changes_no_file(user):
    user.write(".claude/settings.json", '{"hooks": {"Stop": {}}}')
    before = user.files()

    assert "no list at hooks.Stop" in user.run("install", "claude-code", "--hook", code=2).err
    assert "has no stop hook" in user.run("install", "vscode", "--hook", code=2).err
    assert user.files() == before


def test_doctor_names_what_would_not_run_and_install_repairs_it(user):
    config = user.write("mine.yaml", "")
    user.run("install", "git", "--hook", "--config", config)
    user.run("install", "claude-code", "--hook")
    user.write(".cursor/mcp.json", "{ not ours, and malformed")
    settings = user.home / ".claude/settings.json"
    settings.write_text(settings.read_text().replace('"command": "/', '"command": "/gone/'))
    user.write(".claude/skills/expert-council/SKILL.md", "Old")
    config.unlink()

    found = findings()

    assert {check: status for check, (status, _) in found.items()} == {
        "claude-code": "ok",
        "claude-code hook": "failed",
        "claude-code skill": "warning",
        "git hook": "failed",
    }
    assert "run `expert-council install claude-code --hook` again" in found["claude-code hook"][1]
    assert "mine.yaml, which is not there" in found["git hook"][1]
    user.run("install", "git", "--hook")
    user.run("install", "claude-code", "--hook")
    assert {status for status, _ in findings().values()} == {"ok"}
    assert settings.read_text().count(" hook claude-code") == 2


def test_the_git_hook_goes_where_git_looks_and_spoils_no_other_program(user, project):
    git(project, "config", "core.hooksPath", "hooks")
    script = project / "hooks/pre-push"

    assert "outside .git" in user.run("install", "git", "--hook").err
    assert os.access(script, os.X_OK)
    user.run("uninstall", "git")
    assert not script.exists()

    script.write_text("#!/usr/bin/env python3\n")
    assert "not executable" in user.run("install", "git", "--hook", code=2).err
    script.chmod(0o755)
    assert "no shell script" in user.run("install", "git", "--hook", code=2).err
    assert script.read_text() == "#!/usr/bin/env python3\n"


@seed(17)
@given(
    st.lists(st.sampled_from(["", " ", "\n", "/* , */", "// c\n"]), min_size=9, max_size=9),
    st.integers(0, 2),
    st.sampled_from(["", ","]),
)
def test_removing_an_item_keeps_the_others_and_every_comment(gaps, index, trailing):
    tokens = ['{"a": [', "1", ",", "2", ",", "3", trailing, "]", "}"]
    text = "".join(token + gap for token, gap in zip(tokens, gaps, strict=True))

    left = jsonc.remove(text, ["a", index])

    assert jsonc.parse(left) == {"a": [item for item in (1, 2, 3) if item != index + 1]}
    assert all(left.count(comment) == text.count(comment) for comment in ("/* , */", "// c\n"))
