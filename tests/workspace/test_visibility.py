"""Which ignored files a request opens, and which files their content makes secret."""

import pytest

from orchestrator.config.paths import Paths
from orchestrator.workspace.location import locate
from orchestrator.workspace.withholding.marks import Marks
from orchestrator.workspace.withholding.visibility import ProjectVisibility
from sandbox_tools.secret_files import SecretFiles
from tests.support.projects import write_files


@pytest.mark.parametrize(
    ("request_text", "opened"),
    [
        ('Why does resp["data"] fail?', []),
        ("It has \"data\": true, and `data` is 'data'.", []),
        ("load().cache or rows\n  .cache() in <data/>", []),
        ("Look in data/ and `.cache`.", ["data/a", ".cache/a"]),
        ('Read "./data".', ["data/a"]),
        ("data", ["data/a"]),
    ],
)
def test_only_a_path_opens_an_ignored_folder(root, data, request_text, opened):
    ignored = ["data/a", ".cache/a"]
    write_files(root, {".gitignore": "data/\n.cache/\n"} | dict.fromkeys(ignored, "x"))
    view = ProjectVisibility(locate(root), SecretFiles(), Paths.under(data), [request_text])
    assert [path for path in ignored if not view.against(path)] == opened


@pytest.mark.parametrize(
    ("line", "is_secret"),
    [
        ("systemProp.sonar.projectKey=app", False),
        ("BUILD_CACHE_KEY=v2", False),
        ("useToken=false", False),
        ("sonar.projectKey=app\nmapsKey = abc", True),
        ("signing.password=abc", True),
    ],
)
def test_gradle_properties_are_secret_only_with_a_credential(root, line, is_secret):
    write_files(root, {"gradle.properties": f"{line}\r\n"})
    assert bool(Marks(root).against("gradle.properties")) is is_secret
