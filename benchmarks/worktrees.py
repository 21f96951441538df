"""Snapshot plus lease, against plain `git worktree add` on the same repository in the same run."""

import argparse
import json
import os
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from orchestrator.config.paths import Paths
from orchestrator.workspace.location import locate
from orchestrator.workspace.trees import TreeStore
from sandbox_tools.secret_files import SecretFiles

FILES_PER_FOLDER = 50
FILE_BYTES = 4_000


def git(root: Path, *arguments: str) -> None:
    settings = ("user.name=Benchmark", "user.email=benchmark@example.invalid", "gc.auto=0")
    options = [word for setting in settings for word in ("-c", setting)]
    environment = {**os.environ, "GIT_CONFIG_GLOBAL": os.devnull}
    subprocess.run(["git", *options, *arguments], cwd=root, env=environment, check=True)


def make_repository(root: Path, files: int) -> None:
    content = random.Random(0)
    for number in range(files):
        path = root / f"package{number // FILES_PER_FOLDER}" / f"module{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content.randbytes(FILE_BYTES // 2).hex())
    git(root, "init", "-q")
    git(root, "add", "-A")
    git(root, "commit", "-qm", "Start")


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def delegate(root: Path, paths: Paths) -> None:
    """From a new store object, as in a new process. The expert edits one file."""
    store = TreeStore(paths, locate(root), SecretFiles())
    with store.lease(store.snapshot().tree, purpose="expert") as worktree:
        (worktree.path / "package0/module1.py").write_text("edited by the expert")


def measure(files: int, rounds: int) -> dict[str, float]:
    """Before each round the user edits a file, so no two rounds have the same tree."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        root = folder / "project"
        make_repository(root, files)
        ours = partial(delegate, root, Paths.under(folder / "data"))
        first = seconds(ours)
        later, peer = [], []
        for number in range(rounds):
            plain = str(folder / f"plain{number}")
            peer.append(seconds(partial(git, root, "worktree", "add", "-q", "--detach", plain)))
            (root / "package0/module0.py").write_text(f"edited by the user {number}")
            later.append(seconds(ours))
    return {
        "first_s": first,
        "later_s": statistics.median(later),
        "git_worktree_add_s": statistics.median(peer),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=20_000)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    tenth = measure(arguments.files // 10, arguments.rounds)
    full = measure(arguments.files, arguments.rounds)
    figures = {
        "files": arguments.files,
        **full,
        "ratio_to_git_worktree_add": full["later_s"] / full["git_worktree_add_s"],
        "ratio_for_ten_times_the_files": full["later_s"] / tenth["later_s"],
    }
    rounded = {name: round(value, 3) for name, value in figures.items()}
    lines = (f"{name:32}{value}" for name, value in rounded.items())
    print(json.dumps(rounded) if arguments.json else "\n".join(lines))


if __name__ == "__main__":
    main()
