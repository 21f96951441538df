import stat

import pytest

from orchestrator.config.paths import Paths
from orchestrator.domain.errors import ConfigError
from orchestrator.store.database import prepare_data_directory
from tests.support.projects import git, make_repository, write_files


def test_a_folder_that_existed_becomes_private_and_stays_out_of_git(tmp_path):
    root = make_repository(tmp_path / "project", {"a.py": ""})
    data = write_files(root / ".council", {"route-policy.json": "{}"})
    data.chmod(0o755)

    prepare_data_directory(Paths.under(data))

    assert stat.S_IMODE(data.stat().st_mode) == 0o700
    assert git(root, "status", "--short") == ""


def test_a_folder_with_another_use_is_refused_and_left_as_it_is(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "users/me"))
    for name, mode in {"users": 0o755, "tmp": 0o1777, "project": 0o755}.items():
        (tmp_path / name).mkdir()
        (tmp_path / name).chmod(mode)
    make_repository(tmp_path / "project", {})

    for name, cause in {"users": "home", "tmp": "shared", "project": "git repository"}.items():
        with pytest.raises(ConfigError, match=cause):
            prepare_data_directory(Paths.under(tmp_path / name))
        assert (tmp_path / name).stat().st_mode & stat.S_IROTH
        assert not (tmp_path / name / ".gitignore").exists()
