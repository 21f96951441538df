"""Which packages and targets of a Cargo workspace did not compile, and why."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from orchestrator.domain.test_results import Case, Outcome
from orchestrator.domain.tools import WORKSPACE
from orchestrator.support.text import clamp
from orchestrator.toolchains.folders import join
from orchestrator.toolchains.manifests import dig, items, strings
from orchestrator.toolchains.reports import DETAIL_LIMIT
from orchestrator.toolchains.rust.ids import group_id

_NOT_LIBRARIES = {"bin", "test", "bench", "example", "custom-build"}


def from_top(path: str) -> str:
    """A path in the container, from the repository's root."""
    return join(posixpath.relpath(path, WORKSPACE)) if path.startswith("/") else path


def printed_errors(text: str) -> list[str]:
    # A build script's own words follow the error after an empty line.
    return re.findall(r"^error\b.*(?:\n+Caused by:(?:\n+ .*)*|\n(?!error\b).+)*", text, re.M)


def not_built(path: str, errors: list[str]) -> Case:
    detail = clamp("\n\n".join(dict.fromkeys(errors)), DETAIL_LIMIT)
    return Case(group_id(path), Outcome.ERROR, None, detail, group=True)


def unbuilt_groups(
    workspace: dict[str, Any], messages: list[dict[str, Any]], log: str
) -> Iterator[Case]:
    """From what `cargo metadata` and `cargo build --all-targets --keep-going` said."""
    if not any(message.get("success") is False for message in messages):
        return
    built: set[tuple[str, bool]] = set()
    errors: dict[str, list[str]] = defaultdict(list)
    for message in messages:
        source = str(dig(message, "target", "src_path"))
        if message.get("reason") == "compiler-artifact":
            built.add((source, bool(dig(message, "profile", "test"))))
        elif str(dig(message, "message", "level")).startswith("error"):
            errors[source].append(str(dig(message, "message", "rendered")).strip())
    targets = [t for package in items(workspace, "packages") for t in items(package, "targets")]
    # Nothing depends on these, so their errors explain no other target's failure.
    leaves = {
        t.get("src_path") for t in targets if t.get("kind") in (["test"], ["bench"], ["example"])
    }
    causes = [text for source in sorted(errors.keys() - leaves) for text in errors[source]]
    causes += printed_errors(log)
    for package in items(workspace, "packages"):
        sources = {str(target.get("src_path")): target for target in items(package, "targets")}
        library = next((source for source, t in sources.items() if _is_library(t)), None)
        if library and (library, False) not in built:
            folder = from_top(posixpath.dirname(str(package.get("manifest_path"))))
            yield not_built(folder, errors.get(library) or causes)
            continue
        for source, target in sources.items():
            is_expected = target.get("test") and not target.get("required-features")
            if source in errors or (is_expected and (source, True) not in built):
                yield not_built(from_top(source), errors.get(source) or causes)


def _is_library(target: dict[str, Any]) -> bool:
    return _NOT_LIBRARIES.isdisjoint(strings(target, "kind"))
