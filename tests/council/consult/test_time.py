"""A host gives up on a call after a minute, and a timeout covers all of a consultant's work."""

import threading

import anyio
import pytest

from orchestrator.council.consult import citations, service
from orchestrator.demo.model_server import say
from orchestrator.domain.executions import Caller
from orchestrator.server import consult_reply
from sandbox_tools.secret_files import SecretFiles
from tests.support.clocks import time_skipper
from tests.support.consulting import consult, only, open_consulting

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("timeout", [None, 500])
async def test_only_a_chosen_timeout_is_waited_for(tmp_path, timeout):
    released, skip = threading.Event(), time_skipper()
    script = {"ada": [say("Quick.")], "bob": [lambda _: released.wait(60) and say("Slow.")]}

    def on_answer(_):
        skip(50)
        if timeout:
            released.set()

    async with open_consulting(tmp_path, script, roster={"Ada": {}, "Bob": {}}) as (consulting, _):
        services, observer = consulting.services, service.Observer(on_answer=on_answer)
        arguments, deadline = {"question": "Why?", "timeout": timeout}, anyio.current_time() + 45
        reply = await consult_reply.consult(services, arguments, Caller(), observer, deadline)
        data = reply["data"]
        assert [p["status"] for p in data["perspectives"]] == ["ok", "ok" if timeout else "pending"]
        assert (reply["status"], data["consensus"]["models_failed"]) == ("success", 0)
        if not timeout:
            assert f"expert_wait on {data['execution_id']}" in data["warnings"][0]
            released.set()
            stored = (await services.lookup.until_finished(data["execution_id"])).result
            assert [p.analysis for p in stored.perspectives] == ["Quick.", "Slow."]


async def test_with_no_answer_yet_the_reply_says_so(tmp_path):
    async with open_consulting(tmp_path, [say("Late.")]) as (consulting, _):
        asked = consulting.services, {"question": "Why?"}, Caller(), service.Observer()
        reply = await consult_reply.consult(*asked, answer_by=0)
    assert (reply["error"]["code"], only(reply)["status"]) == ("STILL_RUNNING", "pending")


async def test_an_answer_outlives_a_check_of_citations_that_takes_too_long(tmp_path, monkeypatch):
    skip, released = time_skipper(), threading.Event()
    monkeypatch.setattr(service, "check_citations", lambda *_: (skip(100), released.wait(60)))
    (root := tmp_path / "project").mkdir()
    arguments = {"workspace_root": str(root), "timeout": 60}
    reply, _ = await consult(tmp_path, [say("See a.py:1.")], arguments)
    released.set()
    assert only(reply)["analysis"] == "See a.py:1."
    assert "not checked" in only(reply)["warnings"][0]


def test_a_file_is_counted_in_blocks_and_not_past_the_time(tmp_path, monkeypatch):
    monkeypatch.setattr(citations, "_BLOCK_BYTES", 4)
    (tmp_path / "a.py").write_text("one\ntwo and more\nthree")
    answer = "a.py:2 a.py:1 a.py:4 a.py:3"
    assert citations.check_citations(answer, tmp_path, SecretFiles()).missing == ("a.py:4",)
    with pytest.raises(TimeoutError):
        citations.check_citations(answer, tmp_path, SecretFiles(), seconds=-1)
