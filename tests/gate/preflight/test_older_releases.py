"""Projects that later releases of their Python packages broke."""

import pytest

from tests.support.gates import open_gate
from tests.support.projects import make_repository, write_files
from tests.support.workflows import WORKFLOW, steps


@pytest.mark.anyio
@pytest.mark.docker
async def test_a_project_that_later_releases_broke_gets_those_of_its_last_commit(
    tmp_path, monkeypatch
):
    files = {
        "requirements.txt": "pyopenssl==22.0.0 --no-binary=absent\n",
        "test_it.py": "import cryptography, OpenSSL\n\ndef test_it():\n"
        "    assert cryptography.__version__ == '38.0.4'\n",
    }
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2023-01-01T12:00:00Z")
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        check = await judge.preflight()
        later = await judge.judge({"requirements.txt": "pyopenssl==22.0.0\nidna==3.7\n"})

    assert (check.ok, check.failing) == (True, ())
    assert check.repairs == ("Python packages as of 2023-01-01",)
    assert check.inferred == {"python_packages_as_of": "2023-01-01"}
    assert later.verdict == "no-regression"  # a package that came later moves no other


@pytest.mark.anyio
@pytest.mark.docker
async def test_a_package_that_cannot_be_had_from_that_day_moves_no_other(tmp_path):
    files = {
        ".expert-council.yaml": "python_packages_as_of: 2023-01-01",
        "requirements.txt": "six\nidna\nannotated-doc\n",
        "test_it.py": "import annotated_doc, six\n\ndef test_it():\n"
        "    assert six.__version__ == '1.16.0'\n",
    }
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        check = await judge.preflight()

    assert (check.ok, check.failing) == (True, ())
    assert "The releases of annotated-doc from 2023-01-01 could not" in " ".join(check.risks)


PAGES = """\
from {module} import escape

def title(text):
    return escape(text){title}

def length(text):
    return len(text)
"""
OUTDATED = {
    "requirements.txt": "flask\n",
    "pages.py": PAGES.format(module="flask", title=""),
    "test_it.py": "from pages import *\n\ndef test_title():\n    assert title('<') == '&lt;'\n\n"
    "def test_length():\n    assert length('ab') == 2\n\n"
    "def test_no_length():\n    assert length('') == 0\n",
}


@pytest.mark.anyio
@pytest.mark.docker
async def test_outdated_code_is_tested_on_older_releases_unless_the_patch_updates_it(
    tmp_path, monkeypatch
):
    def pages(module, title=""):
        return {"pages.py": PAGES.format(module=module, title=title)}

    only_today = {"pages.py": "from flask import sansio\n" + pages("markupsafe")["pages.py"]}
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2023-01-01T12:00:00Z")
    async with open_gate(make_repository(tmp_path / "p", OUTDATED)) as judge:
        check = await judge.preflight()
        broken = await judge.judge(pages("flask", " + '!'"))
        updated = await judge.judge(only_today, acceptance_command="python -m pytest")
        updated_and_broken = await judge.judge(pages("markupsafe", " + '!'"))
        not_updated = await judge.judge(pages("flask", " + ''"), acceptance_command="pytest")
        new_tests = "".join(f"def test_{name}():\n    assert True\n" for name in "abc")
        outnumbered = await judge.judge({"pages.py": "import absent", "test_new.py": new_tests})

    assert (check.ok, check.repairs) == (True, ("Python packages as of 2023-01-01",))
    assert check.inferred == {}  # as a key, the day would hold for the update too
    assert broken.broken == updated_and_broken.broken == ("test_it.py::test_title",)
    verdicts = [each.verdict for each in (updated, not_updated, outnumbered)]
    assert verdicts == ["proven", "needs-review", "failed"]


@pytest.mark.anyio
@pytest.mark.docker
@pytest.mark.parametrize(
    ("code", "is_kept"),
    [
        ("from flask import misspelt", False),
        ("from flask import escape\nraise OSError('Run playwright install')", True),
    ],
)
async def test_older_releases_are_used_only_if_the_projects_code_gets_further(
    tmp_path, monkeypatch, code, is_kept
):
    files = OUTDATED | {"pages.py": code}
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2023-01-01T12:00:00Z")
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        check = await judge.preflight()

    assert any("as of 2023-01-01" in note for note in judge.notes)
    assert (check.ok, bool(check.repairs)) == (False, is_kept)


