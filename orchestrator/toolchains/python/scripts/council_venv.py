"""A virtual environment, and the commands of uv or pip that fill it."""

from __future__ import annotations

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

import council_metadata
from council_errors import NOT_REACHED, PIN, older_build_tools

RISK = "expert-council risk: "
LINK = re.compile(r"\.dist-info/|\.pth$|^__editable__")
MOST_CORRECTED = 10
OWN_VERSION = re.compile(r"\w+_(PRETEND_VERSION|SCM_VERSION|VERSIONING_BYPASS)$|PBR_VERSION$")
"""Variables that give the project its version. A dependency's build would take it too."""
RUNNERS_HOOK = "import os; 'COUNCIL_REPORTS' in os.environ and __import__('council_runners')"
TESTCONTAINERS_HOOK = (
    "import os; os.path.isdir('{site}/testcontainers') and __import__('council_testcontainers')"
)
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
        error = self.error
        release = council_metadata.unreadable_release(error)
        if not release or release in self.corrected or len(self.corrected) >= MOST_CORRECTED:
            return False
        with tempfile.TemporaryDirectory() as folder:
            places = [line for line in requirements if line.startswith("-")]
            Path(folder, "wanted").write_text("\n".join([*places, release]))
            self.pip("install", "--no-deps", "--target", folder, "-r", f"{folder}/wanted")
            files = Path(folder).glob("*.dist-info/METADATA")
            texts = (file.read_text("utf-8", "replace") for file in files)
            setting = "".join(map(council_metadata.as_uv_setting, texts))
            Path(folder, "uv.toml").write_text(setting)
            is_accepted = self.pip("list", "--quiet", "--config-file", f"{folder}/uv.toml")
        self.corrected[release] = setting if is_accepted else ""
        self.error = error
        return bool(self.corrected[release])

    def release_of(self, name: str) -> str | None:
        """The one that is installed, as a requirement."""
        folders = self.venv.glob("lib/*/site-packages/*.dist-info")
        releases = (exact_version(folder.stem.replace("-", "==", 1)) for folder in folders)
        return next((each for each in releases if package_name(each) == name), None)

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


def package_name(requirement: str) -> str:
    return re.sub(r"[-_.]+", "-", re.split(r"[^\w.-]", requirement.strip())[0]).lower()


def exact_version(requirement: str) -> str:
    """As uv writes it, such as `pyyaml==5.1`."""
    return f"{package_name(requirement)}=={requirement.partition('==')[2].strip()}"
