import re
from datetime import date, timedelta

import pytest

from orchestrator.domain.events import Phase, Progress
from orchestrator.domain.requests import Assignment
from orchestrator.page.views.listing import PER_PAGE, list_runs
from orchestrator.page.views.run import as_one_file, read_run
from orchestrator.page.views.spend import plot_of
from tests.support.stored_runs import one_of_each

pytestmark = pytest.mark.anyio


async def test_runs_that_ask_come_first_and_any_word_can_be_searched(runs):
    def found(query, page=1):
        return [run.execution.id for run in list_runs(runs.services, query, page).runs]

    ids = one_of_each(runs)
    odd = runs.start("École: 100% of a*b[0]").id

    assert found("")[:3] == [ids["tool"], ids["asking"], odd]
    assert found("PROVEN bills") == found("read-listed") == [ids["proven"]]
    assert found("éCOLE") == found("*") == found("%") == found("[0]") == [odd]
    assert found("' OR 1 --\0") == []

    for _ in range(PER_PAGE):
        runs.start("More")
    assert len({*found(""), *found("", 2)}) == list_runs(runs.services, "", 1).total > PER_PAGE
    assert found("", 99) == found("", 2)


async def test_a_run_has_its_attempts_rivals_reviews_and_outputs(runs):
    ids = one_of_each(runs)

    view, failed = (
        read_run(runs.services, runs.services.executions.get(ids[name]))
        for name in ("proven", "failed")
    )

    assert [(entry.title, entry.outcome) for entry in view.timeline] == [
        ("Installing", None),
        ("Attempt 1", "failed"),
        ("Attempt 2, an escalation", "proven"),
        ("Testing", None),
        ("Ended", None),
    ]
    assert [(r.attempt.model, r.is_chosen, len(r.diff.files)) for r in view.rivals] == [
        ("local/small", False, 1),
        ("local/large", True, 2),
    ]
    assert [review.outcome for review in view.reviews] == ["approve"]
    assert [(run.label, run.output) for run in view.tests.before] == [
        ("without the patch", "12 tests ran in 0.04s")
    ]
    ((name, output),) = failed.tests.failures
    assert (name, output[-6:]) == ("test_bills.py::test_split", " 33.3]")


async def test_a_finished_run_is_sent_again_only_if_it_changed(client, runs):
    run = runs.finish(runs.start("Fix"), {"new.py": "x = 1\n" * 700})
    path, asked = f"runs/{run.id}", {"x-shown-version": "none"}

    first, second = await client.get(path), await client.get(path, headers=asked)
    assert [page.text.count('<span class="n">1') for page in (first, second)] == [600, 700]
    shown = {"x-shown-version": re.search(r'data-version="(\w+)"', second.text)[1]}
    assert (await client.get(path, headers=shown)).status_code == 204

    runs.services.executions.mark_cleaned(run.id)
    assert "The patch was cleaned up" in (await client.get(path, headers=shown)).text
    assert (await client.get(f"{path}/patch")).status_code == 404


async def test_what_a_model_says_while_it_works_is_not_shown_by_default(client, runs):
    run = runs.start("Fix", progress=Progress(phase="working", last_assistant_text="Psst"))

    page = await client.get(f"runs/{run.id}")

    assert "The model is at work" in page.text
    assert "Psst" not in page.text


async def test_a_run_is_shown_in_every_phase_and_its_verdict_as_soon_as_it_is_in(client, runs):
    for phase in Phase:
        verdict = "proven" if phase is Phase.MEASURING else None
        run = runs.start("Fix", progress=Progress(phase=phase, verdict=verdict))

        page = await client.get(f"runs/{run.id}")

        assert page.status_code == 200
        assert ("The verdict is" in page.text) == bool(verdict)


async def test_the_list_says_in_words_what_a_run_is_doing(client, runs):
    runs.start("Fix", progress=Progress(phase=Phase.GATE))

    assert "· testing" in (await client.get("")).text


async def test_bad_addresses_get_a_page_that_says_so(client):
    for path, status in {"runs/<b>": 404, "nothing": 404, "?page=-1": 200, "?page=²": 200}.items():
        page = await client.get(path)

        assert page.status_code == status
        assert "<h1>" in page.text
        assert "<b>" not in page.text


def test_the_plot_loses_no_cost_however_many_models_there_are():
    today = date(2027, 1, 5)
    spent = {(today - timedelta(n % 3), f"m{n}"): n + 1.0 for n in range(9)}

    plot = plot_of(spent | {(today - timedelta(30), "old"): 99}, today)

    assert plot.totals == {"m8": 9, "m7": 8, "m6": 7, "m5": 6, "m4": 5, "Other models": 10}
    assert [sum(day.values()) for day in plot.days.values()][-4:] == [0, 18, 15, 12]
    assert plot.top == 20


async def test_an_export_holds_no_secret_and_no_hidden_test(runs):
    run, password = runs.start("Connect"), "q7Rw2xLm9Zk4Tb8v"
    runs.finish(
        run,
        {"db.py": f'URL = "postgresql://shop:{password}@db.example.com/shop"\n'},
        gate=runs.gate(run, "failed", "It broke a test.", "assert hidden_rule(7)", broken=["t"]),
    )

    def exported():
        return as_one_file(runs.services, runs.services.executions.get(run.id))

    assert "hidden_rule" in exported() and password not in exported()
    files = [{"path": "test_hidden.py", "content": "assert hidden_rule(7)"}]
    given = {"role": run.role, "task": run.task, "acceptance_files": files}
    runs.services.files.save_assignment(run.id, Assignment.model_validate(given))
    assert "hidden_rule" not in exported()
