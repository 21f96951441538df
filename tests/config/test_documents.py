import stat

from orchestrator.config.documents import save


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_a_new_file_is_private_and_an_old_one_keeps_its_mode_in_the_backup_too(tmp_path):
    path = tmp_path / "config.yaml"
    save(path, b"old")
    assert mode(path) == 0o600

    path.chmod(0o640)
    backup = save(path, b"new", back_up=True)

    assert (path.read_bytes(), backup.read_bytes()) == (b"new", b"old")
    assert mode(path) == mode(backup) == 0o640
    assert sorted(tmp_path.iterdir()) == [path, backup]
