"""What in a patch deserves a look, such as what would run on the user's machine. Pure."""

import re
from collections.abc import Iterator, Sequence

from orchestrator.domain.trees import Change
from orchestrator.domain.verdicts import ChangedAssertion
from orchestrator.environments.plans.project_plan import ProjectPlan
from orchestrator.gate.verdict.evidence import Evidence
from orchestrator.gate.verdict.findings import names
from orchestrator.toolchains.folders import matcher

_KINDS = {
    "install or build script": (
        "setup.py", "hatch_build.py", "pdm_build.py", "build.rs", "binding.gyp", "extconf.rb",
        "makefile", "gnumakefile", "justfile", "rakefile", "install.sh", "*.pth",
        "sitecustomize.py", "usercustomize.py", "gradlew", "mvnw", "*.gradle", "*.gradle.kts",
        "gradle/wrapper/", ".mvn/", "*.gemspec", "mix.exs", ".pnpmfile.*", ".yarnrc*", ".yarn/",
        ".cargo/", "pip.conf", "uv.toml", "nuget.config", "dockerfile*", "*compose.y*ml",
    ),
    "CI file": (
        ".github/workflows/", ".github/actions/", ".gitlab-ci.yml", ".gitlab/", ".circleci/",
        ".ci/", ".buildkite/", ".travis.yml", ".drone.yml", ".woodpecker*", ".forgejo/", ".gitea/",
        "jenkinsfile", "azure-pipelines.y*ml", "bitbucket-pipelines.yml", ".readthedocs.y*ml",
    ),
    "editor or shell setting": (
        ".vscode/", ".idea/", ".zed/", ".run/", "*.code-workspace", ".devcontainer/",
        ".devcontainer.json", ".envrc", "mise.toml", ".mise.toml", ".exrc", ".nvim.lua",
        ".dir-locals.el", "flake.nix", "shell.nix",
    ),
    "agent setting": (
        ".claude/", "claude.md", "claude.local.md", "agents.md", "gemini.md", ".cursor/",
        ".cursorrules", ".windsurf/", ".windsurfrules", ".clinerules", ".codex/", ".gemini/",
        ".agents/", ".pi/", ".mcp.json", "mcp.json", ".aider*", "copilot-instructions.md",
        "skill.md", ".expert-council.y*ml",
    ),
    "git hook or setting": (
        ".husky/", ".githooks/", ".pre-commit-config.y*ml", "*lefthook.y*ml", ".gitattributes",
        ".gitmodules", ".lfsconfig",
    ),
}  # fmt: skip
_HIDING_FILES = (
    ".gitignore",
    ".cursorignore",
    ".aiexclude",
    ".geminiignore",
    "**/.claude/settings*",
)


def patch_flags(
    changes: Sequence[Change],
    evidence: Evidence,
    before: ProjectPlan,
    after: ProjectPlan,
    assertions: Sequence[ChangedAssertion] = (),
) -> list[str]:
    edits = evidence.edits
    kept = [change for change in changes if change.kind != "deleted"]
    found = {
        **{
            kind: [change.path for change in kept if matcher(*patterns)(change.path.lower())]
            for kind, patterns in _KINDS.items()
        },
        "changes what models may see": [c.path for c in changes if _may_show_more(c)],
        'code swapped for a "rest unchanged" comment': list(evidence.placeholders),
        "symlink": [change.path for change in kept if change.symlink],
        "new dependency": sorted(_dependencies(after) - _dependencies(before)),
        "changed version constraint": _changed_constraints(before, after),
        "install hook": sorted(_changed_scripts(before, after)),
        "edits existing tests": sorted({each.path for each in assertions} - edits.runner),
        "changes how tests run": sorted(edits.runner),
    }
    return [f"{kind}: {names(items, 20)}" for kind, items in found.items() if items]


def flagged_kind(path: str) -> str | None:
    return next((kind for kind, globs in _KINDS.items() if matcher(*globs)(path.lower())), None)


def acts_by_itself(path: str) -> bool:
    """Whether a program on the user's machine may obey it as soon as it is written."""
    kinds = ("editor or shell setting", "agent setting", "git hook or setting")
    return any(matcher(*_KINDS[kind])(path.lower()) for kind in kinds)


def _may_show_more(change: Change) -> bool:
    """Whether files that no model sees today may be shown once it is applied."""
    path = change.path.lower()
    is_cut = change.kind == "deleted" or change.removed_lines > 0
    return matcher(".worktreeinclude")(path) or (is_cut and matcher(*_HIDING_FILES)(path))


def _changed_constraints(before: ProjectPlan, after: ProjectPlan) -> list[str]:
    """What the patch newly asks of a dependency that the base has too."""
    known = {_plain(name) for name in _dependencies(before)}
    return sorted(
        requirement
        for requirement in _requirements(after) - _requirements(before)
        if not known.isdisjoint(map(_plain, re.findall(r"[\w./@-]+", requirement)[:2]))
    )


def _plain(name: str) -> str:
    return re.sub(r"[-_.]+", "-", re.sub(r"(?<=.)@.*", "", name).lower())


def _requirements(project_plan: ProjectPlan) -> set[str]:
    installs = (part.plan.install for part in project_plan.parts)
    return {requirement for install in installs if install for requirement in install.requirements}


def _dependencies(project_plan: ProjectPlan) -> set[str]:
    return {name for part in project_plan.parts for name in part.plan.dependencies}


def _changed_scripts(before: ProjectPlan, after: ProjectPlan) -> Iterator[str]:
    known = {item for part in before.parts for item in part.plan.scripts.items()}
    for part in after.parts:
        yield from (name for name, text in part.plan.scripts.items() if (name, text) not in known)
