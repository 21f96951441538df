"""`install`, on hosts' files as people really keep them."""

import json
import os
import stat
import tomllib
from pathlib import Path

import platformdirs
import pytest

from orchestrator.hosts.installation import SKILL
from orchestrator.support import jsonc
from tests.support.host import Host
from tests.support.product import KEY, REPOSITORY

NAME = "expert-council"
CODEX = ".codex/config.toml"
CURSOR = ".cursor/mcp.json"
PLACES = {
    "claude-code": (".claude.json", "mcpServers", ".claude/skills"),
    "claude-desktop": ("{apps}/Claude/claude_desktop_config.json", "mcpServers", None),
    "codex": (CODEX, "mcp_servers", ".codex/skills"),
    "cursor": (CURSOR, "mcpServers", ".cursor/skills"),
    "vscode": ("{apps}/Code/User/mcp.json", "servers", ".copilot/skills"),
    "gemini": (".gemini/settings.json", "mcpServers", ".gemini/skills"),
    "kilo": (".config/kilo/kilo.jsonc", "mcp", ".kilo/skills"),
    "pi": (None, None, ".pi/agent/skills"),
}


def file_of(user, host):
    return user.home / PLACES[host][0].format(apps=platformdirs.user_config_path())


def entry_of(user, host):
    parse = tomllib.loads if host == "codex" else jsonc.parse
    return parse(file_of(user, host).read_text("utf-8-sig"))[PLACES[host][1]][NAME]


def command_of(entry):
    return [entry["command"], *entry["args"]] if "args" in entry else entry["command"]


def only_gained(before, after):
    rest = iter(after)
    return all(character in rest for character in before)


@pytest.mark.parametrize("host", PLACES)
def test_each_host_gets_its_files_once_and_no_secret(user, host):
    user.export(OPENAI_API_KEY=KEY)
    file, _, skills = PLACES[host]
    printed = user.json("install", host, "--print")
    assert user.files() == {}

    assert user.json("install", host)["status"] == "installed"

    written = user.files()
    assert written == {Path(each["path"]): each["content"].encode() for each in printed["files"]}
    assert len(written) == bool(file) + bool(skills)
    assert not any(KEY.encode() in content for content in written.values())
    if skills:
        assert written[user.home / skills / NAME / "SKILL.md"] == SKILL.read_bytes()
    if file:
        command = command_of(entry_of(user, host))
        assert os.path.isabs(command[0]) and command[-1] == "serve"
    assert user.json("install", host)["status"] == "unchanged"
    assert user.files() == written


def test_the_registered_command_serves_from_anywhere_with_the_named_configuration(
    user, monkeypatch, tmp_path
):
    model = "{name: mine, provider: custom, model_id: m, api_key: x, base_url: 'http://x.invalid'}"
    monkeypatch.chdir(user.write("my files/c.yaml", f"models: [{model}]").parent)
    user.run("install", "cursor", "--config", "c.yaml")

    env = {**os.environ, "PATH": "", "PYTHONPATH": str(REPOSITORY)}
    host = Host(command_of(entry_of(user, "cursor")), env=env, cwd="/", log=tmp_path / "log")
    try:
        assert "mine" in host.text("list_models")
    finally:
        host.close()


def test_variables_pass_by_name_where_the_host_would_strip_them(user):
    user.write(".config/expert-council/config.yaml", "openai_api_key: ${WORK_KEY}\n# ${OTHER}")
    user.export(WORK_KEY=KEY, DOCKER_HOST="unix:///nowhere", EXPERT_COUNCIL_WORKSPACE="/here")
    for host in ("codex", "cursor", "gemini"):
        user.run("install", host)

    codex = entry_of(user, "codex")
    assert {"WORK_KEY", "DOCKER_HOST", "GROQ_API_KEY", "OPENAI_API_BASE"} <= set(codex["env_vars"])
    assert not {"OTHER", "EXPERT_COUNCIL_WORKSPACE"} & set(codex["env_vars"])
    assert (codex["required"], codex["tool_timeout_sec"]) == (True, 900)
    assert entry_of(user, "cursor")["env"]["WORK_KEY"] == "${env:WORK_KEY}"
    assert entry_of(user, "gemini")["env"]["WORK_KEY"] == "${WORK_KEY}"
    assert "GROQ_API_KEY" not in entry_of(user, "gemini")["env"]


