"""Uses of an old name after a rename."""

import pytest

from orchestrator.config.paths import Paths
from orchestrator.gate.lines.renames import leftover_names
from orchestrator.workspace.location import locate
from orchestrator.workspace.trees import TreeStore
from sandbox_tools.secret_files import SecretFiles


@pytest.fixture
def leftovers(tmp_path):
    (tmp_path / "project").mkdir()
    store = TreeStore(Paths.under(tmp_path / "data"), locate(tmp_path / "project"), SecretFiles())

    def find(path, before, after, others):
        files = {name: text.encode() for name, text in {path: before, **others}.items()}
        base = store.edit(store.snapshot().tree, write=files)
        patched = store.edit(base, write={path: after.encode()})
        found = leftover_names(store, base, patched, store.changes(base, patched))
        return [(each.name, each.path, each.line) for each in found]

    return find


@pytest.mark.parametrize(
    ("path", "template"),
    [
        ("a.py", "def %s(items):\n    return 1\n"),
        ("a.ts", "export const %s = (items) => 1;\n"),
        ("a.js", "class Cart {\n  %s(items) {\n  }\n}\n"),
        ("a.go", "func (c *Cart) %s(items []int) int {\n}\n"),
        ("a.rs", "pub(crate) fn %s(items: u8) {}\n"),
    ],
)
def test_uses_in_code_and_docs_are_listed_but_history_is_not(leftovers, path, template):
    others = {
        "b.txt": "get_total_price()\nx.get_total()\n",
        "README.md": "Call `get_total`.\n",
        "CHANGELOG.md": "Added get_total.\n",
    }
    assert leftovers(path, template % "get_total", template % "sum_up", others) == [
        ("get_total", "README.md", 1),
        ("get_total", "b.txt", 2),
    ]


def test_a_name_that_is_still_defined_is_no_leftover(leftovers):
    before, after = "def get_total(x): ...\n", "def sum_up(x): ...\n"
    use = {"b.py": "get_total(1)\n"}
    assert leftovers("a.py", before, after + "get_total = sum_up\n", use) == []
    assert leftovers("a.py", before, after, {**use, "c.py": before}) == []


def test_an_ordinary_word_counts_only_where_it_is_called_and_the_list_is_bounded(leftovers):
    others = {"b.py": "# the total\nrow.total()\n" + "total(1)\n" * 50}
    found = leftovers("a.py", "def total(x): ...\n", "def sum_up(x): ...\n", others)
    assert [line for _, _, line in found] == list(range(3, 13))
