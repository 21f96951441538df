import math
import re

import anyio
import pytest

from orchestrator.domain.verdicts import GateReport
from orchestrator.page.actions import Actions
from tests.support.services import leave_worktree, record_writer
from tests.support.stored_runs import AFTER, BEFORE

pytestmark = pytest.mark.anyio
QUESTION = {"kind": "decision", "question": "Which?", "options": [{"label": "A\nB"}]}


@pytest.fixture
def act(client, address, monkeypatch):
    """Gives the words of the notice that follows, and the buttons that are then offered."""
    monkeypatch.setattr("orchestrator.page.actions._PATIENCE_S", math.inf)

    async def post(run, action, **form):
        headers = {"origin": address.origin}
        page = (await client.post(f"runs/{run.id}/{action}", data=form, headers=headers)).text
        notice = page.partition('id="outcome"')[2].partition("</section>")[0]
        return re.sub(r"<.*?>", "", notice), re.findall(r'<button id="(\w+)" class', page)

    return post


def patched(runs, verdict):
    gate = {"verdict": verdict, "reason": "Because."}
    return runs.finish(runs.start("Fix split"), {"bills.py": AFTER}, gate=gate)


async def test_a_failed_patch_is_refused_and_needs_a_second_choice(runs, act):
    run, file = patched(runs, "failed"), runs.root / "bills.py"

    notice, buttons = await act(run, "apply")
    assert "Its verdict is failed" in notice
    assert "if it is right, choose “Apply anyway”." in notice
    assert "override" in buttons
    assert file.read_text() == BEFORE

    assert (await act(run, "apply", override="force"))[1] == ["undo"]
    assert file.read_text() == AFTER


async def test_neither_apply_nor_undo_overwrites_the_users_edit(runs, act):
    run, file = patched(runs, "proven"), runs.root / "bills.py"

    file.write_text("mine\n")
    notice, buttons = await act(run, "apply", override="untested")
    assert "expert-council rebase" in notice
    assert "basedOn" not in notice
    assert "override" not in buttons
    assert file.read_text() == "mine\n"

    file.write_text(BEFORE)
    await act(run, "apply")
    file.write_text("mine\n")
    assert "Conflict" in (await act(run, "undo"))[0]
    assert file.read_text() == "mine\n"


async def test_a_merge_that_cannot_be_tested_is_written_only_if_the_user_says_so(runs, act):
    run = patched(runs, "proven")
    assignment = b'{"role": "implementation-worker", "task": "Fix split"}'
    runs.services.files.write(run.id, "assignment.json", assignment)
    (runs.root / "new.py").write_text("x = 1\n")

    notice, buttons = await act(run, "apply")
    assert "choose “Apply untested”" in notice
    assert "override" in buttons
    assert (runs.root / "bills.py").read_text() == BEFORE
    assert "has no verdict" in (await act(run, "apply", override="untested"))[0]
    assert (runs.root / "bills.py").read_text() == AFTER


async def test_a_refused_merge_says_what_was_tested_before_it_names_a_verdict(
    runs, act, monkeypatch
):
    """Or "Its verdict is failed" would contradict the run's own verdict, just below."""

    async def failing(*_):
        return GateReport(verdict="failed", reason="It breaks test_new.")

    monkeypatch.setattr("orchestrator.council.apply.Applier._judge", failing)
    run = patched(runs, "proven")
    (runs.root / "new.py").write_text("x = 1\n")

    notice, _ = await act(run, "apply")

    assert notice.index("with your files as they are now") < notice.index("Its verdict is failed")


@pytest.mark.parametrize("name", ["apply", "undo"])
async def test_only_an_apply_that_is_under_way_speaks_of_testing(runs, monkeypatch, name):
    monkeypatch.setattr("orchestrator.page.actions._PATIENCE_S", 0)
    monkeypatch.setattr(Actions, "_run", lambda *_: anyio.sleep(0))
    actions, run = Actions(runs.services), patched(runs, "proven")

    outcome = actions.outcome(run, await actions.perform(name, run, {}))

    assert (outcome.status, "tested" in (outcome.message or "")) == ("running", name == "apply")


async def test_an_answer_goes_only_to_the_question_that_was_shown(runs, act):
    run = runs.ask(runs.start("Ask"), QUESTION, number=2)

    for form, said in [
        ({"round": "1", "option": "0"}, "no longer open"),
        ({"round": "2", "option": "7"}, "not an option"),
        ({"round": "2", "words": " "}, "not an option"),
        ({"option": "0"}, "names no question"),
    ]:
        assert said in (await act(run, "respond", **form))[0]
        assert runs.services.executions.get(run.id).answer is None

    assert "was sent" in (await act(run, "respond", round="2", option="0"))[0]
    assert runs.services.executions.get(run.id).answer.choice == "A\nB"


@pytest.mark.parametrize("scope", ["once", "persistent", "reject"])
async def test_a_tool_is_granted_or_refused(runs, act, scope):
    run = runs.ask(runs.start("Ask"), {"kind": "tool_approval", "tool": "run", "reason": "Tests."})

    await act(run, "respond", round="1", scope=scope)

    assert runs.services.executions.get(run.id).answer.scope == scope


async def test_the_edits_of_a_process_that_died_are_recovered(services, client, act):
    run = record_writer(services, owner="gone")
    leave_worktree(services, run, "new\n")

    assert (await act(run, "recover"))[1] == ["apply"]
    assert "+new\n" in (await client.get(f"runs/{run.id}/patch")).text