def test_a_host_that_cannot_pass_a_key_on_says_where_to_put_it(user):
    user.export(GROQ_API_KEY=KEY)
    said = user.run("install", "claude-desktop").err
    assert "GROQ_API_KEY" in said and "expert-council/.env" in said and KEY not in said

    user.write(".config/expert-council/.env", f"GROQ_API_KEY={KEY}")
    assert "GROQ_API_KEY" not in user.run("install", "claude-desktop").err


JSON_FILES = [
    "",
    "// only a comment",
    "{}",
    '{"a":1,"mcpServers":{"x":{"command":"y"}}}',
    '{\n\t"mcpServers": { // none yet\n\t}\n}\n',
    '/* { */ {\n    "url": "http://a//b,}", // é "mcpServers": {\n    "n": 1.50e3 // end\n}',
    '{\n  "mcpServers": {\n    "x": {"args": ["\\"", "\\\\",],}, /* , */\n  },\n}\n',
    '{\n  "projects": {"/p": {"mcpServers": {"expert-council": {"command": "theirs"}}}}\n}\n',
]
TOML_FILES = [
    "",
    'model = "é"  # no newline',
    '# top\n[mcp_servers.a]\ncommand="a"\n\n# about b\n[b]\nx=1\n[mcp_servers.c]\ncommand="c"\n',
    'mcp_servers.a.command = "a"\n\n[[skills.config]]\npath = "p"\n',
    'mcp_servers = { a = { command = "a" } }  # inline\n',
    "[mcp_servers]\na = { command = 'a' }\n[mcp_servers.b]\ntext = '''\n[x]\n'''\n",
]


@pytest.mark.parametrize("saved", ["plain", "windows"])
@pytest.mark.parametrize(
    ("host", "text"), [*(("cursor", t) for t in JSON_FILES), *(("codex", t) for t in TOML_FILES)]
)
def test_the_rest_of_the_file_stays_as_it_was(user, host, text, saved):
    before = text if saved == "plain" else "\ufeff" + text.replace("\n", "\r\n")
    file = user.write(PLACES[host][0], before)

    user.run("install", host)

    after = file.read_bytes().decode()
    parse, section = (tomllib.loads if host == "codex" else jsonc.parse), PLACES[host][1]
    old, new = parse(text), parse(after.removeprefix("\ufeff"))
    assert new[section].pop(NAME)["args"][-1] == "serve"
    assert new == {section: {}} | old
    assert only_gained(before, after)
    assert after.startswith("\ufeff") == (saved == "windows")
    assert after.count("\r\n") == (after.count("\n") if "\r\n" in before else 0)
    assert user.json("install", host)["status"] == "unchanged"


def test_strict_json_stays_strict_and_keeps_its_layout(user):
    document = {"theme": "dark", "mcpServers": {"other": {"command": "x"}}}
    file = user.write(".claude.json", json.dumps(document, indent=4))
    user.run("install", "claude-code")
    assert file.read_text() == json.dumps(json.loads(file.read_text()), indent=4)


OLD_ENTRIES = [
    '[mcp_servers.expert-council]\ncommand = "/old"  # mine\ntool_timeout_sec = 5\n'
    'env_vars = [\n  "MINE",  # why\n]\n\n[other]\n[mcp_servers.expert-council.env]\nA = "b"\n',
    '[mcp_servers]\nexpert-council = {command = "/old", tool_timeout_sec = 5, env_vars = ["MINE"],'
    ' env = {A = "b"}}  # mine # why\n',
    '[mcp_servers]\nexpert-council.command = "/old"  # mine\nexpert-council.tool_timeout_sec = 5\n'
    'expert-council.env_vars = ["MINE"]  # why\nexpert-council.env.A = "b"\n',
]


