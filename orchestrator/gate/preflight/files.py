"""Files that a project points to, and that the sandbox does not have. Blocks."""

import posixpath
import re
from collections.abc import Iterator

from orchestrator.domain.preflight import Problem
from orchestrator.domain.trees import Snapshot, TreeView
from orchestrator.environments.environment import Environment
from orchestrator.environments.plans.skipped_tests import absent_entries
from orchestrator.environments.repairs.examples import copies_of_examples
from orchestrator.environments.repairs.repair import RepairKind, in_project_file
from orchestrator.support.text import listing, one_line
from orchestrator.toolchains.folders import TreeFolder, join
from orchestrator.workspace.trees import TreeStore

_SETTINGS_MODULE = re.compile(r"(settings|conf|local|secret|env)[^/]*$|(settings|config)/[^/]*$")
_LFS_POINTER = "version https://git-lfs.github.com/spec/v1"
_LONGEST_POINTER = 400
_MANIFESTS = (
    "pyproject.toml", "*requirements*.txt", "Pipfile", "package.json", "Cargo.toml", "go.mod",
    "Gemfile", "mix.exs", "composer.json",
)  # fmt: skip
_BY_PATH = re.compile(
    r"""^[^#\n]*?(?:path\s*[=:]\s*|file:|link:|=>\s*|-e\s+|^)["']?(\.\./[\w./-]+)""", re.M
)
_NOT_CHECKED_OUT = "submodule that is not checked out"


def uncopied_examples(environment: Environment, tree: TreeView) -> Iterator[Problem]:
    """Those whose copy git does not ignore, which no repair makes."""
    tried = (each.name for each in environment.repairs if each.kind is RepairKind.NO_DOTENV)
    settled = {*environment.files.contents, *tried}
    copies = copies_of_examples(TreeFolder(tree), _may_be_settings, settled)
    if steps := [each.name for each in copies if each not in environment.repairs]:
        yield Problem(
            cause="The project has example settings that nothing copies.",
            remedy=f"If the tests need those, copy them. {in_project_file('prepare', steps)}",
        )


def _may_be_settings(path: str) -> bool:
    """A module such as `sample_data.py` is no example of `data.py`."""
    return not path.endswith(".py") or bool(_SETTINGS_MODULE.search(path))


def missing_files(
    store: TreeStore, snapshot: Snapshot, environment: Environment
) -> Iterator[Problem]:
    top = TreeFolder(store.view(snapshot.tree))
    for link in environment.files.dangling[:10]:
        yield Problem(
            cause=one_line(f"The link {link.path} {link.reason}, outside the project."),
            remedy="If tests need it, add that folder to the setting security.linked_folders.",
        )
    named = store.files_holding(snapshot.tree, _LFS_POINTER)
    pointers = [path for path, content in top.read_each(named) if _is_pointer(content)]
    if pointers:
        cause = f"These are Git LFS pointers without their content: {listing(pointers, 5)}."
        yield Problem(cause=cause, remedy="Run `git lfs pull`.")
    if empty := [each.path for each in snapshot.omitted if each.reason == _NOT_CHECKED_OUT]:
        cause = f"These submodules are not checked out: {listing(empty, 5)}."
        yield Problem(cause=cause, remedy="Run `git submodule update --init --recursive`.")
    if absent := absent_entries(environment.project_plan.file.python_skip_tests, top.paths):
        yield Problem(
            cause=f"`python_skip_tests` names what the project lacks: {listing(absent, 5)}.",
            remedy="Write each as `check` does under Failing, or give its file or folder.",
        )
    for manifest, path in _siblings(top, environment):
        yield Problem(
            cause=f"{manifest} depends on {path}, which lies outside the project.",
            remedy=(
                "Put both folders in one folder that holds nothing else, and give that as the "
                "workspace: `expert-council check --workspace ..`"
            ),
        )


def _is_pointer(content: bytes) -> bool:
    return content.startswith(_LFS_POINTER.encode()) and len(content) < _LONGEST_POINTER


def _siblings(top: TreeFolder, environment: Environment) -> Iterator[tuple[str, str]]:
    roots = {part.root for part in environment.project_plan.parts}
    for manifest in top.find(*_MANIFESTS):
        if (folder := posixpath.dirname(manifest)) in roots:
            paths = dict.fromkeys(_BY_PATH.findall(top.text(manifest)))
            yield from ((manifest, path) for path in paths if join(folder, path).startswith(".."))
