"""What `check` reports of a project."""

import json
from dataclasses import replace

import pytest

from orchestrator.domain.test_results import SuiteReport
from orchestrator.gate.runs.progress import describe_progress
from orchestrator.gate.verdict.decision import decide
from orchestrator.gate.verdict.evidence import Evidence, Run
from tests.support.gates import open_gate
from tests.support.projects import make_repository, write_files
from tests.support.workflows import steps


@pytest.mark.anyio
@pytest.mark.docker
async def test_an_error_of_no_known_kind_is_given_with_its_place_and_an_uncopied_example(tmp_path):
    files = {
        "requirements.txt": "",
        "shop.py": "import configparser as c\np = c.ConfigParser(); p.read('shop.ini')\np['app']\n",
        "shop.ini.example": "[app]\n",
        "sample_data.py": "",
        "test_shop.py": "import shop\n\ndef test_it(): pass\n",
    }
    async with open_gate(make_repository(tmp_path / "before", files)) as judge:
        before = await judge.preflight()
    error, example = (each for each in before.problems if "did not pass here" not in each.cause)
    files[".expert-council.yaml"] = example.remedy.partition("this key: ")[2]
    async with open_gate(make_repository(tmp_path / "after", files)) as judge:
        after = await judge.preflight()
    assert before.reason.endswith("could not run. KeyError: 'app'") and after.ok
    assert error.remedy.startswith("It arises at shop.py:3. ") and "data.py" not in example.remedy


@pytest.mark.anyio
@pytest.mark.docker
async def test_where_only_a_sample_has_tests_the_remedy_takes_it_in(tmp_path):
    files = {"demo/shop/requirements.txt": "", "demo/shop/test_it.py": "def test_it(): pass\n"}
    async with open_gate(make_repository(tmp_path / "before", files)) as judge:
        (problem,) = (await judge.preflight()).problems
    files[".expert-council.yaml"] = problem.remedy.partition("this key: ")[2]
    async with open_gate(make_repository(tmp_path / "after", files)) as judge:
        (part,) = (await judge.preflight()).parts
    assert (part.ready, part.passed) == (True, 1)


def test_a_database_that_exists_already_is_not_why_no_test_runs():
    crash = SuiteReport.of([], finished=False)
    baseline = Run(
        {"pytest": replace(crash, output="ValueError: no settings", exit_code=1)},
        build_failures={"createdb shop": 'ERROR:  database "shop" already exists\n'},
    )

    assert "no settings" in decide(Evidence(baseline=baseline, original=baseline)).reason


@pytest.mark.anyio
@pytest.mark.docker
async def test_a_folder_whose_conftest_does_not_load_counts_for_each_test_in_it(tmp_path):
    tests = "def test_one(): pass\ndef test_two(): pass\ndef test_three(): pass\n"
    files = {
        **dict.fromkeys(("test_plain.py", "shop/test_a.py", "shop/api/test_b.py"), tests),
        "shop/conftest.py": "raise ValueError('no build information')",
        "prices.py": "RATE = 1\n",
    }
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        check = await judge.preflight()
        change = await judge.judge({"prices.py": "RATE = 2\n"})

    assert change.verdict == "unverified" and "About 6 of 9 tests do not load" in change.reason
    assert not check.ok
    assert check.parts[0].cause.startswith("About 6 of 9 tests could not run. ValueError")


@pytest.mark.anyio
@pytest.mark.docker
async def test_a_part_is_not_ready_when_most_of_its_tests_do_not_load(tmp_path):
    many = 'import os\nos.environ["API_MODULE"]\n' + "".join(
        f"def test_{n}(): pass\n" for n in range(5)
    )
    passing = "def test_it(): pass\n"
    files = {
        **dict.fromkeys(("api/requirements.txt", "cli/requirements.txt"), ""),
        **dict.fromkeys(("api/test_plain.py", "cli/test_plain.py"), passing),
        **dict.fromkeys(("api/test_a.py", "api/test_b.py"), many),
        "cli/vendor/lib/test_theirs.py": "import only_they_have_it",
        "cli/big.bin": "version https://git-lfs.github.com/spec/v1\noid "
        "sha256:{'0' * 64}\nsize 9\n",
    }
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        check = await judge.preflight()
        typo = await judge.judge({".expert-council.yaml": "servces: [redis]"})

    assert typo.verdict == "needs-review" and "unknown key 'servces'" in typo.reason
    api, cli = check.parts
    assert (check.ok, api.ready, cli.ready, cli.passed, cli.failed) == (False, False, True, 1, 0)
    assert api.cause == "About 10 of 11 tests could not run. The variable API_MODULE is not set."
    variable, pointer = check.problems
    assert variable.tests == ("api/test_a.py", "api/test_b.py")
    assert variable.remedy.endswith('env: {"API_MODULE": "a value for tests"}')
    assert pointer.remedy == "Run `git lfs pull`."


