"""The small files that a task names, so that a writer need not spend turns on reading them.

A weak model that has not seen a file also tends to invent its content.
"""

import re
from collections import defaultdict

from orchestrator.domain.trees import TreeView

_MOST_FILES = 3
_MOST_BYTES = 4_000
_PATH = re.compile(r"[\w./-]+")


def named_files(task: str, tree: TreeView) -> list[str]:
    words = dict.fromkeys(word.rstrip(".").removeprefix("./") for word in _PATH.findall(task))
    meant = defaultdict(list)
    for path in tree.paths:
        for name in {path, path.rpartition("/")[2]} & words.keys():
            meant[name].append(path)
    # A bare word is prose, and a name that several files share is a guess.
    paths = [meant[word][0] for word in words if "." in word and len(meant[word]) == 1]
    shown = []
    for path in list(dict.fromkeys(paths))[:_MOST_FILES]:
        content = tree.read(path)
        if content and len(content) <= _MOST_BYTES and b"\0" not in content:
            shown.append(f"{path} at the start:\n```\n{content.decode(errors='replace')}```")
    return shown
