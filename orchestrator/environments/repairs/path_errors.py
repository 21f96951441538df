"""Reading the errors of programs that miss a file or a folder. Pure."""

import json
import posixpath
import re
import shlex

from orchestrator.domain.tools import WORKSPACE
from orchestrator.environments.repairs.repair import Cause, Repair, RepairKind, in_project_file
from orchestrator.environments.repairs.situation import Situation
from orchestrator.environments.writable import linking, may_be_writable
from orchestrator.sandbox.spec import HOME
from orchestrator.toolchains.folders import join, within
from orchestrator.workspace.storage.entries import parents

_MISSING_FILE = re.compile(
    r"(?:No such file or directory: |no such file or directory, \w+ |[Dd]irectory )'([^'\n]+)'"
)
_MISSING_DOTENV = re.compile(
    r"(?:Config file|No such file or directory:|File not found:?) '?((?:[\w./-]*/)?\.env)"
    r"(?![\w./-])"
)
_PRIVATE_KEY = re.compile(r"(?!.*(pub|cert|chain)).*\.(pem|key)", re.IGNORECASE)
_FILE_INSIDE = re.compile(r"\w[\w./ -]*\.\w+")
_READ_ONLY = re.compile(r"[Rr]ead-only file system(?::|, \w+) '(/[^'\n]{1,200})'")
_BY_MKDIR = re.compile(r"cannot create directory .(/[\w./-]{1,200}).: Read-only file system")
_WRITES = re.compile(r"""\.write_(text|bytes)\(|open\(.{1,200}, ?(mode=)?["'][wax][bt+]{0,2}["']""")
_ABSENT_OUTSIDE = re.compile(
    r"(?:No such file or directory:|Couldn't read|not found:|does not exist:) '?(/[\w./-]{1,200})"
)
_MISSING_OUTSIDE = re.compile(r"No such file or directory: '(/[^'\n]{1,200}\.\w+)'")
_MISSING_LOG = re.compile(r"No such file or directory: '(/[^'\n]{1,200}\.log)'")


def _from_top(path: str, situation: Situation) -> str:
    is_absolute = path.startswith(f"{WORKSPACE}/")
    return join(path[len(WORKSPACE) + 1 :] if is_absolute else join(situation.root, path))


def _missing_paths(text: str, situation: Situation) -> list[str]:
    return [_from_top(path, situation) for path in _MISSING_FILE.findall(text)]


def _folder_of(path: str) -> str:
    """The path itself, unless it names a file."""
    return posixpath.dirname(path) if posixpath.splitext(path)[1] else path


def missing_dotenv(text: str, situation: Situation) -> list[Cause]:
    """With an empty one, the next error names the variables."""
    found = _MISSING_DOTENV.search(text)
    if not found or (path := _from_top(found[1], situation)).startswith(("/", "../")):
        return []
    step = shlex.join(["touch", f"./{path}"])
    cause = f"The file {path} is missing, and no example of it is committed."
    return [Cause(cause, in_project_file("prepare", [step]), Repair(RepairKind.FILE, path))]


def missing_folder(text: str, situation: Situation) -> list[Cause]:
    for folder in map(_folder_of, _missing_paths(text, situation)):
        if re.fullmatch(r"\w[\w./ -]*", folder) and situation.is_left_out_folder(folder):
            cause = f"The folder {folder} is missing, since git does not hold it."
            remedy = in_project_file("carry", [f"/{folder}/"])
            return [Cause(cause, remedy, Repair(RepairKind.FOLDER, folder))]
    return []


def path_outside_the_project(text: str, situation: Situation) -> list[Cause]:
    found = _READ_ONLY.search(text) or _BY_MKDIR.search(text) or _MISSING_LOG.search(text)
    found = found or (_MISSING_OUTSIDE.search(text) if _WRITES.search(text) else None)
    if not found or any(within(found[1], own) for own in (WORKSPACE, "/tmp", HOME)):
        return []
    cause, folder = f"They write to {found[1]}.", _folder_of(posixpath.normpath(found[1]))
    if may_be_writable(folder):
        # An empty folder could hide what a custom image keeps there.
        repair = None if situation.has_custom_image else Repair(RepairKind.WRITABLE, folder)
        return [Cause(cause, in_project_file("writable", [folder]), repair)]
    remedy = (
        "That folder cannot be made writable. Under `env` in .expert-council.yaml, set what moves "
        "the path to /tmp. If nothing does, change the path in the project's settings for tests."
    )
    return [Cause(cause, remedy)]


