"""Runs put straight into a real store, with real patches, for whatever only shows them."""

import time
from dataclasses import replace

from orchestrator.domain.changes import GateResult
from orchestrator.domain.consultations import ConsultResult
from orchestrator.domain.events import Progress, RecordedEvent
from orchestrator.domain.executions import Caller, Execution, ExecutionKind
from orchestrator.domain.interactions import PendingInteraction
from orchestrator.domain.preflight import CheckResult
from orchestrator.domain.results import ExpertResult
from orchestrator.domain.roles import Role
from orchestrator.store.accounts import add_spending
from orchestrator.store.streams import stream_path
from orchestrator.support.text import iso_time
from tests.support.projects import git, make_repository, write_files

BEFORE = '''def split(cents: int, people: int) -> list[int]:
    """Each person's share of a bill."""
    share = cents // people
    return [share] * people
'''
AFTER = '''import logging


def split(cents: int, people: int) -> list[int]:
    """Each person's share of a bill."""
    if people < 1:
        raise ValueError("Somebody has to pay.")
    # The first shares get a cent more.
    share, left = divmod(cents, people)
    logging.debug("%d cents are left over", left)
    return [share + 1] * left + [share] * (people - left)
'''
TEST = "from bills import split\n\n\ndef test_split():\n    assert split(100, 3) == {}\n"
MARKS = {1: "unknown", 6: "run", 7: "not-run", 9: "held", 10: "run", 11: "held"}
LINE_EVIDENCE = {
    "advice": "read-listed",
    "lines": {"changed": 6, "run": 4, "held": 2},
    "marked_lines": [
        {"path": "bills.py", "start": line, "end": line, "state": state}
        for line, state in MARKS.items()
    ],
    "to_read": [
        {"path": "bills.py", "start": 1, "end": 1, "why": "not measured"},
        {"path": "bills.py", "start": 6, "end": 7, "why": "no test takes this branch"},
        {"path": "bills.py", "start": 10, "end": 10, "why": "no test notices it undone"},
    ],
}


class StoredRuns:
    def __init__(self, services, folder):
        self.services = services
        files = {"bills.py": BEFORE, "test_bills.py": TEST.format("[33, 33, 33]")}
        self.root = make_repository(folder, files)
        self.project = services.projects.locate(str(self.root), Caller())

    def start(self, task, *, minutes_ago=0, **fields):
        execution = Execution(
            **{
                "kind": ExecutionKind.DELEGATION,
                "owner": self.services.owners.me,
                "session": "default",
                "role": Role.WORKER,
                "project": self.project,
                "progress": Progress(model="local/small", phase="working"),
            }
            | fields,
            task=task,
            created_at=time.time() - 60 * minutes_ago,
        )
        self.services.executions.create([execution])
        return execution

    def ask(self, execution, question, number=1):
        pending = PendingInteraction(request=question, opened_at="", round=number)
        self.services.executions.set_question(execution.id, pending)
        return execution

    def changed(self, files):
        """The project with these edits, which its own files do not keep."""
        before = self.services.projects.snapshot(self.project)
        write_files(self.root, files)
        after = self.services.projects.snapshot(self.project)
        git(self.root, "clean", "-qfd")
        git(self.root, "checkout", "-q", ".")
        return replace(before, tree=after.tree)

    def finish(self, execution, files=None, *, metadata=None, **fields):
        if files:
            subject = self.changed(files)
            self.services.projects.save_start(execution.id, subject)
            self.services.projects.save_patch(execution.id, subject)
            self.services.projects.save_attempt(execution.id, subject, 2)
            fields |= {"patch_path": "changes.patch", "files_changed": list(files)}
        usage = {"input_tokens": 18_400, "output_tokens": 920, "estimated_cost": 0.0214}
        result = {
            "status": "success",
            "summary": "Done.",
            "role": execution.role,
            "model": "local/large",
            "execution_metadata": {"execution_id": execution.id, "usage": usage} | (metadata or {}),
        }
        self.services.executions.finish(execution.id, ExpertResult.model_validate(result | fields))
        return execution

    def log(self, execution, *events):
        """Each event is a number of seconds since the start, and its fields."""
        recorded = [
            RecordedEvent(t=iso_time(execution.created_at + seconds), **fields)
            for seconds, fields in events
        ]
        self.services.executions.add_events(execution.id, recorded)

    def gate(self, execution, verdict, reason, output="", **fields):
        runs = [
            {"name": "baseline", "command": "pytest", "passed": 11, "failed": 1, "exit_code": 1},
            {"name": "own", "command": "pytest", "passed": 12, "exit_code": 0},
        ]
        if verdict == "failed":
            runs[1] |= {"passed": 11, "failed": 1, "exit_code": 1}
        log = f"{verdict}: {reason}"
        log += "".join(f"\n\n--- {test}\n{output}" for test in fields.get("broken", ()))
        log += "".join(f"\n\n=== {r['name']}: pytest (status 1, complete)\n{output}" for r in runs)
        path = self.services.files.write(execution.id, "gate.log", log.encode())
        return {"verdict": verdict, "reason": reason, "runs": runs, "log_path": str(path)} | fields


