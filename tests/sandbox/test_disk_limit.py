import os

from sandbox_tools import limits, processes


def test_what_others_write_just_after_a_kill_does_not_end_the_container(tmp_path, monkeypatch):
    """With paths too long to look up, all that the disk loses is counted."""
    free, ended = [100 << 20], []
    too_long = [("d" * 4096, os.stat(tmp_path))]
    monkeypatch.setattr(processes, "signal_all", lambda _: None)
    monkeypatch.setattr(limits.DiskLimit, "_free_space", lambda _: list(free))
    monkeypatch.setattr(limits.DiskLimit, "_files", lambda _: too_long)
    disk = limits.DiskLimit([str(tmp_path)], 1 << 20, lambda: ended.append(True))
    disk.count_from_now()

    free[0] -= 2 << 20
    disk._glance()
    free[0] -= 20 << 20
    assert (disk.newly_reached(), ended) == (["disk"], [])

    free[0] -= 1 << 20
    assert (disk.newly_reached(), ended) == (["disk"], [True])
