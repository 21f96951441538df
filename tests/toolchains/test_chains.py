"""Chains in the user's commands, run by a real shell."""

import os
import subprocess

import pytest

from orchestrator.domain.test_results import End, Outcome
from orchestrator.toolchains.reports import Output
from tests.support.trees import project_plan

RUNNER = """\
#!/bin/sh
# Reports one test: runner NAME pass|fail [STATUS]
[ -z "$COUNCIL_ONLY" ] || grep -qx "$1" "$COUNCIL_ONLY" || exit 5
[ "$2" = pass ] || inner='<failure/>'
echo "<testsuite><testcase name='$1'>$inner</testcase></testsuite>" >"$COUNCIL_REPORTS/a.xml"
[ "$2" = pass ] && exit "${3:-0}"
"""


def job_of(command):
    return project_plan({}).own_command(command)


@pytest.fixture(params=["sh", "bash"])
def run(request, tmp_path_factory):
    """Gives the exit status, the files that the command made, and its report."""

    def run(command, only=()):
        folder = tmp_path_factory.mktemp("chain")
        work, reports = folder / "work", folder / "reports"
        (work / "sub").mkdir(parents=True)
        reports.mkdir()
        for name, text in {"runner": RUNNER, "fails": "#!/bin/sh\necho why; exit ${1:-1}"}.items():
            (folder / name).write_text(text)
            (folder / name).chmod(0o755)
        (folder / "only").write_text("\n".join(only))
        env = {"PATH": f"{folder}:{os.defpath}", "COUNCIL_REPORTS": str(reports)}
        env |= {"COUNCIL_ONLY": str(folder / "only")} if only else {}
        suite = job_of(command).suite
        done = subprocess.run(
            [request.param, "-c", suite.command],
            cwd=work,
            env=env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        files = {str(p.relative_to(reports)): p.read_bytes() for p in files_in(reports)}
        report = suite.reader.parse(Output("", done.returncode, done.stdout, files))
        return done.returncode, {str(p.relative_to(work)) for p in files_in(work)}, report

    return run


def files_in(folder):
    return [path for path in folder.rglob("*") if path.is_file()]


def red(report):
    return [test for test, case in report.cases.items() if case.outcome.red]


@pytest.mark.parametrize(
    ("command", "status", "made"),
    [
        ("touch a && touch b", 0, {"a", "b"}),
        ("fails 3 && touch a && fails 4 && touch b", 3, {"a", "b"}),
        ("fails &&\n  # why\n  touch a # done\n", 1, {"a"}),
        ("cd sub && fails && touch a", 1, {"sub/a"}),
        ("fails && cd sub && touch a", 1, {"sub/a"}),
        ("fails 3 && cd absent && touch a", 3, set()),
        ("fails && export N=a && M=b && touch $N $M", 1, {"a", "b"}),
        ("(cd sub && fails && touch a) && touch b", 1, {"sub/a", "b"}),
        ("cd sub && (fails && touch a)", 1, {"sub/a"}),
        ("{ fails && touch a; } && touch b", 1, {"a", "b"}),
        ("test -f absent && fails && touch a", 1, set()),
        ("fails 3 && [ -f absent ] && touch a", 3, set()),
        ("fails && ! true && touch a", 1, set()),
        ("fails || touch a && touch b", 0, {"a", "b"}),
        ("fails && echo a 2>&1 | tee a && touch b >c", 1, {"a", "b", "c"}),
        ("fails && touch 'a && b' \"it's é\" \\$x", 1, {"a && b", "it's é", "$x"}),
        ("set -eu\ntouch a\nfails 3 && touch b", 3, {"a", "b"}),
        ("fails 3 && exec touch a", 3, {"a"}),
        ("fails 3 && exit 0", 3, set()),
        ("touch a && (set -e; fails; touch b)", 1, {"a"}),
    ],
)
def test_every_part_runs_and_the_first_failure_is_the_status(run, command, status, made):
    assert run(command)[:2] == (status, made)


@pytest.mark.parametrize(
    "command",
    [
        "cd web && npm test",
        "test -f x && pytest",
        "command -v jest >/dev/null && jest",
        "a && b || c",
        "a && touch ok; test -f ok",
        "if a && b; then c; fi",
        "sh -c 'a && b'",
        "echo $(a && b)",
        "a && b &",
        "a && exit 0 && b",
        "a && echo $?",
        "f() { cd x; }; f && b",
        "a <<END && b\ntext\nEND",
        "a && (b",
        "a &&",
    ],
)
def test_in_doubt_the_command_stays_as_it_is(command):
    assert job_of(command).suite.command == command


def test_the_job_is_named_as_it_was_typed():
    job = job_of("a && b")
    assert (job.name, job.command) == ("a && b", "a && b")


def test_one_runner_twice_gives_both_reports_and_no_shared_id(run):
    report = run("runner same fail && runner same pass && runner other pass")[2]
    tests = {test: case.outcome for test, case in report.cases.items() if not case.exit_only}
    assert tests == {"same": "failed", "same[2]": "passed", "other": "passed"}
    assert red(report) == ["same"]


@pytest.mark.parametrize("part", ["fails", "runner floor pass 1", "test -f absent"])
def test_a_part_that_fails_behind_a_red_test_is_a_case(run, part):
    command = f"runner old fail && {part}"
    report = run(command)[2]
    assert red(report) == ["old", f"`{part}` in `{command}`"]
    assert report.cases[f"`{part}` in `{command}`"].exit_only


def test_a_selection_reaches_each_runner_and_a_named_part_runs_whole(run):
    command = "runner a pass && runner a fail && runner b pass 1"
    assert list(run(command, ["a[2]"])[2].cases) == ["a", "a[2]"]
    part = f"`runner b pass 1` in `{command}`"
    report = run(command, [part])[2]
    assert {t: case.outcome for t, case in report.cases.items()} == {"b": "passed", part: "failed"}


def test_a_part_that_never_ended_is_neither_passed_nor_complete():
    files = {"part-1000/council-name": b"a", "part-1000/council-status": b"0\n"}
    files |= {"part-1001/council-name": b"b"}
    report = job_of("a && b").suite.reader.parse(Output("", 137, "", files, timed_out=True))
    assert {test: case.outcome for test, case in report.cases.items()} == {"a": Outcome.PASSED}
    assert report.end is End.CRASHED


def test_the_reports_of_two_languages_are_both_read():
    plan = project_plan({"pyproject.toml": "", "package.json": "{}", "Gemfile": ""})
    files = {
        "pytest.jsonl": b'{"event": "open"}\n{"event": "case", "id": "a.py::x", "group": false,'
        b' "expected_to_fail": false,'
        b' "outcome": "passed", "detail": ""}\n{"event": "close"}\n',
        "node.events": b'{"start": true}\n{"file": "b.js", "name": "y", "outcome": "failed"}\n'
        b'{"end": true}\n',
    }
    report = plan.own_command("pytest; npm test").suite.reader.parse(Output("", 1, "", files))
    assert (set(report.cases), report.end) == ({"a.py::x", "b.js::y"}, End.COMPLETE)
