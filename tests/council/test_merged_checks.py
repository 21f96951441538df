"""The checks and the verdict of several patches that are applied together."""

import subprocess

from orchestrator.council.merged_checks import merged_checks, no_better_than_each
from orchestrator.domain.requests import Checks
from orchestrator.domain.verdicts import GateReport


def hidden(content, command=None):
    files = [{"path": "test_accept.py", "content": content}]
    return Checks(acceptance_files=files, acceptance_command=command)


def test_every_command_must_pass_and_none_affects_the_next(tmp_path):
    def status(*commands):
        (checks,) = merged_checks([Checks(acceptance_command=each) for each in commands])
        return subprocess.run(["sh", "-c", checks.acceptance_command], cwd=tmp_path).returncode

    (tmp_path / "here").mkdir()

    assert status("cd here # and stay", "test -d here") == 0
    assert status("exit 0", "false") == status("false", "false || true") == 1


def test_only_acceptance_checks_that_exclude_each_other_need_a_second_run():
    named = Checks(must_pass=["a"], may_change_tests=["b"], allowed_paths=["c"])

    (one,) = merged_checks([named, hidden("same", "x"), hidden("same", "y")])
    clashing = merged_checks([named, hidden("one", "x"), hidden("other", "x")])

    assert (one.must_pass, one.may_change_tests, one.allowed_paths) == (("a",), ("b",), ())
    assert [checks.acceptance_files[0].content for checks in clashing] == ["one", "other"]
    assert len(merged_checks([hidden("same"), Checks(acceptance_command="x")])) == 2


def test_what_proves_one_patch_does_not_prove_the_other():
    def report(verdict, basis):
        return GateReport(verdict=verdict, basis=basis, reason="Why.")

    proven, failed = report("proven", "check"), report("failed", "none")

    for weaker in (report("no-regression", "none"), report("proven", "existing-tests")):
        merged = no_better_than_each(proven, {"a": proven, "b": weaker})
        assert (merged.verdict, merged.basis) == (weaker.verdict, weaker.basis)
        assert "b by itself" in merged.reason
    assert no_better_than_each(failed, {"a": proven}) == failed