@pytest.mark.anyio
@pytest.mark.docker
@pytest.mark.parametrize(("statement", "is_ready"), [("Version('no')", False), ("assert 0", True)])
async def test_where_none_passes_it_matters_whose_code_fails(tmp_path, statement, is_ready):
    test = f"from packaging.version import Version\n\ndef test_it():\n    {statement}\n"
    async with open_gate(make_repository(tmp_path / "p", {"test_a.py": test})) as judge:
        assert (await judge.preflight()).ok is is_ready


@pytest.mark.anyio
@pytest.mark.docker
async def test_a_long_suite_shows_its_progress_and_answers_with_what_it_has(tmp_path):
    tests = (
        "import time\ndef test_a(): pass\ndef test_b(): pass\ndef test_slow(): time.sleep(600)\n"
    )
    async with open_gate(make_repository(tmp_path / "p", {"test_it.py": tests})) as judge:
        check = await judge.gate.preflight(judge.notes.append, 12)

    assert (check.ok, check.parts[0].passed) == (True, 2)
    assert any("2 tests done" in note for note in judge.notes)
    hung, skip_list, time_is_up = check.problems
    assert hung.tests == ("test_it.py::test_slow",) and "did not end in time" in hung.cause
    assert skip_list.remedy.endswith('python_skip_tests: ["test_it.py::test_slow"]')
    assert "--timeout" in time_is_up.remedy


@pytest.mark.parametrize(
    ("output", "said"),
    [
        (
            "collected 8 items\n\na.py ..F.   [ 50%]\nb.py .s",
            "6 tests done in 10 s, about 10 s left",
        ),
        ("test a ... ok\ntest b ... FAILED\n", "2 tests done in 10 s, at most 50 s left"),
        ("Compiling serde\n", "10 s so far, at most 50 s left"),
    ],
)
def test_progress(output, said):
    assert describe_progress(output, 10, 60) == said


@pytest.mark.docker
def test_a_command_that_leaves_out_most_tests_is_named_with_a_remedy_that_works(product):
    many = "".join(f"def test_{number}(): assert True\n" for number in range(5))
    tox = "[testenv]\ncommands = pytest test_calc.py\n"
    files = {"tox.ini": tox, "pytest.ini": "[pytest]\ntestpaths = test_calc.py\n"}
    files |= {"more/test_many.py": many, "vendor/lib/test_lib.py": many}
    write_files(product.project, files)

    before = json.loads(product.cli("check", "--json").stdout)
    (problem,) = (each for each in before["problems"] if "leaves out" in each["cause"])
    key = problem["remedy"].partition("this key: ")[2]
    write_files(product.project, {".expert-council.yaml": key})
    after = json.loads(product.cli("check", "--json").stdout)

    assert (problem["tests"], problem["count"]) == (["more/test_many.py"], 5)
    assert [part["passed"] for part in after["parts"]] == [before["parts"][0]["passed"], 5]
    assert "leaves out" not in str(after["problems"])


@pytest.mark.anyio
@pytest.mark.docker
async def test_a_program_that_is_asked_for_colours_finds_a_terminal_that_has_them(tmp_path):
    test = "import os\n\ndef test_it():\n    assert os.system('tput setaf 1') == 0\n"
    async with open_gate(make_repository(tmp_path / "p", {"test_it.py": test})) as judge:
        assert (await judge.preflight()).parts[0].passed == 1


@pytest.mark.anyio
@pytest.mark.docker
async def test_only_a_failed_step_that_may_matter_is_a_problem(tmp_path):
    steps = "[{run: chmod +x ./reporter}, {run: sh seed.sh}, {run: pytest}]"
    files = {
        ".github/workflows/test.yml": f"on: push\njobs: {{test: {{steps: {steps}}}}}\n",
        "requirements.txt": "",
        "seed.sh": "echo no data; exit 1",
        "test_it.py": "def test_it():\n    assert 0\n",
    }
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        check = await judge.preflight()

    causes = [problem.cause for problem in check.problems]
    assert causes == ["The step `sh seed.sh` fails: no data", "assert 0"]
    assert not any("chmod" in risk for risk in check.risks)


