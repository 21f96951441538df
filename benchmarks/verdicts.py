"""Runs `expert-council gate` on labelled patches, and prints verdict and advice against label.

    python -m benchmarks.verdicts MANIFEST.jsonl [--results FILE] [--limit N] [--json]

Each line of the manifest is one `Patch`, with paths relative to the manifest. A patch is judged
with no check, and again with its check if it has one. Each result is saved as it comes, so the
same command goes on where the last one stopped.
"""

import argparse
import hashlib
import json
import math
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from orchestrator.domain.lines import Advice, LineCounts
from orchestrator.domain.verdicts import GateReport, Verdict
from orchestrator.domain.wire import explain
from orchestrator.environments.plans.project_file import NAMES

_GATE = (sys.executable, "-m", "orchestrator.cli", "gate", "--json")
_PASSES = (Verdict.NO_REGRESSION, Verdict.SELF_TESTED, Verdict.PROVEN)
_Z_95 = 1.96


class Check(BaseModel):
    """What the gate takes as `--accept`, `--accept-file` and `--must-pass`."""

    model_config = ConfigDict(extra="forbid")

    command: str | None = None
    files: dict[str, Path] = Field(default_factory=dict)
    must_pass: tuple[str, ...] = ()


class Patch(BaseModel):
    """A patch file for the commit `base` of a local repository, and whether it is right."""

    model_config = ConfigDict(extra="forbid")

    repository: Path
    base: str
    patch: Path
    label: Literal["right", "wrong"]
    check: Check | None = None
    test: str | None = None
    """The test command, if not the one that the gate finds."""
    settings: dict[str, Any] = Field(default_factory=dict)
    """Other keys of `.expert-council.yaml`."""
    group: str = ""
    """Each group is also counted by itself."""


class Judged(BaseModel):
    """What the gate said in one trial."""

    key: str
    patch: Path
    verdict: Verdict
    advice: Advice | None
    reason: str
    lines: LineCounts | None
    execution_id: str
    seconds: float


@dataclass(frozen=True)
class Trial:
    """One run of the gate."""

    patch: Patch
    with_check: bool
    key: str
    """A digest of all that the gate is given, so that an edited patch is judged again."""


class NoVerdict(Exception):
    """The gate could not be run on a patch, or gave no verdict."""


def read_manifest(path: Path) -> list[Patch]:
    """Raises ValueError with the line that is wrong."""
    patches = []
    for number, line in enumerate(path.read_text(encoding="utf-8-sig").split("\n"), 1):
        try:
            patches += [Patch.model_validate_json(line)] if line.strip() else []
        except ValidationError as error:
            raise ValueError(f"line {number}: {explain(error)}") from error
    if not patches:
        raise ValueError("it lists no patch")
    return patches


def trials_of(patch: Patch, folder: Path) -> Iterator[Trial]:
    for check in [None, patch.check] if patch.check else [None]:
        given = patch.model_copy(update={"check": check})
        digest = hashlib.sha256(given.model_dump_json(exclude={"label", "group"}).encode())
        for file in (patch.patch, *(check.files.values() if check else ())):
            digest.update((folder / file).read_bytes())
        yield Trial(patch, check is not None, digest.hexdigest())


def read_results(path: Path) -> dict[str, Judged]:
    results = {}
    for line in path.read_bytes().splitlines() if path.exists() else ():
        with suppress(ValidationError):  # a run was killed while it wrote this line
            result = Judged.model_validate_json(line)
            results[result.key] = result
    return results


def save_result(path: Path, result: Judged) -> None:
    is_cut = path.exists() and path.read_bytes()[-1:] not in (b"", b"\n")
    with path.open("a", encoding="utf-8") as file:
        file.write("\n" * is_cut + result.model_dump_json() + "\n")


def _git(folder: Path, *arguments: str) -> str:
    done = subprocess.run(
        ["git", "-C", str(folder), *arguments], capture_output=True, text=True, check=False
    )
    if done.returncode:
        raise NoVerdict(f"git {arguments[0]} failed: {done.stderr.strip()}")
    return done.stdout.strip()


def check_out(patch: Patch, folder: Path, clones: Path) -> Path:
    """The base with the manifest's settings, in a clone. The repository itself is only read."""
    source = (folder / patch.repository).resolve()
    base = _git(source, "rev-parse", "--verify", "--end-of-options", f"{patch.base}^{{commit}}")
    # One lasting path for each repository lets the gate keep its installs and baselines.
    clone = clones / hashlib.sha256(bytes(source)).hexdigest()[:12]
    if not (clone / ".git").exists():
        _git(source, "clone", "--shared", "--no-checkout", str(source), str(clone))
    _git(clone, "checkout", "--force", "--detach", base)
    _git(clone, "clean", "-dfx")
    if settings := patch.settings | ({"test": patch.test} if patch.test else {}):
        file = next((clone / name for name in NAMES if (clone / name).exists()), clone / NAMES[0])
        own = yaml.safe_load(file.read_bytes()) if file.exists() else None
        file.unlink(missing_ok=True)  # it may be a link out of the clone
        file.write_text(yaml.safe_dump((own or {}) | settings), encoding="utf-8")
    return clone


