"""The GitHub Action's steps, run as a runner would, on a shallow clone of a local repository."""

import os
import re
import subprocess
import sys
from functools import reduce
from pathlib import Path

import pytest
import yaml

from tests.support.product import BUGGY, REPOSITORY
from tests.support.projects import git, write_files

ACTION = yaml.safe_load((REPOSITORY / "action.yml").read_text())
BROKEN = BUGGY["calc.py"].replace("a * 2", "a * 3")


class Job:
    """As actions/checkout leaves it: one commit, and no other branch."""

    def __init__(self, product, event_name, event, **inputs):
        self.folder, self.temp = product.folder / "checkout", product.folder / "temp"
        self.temp.mkdir()
        sha = git(product.project, "rev-parse", "HEAD").strip()
        git(product.folder, "init", "-q", "checkout")
        git(self.folder, "remote", "add", "origin", product.project.as_uri())
        git(self.folder, "fetch", "-q", "--depth=1", "origin", f"+{sha}:refs/remotes/pull/1/merge")
        git(self.folder, "checkout", "-q", sha)
        defaults = {name: spec["default"] for name, spec in ACTION["inputs"].items()}
        self.context = {
            "inputs": defaults | inputs,
            "github": {"event": event},
            "runner": {"temp": str(self.temp)},
            "steps": {},
        }
        self.summary = self.temp / "summary.md"
        self.env = product.environment(
            PATH=f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            **dict.fromkeys(("PYTHONPATH", "EXPERT_COUNCIL_CONFIG", "EXPERT_COUNCIL_WORKSPACE")),
            GITHUB_ACTION_PATH=str(REPOSITORY),
            GITHUB_EVENT_NAME=event_name,
            GITHUB_SHA=sha,
            GITHUB_STEP_SUMMARY=str(self.summary),
            RUNNER_TEMP=str(self.temp),
        )

    def expand(self, text):
        def value(match):
            paths = (name.strip().split(".") for name in match[1].split("||"))
            found = (reduce(lambda at, key: at.get(key, {}), path, self.context) for path in paths)
            return next(filter(None, found), "")

        return re.sub(r"\$\{\{(.*?)\}\}", value, text)

    def run(self, step):
        assert "${{" not in step["run"]
        output = self.temp / "output"
        output.write_text("")
        done = subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
            cwd=self.folder / self.expand(step["working-directory"]),
            env=self.env
            | {name: self.expand(value) for name, value in step.get("env", {}).items()}
            | {"GITHUB_OUTPUT": str(output)},
            capture_output=True,
            text=True,
        )
        outputs = dict(line.split("=", 1) for line in output.read_text().splitlines())
        self.context["steps"][step.get("id")] = {"outputs": outputs}
        return done


def branch_with(product, files):
    """Gives the base's commit."""
    base = git(product.project, "rev-parse", "HEAD").strip()
    git(product.project, "checkout", "-qb", "topic")
    git(write_files(product.project, files), "add", "-A")
    git(product.project, "commit", "-qm", "Change")
    return base


@pytest.mark.slow
def test_a_pull_request_is_judged_by_the_settings_of_its_base(product):
    planted = {"venv.py": "raise SystemExit(9)\n", ".expert-council.yaml": "test: 'true'\n"}
    base = branch_with(product, {"calc.py": BROKEN, **planted})
    event = {"pull_request": {"base": {"sha": base}}}
    job = Job(product, "pull_request", event, **{"may-change": "a b.py\n$(touch ran)\n"})

    *preparing, judged = map(job.run, ACTION["runs"]["steps"])

    assert [done.stderr for done in preparing if done.returncode] == []
    assert judged.returncode == 1, judged.stderr
    assert job.expand(ACTION["outputs"]["verdict"]["value"]) == "failed"
    verdict, failure = judged.stdout.splitlines()
    assert verdict.startswith("::error title=Expert Council%3A failed::It breaks test_calc.py")
    assert failure.startswith("::error file=test_calc.py,line=9,title=test_calc.py%3A%3Atest_dou")
    assert job.summary.read_text().startswith("## Expert Council: failed\n")
    assert git(job.folder, "status", "--porcelain") == ""


@pytest.mark.parametrize("before", ["the base", "0" * 40, None])
def test_a_push_is_compared_with_what_was_there_or_else_the_default_branch(product, before):
    main = branch_with(product, {"calc.py": BROKEN})
    earlier = git(product.project, "rev-parse", "HEAD").strip()
    git(product.project, "commit", "-qm", "More", "--allow-empty")
    event = {"before": earlier if before == "the base" else before}
    job = Job(product, "push", event | {"repository": {"default_branch": "main"}})

    assert job.run(ACTION["runs"]["steps"][1]).returncode == 0

    found = job.context["steps"]["change"]["outputs"]
    shared = git(job.folder, "merge-base", found["against"], found["head"]).strip()
    assert shared == (earlier if before == "the base" else main)


def test_what_the_base_gained_since_is_not_the_pull_requests(product):
    old_base = branch_with(product, {"calc.py": BROKEN})
    tip = git(product.project, "rev-parse", "HEAD").strip()
    git(product.project, "checkout", "-q", "main")
    git(product.project, "commit", "-qm", "Another's", "--allow-empty")
    base = git(product.project, "rev-parse", "HEAD").strip()
    git(product.project, "merge", "-q", "--no-edit", "topic")
    event = {"pull_request": {"base": {"sha": old_base}, "head": {"sha": tip}}}
    job = Job(product, "pull_request", event)

    assert job.run(ACTION["runs"]["steps"][1]).returncode == 0

    assert job.context["steps"]["change"]["outputs"]["against"] == base


def test_progress_and_errors_are_no_workflow_commands(product):
    job = Job(product, "push", {})
    script = "#!/bin/sh\necho ::notice::ours\nprintf ' ::warning::a\\nb ##[error]c\\n' >&2\nexit 2"
    program = "expert-council/bin/expert-council"
    (write_files(job.temp, {program: script}) / program).chmod(0o755)

    done = job.run(ACTION["runs"]["steps"][2])

    assert (done.returncode, done.stdout) == (2, "::notice::ours\n")
    assert done.stderr == "gate:  ::warning::a\ngate: b ## [error]c\n"


def test_an_event_that_runs_for_the_base_is_refused(product):
    done = Job(product, "pull_request_target", {}).run(ACTION["runs"]["steps"][1])

    assert (done.returncode, "use pull_request" in done.stdout) == (1, True)
