import os

import pytest

from tests.support.file_tools import answer, refusal
from tests.support.projects import make_repository, write_files

FILES = {
    ".gitignore": "build/\n*.log\n/src/gen/\n",
    ".github/ci.yml": "needle\n",
    "app/[id]/page.js": "needle\n",
    "build/out.py": "needle\n",
    "src/a.py": "needle\n",
    "src/deep/b.js": "needle\n",
    "src/gen/c.py": "needle\n",
    "src/run.log": "needle\n",
    "top.py": "needle\n",
}
EVERYTHING = [".github/ci.yml", "app/[id]/page.js", "src/a.py", "src/deep/b.js", "top.py"]


@pytest.fixture(params=[make_repository, write_files], scope="module")
def project(request, tmp_path_factory):
    above = write_files(tmp_path_factory.mktemp("above"), {".gitignore": "top.py\n"})
    return request.param(above / "project", FILES)


@pytest.mark.parametrize(
    ("glob", "found"),
    [
        ("", EVERYTHING),
        ("**/*", EVERYTHING),
        ("*.py", ["src/a.py", "top.py"]),
        ("./*.py", ["top.py"]),
        ("**/*.{yml,js}", [".github/ci.yml", "app/[id]/page.js", "src/deep/b.js"]),
        ("{src/deep,.github}/*", [".github/ci.yml", "src/deep/b.js"]),
        ("src", ["src/a.py", "src/deep/b.js"]),
        ("src/*", ["src/a.py"]),
        ("/workspace/src/**/*.js", ["src/deep/b.js"]),
        ("app/[id]/page.js", ["app/[id]/page.js"]),
        ("b.js", ["src/deep/b.js"]),
        (".github/**", [".github/ci.yml"]),
        ("!*.{js,py}", [".github/ci.yml"]),
        ("build/*.py", ["build/out.py"]),  # an ignored folder that is asked for by name
    ],
)
def test_both_searches_follow_the_glob_and_gitignore(project, glob, found):
    matches = answer(project, "content_search", pattern="need.e$", glob=glob)
    assert matches.split("\n") == [f"{path}:1: needle" for path in found]
    names = answer(project, "glob_search", pattern=glob).split("\n")
    assert [name for name in names if name != ".gitignore"] == found


def test_no_match_is_lost_among_thousands_of_files(tmp_path):
    write_files(tmp_path, {f"d{n % 9}/{n:04}.py": "hit\n" * (n % 10 == 0) for n in range(2_500)})
    first = answer(tmp_path, "content_search", pattern="hit").split("\n")
    rest = answer(tmp_path, "content_search", pattern="hit", offset=200).split("\n")
    assert first.pop() == "[matches 1-200 of 250; go on with offset=200]"
    assert len(set(first + rest)) == 250
    assert answer(tmp_path, "glob_search", pattern="*.py").endswith("2500; go on with offset=200]")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_text_is_found_however_it_was_saved(tmp_path, encoding, ending):
    write_files(tmp_path, {"f": f"é{ending}two{ending}".encode(encoding)})
    assert answer(tmp_path, "content_search", pattern="^(é|two)$") == "f:1: é\nf:2: two"


def test_line_numbers_are_read_files_and_a_symlink_adds_no_hit(tmp_path):
    write_files(tmp_path, {"f": "a\fb\rc\u2028d\n" + "pad\n" * 60_000 + "hit\n"})
    (tmp_path / "link").symlink_to("f")
    assert answer(tmp_path, "content_search", pattern="hit") == "f:60002: hit"
    assert answer(tmp_path, "read_file", path="link", offset=60_002) == "60002\thit"


def test_a_pattern_is_only_ever_a_pattern(tmp_path):
    write_files(tmp_path, {"f": "--files\n" + "a" * 60 + "!\n" + "z" * 900})
    assert answer(tmp_path, "content_search", pattern="--files") == "f:1: --files"
    assert "f:2" not in answer(tmp_path, "content_search", pattern=r"^(\w+\s?)+$")
    assert answer(tmp_path, "content_search", pattern="z").endswith("[cut; use read_file]")
    assert "unclosed group" in refusal(tmp_path, "content_search", pattern="f(")
    assert "no folder" in refusal(tmp_path, "glob_search", pattern="gone/*.py")
    assert "too many" in refusal(tmp_path, "glob_search", pattern="{a,b}" * 30)


def test_a_name_that_is_not_utf8_can_be_sent_on(tmp_path):
    try:
        write_files(tmp_path, {os.fsdecode(b"caf\xe9"): "x"})
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    assert answer(tmp_path, "list_dir") == "caf?"
    assert answer(tmp_path, "glob_search", pattern="*") == "caf\ufffd"


def test_a_dotfiles_repository_does_not_hide_a_plain_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(make_repository(tmp_path, {".gitignore": "*\n"})))
    project = write_files(tmp_path / "project", {"src/a.py": "hit\n"})
    assert answer(project, "content_search", pattern="hit") == "src/a.py:1: hit"
