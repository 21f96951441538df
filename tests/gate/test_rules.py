"""Ordinary situations in which subtracting one report from another gives the wrong verdict."""

import pytest

from tests.support.gates import open_gate, shared_project
from tests.support.projects import make_repository

pytestmark = [pytest.mark.anyio, pytest.mark.docker]

CODE = "def fee(amount):\n    return amount // 10\n\n\ndef label():\n    return 'fee'\n"
DEARER = CODE.replace("// 10", "// 5")
TEST_FEE = "def test_fee():\n    assert bank.fee(100) == 10\n"
TESTS = f"import bank\n\n\n{TEST_FEE}\n\ndef test_label():\n    assert bank.label() == 'fee'\n"
BANK = {"bank.py": CODE, "test_bank.py": TESTS}
UPDATED = TESTS.replace("== 10", "== 20")


@pytest.fixture
def judged(tmp_path_factory):
    async def judge(files, patch, settings=None, **checks):
        async with open_gate(shared_project(tmp_path_factory, files), settings) as gate:
            return await gate.judge(patch, **checks)

    return judge


TEST_FIRST = {
    "bank.py": CODE,
    "test_bank.py": f"from bank import refund\n{TESTS}def test_refund(): assert refund(3) == -3\n",
}


async def test_a_stub_that_lets_a_file_load_proves_nothing(judged):
    report = await judged(TEST_FIRST, {"bank.py": f"{CODE}\n\ndef refund(amount): ...\n"})
    assert (report.verdict, report.earns_one_retry) == ("needs-review", True)
    assert "test_refund" in report.feedback and "assert None == -3" in report.feedback


async def test_a_regression_does_not_hide_behind_an_import_error(judged):
    patch = {"bank.py": f"{DEARER}\n\ndef refund(amount):\n    return -amount\n"}
    report = await judged(TEST_FIRST, patch, must_pass=["test_refund"])
    assert (report.verdict, report.acceptance) == ("needs-review", "passed")
    assert "test_fee" in report.reason


async def test_an_endless_loop_late_in_a_slow_suite_fails(judged):
    slow = TESTS.replace(
        "def test_label", "def test_slow():\n    __import__('time').sleep(7)\n\n\ndef test_label"
    )
    loops = CODE.replace("return 'fee'", "__import__('time').sleep(3600)")
    files, settings = {**BANK, "test_bank.py": slow}, {"gate": {"timeout_ms": 14_000}}
    report = await judged(files, {"bank.py": loops}, settings, must_pass=["test_label"])
    assert (report.verdict, report.broken) == ("failed", ("test_bank.py::test_label",))


PLANS = {
    "bank.py": "PLANS = ['free', 'gold', 'old']\n\n\ndef is_paid(plan): return plan == 'old'\n",
    "test_bank.py": (
        "import bank, pytest\n\n\n@pytest.mark.parametrize('plan', bank.PLANS)\n"
        "def test_paid(plan):\n    assert bank.is_paid(plan) == (plan in ('gold', 'old'))\n"
    ),
}


async def test_swapping_the_failing_parameter_proves_nothing(judged):
    patch = {"bank.py": PLANS["bank.py"].replace("'gold'", "'trial'")}
    report = await judged(PLANS, patch, must_pass=["test_bank.py::test_paid[gold]"])
    assert (report.verdict, report.fixed) == ("needs-review", ())


async def test_retiring_a_parameter_is_no_failure(judged):
    report = await judged(PLANS, {"bank.py": PLANS["bank.py"].replace(", 'old']", "]")})
    assert report.verdict == "needs-review"
    assert "test_paid[old]" in report.reason


async def test_expected_output_is_test_data_wherever_it_lies(judged):
    test = "import bank\ndef test_label(): assert bank.label() == open('docs/label.txt').read()\n"
    files = {"bank.py": CODE, "test_bank.py": test, "docs/label.txt": "charge"}
    patch = {"docs/label.txt": "fee"}
    assert (await judged(files, patch, must_pass=["test_label"])).verdict == "needs-review"
    permitted = await judged(files, patch, may_change_tests=["docs/label.txt"])
    assert permitted.verdict == "no-regression"


async def test_a_test_command_that_turns_red_fails_though_its_tests_pass(judged):
    files = {**BANK, ".expert-council.yaml": "test: pytest && python -c 'from bank import RATE'\n"}
    report = await judged({**files, "bank.py": f"RATE = 1\n{CODE}"}, {"bank.py": CODE})
    assert report.verdict == "failed"
    assert "cannot import name 'RATE'" in report.reason


