"""Installs this tree's packages, editable and offline, into a folder on the venv's path.

It runs in every container, so it imports a module only where that is needed.
"""

from __future__ import annotations

import json
import os
import re
import sys
from pathlib import Path

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# An optional extension that does not compile still leaves the build green.
COMPILER_ERROR = re.compile(r"^\S+\.(?:c|cc|cpp|h|hpp|pyx):[\d:]+ (?:fatal )?error.*", re.MULTILINE)
LAUNCHER = "#!{python}\nimport sys\nfrom {module} import {top}\nsys.exit({function}())\n"


def build(package: dict[str, Any], deps: str, site: Path) -> bool:
    links = Path(deps, f"{package['name']}.whl")
    if package["reuse_links"] and links.exists():
        unpack(str(links), site, package["may_add_plugins"])
        return True
    import subprocess
    import tempfile

    tools = f"{deps}/build"
    env = {**os.environ, "PYTHONPATH": tools, "PATH": f"{tools}/bin:{os.environ['PATH']}"}
    script = str(Path(__file__).with_name("council_build.py"))
    with tempfile.NamedTemporaryFile("r") as answer:
        done = subprocess.run(
            [sys.executable, script, "wheel", json.dumps(package), answer.name],
            cwd=package["folder"],
            env=env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        )
        if done.returncode == 0:
            unpack(json.load(answer), site, package["may_add_plugins"])
    errors = COMPILER_ERROR.findall(done.stdout)
    if done.returncode or errors:
        print(done.stdout, *errors[:10], sep="\n")  # the end is what the expert is shown
        return False
    return True


def unpack(wheel: str, site: Path, may_add_plugins: bool) -> None:
    import zipfile

    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
        names = archive.namelist()
    for name in names:
        if re.fullmatch(r"[^/]+\.data/scripts/[^/]+", name):
            body = re.sub(
                rb"\A#!pythonw?", f"#!{sys.executable}".encode(), (site / name).read_bytes()
            )
            add_command(site, Path(name).name, body)
        elif name.endswith(".dist-info/entry_points.txt"):
            add_entry_points(site, site / name, may_add_plugins)


def add_entry_points(site: Path, file: Path, may_add_plugins: bool) -> None:
    import configparser

    points = configparser.ConfigParser(delimiters=["="], interpolation=None)
    points.optionxform = str  # type: ignore[assignment, method-assign]
    points.read(file)
    if not may_add_plugins and points.remove_section("pytest11"):
        # setuptools leaves a second list in the tree, which pytest would find too.
        for copy in (file, *Path().glob("*.egg-info/ent*"), *Path().glob("*/*.egg-info/ent*")):
            with copy.open("w") as stream:
                points.write(stream)
    for name, target in points.items("console_scripts") if "console_scripts" in points else ():
        module, _, function = (part.strip() for part in target.partition("[")[0].partition(":"))
        top = function.partition(".")[0]
        text = LAUNCHER.format(python=sys.executable, module=module, top=top, function=function)
        add_command(site, name, text.encode())


def add_command(site: Path, name: str, content: bytes) -> None:
    (site / "bin" / name).write_bytes(content)
    (site / "bin" / name).chmod(0o755)


def add_paths(folders: list[str], site: Path) -> None:
    with (site / "links.pth").open("a") as links:
        links.writelines(f"{os.path.abspath(folder)}\n" for folder in folders)


def link(package: dict[str, Any], site: Path) -> None:
    add_paths(package["sources"], site)
    name, version = package["name"], package["version"]
    if name and version and not package["is_built"]:  # for code that asks for its own version
        metadata = site / f"{name.replace('-', '_')}-0.dist-info"
        metadata.mkdir(exist_ok=True)
        (metadata / "METADATA").write_text(
            f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        )


def main(deps: str, site_folder: str, spec_file: str) -> None:
    packages = json.loads(Path(spec_file).read_text())
    site = Path(site_folder)
    (site / "bin").mkdir(parents=True, exist_ok=True)
    failed = [each for each in packages if each["is_built"] and not build(each, deps, site)]
    # After a failed build, the tests can often still import the code from where it lies.
    for package in packages:
        add_paths(package["import_paths"], site)
        if package in failed or not package["is_built"]:
            link(package, site)
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
