"""Asking git which paths it ignores."""

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from orchestrator.domain.trees import Project
from orchestrator.workspace.storage.git import Git, repository_at, split_records
from orchestrator.workspace.storage.objects import Objects


def global_excludes(git: Git) -> Path:
    """The one setting of the user's that counts. Reading a setting runs nothing."""
    config_home = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"))
    sources = [config_home / "git/config", Path(os.path.expanduser("~/.gitconfig"))]
    if chosen := os.environ.get("GIT_CONFIG_GLOBAL"):
        sources = [Path(chosen)]
    present = [str(path) for path in reversed(sources) if os.path.isfile(path)]
    for source in present or [os.devnull]:
        reader = Git(git.directory, git.work_tree, {"GIT_CONFIG_GLOBAL": source})
        if value := reader.line("config", "--type=path", "--get", "core.excludesFile"):
            return (git.work_tree or git.directory) / value
    return config_home / "git/ignore"


def ignored_among(
    paths: Collection[str], ignore_files: Mapping[str, bytes], objects: Objects, project: Project
) -> set[str]:
    """`ignore_files` holds the tree's .gitignore files, by path."""
    with objects.scratch() as scratch:
        tree = scratch / "tree"
        tree.mkdir()
        for path, content in ignore_files.items():
            with suppress(OSError):  # a path too long to copy holds no rule of the user's
                (tree / path).parent.mkdir(parents=True, exist_ok=True)
                (tree / path).write_bytes(content)
        (scratch / "excludes").write_bytes(_rules_outside_the_tree(objects, project))
        output = Git(objects.git.directory, tree).run(
            *("-c", f"core.excludesFile={scratch / 'excludes'}"),
            *("check-ignore", "--no-index", "--stdin", "-z"),
            feed=(b"./%b\0" % os.fsencode(path) for path in paths),  # ./ keeps a leading : plain
            accept=(0, 1),
        )
    return {path.removeprefix("./") for path in split_records(output)}


def _rules_outside_the_tree(objects: Objects, project: Project) -> bytes:
    git = repository_at(project.root) if project.is_repository else objects.git
    rules = []
    with suppress(OSError):  # git too goes on without a file that it cannot read
        rules.append(global_excludes(git).read_bytes())
    with suppress(OSError):
        if local := git.line("rev-parse", "--git-path", "info/exclude"):
            rules.append((project.root / local).read_bytes())
    return b"\n".join(text.removeprefix(b"\xef\xbb\xbf") for text in rules)


def is_ignored(project: Project) -> bool:
    """Whether its repository ignores the project's subfolder."""
    git = repository_at(project.root)
    excludes = f"core.excludesFile={global_excludes(git)}"
    return bool(git.line("-c", excludes, "check-ignore", "--", f"./{project.subfolder}"))