def path_of_own_container(text: str, situation: Situation) -> list[Cause]:
    """The project's own container has it in a folder such as /app, and its files say so."""
    paths = [] if situation.has_custom_image else _ABSENT_OUTSIDE.findall(text)
    for path in map(posixpath.normpath, paths):
        for folder in filter(may_be_writable, parents(path)):
            if situation.has_path(path.removeprefix(f"{folder}/")):
                step = linking(join(WORKSPACE, situation.root), folder)
                remedy = (
                    f"{in_project_file('writable', [folder])}\n{in_project_file('prepare', [step])}"
                )
                repair = Repair(RepairKind.LINKS, folder, root=situation.root)
                return [Cause(f"They expect the project in {folder}.", remedy, repair)]
    return []


def withheld_file(text: str, situation: Situation) -> list[Cause]:
    paths = _missing_paths(text, situation)
    if not (path := next((each for each in paths if each in situation.secret_files), None)):
        return []
    return [Cause(f"The file {path} looks secret, so no sandbox gets it.", _exempting(path))]


def unreadable_secret_file(text: str, situation: Situation) -> list[Cause]:
    """Any other error that names one. It is absent, or has entered with made-up values."""
    named = re.findall(rf"{WORKSPACE}/([\w./-]*\w)", text)
    if not (path := next((each for each in named if each in situation.secret_files), None)):
        return []
    cause = f"They fail on {path}, which looks secret, so no sandbox gets its values."
    return [Cause(cause, _exempting(path), is_environment=False)]


def _exempting(path: str) -> str:
    return (
        "If it holds no real secret, add it to the setting security.secret_exemptions: "
        f"[{json.dumps(path)}]. Models may then read it."
    )


def ignored_file(text: str, situation: Situation) -> list[Cause]:
    """Only the user can say that such a file may enter the sandbox."""
    inside = filter(_FILE_INSIDE.fullmatch, _missing_paths(text, situation))
    if not (path := next(filter(situation.is_ignored, inside), None)):
        return []
    remedy = f"Make or download it as you usually do. {in_project_file('carry', [f'/{path}'])}"
    if situation.is_secret(path):
        remedy = f"It looks secret, so no sandbox gets yours. {_making(path)}"
    return [
        Cause(f"The file {path} is missing, since git ignores it.", remedy, is_environment=False)
    ]


def _making(path: str) -> str:
    if not _PRIVATE_KEY.fullmatch(posixpath.basename(path)):
        return "Under `prepare` in .expert-council.yaml, give a command that makes one for tests."
    folder = shlex.join(["mkdir", "-p", posixpath.dirname(path)])
    step = shlex.join(["openssl", "genrsa", "-out", path, "2048"])
    steps = [f"{folder} && {step}" if "/" in path else step]
    return f"If it is a private RSA key, make one for tests. {in_project_file('prepare', steps)}"


def absent_file(text: str, situation: Situation) -> list[Cause]:
    inside = filter(_FILE_INSIDE.fullmatch, _missing_paths(text, situation))
    if not situation.mostly_fails or not (path := next(inside, None)):
        return []
    remedy = (
        "Put it there as you usually do. If a command makes it without the internet, give that "
        "under `prepare` in .expert-council.yaml."
    )
    return [Cause(f"The file {path} is not in the project.", remedy, is_environment=False)]


def unopened_database(text: str, situation: Situation) -> list[Cause]:
    """SQLite does not say which file it means."""
    if "OperationalError" not in text or "unable to open database file" not in text:
        return []
    cause, folders = "SQLite cannot open or make its file.", situation.settings.sqlite_folders
    if not situation.has_custom_image and (usable := list(filter(may_be_writable, folders))):
        remedy = in_project_file("writable", usable)
        return [Cause(cause, remedy, Repair(RepairKind.WRITABLE, folder)) for folder in usable]
    remedy = (
        "In .expert-council.yaml, name its folder under `writable` if that lies outside the "
        "project, or else make it under `prepare`."
    )
    return [Cause(cause, remedy, is_environment=False)]


def compared_stand_in(text: str, _: Situation) -> list[Cause]:
    if not re.search(r"(assert |AssertionError: ).{0,200}stand-in-\d", text):
        return []
    remedy = (
        "If that file holds no real secret, add its path to the setting "
        "security.secret_exemptions. Models may then read it."
    )
    cause = "They expect a secret file's own value, and get a made-up one."
    return [Cause(cause, remedy, is_environment=False)]
