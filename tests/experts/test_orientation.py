import pytest

from orchestrator.demo.model_server import call, calls
from orchestrator.domain.roles import Role
from orchestrator.experts.orientation import (
    CONVENTION_BYTES,
    MAP_BYTES,
    RED_TEST_BYTES,
    Orientation,
    repository_map,
)
from orchestrator.experts.toolboxes import ReadOnlyToolbox
from sandbox_tools.secret_files import SecretFiles
from tests.support.loops import FINISH, delegate
from tests.support.product import text_sent
from tests.support.projects import git, write_files

pytestmark = pytest.mark.anyio


async def first_message(root, task="", subfolder="", window=None, red_tests=()):
    tools = ReadOnlyToolbox(root, SecretFiles())
    tools.red_tests = red_tests
    return "\n\n".join(await Orientation(tools, window).at_start(task, subfolder))


async def test_the_conventions_above_the_tasks_files_are_given_once_each(tmp_path):
    files = {
        "AGENTS.md": "\ufeffUse cents.\r\n",
        "api/CLAUDE.md": "@AGENTS.md\n@../docs/style.md\n@../.env\n@../../outside.md\n",
        "api/AGENTS.md": "Version each route.",
        "docs/style.md": "Short names.",
        "web/AGENTS.md": "No inline styles.",
        "web/page.js": "",
        "other/AGENTS.md": "Not for this task.",
        ".env": "KEY=hunter",
    }
    root = write_files(tmp_path / "project", files)
    write_files(tmp_path, {"outside.md": "hunter"})
    (root / "CLAUDE.md").symlink_to("AGENTS.md")

    said = await first_message(root, "Change web/page.js.", "api")

    for text in ("Use cents.", "Version each route.", "Short names.", "No inline styles."):
        assert said.count(text) == 1
    assert "conventions for web/, from web/AGENTS.md:" in said
    assert "Not for this task" not in said and "hunter" not in said and ".env" not in said


@pytest.mark.parametrize(("window", "share"), [(None, 1), (8_000, 0.25)])
async def test_all_of_it_keeps_to_its_budget(tmp_path, window, share):
    files = {f"part{n}/module{m}.py": "" for n in range(60) for m in range(5)}
    write_files(tmp_path, {**files, "AGENTS.md": "A rule. é\n" * 1_900, "CLAUDE.md": "Be brief."})
    red = [f"test_file.py::test_{n}" for n in range(500)]

    said = await first_message(tmp_path, window=window, red_tests=red)

    budget = (CONVENTION_BYTES + MAP_BYTES + RED_TEST_BYTES) * share
    assert budget * 0.8 < len(said.encode()) < budget + 400
    assert "Be brief." in said and "read the rest in AGENTS.md" in said and said.endswith(" more")


def test_the_map_goes_to_the_tasks_folder_first():
    paths = ["README.md", ".ci/run", "src/a.py", "src/deep/b.py"]
    assert repository_map(paths, 2_000).split("\n")[1:] == [
        "./: src/ (2), README.md, .ci/ (1)",
        ".ci/: run",
        "src/: deep/ (1), a.py",
        "src/deep/: b.py",
    ]
    crowded = [*(f"a{n}/x.py" for n in range(500)), "z/service/main.py"]
    assert "z/service/: main.py" in repository_map(crowded, 600, "z/service")


async def test_what_comes_later_changes_no_message_that_was_sent(tmp_path):
    write_files(tmp_path, {"a.py": "a", "lib/b.py": "b", "lib/AGENTS.md": "No globals."})
    tools = ReadOnlyToolbox(tmp_path, SecretFiles())
    orientation = Orientation(tools, None)
    context = await orientation.at_start("Look.", "")

    def baseline_ends(_):
        tools.red_tests = ["test_a.py::test_old"]
        return calls(call("read_file", path="a.py"))

    reads = [calls(call("read_file", path=path)) for path in ("./lib/b.py", "lib/b.py")]
    job = {"role": Role.SCOUT, "context": context, "orientation": orientation}
    run = await delegate(tmp_path, [baseline_ends, *reads, FINISH], toolbox=tools, **job)

    assert ["test_old" in text for text in run.results] == [True, False, False]
    assert ["No globals." in text for text in run.results] == [False, True, False]
    for earlier, later in zip(run.requests, run.requests[1:], strict=False):
        assert later.messages[: len(earlier.messages)] == earlier.messages
        assert later.body["tools"] == earlier.body["tools"]


def test_a_writer_knows_its_project_and_a_failed_attempt_shows_its_steps(product):
    write_files(product.project, {"AGENTS.md": "Sums are exact.\n"})
    git(product.project, "commit", "-q", "--allow-empty", "-m", "Subtract by mistake")
    git(product.project, "tag", "v2.3.0")
    look = calls(
        call("git_history", view="log"),
        call("run", command="printf '\\033[31m%s\\033[0m' $(git describe)"),
        call("write_file", path="scratch.py", content="def broken(:\n"),
        call("run", command="rm scratch.py"),
        *(call("read_file", path=f"gone{n}") for n in range(7)),
    )
    give_up = calls(call("finish", summary="Lost.", status="failed"))
    wrong = calls(call("edit_file", path="calc.py", old="a - b", new="a * b"))
    model = product.script(
        [
            look,
            wrong,
            give_up,
            calls(call("edit_file", path="calc.py", old="a * b", new="a + b")),
            FINISH,
        ]
    )

    shown = product.cli("delegate", "debugger", "Fix add.", "--must-pass", "test_calc.py::test_add")

    first, second = map(text_sent, model.requests[:2])
    assert "Sums are exact." in first and "./: AGENTS.md, calc.py, test_calc.py" in first
    assert "Test: Subtract by mistake" in second and "\nv2.3.0\n[exit code 0]" in second
    assert "does not parse" in second
    assert "the task is about:\ntest_calc.py::test_add\n" in text_sent(model.requests[3])
    steps = f"Last steps: run, {'read_file (failed), ' * 7}edit_file, finish"
    assert steps in " ".join((shown.stdout + shown.stderr).split())
