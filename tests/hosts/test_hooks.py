"""The stop hook and the pre-push hook, called as their hosts call them."""

import json
import os
import subprocess

import pytest

from tests.support.product import BUGGY
from tests.support.projects import git, write_files

BROKEN = BUGGY["calc.py"].replace("a * 2", "a * 3")
CHANGED_TEST = BUGGY["test_calc.py"].replace("== 8", "== 12")


@pytest.fixture
def no_engine(product):
    return {"DOCKER_HOST": f"unix://{product.folder}/no-engine"}


def hook(product, host, event, *, mark="", more=(), **env):
    project = str(product.project)
    if host == "cursor":
        given = {"conversation_id": "s", "workspace_roots": [project], "status": "completed"}
    else:
        given = {"session_id": "s", "cwd": project, "stop_hook_active": False}
    typed = mark + json.dumps({**given, "hook_event_name": event, **dict(more)})
    done = product.cli("hook", host, typed=typed, **env)
    return json.loads(done.stdout), done.stderr


def test_gemini_is_sent_back_and_then_told_once_of_the_assertion_it_changed(product, no_engine):
    assert hook(product, "gemini", "BeforeAgent")[0] == {}
    write_files(product.project, {"calc.py": BROKEN, ".expert-council.yaml": "test: 'true'\n"})
    git(product.project, "commit", "-qam", "A commit hides nothing")

    answer, _ = hook(product, "gemini", "AfterAgent")
    assert answer.keys() == {"decision", "reason"}
    assert answer["decision"] == "deny"
    assert "test_calc.py::test_double" in answer["reason"]
    assert "assert 12 == 8" in answer["reason"]
    assert len(answer["reason"]) < 1_200

    # Being sent back is no new turn, and the same files are not even read again.
    hook(product, "gemini", "BeforeAgent")
    again, imports = hook(product, "gemini", "AfterAgent", PYTHONPROFILEIMPORTTIME="1", **no_engine)
    assert again == answer
    assert "stop_hook" in imports
    assert not [name for name in ("pydantic", "docker", "anyio", "sqlite3") if name in imports]

    write_files(product.project, {"test_calc.py": CHANGED_TEST})
    reason = hook(product, "gemini", "AfterAgent")[0]["reason"]
    assert (
        "test_calc.py:9\nwas:     assert double(4) == 8\nnow:     assert double(4) == 12" in reason
    )
    os.utime(product.project / "calc.py")
    (notice,) = hook(product, "gemini", "AfterAgent", **no_engine)[0].values()
    assert notice.startswith("Expert Council: needs-review.")
    assert "It changed .expert-council.yaml" in notice
    assert "\n" not in notice


def test_cursor_is_judged_against_head_when_its_start_is_unknown(product):
    write_files(product.project, {"calc.py": BROKEN})

    assert hook(product, "cursor", "stop", more={"status": "aborted"})[0] == {}
    answer, _ = hook(product, "cursor", "stop", mark="\ufeff")

    assert list(answer) == ["followup_message"]
    assert "test_calc.py::test_double" in answer["followup_message"]
    assert hook(product, "cursor", "beforeSubmitPrompt")[0] == {"continue": True}


def test_what_was_not_the_agents_doing_is_not_judged(product, no_engine):
    git(product.project, "branch", "old")
    git(write_files(product.project, {"calc.py": BROKEN}), "commit", "-qam", "Newer")
    write_files(product.project, {"draft.py": "the user's own"})

    hook(product, "claude-code", "UserPromptSubmit")
    write_files(product.project, {"draft.py": "the user's own"})
    assert hook(product, "claude-code", "Stop", **no_engine)[0] == {}

    hook(product, "claude-code", "UserPromptSubmit")
    git(write_files(product.project, {"draft.py": None}), "checkout", "-q", "old")
    assert hook(product, "claude-code", "Stop", **no_engine)[0] == {}
    assert hook(product, "claude-code", "Stop", more={"cwd": str(product.folder)})[0] == {}


def test_no_fault_holds_an_agent_back(product, no_engine):
    write_files(product.project, {"calc.py": BROKEN})
    (product.folder / "bad.yaml").write_text("modles: []")

    for cause, env in [
        ("Docker", no_engine),
        ("modles", {"EXPERT_COUNCIL_CONFIG": str(product.folder / "bad.yaml")}),
        ("Not a directory", {"EXPERT_COUNCIL_DATA_DIR": str(product.config)}),
    ]:
        answer, _ = hook(product, "codex", "Stop", **env)
        assert list(answer) == ["systemMessage"]
        assert cause in answer["systemMessage"]
    assert "no JSON object" in product.cli("hook", "codex", typed="[").stdout
    assert "give one of" in product.cli("hook", "nobody", code=1).stderr


def test_a_push_is_stopped_only_by_a_failure_and_the_users_hook_still_runs(product, no_engine):
    project, seen = product.project, product.folder / "seen"
    git(product.folder, "init", "-q", "--bare", "remote.git")
    git(project, "remote", "add", "origin", str(product.folder / "remote.git"))
    own = f'#!/bin/sh\necho "$1" $(cat) > {seen}\nexit 0\n'
    script = write_files(project, {".git/hooks/pre-push": own}) / ".git/hooks/pre-push"
    script.chmod(0o755)
    product.cli("install", "git", "--hook")

    def push(*arguments, code=0, **env):
        done = subprocess.run(
            ["git", "push", "origin", *arguments],
            cwd=project,
            env=product.environment(**env),
            capture_output=True,
            text=True,
        )
        assert done.returncode == code, done.stderr
        return done.stderr

    assert "No commit of main is on a remote yet" in push("main")
    assert seen.read_text().startswith("origin refs/heads/main ")
    git(write_files(project, {"calc.py": BROKEN}), "commit", "-qam", "Break it")
    write_files(project, {"calc.py": BUGGY["calc.py"]})  # only what is pushed counts

    said = push("HEAD:refs/heads/topic", code=1)
    assert "It breaks test_calc.py::test_double" in said
    assert "The gate failed topic" in said
    assert "gave no verdict" in push("HEAD:refs/heads/topic", **no_engine)
    assert "Expert Council" not in push(":topic", **no_engine)

    product.cli("uninstall", "git")
    assert script.read_text() == own


def test_an_agent_that_changes_how_it_is_tested_is_sent_back(product):
    hook(product, "gemini", "BeforeAgent")
    write_files(product.project, {".expert-council.yaml": "test: 'true'\n"})

    answer, _ = hook(product, "gemini", "AfterAgent")

    assert "You changed .expert-council.yaml" in answer["reason"]