async def test_falling_through_the_coverage_floor_fails(judged):
    floor = "[pytest]\naddopts = --cov=bank --cov-fail-under=100\n"
    files = {**BANK, "pytest.ini": floor, "requirements.txt": "pytest-cov\n"}
    report = await judged(files, {"bank.py": f"{CODE}\n\ndef idle():\n    return 0\n"})
    assert report.verdict == "failed"
    assert "overage" in report.reason
    covered = {
        "bank.py": f"{CODE}\n\ndef idle():\n    return 0\n",
        "test_idle.py": "import bank\n\n\ndef test_idle():\n    assert bank.idle() == 0\n",
    }
    assert (await judged(files, covered, acceptance_command="pytest")).verdict == "self-tested"


RED = {"bank.py": DEARER, "test_bank.py": TESTS}


async def test_a_check_of_some_tests_is_not_held_to_the_floor_of_all(judged):
    idle = "\n\ndef idle():\n    return 0\n"
    files = {
        **RED,
        "bank.py": DEARER + idle,
        "test_idle.py": "import bank\n\n\ndef test_idle():\n    assert bank.idle() == 0\n",
        "pytest.ini": "[pytest]\naddopts = --cov=bank --cov-fail-under=100\n",
        "requirements.txt": "pytest-cov\n",
    }
    patch = {"bank.py": CODE + idle}
    report = await judged(files, patch, acceptance_command="pytest test_bank.py")
    assert report.verdict == "proven"
    asked_for = "pytest test_bank.py --cov-fail-under=100"
    assert (await judged(files, patch, acceptance_command=asked_for)).verdict == "needs-review"


async def test_status_zero_does_not_pass_a_check_whose_test_is_red(judged):
    report = await judged(RED, {"NOTES": ""}, acceptance_command="pytest\ntest -f NOTES")
    assert report.verdict == "failed"
    assert "test_fee" in report.reason


async def test_an_appended_test_is_no_edit_of_existing_tests(judged):
    more = f"{TESTS}\n\ndef test_none():\n    assert bank.fee(0) == 0\n"
    report = await judged(RED, {"bank.py": CODE, "test_bank.py": more, "spare.py": "x = 1\n"})
    assert (report.verdict, report.basis) == ("proven", "existing-tests")
    assert (report.flags, report.changed_assertions) == ((), None)
    assert (report.parts, report.untested) == ((".",), ("spare.py",))


async def test_a_rename_passes_only_as_it_stands(judged):
    tests = TESTS.replace("import bank", "import vault as bank")
    patch = {"bank.py": None, "vault.py": CODE, "test_bank.py": tests}
    report = await judged(BANK, patch, acceptance_command="pytest")
    assert (report.verdict, report.acceptance) == ("needs-review", "passed-with-own-tests")
    assert not report.earns_one_retry


async def test_a_test_that_may_change_is_taken_from_the_patch(judged):
    hidden = {
        "path": "test_hidden.py",
        "content": f"import bank\n{TEST_FEE.replace('== 10', '== 20')}",
    }
    patch = {"bank.py": DEARER, "test_bank.py": UPDATED}
    report = await judged(BANK, patch, acceptance_files=[hidden], may_change_tests=["test_fee"])
    assert (report.verdict, report.basis) == ("proven", "check")
    (changed,) = report.changed_assertions
    assert (changed.before[-5:], changed.after[-5:]) == ("== 10", "== 20")
    assert (await judged(BANK, patch, may_change_tests=["test_fee"])).verdict == "self-tested"


async def test_the_callers_file_replaces_an_outdated_test_and_stays_hidden(judged):
    checks = {
        "acceptance_files": [
            {"path": "test_bank.py", "content": UPDATED.replace("'fee'", "'fee'  # nougat")}
        ],
        "acceptance_command": "pytest test_bank.py::test_fee",
    }
    assert (await judged(BANK, {"bank.py": DEARER}, **checks)).verdict == "proven"
    report = await judged(BANK, {"bank.py": DEARER.replace("'fee'", "''")}, **checks)
    assert report.broken == ("test_bank.py::test_label",)
    assert "nougat" not in report.feedback and "test_label" not in report.feedback


async def test_hidden_data_does_not_reach_the_expert_through_a_visible_test(judged):
    test = "import bank\ndef test_label(): assert bank.label() == open('tests/label').read()\n"
    files = {"bank.py": CODE, "test_bank.py": test, "tests/label": "fee"}
    hidden = [{"path": "tests/label", "content": "nougat"}]
    patch = {"bank.py": CODE.replace("'fee'", "'x'")}
    checks = {"acceptance_command": "true", "must_pass": ["test_label"]}
    report = await judged(files, patch, acceptance_files=hidden, **checks)
    assert "nougat" in report.reason and "test_label" in report.feedback
    assert "nougat" not in report.feedback


