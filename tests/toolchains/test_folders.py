from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.toolchains.folders import TreeFolder, matcher
from tests.support.trees import MemoryTree

PATHS = ["a", "a.b", "b/a", "b/b/a.b", "ab/b", "a b", "!a", "[a]", "*"]
PIECES = ["a", "b", ".", "/", "*", "**", "?", "[ab]", "[!a]", "!", " ", "\\"]


@settings(derandomize=True, max_examples=500)
@given(st.lists(st.lists(st.sampled_from(PIECES), max_size=4).map("".join), max_size=3))
def test_finding_gives_what_matching_every_path_would(patterns):
    folder = TreeFolder(MemoryTree(dict.fromkeys(PATHS, "")))

    assert folder.find(*patterns) == sorted(filter(matcher(*patterns), PATHS))
