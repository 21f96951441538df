"""Installs third-party packages, and never the project, into a volume. Uses uv, or else pip."""

from __future__ import annotations

import fnmatch
import json
import os
import re
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

# Python runs isolated, so that nothing of the project's can take the place of a module.
sys.path.append(str(Path(__file__).parent))

import council_dated
import council_index
import council_partial as partial
from council_errors import NOT_REACHED, shortened, unavailable
from council_venv import RISK, UV, exact_version, package_name

if TYPE_CHECKING:
    from orchestrator.toolchains.python.scripts.council_venv import Installer
else:
    from council_venv import Installer

MISSING = "expert-council missing: "
ANSWER = "expert-council answer: "
NO_CHECKERS = f"{RISK}The type checker or linter could not be installed, so it did not run."
NAME = re.compile(r"[a-z0-9]([a-z0-9-]*[a-z0-9])?$")
MOST_FREED = 10


def ask(installer: Installer, question: str, packages: list[dict[str, Any]]) -> None:
    for package in packages:
        for line in installer.ask_backend(question, package):
            print(f"\n{ANSWER}{json.dumps([question, line])}")


def install_tools(installer: Installer, spec: dict[str, Any], answers: list[list[str]]) -> None:
    links = [line for line in spec["requirements"] if line.startswith("--find-links")]
    if not installer.install_for_build(spec["build"], links):
        print(f"{RISK}The project's build requirements could not be installed.")
    installer.install_for_build([a for q, a in answers if q == "build requirements"], links)


def install_part(
    installer: Installer, wanted: list[str], pins: list[str], spec: dict[str, Any], index: Any
) -> bool:
    """Installs all that can be had, and says what cannot. False if that would not do."""

    def attempt(lines: list[str], barred: list[str]) -> str | None:
        return None if installer.install(lines, pins + barred) else installer.error

    # An index that fails says nothing about a package, and a pinned one must have its packages.
    first = installer.error
    by_address = [line for line in wanted if partial.has_address(line)]
    is_down = NOT_REACHED.search(first) and not any(partial.is_named(a, first) for a in by_address)
    is_hopeless = is_down or (index and index.problems)
    missing = None if is_hopeless else partial.leave_out(wanted, first, attempt)
    pinned = [
        line
        for line in missing or ()
        for pattern in spec["indexes"]["pins"]
        if fnmatch.fnmatch(package_name(line), pattern)
    ]
    if missing is None or pinned or (index and index.problems):
        print(missing[pinned[0]] if missing and pinned else first)  # the end is what is shown
        return False
    kept = [line for line in wanted if line not in missing]
    barred = [f"{partial.name_of(line)}<0" for line in missing if line in by_address]
    for line, error in missing.items():
        others = partial.alternatives(line, error, may_choose_wheels=bool(UV))
        other = next((each for each in others if attempt(kept + each, barred) is None), None)
        kept += other or []
        unbuilt = partial.UNBUILT.search(error)
        release = (
            installer.release_of(package_name(unbuilt[1] if unbuilt else line)) if other else None
        )
        missing[line] += f"\nInstalled in its place: {release}" if release else ""
    if spec["checkers"] and attempt(kept + spec["checkers"], barred):
        print(NO_CHECKERS)
    report_missing(missing)
    return True


def report_missing(errors: dict[str, str]) -> None:
    for line, error in errors.items():
        print(f"\n{MISSING}{json.dumps([line, shortened(error)])}")


def install_as_of(installer: Installer, wanted: list[str], spec: dict[str, Any]) -> None:
    """A later install keeps these releases, unless what a patch adds needs newer ones.

    It takes uv, and an index that says when each file was uploaded.
    """
    day, lines = spec["as_of"]["day"], [x for x in wanted if x not in spec["as_of"]["but_for"]]

    def attempt(part: list[str], barred: list[str], options: list[str]) -> str | None:
        if installer.install(part, spec["pins"] + barred, *options):
            return None
        if NOT_REACHED.search(installer.error) and not any("://" in line for line in part):
            sys.exit(1)  # or the newer ones would be cached in their place
        return installer.error

    later = council_dated.install(day, lines, attempt) if UV else None
    if later != []:
        which = f"releases of {', '.join(later)} from" if later else "releases of"
        print(f"{RISK}The {which} {day} could not be installed, so newer ones were.")


def install(
    installer: Installer, spec: dict[str, Any], answers: list[list[str]], index: Any
) -> None:
    own = spec["own"]
    lines = (answer for question, answer in answers if question == "dependencies")
    wanted = [line for line in lines if package_name(line) not in own + spec["replaced"]]
    wanted += spec["requirements"]
    pins, checkers = spec["pins"], spec["checkers"]
    # A plugin may depend on the project, whose last release would bring requirements of its own.
    installer.overrides = [line for line in spec["overrides"] if package_name(line) not in own]
    installer.overrides += [f"{name}; sys_platform == 'never'" for name in own if NAME.match(name)]
    if spec["as_of"]:
        install_as_of(installer, wanted, spec)
    is_done = installer.install(wanted + checkers, pins)
    missing: dict[str, str] = {}
    while not is_done and len(missing) < MOST_FREED:
        pin = unavailable(pins, installer.error)
        if not pin or pin in map(exact_version, wanted):
            break
        missing[pin], pins = installer.error, [each for each in pins if each != pin]
        is_done = installer.install(wanted + checkers, pins)
    report_missing(missing)
    if not is_done:
        if checkers and installer.install(wanted, pins):
            print(NO_CHECKERS)
        elif pins and installer.install(wanted + checkers, []):
            print(f"{RISK}The locked versions could not be installed, so newer ones were.")
        elif spec["pip"]:  # the user's own set-up follows, and may do better
            if not install_part(installer, wanted, pins, spec, index):
                installer.install(["pytest"], [])
            sys.exit(1)
        elif not install_part(installer, wanted, pins, spec, index):
            sys.exit(1)
    if own and not UV:  # pip has no overrides
        installer.pip("uninstall", *own)


def main(action: str, deps: str, project_site: str, spec_file: str, answers_file: str) -> None:
    spec = json.loads(Path(spec_file).read_text())
    installer = Installer(Path(deps), dict(os.environ))
    if action == "link":
        for package in spec["linked"]:
            installer.keep_links(package)
    elif action == "ask-tools":
        ask(installer, "build requirements", spec["dynamic"])
    elif action == "ask-dependencies":
        ask(installer, "dependencies", [p for p in spec["dynamic"] if p["extras"] is not None])
    else:
        saved = Path(answers_file).read_text() if Path(answers_file).exists() else ""
        answers = [json.loads(line) for line in saved.splitlines()]
        index = council_index.start(spec["indexes"])
        if index:
            installer.env = index.environment()
        # The home folder is in memory, where packages such as PyTorch have no room.
        downloads = installer.env["UV_CACHE_DIR"] = f"{deps}/downloads"
        try:
            if action == "install":
                installer.create(spec["pip"], project_site)
            install_tools(installer, spec, answers)
            if action == "install":
                install(installer, spec, answers, index)
        finally:
            shutil.rmtree(downloads, ignore_errors=True)
            print(*(index.problems.values() if index else ()), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