def one_of_each(runs, extra=""):
    """By name, the id of a run in each state. `extra` ends every text that is not our own."""
    made = {
        "proven": _proven(runs, extra),
        "failed": _failed(runs, extra),
        "consult": _consult(runs, extra),
        "gate": _gate(runs, extra),
        "check": _check(runs, extra),
        "no-model": runs.finish(
            runs.start(f"Upgrade the payment client{extra}", minutes_ago=3_000),
            status="failed",
            summary=f"The provider refused the key (401).{extra}",
            recommended_next_action=f"Run `expert-council doctor`.{extra}",
            metadata={"failure_type": "provider_error", "usage": None},
        ),
        "orphan": runs.start(f"Rename Invoice to Bill{extra}", owner="gone", minutes_ago=90),
        "asking": runs.ask(
            runs.start(f"Round tips to whole cents{extra}", minutes_ago=9),
            {
                "kind": "decision",
                "question": f"Which way should half a cent go?{extra}",
                "context": f"`tip()` and `tax()` disagree today.{extra}",
                "options": [
                    {"label": f"Up{extra}", "description": f"As `tax()` does{extra}"},
                    {"label": "To even", "description": "No bias over many bills"},
                ],
            },
        ),
        "tool": runs.ask(
            runs.start(f"Read bills from YAML{extra}", minutes_ago=4),
            {"kind": "tool_approval", "tool": "install_dependencies", "reason": f"PyYAML.{extra}"},
        ),
        "running": runs.start(f"Add a currency to each bill{extra}", minutes_ago=1),
    }
    for model, usd in (("local/large", 0.42), (f"local/small{extra}", 0.11)):
        add_spending(runs.services.database, model, usd)
    return {name: execution.id for name, execution in made.items()}


def _proven(runs, extra):
    run = runs.start(f"Fix split: it loses cents{extra}", minutes_ago=1)
    small = {"model": "local/small", "attempt": 1}
    large = {"model": "local/large", "attempt": 2}
    runs.log(
        run,
        (0, {"kind": "phase", "phase": "provisioning"}),
        (3, {"kind": "phase", "phase": "working"}),
        (3, {"kind": "started", **small}),
        (9, {"kind": "tool_finished", "tool": f"edit_file{extra}", "ok": True, **small}),
        (24, {"kind": "started", **large}),
        (50, {"kind": "phase", "phase": "gate"}),
        (58, {"kind": "delegation_final"}),
    )
    rival = runs.changed({"bills.py": BEFORE.replace("cents // people", "round(cents / people)")})
    runs.services.projects.save_attempt(run.id, rival, 1)
    old, new = "[33, 33, 33]", f"[34, 33, 33]{extra and '  # ' + extra}"
    assertion = {"path": "test_bills.py", "line": 5}
    assertion |= {"before": f"assert split(100, 3) == {old}"}
    assertion |= {"after": f"assert split(100, 3) == {new}"}
    attempts = [
        small | {"status": "failed", "verdict": "failed", "failure_type": "test_failure"},
        large | {"status": "success", "verdict": "proven"},
    ]
    said = {"summary": f"The check still fails.{extra}", "duration_ms": 21_000}
    runs.finish(
        run,
        {"bills.py": AFTER, "test_bills.py": TEST.format(new)},
        summary=f"The remainder was dropped; the first shares now get a cent each.{extra}",
        summary_by="model",
        gate=runs.gate(
            run,
            "proven",
            f"Your check failed before the patch, and passes with it.{extra}",
            f"12 tests ran in 0.04s{extra}",
            basis="check",
            acceptance="passed",
            fixed=[f"test_totals.py::test_no_cent_is_lost{extra}"],
            changed_assertions=[assertion],
            weak_tests=[{"name": f"test_split_runs{extra}", "why": f"asserts nothing{extra}"}],
            **LINE_EVIDENCE,
        ),
        metadata={"attempt_history": [attempt | said for attempt in attempts]},
    )
    runs.finish(
        runs.start(f"Review the fix of split{extra}", role=Role.REVIEWER, based_on=run.id),
        judgement="approve",
        summary=f"The shares add up, and differ by at most a cent.{extra}",
        findings=[f"`bills.py:10` logs on every call.{extra}"],
    )
    return run