@pytest.mark.anyio
@pytest.mark.docker
async def test_older_releases_are_proposed_where_no_error_names_a_package(tmp_path, monkeypatch):
    signs = "    assert jwt.encode({}, 'key').decode()\n"  # it gives text since release 2
    tests = "".join(f"def test_{name}():\n{signs}" for name in "abc")
    files = {
        "requirements.txt": "pyjwt\n",
        "test_it.py": f"import jwt\ndef test_it(): pass\n{tests}",
    }
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2020-11-01T12:00:00Z")
    root = make_repository(tmp_path / "p", files)
    async with open_gate(root) as judge:
        first = await judge.preflight()
    write_files(root, {".expert-council.yaml": first.problems[1].remedy.partition("this key: ")[2]})
    async with open_gate(root) as judge:
        second = await judge.preflight()

    assert "Later releases" in first.problems[1].cause
    assert (len(first.failing), second.problems, second.parts[0].passed) == (3, (), 4)


@pytest.mark.anyio
@pytest.mark.docker
@pytest.mark.parametrize(
    ("day", "ending", "is_tried", "passed"),
    [
        ("2020-11-01", ".decode()", True, 6),
        ("2020-11-01", ".absent", True, 1),
        ("", ".a", False, 1),
    ],
    ids=["they help", "they do not help", "the project is still worked on"],
)
async def test_older_releases_are_tried_where_most_tests_of_an_old_project_fail(
    tmp_path, monkeypatch, day, ending, is_tried, passed
):
    tests = "".join(
        f"def test_{n}():\n    assert jwt.encode({{}}, 'key'){ending}\n" for n in "abcde"
    )
    files = {
        "requirements.txt": "pyjwt\n",
        "test_it.py": f"import jwt\ndef test_it(): pass\n{tests}",
    }
    if day:
        monkeypatch.setenv("GIT_COMMITTER_DATE", f"{day}T12:00:00Z")
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        check = await judge.preflight()

    assert any("Python packages as of" in note for note in judge.notes) == is_tried
    assert (check.parts[0].passed, bool(check.repairs)) == (passed, passed == 6)


SIGNS = """\
import jwt
def sign(): return jwt.encode({"a": 1}, "key")
def read(token): return jwt.decode(token, "key", algorithms=["HS256"])
"""


@pytest.mark.anyio
@pytest.mark.docker
async def test_older_releases_do_not_hide_that_a_patch_breaks_what_passes_on_todays(
    tmp_path, monkeypatch
):
    tests = "from app import *\ndef test_read(): assert read(sign())\n"
    tests += "".join(f"def test_{name}(): assert sign().decode()\n" for name in "abcde")
    files = {"requirements.txt": "pyjwt\n", "app.py": SIGNS, "test_app.py": tests}
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2020-11-01T12:00:00Z")
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        harmful = await judge.judge({"app.py": SIGNS.replace(', algorithms=["HS256"]', "")})
        harmless = await judge.judge({"app.py": SIGNS.replace('"a": 1', '"a": 2')})

    assert (harmful.verdict, harmless.verdict) == ("needs-review", "no-regression")
    assert "these pass only without it: test_app.py::test_read" in harmful.reason


@pytest.mark.anyio
@pytest.mark.docker
async def test_older_releases_are_tried_where_no_test_of_an_old_project_starts(
    tmp_path, monkeypatch
):
    files = {
        "requirements.txt": "pyjwt\n",
        "conftest.py": "import jwt\njwt.encode({}, 'key').decode()\n",
        "test_it.py": "def test_it(): assert True\n",
    }
    monkeypatch.setenv("GIT_COMMITTER_DATE", "2020-11-01T12:00:00Z")
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        check = await judge.preflight()

    assert (check.ok, check.repairs) == (True, ("Python packages as of 2020-11-01",))


@pytest.mark.anyio
@pytest.mark.docker
async def test_a_version_that_only_ci_pins_holds_until_a_patch_changes_it(tmp_path):
    tests = "".join(f"def test_{n}():\n    assert make().maxsize == 3\n" for n in range(6))
    project = {
        "requirements.txt": "cachetools\n",
        "app.py": "from cachetools.lru import LRUCache\n\ndef make():\n    return LRUCache(3)\n",
        "test_app.py": f"from app import make\n{tests}",
    }
    files = steps("pip install -r requirements.txt cachetools==4.2.4", "pytest", files=project)
    ported = "from cachetools import TLRUCache\n\ndef make():\n    return TLRUCache(3, max)\n"
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        check = await judge.preflight()
        moved = files[WORKFLOW].replace("4.2.4", "5.5.0")
        update = await judge.judge({"app.py": ported, WORKFLOW: moved})
        bug = await judge.judge({"app.py": ported})

    assert (check.ok, check.failing) == (True, ())
    assert "those that CI pins (cachetools==4.2.4)" in " ".join(check.risks)
    assert (update.verdict, bug.verdict) == ("proven", "failed")
