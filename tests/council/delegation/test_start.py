from orchestrator.council.delegation.start import named_files
from tests.support.projects import make_repository
from tests.support.workspaces import open_store


def test_only_small_text_files_that_the_task_names_beyond_doubt_are_shown(tmp_path):
    files = {
        "src/calc.py": "SHOWN\n",
        "a/util.py": "shared name",
        "b/util.py": "shared name",
        "large.py": "x" * 5_000,
        "logo.png": b"\x89PNG\0",
        "fix": "a word",
        "server.pem": "secret",
    }
    store = open_store(make_repository(tmp_path / "project", files), tmp_path / "data")
    tree = store.view(store.snapshot().tree)

    for other in ("util.py", "large.py", "logo.png", "server.pem"):
        shown = named_files(f"Please fix {other} and `calc.py`; see ./src/calc.py.", tree)

        assert shown == ["src/calc.py at the start:\n```\nSHOWN\n```"]