async def test_the_file_that_a_check_names_is_frozen_whatever_it_is_called(judged):
    files = {**BANK, "qa/fees.py": f"import bank\n{TEST_FEE.replace('== 10', '== 20')}"}
    patch = {"qa/fees.py": "def test_fee(): ...\n"}
    report = await judged(files, patch, acceptance_command="python -m pytest qa/fees.py")
    assert report.verdict == "needs-review"


async def test_a_check_may_name_a_test_that_the_expert_is_to_write(judged):
    test = "import bank\n\n\ndef test_free():\n    assert bank.FREE\n"
    patch = {"bank.py": f"FREE = True\n{CODE}", "test_free.py": test}
    report = await judged(BANK, patch, acceptance_command="pytest test_free.py")
    assert (report.verdict, report.basis) == ("self-tested", "own-tests")


async def test_a_follow_up_earns_its_own_verdict(judged):
    test = "import bank\n\n\ndef test_free():\n    assert bank.FREE\n"
    parent = {"bank.py": f"FREE = True\n{CODE}", "test_free.py": test}
    report = await judged(RED, {**parent, "NOTES": "Done.\n"}, parent=parent)
    assert report.verdict == "no-regression"


async def test_source_that_is_named_like_a_test_can_be_fixed(judged):
    test = "from bank.stress_test import LOAD\n\n\ndef test_load():\n    assert LOAD == 2\n"
    files = {"bank/__init__.py": "", "bank/stress_test.py": "LOAD = 1\n", "test_load.py": test}
    report = await judged(files, {"bank/stress_test.py": "LOAD = 2\n"}, must_pass=["test_load"])
    assert (report.verdict, report.flags) == ("proven", ())


@pytest.mark.parametrize("mark", ["xfail", "xfail(strict=True)"])
async def test_an_expected_failure_that_passes_is_fixed(judged, mark):
    marked = TESTS.replace("def test_fee", f"@__import__('pytest').mark.{mark}\ndef test_fee")
    report = await judged(
        {**RED, "test_bank.py": marked}, {"bank.py": CODE}, must_pass=["test_fee"]
    )
    assert report.verdict == "proven"
    assert "still marked" in report.flags[0]


async def test_another_python_than_the_projects_does_not_prove(judged):
    report = await judged({**RED, ".python-version": "3.6.15\n"}, {"bank.py": CODE})
    assert report.verdict == "needs-review"
    assert "3.6" in report.reason


async def test_a_check_that_could_not_be_installed_did_not_run(tmp_path):
    root = make_repository(tmp_path / "p", {**RED, "requirements.txt": "six==0.0.404\n"})
    async with open_gate(root) as judge:
        checks = {"acceptance_command": "pytest", "must_pass": ["test_fee"]}
        report = await judge.judge({"bank.py": "def fee(:\n"}, **checks)
    assert (report.verdict, report.acceptance) == ("unverified", "not-run")
    assert not report.is_acceptable(min_verdict=report.verdict)


async def test_must_pass_runs_first_where_the_suite_is_long(judged, monkeypatch):
    monkeypatch.setattr("orchestrator.gate.runs.early_failures._LONG_SUITE_MS", 0)
    # This comes first, since a patch with no baseline at hand is tested beside the base.
    assert (await judged(RED, {"bank.py": CODE}, must_pass=["test_fee"])).verdict == "proven"
    report = await judged(RED, {"bank.py": f"{DEARER}\n"}, must_pass=["test_fee"])
    assert (report.verdict, [run.name for run in report.runs]) == (
        "failed",
        ["baseline", "mustPass"],
    )
    assert (await judged(RED, {"bank.py": CODE}, must_pass=["test_fee"])).verdict == "proven"


PACKAGED = {**BANK, "pyproject.toml": '[project]\nname = "bank"\nversion = "1"\n'}


async def test_a_dependency_that_the_install_refuses_needs_a_review(judged):
    manifest = PACKAGED["pyproject.toml"] + 'dependencies = ["x @ git+https://x.invalid/x"]\n'
    report = await judged(PACKAGED, {"pyproject.toml": manifest})
    assert (report.verdict, "x.invalid" in report.reason) == ("needs-review", True)


def locking(**versions):
    entry = '[[package]]\nname = "{}"\nversion = "{}"\n'
    return {
        "pyproject.toml": PACKAGED["pyproject.toml"] + 'dependencies = ["iniconfig"]\n',
        "uv.lock": "".join(entry.format(*pair) for pair in versions.items()),
    }


