import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from orchestrator.store.accounts import spent_today
from orchestrator.store.database import Database, StoreError
from orchestrator.store.owners import Owners

SPEND = """
import sys, pathlib
from orchestrator.store.database import Database
from orchestrator.store.accounts import add_spending
database = Database(pathlib.Path(sys.argv[1]))
for _ in range(50):
    add_spending(database, 'model', 1)
"""
OWN = """
import sys, pathlib
from orchestrator.store.owners import Owners
owners = Owners(pathlib.Path(sys.argv[1]))
print(owners.me, flush=True)
sys.stdin.read()
"""


def test_processes_that_open_a_new_file_together_lose_no_write(tmp_path):
    path = tmp_path / "new" / "council.db"

    writers = [subprocess.Popen([sys.executable, "-c", SPEND, path]) for _ in range(4)]

    assert [writer.wait() for writer in writers] == [0] * 4
    assert spent_today(Database(path)) == 200


def test_a_file_from_a_newer_release_is_refused_and_left_alone(tmp_path):
    path = tmp_path / "council.db"
    Database(path).close()
    with closing(sqlite3.connect(path)) as newer:
        newer.execute("PRAGMA user_version = 999")

        with pytest.raises(StoreError, match="newer Expert Council; upgrade"):
            Database(path)

        assert newer.execute("PRAGMA user_version").fetchone() == (999,)


def test_a_file_that_is_no_database_is_named_and_left_alone(tmp_path):
    path = tmp_path / "council.db"
    path.write_text("Not a database, but somebody's notes. " * 10)

    with pytest.raises(StoreError, match=r"damaged.*EXPERT_COUNCIL_DATA_DIR"):
        Database(path)

    assert path.read_text().startswith("Not a database")


def test_an_owner_is_alive_until_its_process_is_killed(tmp_path):
    owners = Owners(tmp_path)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", OWN, tmp_path], **pipes) as other:
        name = other.stdout.readline().strip()
        assert owners.is_alive(name)
        other.kill()

    assert not owners.is_alive(name)
