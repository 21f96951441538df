"""What in a patch would run on the user's machine once it is applied. Pure."""

from collections.abc import Iterator, Sequence

from orchestrator.domain.trees import Change
from orchestrator.environments.project_plan import ProjectPlan
from orchestrator.gate.verdict.decision import listing
from orchestrator.gate.verdict.evidence import Evidence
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


def patch_flags(
    changes: Sequence[Change], evidence: Evidence, before: ProjectPlan, after: ProjectPlan
) -> list[str]:
    edits = evidence.edits
    kept = [change for change in changes if change.kind != "deleted"]
    found = {
        **{
            kind: [change.path for change in kept if matcher(*patterns)(change.path.lower())]
            for kind, patterns in _KINDS.items()
        },
        'code swapped for a "rest unchanged" comment': list(evidence.placeholders),
        "symlink": [change.path for change in kept if change.symlink],
        "new dependency": sorted(_dependencies(after) - _dependencies(before)),
        "install hook": sorted(_changed_scripts(before, after)),
        "edits existing tests": sorted(edits.tests - edits.runner),
        "changes how tests run": sorted(edits.runner),
    }
    return [f"{kind}: {listing(names, 20)}" for kind, names in found.items() if names]


def disallowed_paths(
    changes: Sequence[Change], allowed: Sequence[str], subfolder: str
) -> tuple[str, ...]:
    """A glob starts at the repository's root or at the workspace. `*.py` matches at any depth."""
    if not allowed:
        return ()
    globs = [glob.strip().replace("\\", "/").removeprefix("./") for glob in allowed]
    # A bare name is a path, and must not allow that name in every folder.
    globs = ["*" if g in ("", ".") else g if "*" in g or g[0] in "/!" else f"/{g}" for g in globs]
    allows = matcher(*globs)
    return tuple(
        change.path
        for change in changes
        if not allows(change.path) and not allows(change.path.removeprefix(f"{subfolder}/"))
    )


def _dependencies(project_plan: ProjectPlan) -> set[str]:
    return {name for part in project_plan.parts for name in part.plan.dependencies}


def _changed_scripts(before: ProjectPlan, after: ProjectPlan) -> Iterator[str]:
    known = {item for part in before.parts for item in part.plan.scripts.items()}
    for part in after.parts:
        yield from (name for name, text in part.plan.scripts.items() if (name, text) not in known)