@pytest.mark.parametrize("old", OLD_ENTRIES)
def test_an_earlier_entry_gets_the_new_command_and_keeps_the_users_choices(user, old):
    file = user.write(CODEX, old)

    reply = user.json("install", "codex")

    entry = entry_of(user, "codex")
    assert entry["command"] != "/old" and entry["required"] is True
    assert (entry["tool_timeout_sec"], entry["env"]) == (5, {"A": "b"})
    assert entry["env_vars"][:2] == ["MINE", "OPENAI_API_KEY"]
    assert "# mine" in file.read_text() and "# why" in file.read_text()
    assert Path(reply["files"][0]["backup"]).read_text() == old
    assert user.json("install", "codex")["status"] == "unchanged"


def test_an_earlier_json_entry_keeps_its_comments_and_values(user):
    user.export(OPENAI_API_KEY=KEY, GROQ_API_KEY=KEY)
    old = '{"command": "/old", /* mine */ "env": {"GROQ_API_KEY": "theirs"}}'
    file = user.write(CURSOR, f'{{"mcpServers": {{"{NAME}": {old}}}}}')

    user.run("install", "cursor")

    entry = entry_of(user, "cursor")
    assert entry["command"] != "/old" and "/* mine */" in file.read_text()
    assert entry["env"]["GROQ_API_KEY"] == "theirs"
    assert entry["env"]["OPENAI_API_KEY"] == "${env:OPENAI_API_KEY}"


@pytest.mark.parametrize(
    ("host", "content", "cause"),
    [
        ("cursor", '{\n/* a\nb */ "a": 1\n"b": 2}', "line 4"),
        ("cursor", "{} /* open", "cannot be parsed"),
        ("cursor", "[]", "at its top"),
        ("cursor", '{"mcpServers": []}', "at mcpServers"),
        ("cursor", "{}".encode("utf-16"), "not UTF-8"),
        ("cursor", '{"mcpServers": {"expert-council": {"url": "x"}}}', "remote server"),
        ("codex", "a = 1\nb = \n", "line 2"),
        ("codex", "[a]\nx = 1\nx = 2\n", "cannot be parsed"),
    ],
)
def test_a_file_that_cannot_be_understood_is_left_alone(user, host, content, cause):
    file = user.write(PLACES[host][0], content)
    before = user.files()

    said = user.run("install", host, code=2).err

    assert cause in said and str(file) in said
    assert user.files() == before


def test_a_link_stays_a_link_and_its_target_keeps_its_mode(user):
    target = user.write("dotfiles/claude.json", "{}")
    target.chmod(0o640)
    (user.home / ".claude.json").symlink_to("dotfiles/claude.json")

    user.run("install", "claude-code")

    assert (user.home / ".claude.json").is_symlink() and NAME in target.read_text()
    assert stat.S_IMODE(target.stat().st_mode) == 0o640
    assert os.listdir(target.parent) == [target.name]


def test_an_edited_skill_is_kept_beside_the_new_one(user):
    for edit in ("first", "second"):
        skill = user.write(f".pi/agent/skills/{NAME}/SKILL.md", edit)
        user.run("install", "pi")
    assert skill.read_bytes() == SKILL.read_bytes()
    assert [path.read_text() for path in sorted(skill.parent.glob("*.bak"))] == ["first", "second"]


def test_the_hosts_own_choice_of_place_is_followed(user):
    user.export(CODEX_HOME=user.home / "c", CLAUDE_CONFIG_DIR=user.home / "d")
    user.write(".config/kilo/kilo.json", "{}")
    paths = [
        user.json("install", host)["files"][0]["path"] for host in ("codex", "claude-code", "kilo")
    ]
    assert paths == [
        str(user.home / path)
        for path in ("c/config.toml", "d/.claude.json", ".config/kilo/kilo.json")
    ]


def test_an_entry_that_was_left_empty_is_filled(user):
    user.write(CODEX, '[mcp_servers.expert-council]\n# command = "/old"\n\n[other]\na = 1\n')

    user.run("install", "codex")

    assert entry_of(user, "codex")["args"] == ["serve"]
