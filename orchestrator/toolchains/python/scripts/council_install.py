"""Installs third-party packages, and never the project, into a volume. Uses uv, or else pip."""

from __future__ import annotations

import fnmatch
import importlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

RISK = "expert-council risk: "
MISSING = "expert-council missing: "
ANSWER = "expert-council answer: "
NO_CHECKERS = f"{RISK}The type checker or linter could not be installed, so it did not run."
NAME = re.compile(r"[a-z0-9]([a-z0-9-]*[a-z0-9])?$")
LINK = re.compile(r"\.dist-info/|\.pth$|^__editable__")
NOT_REACHED = re.compile(r"Failed to fetch|error sending request|Request failed|Connection\w*Error")
PIN = r"([a-z0-9-]+==[\w.!+]*\w)"
UNAVAILABLE = re.compile(
    rf"(?:Failed to build `|no version of ){PIN}"
    rf"|{PIN} (?:has (?:no (?:usable )?wheels|\w+ metadata)|depends on Python)"
)
MOST_FREED = 10
ERROR = re.compile(r"[Ee]rror: |cannot find -l|: (command )?not found")
KEPT_OF_AN_ERROR, MOST_FIRST_ERRORS = 1500, 5
OWN_VERSION = re.compile(r"\w+_(PRETEND_VERSION|SCM_VERSION|VERSIONING_BYPASS)$|PBR_VERSION$")
"""Variables that give the project its version. A dependency's build would take it too."""
RUNNERS_HOOK = "import os; 'COUNCIL_REPORTS' in os.environ and __import__('council_runners')"
TESTCONTAINERS_HOOK = (
    "import os; os.path.isdir('{site}/testcontainers') and __import__('council_testcontainers')"
)
OLDER_BUILD_TOOLS = {
    r"from 'setuptools|named '(pkg_resources|setuptools\.)|dash-separated": "setuptools<70",
    r"use_2to3|'(extras_require|install_requires)' must be a": "setuptools<58",
    r"cython_sources|Cython\.Compiler\.Errors": "cython<3",
}
"""By the error that an old package's build gives with the newest ones."""
UV = shutil.which("uv")


def error_of(
    *command: str, env: dict[str, str] | None = None, cwd: str | None = None
) -> str | None:
    done = subprocess.run(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=env,
        cwd=cwd,
        errors="replace",
    )
    print(done.stdout, end="", flush=True)
    return done.stdout if done.returncode else None


def run(*command: str, env: dict[str, str] | None = None, cwd: str | None = None) -> bool:
    return error_of(*command, env=env, cwd=cwd) is None


def older_build_tools(error: str, tried: list[str]) -> list[str]:
    found = (tool for sign, tool in OLDER_BUILD_TOOLS.items() if re.search(sign, error))
    return [tool for tool in found if tool not in tried] if "Failed to build" in error else []