@pytest.mark.anyio
@pytest.mark.docker
async def test_a_suite_that_cannot_start_is_given_with_its_error_and_no_traceback(tmp_path):
    files = {
        "requirements.txt": "",
        "conftest.py": "",
        "pytest.ini": "[pytest]\naddopts = -p broken",
        "broken.py": "def load():\n    raise LookupError('no shop')\nload()\n",
        "test_it.py": "def test_it(): pass\n",
    }
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        check = await judge.preflight()

    assert check.reason == "No test could run on the base: LookupError: no shop"


@pytest.mark.anyio
@pytest.mark.docker
async def test_where_no_test_is_collected_the_only_remedy_is_the_command_that_finds_them(tmp_path):
    files = {
        "requirements.txt": "",
        "pytest.ini": "[pytest]\nnorecursedirs = checks",
        "checks/test_it.py": "def test_it(): pass\n",
    }
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        (problem,) = (await judge.preflight()).problems

    assert problem.remedy.endswith('test: ["python -m pytest checks"]')


@pytest.mark.anyio
@pytest.mark.docker
async def test_a_suite_that_cannot_start_gets_a_remedy_that_keeps_the_others(tmp_path):
    files = dict.fromkeys(("api/requirements.txt", "cli/requirements.txt"), "")
    files |= dict.fromkeys(("api/test_it.py", "cli/test_it.py"), "def test_it(): pass\n")
    root = make_repository(tmp_path / "p", files | {"api/conftest.py": "1 / 0"})
    async with open_gate(root) as judge:
        first = await judge.preflight()
    write_files(root, {".expert-council.yaml": first.problems[-1].remedy.partition("key: ")[2]})
    async with open_gate(root) as judge:
        second = await judge.preflight()

    assert (first.ok, second.ok, second.parts[0].passed) == (False, True, 1)


@pytest.mark.anyio
@pytest.mark.docker
async def test_a_suite_that_skips_most_of_its_tests_is_a_problem(tmp_path):
    skipped = "".join(f"def test_{n}():\n    pytest.skip('set LIVE')\n" for n in range(2))
    files = {"test_it.py": f"import pytest\n{skipped}def test_it(): pass\n"}
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        (problem,) = (await judge.preflight()).problems

    assert (problem.cause, problem.count) == ("`python -m pytest` skips 2 of 3 tests: set LIVE", 2)


@pytest.mark.anyio
@pytest.mark.docker
async def test_tests_that_did_not_load_are_not_called_left_out(tmp_path):
    files = {"src/shop/conftest.py": "1 / 0", "src/shop/test_it.py": "def test_it(): pass\n"}
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        causes = [problem.cause for problem in (await judge.preflight()).problems]

    assert causes == ["ZeroDivisionError: division by zero"]


@pytest.mark.anyio
@pytest.mark.docker
@pytest.mark.parametrize("runner", ["pytest==8.3.5", "pytest>=8.4"], ids=["skipped", "failed"])
async def test_async_tests_without_a_mark_get_a_remedy_that_works(tmp_path, runner):
    tests = "def test_a(): pass\nasync def test_b(): pass\nasync def test_c(): pass\n"
    files = {"requirements.txt": f"{runner}\npytest-asyncio", "test_it.py": tests}
    root = make_repository(tmp_path / "p", files)
    async with open_gate(root) as judge:
        first = await judge.preflight()
    setting = first.problems[0].remedy.split("`")[3]
    write_files(root, {"pytest.ini": f"[pytest]\n{setting}"})
    async with open_gate(root) as judge:
        second = await judge.preflight()

    assert (first.ok, first.repairs, second.parts[0].passed) == (False, (), 3)


@pytest.mark.anyio
@pytest.mark.docker
async def test_no_project_is_ready_while_prepare_fails(tmp_path):
    files = {
        "requirements.txt": "",
        ".expert-council.yaml": "prepare: exit 3",
        "test_it.py": "def test_it(): pass\n",
    }
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        check = await judge.preflight()

    assert [(part.ready, part.cause) for part in check.parts] == [(False, "`prepare` fails.")]


@pytest.mark.anyio
@pytest.mark.docker
async def test_where_no_project_is_installed_only_the_installs_have_remedies(tmp_path):
    files = steps("python manage.py migrate", "pytest", files={"manage.py": "import django"})
    listed = "--index-url http://127.0.0.1:9/simple\nsix"
    for root in ("", "jobs/"):
        files |= {f"{root}requirements.txt": listed, f"{root}test_it.py": "import six"}
    async with open_gate(make_repository(tmp_path / "p", files)) as judge:
        check = await judge.preflight()

    assert check.repairs == ()
    assert check.problems
    assert all("The index at 127.0.0.1:9 cannot" in problem.cause for problem in check.problems)
    assert not any("go on without" in problem.remedy for problem in check.problems)