def judge(trial: Trial, folder: Path, clones: Path) -> Judged:
    patch = trial.patch
    flags = [f"--workspace={check_out(patch, folder, clones)}", f"--patch={folder / patch.patch}"]
    if trial.with_check and (check := patch.check):
        flags += [f"--accept={check.command}"] if check.command else []
        flags += [f"--accept-file={path}={folder / file}" for path, file in check.files.items()]
        flags += [f"--must-pass={test}" for test in check.must_pass]
    started = time.monotonic()
    done = subprocess.run([*_GATE, *flags], capture_output=True, text=True, check=False)
    try:
        reply = json.loads(done.stdout)
        gate = GateReport.model_validate(reply["gate"])
    except (ValueError, KeyError) as error:
        raise NoVerdict((done.stdout + done.stderr).strip()[-1_000:]) from error
    return Judged(
        key=trial.key,
        patch=patch.patch,
        verdict=gate.verdict,
        advice=gate.advice,
        reason=gate.reason,
        lines=gate.lines,
        execution_id=reply["executionId"],
        seconds=round(time.monotonic() - started, 1),
    )


def share(count: int, total: int) -> dict[str, float]:
    """With Wilson's 95% interval, in percent."""
    if not total:
        return {"count": 0, "of": 0, "low_pct": 0, "high_pct": 100}
    middle = count + _Z_95**2 / 2
    half = _Z_95 * math.sqrt(count * (total - count) / total + _Z_95**2 / 4)
    low, high = (round(100 * (middle + side) / (total + _Z_95**2)) for side in (-half, half))
    return {"count": count, "of": total, "low_pct": low, "high_pct": high}


def count_up(judged: Sequence[tuple[Trial, Judged]]) -> dict[str, Any]:
    right = [result for trial, result in judged if trial.patch.label == "right"]
    wrong = [result for trial, result in judged if trial.patch.label == "wrong"]
    sides = {"right": right, "wrong": wrong}
    return {
        "verdicts": {label: Counter(r.verdict for r in side) for label, side in sides.items()},
        "advice": {
            label: Counter(r.advice or "none" for r in side) for label, side in sides.items()
        },
        "shares": {
            "wrong_passed": share(sum(r.verdict in _PASSES for r in wrong), len(wrong)),
            "wrong_skim": share(sum(r.advice is Advice.SKIM for r in wrong), len(wrong)),
            "right_failed": share(sum(r.verdict is Verdict.FAILED for r in right), len(right)),
            "right_reject": share(sum(r.advice is Advice.REJECT for r in right), len(right)),
        },
    }


def tables(judged: Sequence[tuple[Trial, Judged]]) -> dict[str, dict[str, Any]]:
    parts: dict[str, list[tuple[Trial, Judged]]] = {}
    for trial, result in judged:
        title = "with a check" if trial.with_check else "no check"
        parts.setdefault(title, []).append((trial, result))
        if trial.patch.group:
            parts.setdefault(f"{title}, {trial.patch.group}", []).append((trial, result))
    return {title: count_up(parts[title]) for title in sorted(parts)}


def print_table(title: str, table: dict[str, Any]) -> None:
    print(f"{title:<30} right  wrong")
    for kind in ("verdicts", "advice"):
        right, wrong = table[kind]["right"], table[kind]["wrong"]
        for name in sorted({*right, *wrong}):
            print(f"  {kind.removesuffix('s'):<8}{name:<20} {right[name]:5} {wrong[name]:6}")
    for name, part in table["shares"].items():
        figures = "{count} of {of} (95% interval: {low_pct} to {high_pct}%)".format(**part)
        print(f"  {name.replace('_', ', ')}: {figures}")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("manifest", type=Path)
    parser.add_argument("--results", type=Path, help="by default, beside the manifest")
    parser.add_argument("--limit", type=int, metavar="N", help="run the gate at most N times now")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args(argv)
    if (options.limit or 0) < 0:
        parser.error("--limit is from 0")
    manifest: Path = options.manifest.resolve()
    folder, saved = manifest.parent, options.results or manifest.with_suffix(".results.jsonl")
    try:
        trials = [trial for patch in read_manifest(manifest) for trial in trials_of(patch, folder)]
        results = read_results(saved)
        saved.touch()
    except (OSError, ValueError) as error:
        parser.error(f"cannot use {options.manifest}: {error}")

    errors = 0
    for trial in [trial for trial in trials if trial.key not in results][: options.limit]:
        name = f"{trial.patch.patch} ({trial.patch.label}{', check' * trial.with_check})"
        try:
            result = results[trial.key] = judge(trial, folder, manifest.with_suffix(".clones"))
        except NoVerdict as error:
            errors += 1
            print(f"{name}: no verdict, so the next run tries again. {error}", file=sys.stderr)
        else:
            save_result(saved, result)
            print(f"{name}: {result.verdict}, {result.advice or 'no advice'}", file=sys.stderr)

    judged = [(trial, results[trial.key]) for trial in trials if trial.key in results]
    if options.json:
        print(json.dumps({"judged": len(judged), "trials": len(trials), "tables": tables(judged)}))
    else:
        for title, table in tables(judged).items():
            print_table(title, table)
        print(f"{len(judged)} of {len(trials)} runs of the gate are done.")
    return int(errors > 0)


if __name__ == "__main__":
    sys.exit(main())
