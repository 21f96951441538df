"""benchmarks/verdicts.py, on made-up patches."""

import json

import pytest

from benchmarks import verdicts
from tests.support.product import BUGGY
from tests.support.projects import git, write_files


def write_manifest(folder, *rows):
    path = folder / "manifest.jsonl"
    usual = {"repository": "project", "base": "HEAD", "patch": "a.patch", "label": "wrong"}
    path.write_text("".join(json.dumps(usual | row) + "\n" for row in rows))
    return path


def run(capsys, manifest, *flags, code=0):
    assert verdicts.main([str(manifest), "--json", *flags]) == code
    return json.loads(capsys.readouterr().out)


def test_a_wrong_patch_is_judged_without_and_with_its_check_over_two_runs(product, capsys):
    write_files(product.project, {"calc.py": BUGGY["calc.py"].replace("a - b", "a * b")})
    (product.folder / "a.patch").write_text(git(product.project, "diff"))
    edits = git(product.project, "status", "--short")
    check = {"must_pass": ["test_calc.py::test_add"]}
    manifest = write_manifest(product.folder, {"check": check})

    first = run(capsys, manifest, "--limit", "1")
    assert (first["judged"], first["trials"], list(first["tables"])) == (1, 2, ["no check"])
    saved = manifest.with_suffix(".results.jsonl")
    saved.write_text(saved.read_text() + '{"key": "cut sho')

    tables = run(capsys, manifest)["tables"]
    assert tables["no check"]["verdicts"]["wrong"] == {"no-regression": 1}
    assert tables["with a check"]["verdicts"]["wrong"] == {"failed": 1}
    assert run(capsys, manifest)["tables"] == tables
    assert len(product.json("status")["recentCompleted"]) == 2
    assert git(product.project, "status", "--short") == edits


def test_advice_is_counted_against_the_label_and_an_edited_patch_is_not(tmp_path, capsys):
    said = [
        ("wrong", "proven", "skim"),
        ("wrong", "no-regression", "read-all"),
        ("wrong", "failed", "reject"),
        ("right", "failed", "reject"),
        ("right", "proven", "skim"),
    ]
    write_files(tmp_path, {f"{n}.patch": "a diff" for n in range(5)})
    rows = [{"patch": f"{n}.patch", "label": each[0]} for n, each in enumerate(said)]
    manifest = write_manifest(tmp_path, *rows[:-1], rows[-1] | {"group": "new"})
    for patch, (_, verdict, advice) in zip(verdicts.read_manifest(manifest), said, strict=True):
        (trial,) = verdicts.trials_of(patch, tmp_path)
        rest = {"reason": "", "lines": None, "execution_id": "", "seconds": 0}
        result = verdicts.Judged(
            key=trial.key, patch=patch.patch, verdict=verdict, advice=advice, **rest
        )
        verdicts.save_result(manifest.with_suffix(".results.jsonl"), result)

    tables = run(capsys, manifest)["tables"]
    shares = {name: (s["count"], s["of"]) for name, s in tables["no check"]["shares"].items()}
    assert shares == {
        "wrong_passed": (2, 3),
        "wrong_skim": (1, 3),
        "right_failed": (1, 2),
        "right_reject": (1, 2),
    }
    assert tables["no check, new"]["advice"] == {"right": {"skim": 1}, "wrong": {}}
    verdicts.main([str(manifest)])
    assert "wrong, skim: 1 of 3 (95% interval: 6 to 79%)" in capsys.readouterr().out

    (tmp_path / "0.patch").write_text("another diff")
    assert run(capsys, manifest, code=1)["judged"] == 4, "there is no repository to judge it in"


@pytest.mark.parametrize(
    ("rows", "why"),
    [([], "lists no patch"), ([{}, {"label": "maybe"}], "line 2"), ([{}], "a.patch")],
)
def test_a_wrong_manifest_is_refused_with_its_cause(tmp_path, capsys, rows, why):
    with pytest.raises(SystemExit, match="2"):
        verdicts.main([str(write_manifest(tmp_path, *rows))])
    assert why in capsys.readouterr().err
