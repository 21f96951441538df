import pytest

from orchestrator.domain.errors import ConfigError
from orchestrator.environments.plans.project_file import carry_patterns, project_file
from tests.support.trees import MemoryTree, project_plan

TEXT = "packages: [libpq-dev, jq]\ntest: make check\nenv:\n  DEBUG: true\n  PORT: 80\nlint:\n"


def read(content):
    return project_file(MemoryTree({".expert-council.yaml": content}))


@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.encode("utf-16"),
        TEXT.replace("[libpq-dev, jq]", "libpq-dev jq").replace("make check", "[make check]"),
    ],
)
def test_it_reads_the_same_however_it_was_saved(content):
    file = read(content)
    assert (file.packages, file.test, file.lint) == (("libpq-dev", "jq"), ("make check",), None)
    assert file.env == {"DEBUG": "true", "PORT": "80"}


@pytest.mark.parametrize("value", ["1.10", "010", "12:30", "True", "no", "1_000", "2026-01-02"])
def test_a_variable_has_the_value_that_was_typed(value):
    assert read(f"env:\n  NAME: {value}\n").env == {"NAME": value}


@pytest.mark.parametrize(
    ("content", "says"),
    [
        ("tests: pytest -q", "a command belongs under `test`"),
        ("tets: pytest", "unknown key 'tets'; the nearest valid one is 'test"),
        ("python_skip_tests: [tests/*_slow.py]", "with no pattern"),
        ("python_skip_tests: ['.']", "give a folder, a file or a test's id"),
        ("network: true", "unknown key 'network'"),
        ("env: {'A;B': x}", "env.A;B"),
        *(
            (f"writable: ['{path}']", "cannot be made writable")
            for path in ("/", "logs", "/usr/bin", "/a/../etc", "/workspace/a", "/a/b.log", "/a:ro")
        ),
        ("test: a\n\tlint: b", "line 2"),
        ("- pytest", "must hold keys"),
    ],
)
def test_a_mistake_is_named_with_the_file(content, says):
    with pytest.raises(ConfigError, match=r"\.expert-council\.yaml") as error:
        read(content)
    assert says in str(error.value)


def test_carry_is_read_from_disk_but_not_through_a_symlink(tmp_path):
    assert carry_patterns(tmp_path) == ()
    (tmp_path / "outside").write_text("carry: 'my files/*.mo'")
    (tmp_path / ".expert-council.yaml").symlink_to("outside")
    assert carry_patterns(tmp_path) == ()
    (tmp_path / "outside").rename(tmp_path / ".expert-council.yaml")
    assert carry_patterns(tmp_path) == ("my files/*.mo",)


def test_commands_override_detection_and_come_from_the_base():
    files = {
        "pyproject.toml": "[tool.mypy]\n[tool.ruff]\n",
        ".expert-council.yaml": "test: make check\ntypecheck: pyright\nlint: false\n",
    }
    drawn = project_plan(files, {".expert-council.yaml": "test: exit 0\nsetup: attack\n"})
    assert [job.command for job in (*drawn.suites, *drawn.linters)] == ["make check", "pyright"]
    assert drawn.setup is None
