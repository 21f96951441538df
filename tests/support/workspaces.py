"""Looking at folders and trees, and running workspace code in other processes."""

import multiprocessing
import os
import stat
from pathlib import Path

from orchestrator.config.paths import Paths
from orchestrator.workspace import apply as user_files
from orchestrator.workspace.location import locate
from orchestrator.workspace.trees import TreeStore, prune_all
from orchestrator.workspace.withholding.exclusions import Limits
from sandbox_tools.secret_files import SecretFiles
from tests.support.projects import write_files

LINES = "".join(f"line {number}\n" for number in range(20))


def open_store(root, data, secrets=None, **limits):
    return TreeStore(Paths.under(data), locate(root), secrets or SecretFiles(), Limits(**limits))


def prune(data, max_age_s):
    prune_all(Paths.under(data), max_age_s)


def on_disk(root, skip=(".git",)):
    """Every folder, file and symlink, with its mode and content."""
    found = {}
    for folder, folders, files in os.walk(root):
        if Path(folder) == Path(root):
            folders[:] = [name for name in folders if name not in skip]
        for path in (Path(folder, name) for name in folders + files):
            mode = path.lstat().st_mode
            content = path.read_bytes() if stat.S_ISREG(mode) else None
            found[str(path.relative_to(root))] = (
                os.readlink(path) if stat.S_ISLNK(mode) else (stat.filemode(mode), content)
            )
    return found


def in_tree(store, tree):
    view = store.view(tree)
    return {path: view.read(path) for path in view.paths}


def reasons(result):
    return {omission.path: omission.reason for omission in result.omitted}


def changed(store, base, tree):
    return {change.path: change.kind for change in store.changes(base, tree)}


def captured(store, base, change, *tool_calls):
    """What an expert leaves. `change` is files to write, or a function of the worktree's path."""
    with store.lease(base, purpose="expert") as worktree:
        if callable(change):
            change(worktree.path)
        else:
            write_files(worktree.path, change)
        for tool, arguments in tool_calls:
            worktree.record_authorship(worktree.authorship.after(tool, arguments))
        return worktree.capture()


def start_process(function, *arguments):
    process = multiprocessing.get_context("fork").Process(target=function, args=arguments)
    process.start()
    return process


def exit_code_of(function, *arguments):
    process = start_process(function, *arguments)
    process.join()
    return process.exitcode


def apply(store, name, base, tree, **options):
    return user_files.apply(store, [user_files.NamedPatch(name, base, tree)], **options)