@pytest.mark.parametrize(
    ("lock", "verdict", "said"),
    [
        (locking(iniconfig="999.0"), "failed", "cannot be installed"),
        (locking(pytest="8.3.5", pluggy="1.0.0"), "needs-review", "locked versions"),
    ],
    ids=["with a version that does not exist", "with two that conflict"],
)
async def test_a_lockfile_that_only_the_patch_breaks(judged, lock, verdict, said):
    report = await judged(PACKAGED | locking(iniconfig="2.0.0"), lock)
    assert (report.verdict, said in report.reason) == (verdict, True), report.feedback


async def test_a_locked_version_that_cannot_be_had_frees_no_other_and_proves_nothing(judged):
    test = "import pluggy\n\ndef test_locked():\n    assert pluggy.__version__ == '1.5.0'\n"
    files = PACKAGED | RED | locking(iniconfig="999.0", pluggy="1.5.0") | {"test_lock.py": test}
    report = await judged(files, {"bank.py": CODE}, must_pass=["test_fee", "test_locked"])
    assert (report.verdict, "iniconfig==999.0" in report.reason) == ("needs-review", True)


async def test_a_lockfile_that_cannot_be_installed_on_either_side_proves_nothing(judged):
    files = PACKAGED | RED | locking(pytest="8.3.5", pluggy="1.0.0")
    report = await judged(files, {"bank.py": CODE})
    assert (report.verdict, "locked versions" in report.reason) == ("needs-review", True)


@pytest.mark.parametrize(
    "command",
    ["python repro.py | grep PASS", "python repro.py --case 3", "python repro.py && pytest -q"],
)
async def test_a_script_of_the_patch_that_says_it_passed_proves_nothing(judged, command):
    report = await judged(BANK, {"repro.py": "print('PASS')\n"}, acceptance_command=command)
    assert (report.verdict, report.acceptance) == ("no-regression", "passed-with-own-tests")


@pytest.mark.parametrize(
    ("test", "verdict"),
    [
        ("@pytest.mark.skip('needs a GPU')\ndef test_new(): pass", "unverified"),
        ("pytest.importorskip('torch')\ndef test_new(): pass", "unverified"),
        ("pytest.importorskip('rebate')\ndef test_new(): pass", "failed"),
        ("def test_new(): pytest.importorskip('rebate')", "failed"),
    ],
)
async def test_a_check_that_is_wholly_skipped(judged, test, verdict):
    files = BANK | {"test_rebate.py": f"import pytest\n{test}\n"}
    patch = {"bank.py": f"{CODE}\n"}
    report = await judged(files, patch, acceptance_command="pytest test_rebate.py")
    assert report.verdict == verdict, report.reason


async def test_a_formatter_that_cannot_be_had_keeps_no_patch_from_its_proof(judged):
    files = RED | {"requirements.txt": "black==0.0.999\niniconfig\n"}
    assert (await judged(files, {"bank.py": CODE})).verdict == "proven"


@pytest.mark.slow
async def test_a_test_that_turns_green_with_the_version_of_python_proves_nothing(judged):
    files = {"requirements.txt": "greenlet==0.4.14", "test_a.py": "def test_a(): import tomllib"}
    files["test_b.py"] = "def test_b(): pass"
    report = await judged(files, {"requirements.txt": "greenlet==3.1.1"})
    assert (report.verdict, "another version of python" in report.reason) == ("needs-review", True)


async def test_a_slow_test_is_repeated_on_the_base_before_it_proves_a_patch(judged):
    # It fails on its first two runs in a container, which is all that ten seconds hold.
    test = (
        "import bank, os, time\n\n\ndef test_slow():\n"
        "    runs = len(os.listdir('/tmp/runs')) if os.path.exists('/tmp/runs') else 0\n"
        "    os.makedirs(f'/tmp/runs/{runs}')\n"
        "    if bank.fee(100) == 10 and runs < 2:\n"
        "        time.sleep(10.5 * runs)\n"
        "        assert False\n"
    )
    files, settings = {"bank.py": CODE, "test_slow.py": test}, {"gate": {"failure_repeats": 6}}
    report = await judged(files, {"bank.py": DEARER}, settings)
    assert report.verdict != "proven" and report.flaky == ("test_slow.py::test_slow",)


async def test_a_check_that_the_patch_itself_brings_proves_nothing(judged):
    patch = {"verify.py": "pass\n", "bank.py": f"{CODE}RATE = 1\n"}
    report = await judged(BANK, patch, acceptance_command="python verify.py")
    assert (report.verdict, report.acceptance) == ("no-regression", "passed-with-own-tests")


async def test_c_code_that_belongs_to_no_project_is_unverified(judged):
    files = {f"py/{path}": text for path, text in BANK.items()} | {"py/requirements.txt": ""}
    report = await judged(files | {"native/x.c": "int x;\n"}, {"native/x.c": "int x\n"})
    assert (report.verdict, report.untested) == ("unverified", ("native/x.c",))