class Installer:
    """Fills one virtual environment."""

    def __init__(self, deps: Path, env: dict[str, str]) -> None:
        self.env = env
        self.overrides: list[str] = []
        self.error = ""
        """That of the last install."""
        self.unbuilt: dict[str, str] = {}
        """The error of each release that could not be built. A second try may take minutes."""
        self.corrected: dict[str, str] = {}
        """uv's setting for each release whose own list of dependencies it cannot read."""
        self.venv = deps / "venv"
        self.build = deps / "build"
        python = self.venv / "bin" / "python"
        self.python = str(python) if python.exists() else sys.executable

    def create(self, with_pip: bool, project_site: str) -> None:
        self.python = str(self.venv / "bin" / "python")
        # An image without uv is the user's own, and what it has installed is meant to be used.
        options = ["--system-site-packages"] if not UV else [] if with_pip else ["--without-pip"]
        if not run(sys.executable, "-m", "venv", *options, str(self.venv), env=self.env):
            sys.exit(1)
        for site in self.venv.glob("lib/*/site-packages"):
            links = f"{Path(__file__).parent}\nimport site; site.addsitedir({project_site!r})\n"
            hooks = f"{RUNNERS_HOOK}\n{TESTCONTAINERS_HOOK.format(site=site)}\n"
            (site / "council.pth").write_text(links + hooks)

    def pip(self, action: str, *arguments: str) -> bool:
        if UV:
            bytecode = ["--compile-bytecode"] if action == "install" else []
            config = [] if "--config-file" in arguments else ["--no-config"]
            options = [*config, "-p", self.python, *bytecode]
            command = [UV, "pip", action, *options]
        else:
            command = [self.python, "-m", "pip", action, *["--yes"] * (action == "uninstall")]
        env = {name: value for name, value in self.env.items() if not OWN_VERSION.match(name)}
        error = error_of(*command, *arguments, env=env)
        self.error = re.sub(r"(?m)^Using Python \S+ environment at: .*\n", "", error or "")
        return error is None

    def install(self, requirements: list[str], pins: list[str], *options: str) -> bool:
        asked = (exact_version(line) for line in requirements)
        known = next((self.unbuilt[each] for each in asked if each in self.unbuilt), None)
        if known:
            self.error = known
            print(known)
            return False
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "wanted").write_text("\n".join(requirements))
            Path(folder, "pins").write_text("\n".join(pins))
            pinned = ["-c", f"{folder}/pins"] if pins else []
            if UV and self.overrides:
                Path(folder, "overrides").write_text("\n".join(self.overrides))
                pinned += ["--override", f"{folder}/overrides"]
            arguments = ["-r", f"{folder}/wanted", *pinned, *options]
            older: list[str] = []
            while True:
                Path(folder, "build").write_text("\n".join(older))
                Path(folder, "uv.toml").write_text("".join(self.corrected.values()))
                more = ["--build-constraints", f"{folder}/build"] if older else []
                more += ["--config-file", f"{folder}/uv.toml"] if self.corrected else []
                is_done = self.pip("install", *arguments, *more)
                tools = older_build_tools(self.error, older)
                if is_done or not UV or not (tools or self.correct_metadata(requirements)):
                    break
                older += tools
            unbuilt = re.search(f"Failed to build `{PIN}`", self.error)
            if unbuilt and not options and not NOT_REACHED.search(self.error):
                self.unbuilt[unbuilt[1]] = self.error
            return is_done

    def correct_metadata(self, requirements: list[str]) -> bool:
        """Whether the last install is now worth another try."""
        metadata, error = importlib.import_module("council_metadata"), self.error
        release = metadata.unreadable_release(error)
        if not release or release in self.corrected or len(self.corrected) >= MOST_FREED:
            return False
        with tempfile.TemporaryDirectory() as folder:
            places = [line for line in requirements if line.startswith("-")]
            Path(folder, "wanted").write_text("\n".join([*places, release]))
            self.pip("install", "--no-deps", "--target", folder, "-r", f"{folder}/wanted")
            files = Path(folder).glob("*.dist-info/METADATA")
            texts = (file.read_text("utf-8", "replace") for file in files)
            setting = "".join(map(metadata.as_uv_setting, texts))
            Path(folder, "uv.toml").write_text(setting)
            is_accepted = self.pip("list", "--quiet", "--config-file", f"{folder}/uv.toml")
        self.corrected[release] = setting if is_accepted else ""
        self.error = error
        return bool(self.corrected[release])

    def release_of(self, name: str) -> str | None:
        """The one that is installed, as a requirement."""
        folders = self.venv.glob("lib/*/site-packages/*.dist-info")
        releases = (exact_version(folder.stem.replace("-", "==", 1)) for folder in folders)
        return next((each for each in releases if _name(each) == name), None)

    def install_for_build(self, requirements: list[str], links: list[str]) -> bool:
        target = ("--target", str(self.build))
        return not requirements or self.install(requirements + links, [], *target)

    def keep_links(self, package: dict[str, Any]) -> None:
        """An editable wheel that holds no code serves every tree, and saves each run a build."""
        wheel = self.ask_backend("wheel", package, needed=False)
        if wheel:
            with zipfile.ZipFile(wheel) as archive:
                only_links = all(map(LINK.search, archive.namelist()))
            if only_links:
                shutil.copyfile(wheel, self.venv.parent / f"{package['name']}.whl")

    def ask_backend(self, question: str, package: dict[str, Any], needed: bool = True) -> Any:
        with tempfile.NamedTemporaryFile("r") as answer:
            script = str(Path(__file__).with_name("council_build.py"))
            path = f"{self.build}/bin:{os.environ['PATH']}"
            env = {**os.environ, "PYTHONPATH": str(self.build), "PATH": path}
            command = (self.python, script, question, json.dumps(package), answer.name)
            if run(*command, env=env, cwd=package["folder"]):
                return json.load(answer)
        if needed:
            print(
                f"{RISK}The build backend in {package['folder']!r} could not give its {question}."
            )
        return []


def _name(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement.strip())[0]).lower()


def exact_version(requirement: str) -> str:
    """As uv writes it, such as `pyyaml==5.1`."""
    return f"{_name(requirement)}=={requirement.partition('==')[2].strip()}"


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
    partial = importlib.import_module("council_partial")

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
        if fnmatch.fnmatch(_name(line), pattern)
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
        release = installer.release_of(_name(unbuilt[1] if unbuilt else line)) if other else None
        missing[line] += f"\nInstalled in its place: {release}" if release else ""
    if spec["checkers"] and attempt(kept + spec["checkers"], barred):
        print(NO_CHECKERS)
    report_missing(missing)
    return True


def report_missing(errors: dict[str, str]) -> None:
    for line, error in errors.items():
        print(f"\n{MISSING}{json.dumps([line, shortened(error)])}")


def shortened(error: str) -> str:
    """Its end, after the first errors. Pages of a compiler's warnings may follow those."""
    error = error.strip()
    end = last_words(error, KEPT_OF_AN_ERROR)
    earlier = error[: len(error) - len(end)].splitlines()
    first = dict.fromkeys(last_words(line.strip(), 300) for line in earlier if ERROR.search(line))
    return "\n".join([*list(first)[:MOST_FIRST_ERRORS], end])


def last_words(text: str, length: int) -> str:
    """Only whole ones, since a secret that is cut in two would not be masked."""
    return text if len(text) <= length else re.sub(r"^\S*", "", text[-length:])


def unavailable(pins: list[str], error: str) -> str | None:
    """The locked version that cannot be had, as opposed to one that conflicts with another."""
    found = UNAVAILABLE.search(" ".join(error.split()))
    pin = found and (found[1] or found[2])
    return pin if pin in pins and not NOT_REACHED.search(error) else None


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

    later = importlib.import_module("council_dated").install(day, lines, attempt) if UV else None
    if later != []:
        which = f"releases of {', '.join(later)} from" if later else "releases of"
        print(f"{RISK}The {which} {day} could not be installed, so newer ones were.")


def install(
    installer: Installer, spec: dict[str, Any], answers: list[list[str]], index: Any
) -> None:
    own = spec["own"]
    lines = (answer for question, answer in answers if question == "dependencies")
    wanted = [line for line in lines if _name(line) not in own + spec["replaced"]]
    wanted += spec["requirements"]
    pins, checkers = spec["pins"], spec["checkers"]
    # A plugin may depend on the project, whose last release would bring requirements of its own.
    installer.overrides = [line for line in spec["overrides"] if _name(line) not in own]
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
        sys.path.append(str(Path(__file__).parent))
        index = importlib.import_module("council_index").start(spec["indexes"])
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
