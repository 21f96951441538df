"""What a model that reads the user's files in place is shown."""

import json

import pytest

from orchestrator.demo.model_server import call, calls, say
from tests.support.consulting import consult, only
from tests.support.loops import tool_results
from tests.support.projects import git, make_repository, write_files

pytestmark = pytest.mark.anyio

SHOWN = {"app.py": "needle\n", "src/lib.py": "needle\n"}
RULES = {".gitignore": "local.py\nprivate/\nnode_modules/\nenv/\n", "src/.gitignore": "*.log\n"}
HIDDEN = ("local.py", "private/people.csv", "src/run.log", "mine.txt")


@pytest.fixture(params=["repository", "folder"])
def root(request, tmp_path, monkeypatch):
    home = write_files(tmp_path / "home", {"git/ignore": "mine.txt\n"})
    monkeypatch.setenv("XDG_CONFIG_HOME", str(home))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(home / "none"))
    make = make_repository if request.param == "repository" else write_files
    root = make(tmp_path / "project", SHOWN | RULES)
    return write_files(root, {path: f"needle canary of {path}\n" for path in HIDDEN})


async def look(tmp_path, root, *made, answer="Seen.", settings=(), **arguments):
    """The answer to each call, and the perspective."""
    script = [calls(*made), say(answer)]
    arguments = {"mode": "scholar", **arguments}
    reply, requests = await consult(tmp_path, script, arguments, root=root, **dict(settings))
    return tool_results(requests[-1]), only(reply)


def read(path):
    return call("read_file", path=path)


SEARCH = call("content_search", pattern="needle")


async def test_no_tool_shows_an_ignored_file(tmp_path, root):
    (root / "door").symlink_to("private")
    (root / "link.py").symlink_to("local.py")
    reads = map(read, (*HIDDEN, "door/people.csv", "link.py"))
    searches = [call("content_search", pattern="needle", glob=g) for g in ("private/**", "door/*")]
    listings = [call("list_dir"), call("list_dir", path="src"), call("glob_search", pattern="*")]
    results, perspective = await look(
        tmp_path, root, *reads, *searches, SEARCH, *listings, answer="app.py:1, local.py:1"
    )
    assert "canary" not in str(results)
    listed = set("\n".join(results[-3:]).split())
    assert listed == {*SHOWN, *RULES, "src/"} | ({"door", "link.py"} & listed)
    assert perspective["citations"]["missing"] == ["local.py:1"]
    assert "local.py (ignored by git" in perspective["warnings"][0]


@pytest.mark.parametrize("field", ["question", "context", "scope_hint"])
async def test_what_the_caller_names_is_shown(tmp_path, root, field):
    text = f"See src/run.log:1, and {root}/private/."
    (log, found), _ = await look(tmp_path, root, read("src/run.log"), SEARCH, **{field: text})
    assert "canary" in log
    paths = [line.partition(":")[0] for line in found.splitlines()]
    assert paths == ["app.py", "private/people.csv", "src/lib.py", "src/run.log"]


async def test_neither_prose_nor_a_visible_folder_names_an_ignored_file(tmp_path, root):
    question = f"Is the private helper in src/ or ./ or {root} right? /* a */ **/* `*`"
    results, _ = await look(tmp_path, root, *map(read, HIDDEN), SEARCH, question=question)
    assert "canary" not in str(results)


async def test_dependencies_are_shown_but_no_secret_that_is_named(tmp_path, root):
    files = {"node_modules/x/i.js": "one", "env/pyvenv.cfg": "", "env/lib/y.py": "two"}
    write_files(root, files | {"private/.env": "canary", "private/node_modules/z.js": "canary"})
    paths = ("node_modules/x/i.js", "env/lib/y.py", "private/.env", "private/node_modules/z.js")
    results, _ = await look(tmp_path, root, *map(read, paths), question="Read private/.env")
    assert results[:2] == ["1\tone", "1\ttwo"] and "canary" not in str(results)


async def test_a_tracked_file_is_shown_though_ignored(tmp_path):
    root = make_repository(tmp_path / "project", {".gitignore": "gen/\n", "gen/api.py": "needle\n"})
    write_files(root, {"gen/new.py": "needle", "x.txt": "needle", ".git/info/exclude": "x.txt"})
    inner = make_repository(root / "inner", {".gitignore": "b", "a": "needle"})
    write_files(inner, {"b": "needle"})
    results, _ = await look(tmp_path, root, SEARCH, call("list_dir", path="gen"))
    assert results == ["gen/api.py:1: needle\ninner/a:1: needle", "gen/api.py"]
    assert git(root, "status", "--short").split() == ["??", "inner/"]


async def test_the_rules_above_a_subfolder_count(tmp_path):
    files = {".gitignore": "*.log\n", ".cursorignore": "src/b.py\n", "src/a.py": "", "src/b.py": ""}
    root = write_files(make_repository(tmp_path / "project", files), {"src/c.log": ""})
    results, _ = await look(tmp_path, root / "src", call("list_dir"))
    assert results == ["a.py"]


async def test_a_marked_file_is_withheld_even_if_named(tmp_path, root):
    write_files(root, {"src/.aiexclude": "pay.csv\n", "src/pay.csv": "needle canary"})
    (root / "link").symlink_to("src/pay.csv")
    made = (read("src/pay.csv"), read("link"), SEARCH)
    results, perspective = await look(tmp_path, root, *made, question="Read src/pay.csv")
    assert "canary" not in json.dumps([results, perspective])
    assert "src/pay.csv (marked secret in src/.aiexclude)" in perspective["warnings"][0]


async def test_a_secret_pattern_adds_to_the_built_in_ones(tmp_path, root):
    write_files(root, {".env": "canary", "a.pay": "canary"})
    settings = {"security": {"secret_files": ["*.pay"]}}
    results, _ = await look(tmp_path, root, read(".env"), read("a.pay"), settings=settings)
    assert all("withheld" in result for result in results)
