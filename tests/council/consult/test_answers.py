"""Checked citations, and answers cut to fit."""

import json
import os
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.council.consult.citations import check_citations
from orchestrator.demo.model_server import say
from orchestrator.server.consult_reply import shorten
from sandbox_tools.secret_files import SecretFiles
from tests.support.consulting import consult, only
from tests.support.projects import write_files

pytestmark = pytest.mark.anyio


@pytest.fixture
def root(tmp_path):
    names = ["src/a.py", "Makefile", "app/[id]/page.tsx", "my docs/read me.md", ".env", "../out.py"]
    return write_files(tmp_path / "project", dict.fromkeys(names, "one\r\ntwo\r\nthree"))


def size(reply):
    return len(json.dumps(reply, ensure_ascii=False).encode())


@pytest.mark.parametrize(
    "text",
    [
        *("See src/a.py:3.", "(`./src/a.py:1-3`)", "**a.py:2**", "[src/a.py:2:7]"),
        *("{root}/src/a.py:L1", "Makefile:3", "app/[id]/page.tsx:1", "`my docs/read me.md:2`"),
        "问题在src/a.py:2行",
    ],
)
def test_a_true_citation_passes_however_it_is_written(root, text):
    checked = check_citations(text.format(root=root), root, SecretFiles())
    assert checked.to_json() == {"checked": 1, "missing": []}


@pytest.mark.parametrize(
    "text",
    ["src/a.py:4", "src/a.py:0", "src/a.py:2-9", "lib/a.py:1", "b.py:1", "../out.py:1", ".env:1"],
)
def test_a_false_or_closed_citation_is_listed_once(root, text):
    checked = check_citations(f"See {text}, yes, {text}.", root, SecretFiles())
    assert checked.to_json() == {"checked": 1, "missing": [text]}


def test_other_things_with_colons_are_no_citations(root):
    text = (
        "At 12:30 localhost:80, 10.0.0.1:80, example.com:443, http://a.b/c.py:1, x.y:3.11, a[1:2]"
    )
    assert check_citations(text, root, SecretFiles()) is None


async def test_citations_stand_beside_the_answer_when_there_is_a_workspace(tmp_path, root):
    script = [say("See src/a.py:2 and src/gone.py:7.")]
    for arguments in ({"mode": "translator"}, {"workspace_root": str(root)}):
        reply, _ = await consult(tmp_path, script, arguments, root=root)
        assert only(reply)["citations"] == {"checked": 2, "missing": ["src/gone.py:7"]}
    reply, _ = await consult(tmp_path, script, root=root)
    assert "citations" not in only(reply)


async def test_long_answers_are_cut_evenly_and_kept_whole_for_a_while(tmp_path):
    names = ("20200101-120000-abcd_123.md", "20990101-120000-abcd_123.md", "notes.md")
    folder = write_files(tmp_path / "data/answers", dict.fromkeys(names, ""))
    old, new, foreign = (folder / name for name in names)
    for path in (old, foreign):
        os.utime(path, (0, 0))
    answers = {"Ada": "a" * 1_000_000, "Bob": "Short.", "Cyd": "c" * 50_000}
    script = {name.lower(): [say(text)] for name, text in answers.items()}
    reply, _ = await consult(tmp_path, script, roster={name: {} for name in answers})

    ada, bob, cyd = reply["data"]["perspectives"]
    assert 35_000 < size(reply) <= 36_000
    assert len(ada["analysis"]) == len(cyd["analysis"]) and "analysis_path" in ada["analysis"]
    assert bob["analysis"] == "Short." and "analysis_path" not in bob
    assert Path(ada["analysis_path"]).read_text() == answers["Ada"]
    assert not old.exists() and new.exists() and foreign.exists()


async def test_an_answer_that_cannot_be_saved_is_not_cut(tmp_path):
    write_files(tmp_path, {"data/answers": "a file in the way"})
    reply, _ = await consult(
        tmp_path, [say("a" * 9_000)], synthesizer_tools={"max_reply_bytes": 4_000}
    )
    assert only(reply)["analysis"] == "a" * 9_000


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(st.lists(st.tuples(st.text(), st.integers(1, 900)), min_size=1, max_size=5))
def test_any_answers_fit_and_lose_nothing(tmp_path_factory, pieces):
    answers = [text * times for text, times in pieces]
    perspectives = [
        {"analysis": text, "telemetry": {"files_read": ["a/b.py"] * 500, "paths_listed": []}}
        for text in answers
    ]
    shorten({"all": perspectives}, perspectives, 4_000, tmp_path_factory.mktemp("answers"))
    assert size({"all": perspectives}) <= 4_000
    for perspective, whole in zip(perspectives, answers, strict=True):
        path = perspective.get("analysis_path")
        assert (Path(path).read_bytes().decode() if path else perspective["analysis"]) == whole
