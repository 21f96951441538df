"""Whether a project uses Clippy, and with which options."""

import re

from orchestrator.toolchains.folders import TreeFolder

SETTINGS = ("clippy.toml", ".clippy.toml")

_AUTOMATION = (
    "/.github/workflows/*.y*ml", "/.gitlab-ci.yml", "/.pre-commit-config.yaml", "/Makefile",
    "/Makefile.toml", "/[Jj]ustfile",
)  # fmt: skip
_COMMAND = re.compile(r"^[^#\n]*\bcargo(?: \+\S+)? clippy\b(.*)|^\W*id: clippy\b", re.MULTILINE)
_IN_FILES = re.compile(r"lints\.clippy\b|^#!\[(warn|deny|forbid)\([^]]*clippy::", re.MULTILINE)
_LEVEL = re.compile(r"\s(?:-([AWDF])|--(allow|warn|deny|forbid))[ =]?([a-z][\w:-]*)")
_TARGETS = ("--all-targets", "--tests", "--all-features")


def clippy_options(folder: TreeFolder) -> tuple[str, str] | None:
    """Those for Cargo, and the levels of lints. None if the project does not use Clippy."""
    scripts = folder.top.all_text(*_AUTOMATION) + "\n" + folder.all_text(*_AUTOMATION[3:])
    command = _COMMAND.search(scripts.replace("\\\n", " "))
    files = folder.all_text("Cargo.toml", "**/src/lib.rs", "**/src/main.rs")
    if not (command or folder.find(*SETTINGS) or _IN_FILES.search(files)):
        return None
    given = (command and command[1]) or ""
    levels = [(short or long[0].upper(), name) for short, long, name in _LEVEL.findall(given)]
    # The compiler's own warnings count only where the project forbids them too.
    usual = [] if ("D", "warnings") in levels else ["-A unused", "-A deprecated"]
    chosen = [f"-{level} {name}" for level, name in levels if name != "warnings"]
    targets = [option for option in _TARGETS if option in given.split()]
    return " ".join(["--workspace", *targets]), " ".join([*usual, *chosen])
