"""What commit a21cfe3 stored opens whole. store-2.tar.gz is its data directory and project."""

import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from orchestrator.workspace.storage.objects import file_name

WRITTEN_AT = "/srv/example"
APPLIED, WAITING, SCOUT = "exec_6ea8d517926d", "exec_f939c73450e6", "exec_4fbff80c1902"


@pytest.fixture
def released(product, tmp_path):
    """The archive, as if that release had written it here."""
    here = tmp_path / "released"
    with tarfile.open(Path(__file__).with_name("store-2.tar.gz")) as archive:
        archive.extractall(here)  # `filter` needs Python 3.11.4
    product.project, product.data = here / "project", here / "data"
    product.env |= {
        "EXPERT_COUNCIL_DATA_DIR": str(product.data),
        "EXPERT_COUNCIL_WORKSPACE": str(product.project),
    }
    (store,) = (product.data / "projects").iterdir()
    for record in (store / "applied").iterdir():
        record.write_text(record.read_text().replace(WRITTEN_AT, str(here)))
    store.rename(store.with_name(file_name(str(product.project))))
    with closing(sqlite3.connect(product.data / "council.db")) as database, database:
        assert database.execute("PRAGMA user_version").fetchone() == (2,)
        moving = "UPDATE executions SET root = replace(root, ?, ?), result = replace(result, ?, ?)"
        database.execute(moving, (WRITTEN_AT, str(here)) * 2)
    return product


def test_results_patches_and_what_routing_learned_are_all_there(released):
    rows = released.json("status")["recentCompleted"]
    shown = released.json("result", APPLIED)
    report = released.json("report")

    assert {row["id"]: row["kind"] for row in rows} == dict.fromkeys(
        (APPLIED, WAITING, SCOUT), "delegation"
    )
    assert (shown["applied"], shown["result"]["gate"]["verdict"]) == (True, "proven")
    assert shown["result"]["filesChanged"] == ["answer", "draft.txt"]
    assert released.json("result", SCOUT)["result"]["role"] == "scout"
    assert "+two" in released.cli("diff", WAITING).stdout
    assert (report["total"]["attempts"], report["executions"][0]["count"]) == (3, 3)
    assert report["executions"][0]["costUsd"] == pytest.approx(report["total"]["costUsd"])


def test_its_apply_is_undone_and_its_waiting_patch_applies(released):
    project = released.project
    assert not (project / "draft.txt").exists()

    assert released.json("apply", APPLIED, "--undo")["status"] == "undone"
    applied = released.json("apply", WAITING)

    assert (applied["status"], applied["verdict"]) == ("applied", "proven")
    assert (project / "draft.txt").exists()
    assert [(project / name).read_text() for name in ("answer", "other")] == ["old\n", "two\n"]