def _failed(runs, extra):
    run = runs.start(f"Speed up split{extra}", minutes_ago=200)
    said = [
        RecordedEvent(kind=kind, text=f"Hm.{extra}") for kind in ("assistant_text", "tool_output")
    ]
    stream = stream_path(runs.services.paths.streams, run.id)
    stream.parent.mkdir(parents=True, exist_ok=True)
    stream.write_text("".join(event.model_dump_json() + "\n" for event in said) + '{"half')
    name = f"notes{extra.replace('/', '')}.txt"
    return runs.finish(
        run,
        {"bills.py": BEFORE.replace("//", "/"), name: f"Faster now.{extra}\n", "logo.png": b"\0P"},
        status="failed",
        risks=[f"Shares are now floats.{extra}"],
        gate=runs.gate(
            run,
            "failed",
            "1 test that passed before now fails.",
            f">   assert split(100, 3) == [33, 33, 33]\nE   assert [33.3, 33.3, 33.3]{extra}",
            broken=["test_bills.py::test_split"],
            flags=[f"It adds a binary file: logo.png{extra}"],
        ),
        metadata={"failure_type": "test_failure"},
    )


def _gate(runs, extra):
    change = f"the working files against HEAD{extra}"
    run = runs.start(change, kind=ExecutionKind.GATE, role=None, minutes_ago=300)
    runs.services.projects.save_patch(run.id, runs.changed({"bills.py": BEFORE + "# Done.\n"}))
    result = GateResult(
        status="success",
        summary="No test changed its result.",
        change=change,
        gate=runs.gate(run, "no-regression", "No test changed its result."),
        files_changed=["bills.py"],
        diff_stat={"files": 1, "insertions": 1, "deletions": 0},
        patch_path="changes.patch",
    )
    runs.services.executions.finish(run.id, result)
    return run


def _check(runs, extra):
    run = runs.start(None, kind=ExecutionKind.CHECK, role=None, minutes_ago=400)
    lists = "toolchains ci_jobs services repairs stand_ins runs failing flaky risks"
    part = {"name": f"api{extra}", "ready": False, "passed": 3, "failed": 9, "skipped": 0}
    problem = {"cause": f"No module named yaml{extra}", "remedy": f"Declare `pyyaml`.{extra}"}
    preflight = dict.fromkeys(lists.split(), ()) | {
        "ok": False,
        "reason": "Most tests fail before any change.",
        "parts": [part | {"duration_ms": 900}],
        "problems": [problem | {"tests": [f"test_load{extra}"], "count": 9}],
        "image": "python",
        "provisioning": {"status": "ready"},
        "loads_from": {},
        "inferred": {},
    }
    result = CheckResult(
        status="failed", summary="Not ready.", workspace=".", preflight=preflight, left_out=()
    )
    runs.services.executions.finish(run.id, result)
    return run


def _consult(runs, extra):
    question = f"Should money be a Decimal or whole cents?{extra}"
    run = runs.start(question, kind=ExecutionKind.CONSULT, role=None, minutes_ago=600)
    counts = ("tokens_in", "tokens_out", "api_calls", "tool_rounds_used")
    telemetry = dict.fromkeys(counts, 1) | {"duration_s": 7.5, "cost_usd": 0.004}
    telemetry |= {"files_read": [], "paths_listed": [], "tool_calls": {}}
    answers = {
        "Large": ("ok", "Whole cents. `split` then needs only:\n```\ndivmod(cents, people)\n```"),
        "Small": ("ok", "Decimal, if you will ever hold a currency with three places."),
        "Remote": ("error", "No answer within 60 s."),
    }
    perspectives = [
        {"label": name + extra, "model_name": name, "status": status, "mode": "scholar"}
        | {"analysis": f"{text}\n{extra}", "telemetry": telemetry}
        for name, (status, text) in answers.items()
    ]
    consensus = {"models_queried": 3, "models_succeeded": 2, "models_failed": 1}
    consensus |= {"wall_clock_s": 8, "total_tokens_in": 3, "total_tokens_out": 3}
    result = {"status": "success", "summary": "2 of 3 models answered."}
    result |= {"perspectives": perspectives, "consensus": consensus}
    runs.services.executions.finish(run.id, ConsultResult.model_validate(result))
    return run
