"""Which of a project's files a script has read, told by their access times."""

import posixpath
import re
from collections.abc import Callable, Collection, Mapping, Sequence

from orchestrator.domain.tools import WORKSPACE, Sandbox
from orchestrator.support.files import digest

Reads = tuple[str, ...] | None
"""Files, and folders that were listed, with a slash at the end. None stands for everything."""

_MOST = 2_000
_MOST_SEARCHED = 40
_TIMEOUT_S = 300
_PROBE = ".expert-council-probe"
_NOTES = "/tmp/.expert-council-reads"
_WALK = "find . -path ./.git -prune -o"
_UNREAD = f"{_WALK} -atime +3650 \\( -type f -o -type d \\) -print"
# The probe shows whether this file system records reads at all.
_RESET = f"""cd {WORKSPACE} && echo >{_PROBE} &&
{_WALK} \\( -type f -o -type d \\) -print >{_NOTES} &&
tr '\\n' '\\0' <{_NOTES} | xargs -0 touch -c -a -t 198001010000 &&
cat {_PROBE} && [ -z "$(find {_PROBE} -atime +3650)" ] && rm {_PROBE}"""
_COLLECT = f"cd {WORKSPACE} && {_UNREAD} >>{_NOTES} && LC_ALL=C sort {_NOTES} | LC_ALL=C uniq -u"
_NOT_LOOKED_FOR = (".py", ".md")
"""Python lists every folder that it imports from, so a new module there says nothing."""


async def start_watching(sandbox: Sandbox) -> bool:
    """False if reads cannot be told here."""
    return (await sandbox.run(_RESET, _TIMEOUT_S)).exit_code == 0


async def reads_since(
    sandbox: Sandbox, paths: Collection[str], ignore: Callable[[str], bool]
) -> Reads:
    """Those of `paths`, and of their folders, that were read, replaced or removed."""
    result = await sandbox.run(_COLLECT, _TIMEOUT_S)
    lines = set(result.output.split("\n"))
    if result.exit_code or f"./{_PROBE}" not in lines or len(result.output) > 1 << 20:
        return None
    folders = {f"{folder}/" for path in paths for folder in _folders(path)}
    found = [path for path in paths if f"./{path}" in lines or "\n" in path]
    found += [folder for folder in folders if f"./{folder}".rstrip("/") in lines]
    return tuple(path for path in found if not ignore(path))


def joined(first: Reads, second: Reads) -> Reads:
    if first is None or second is None:
        return None
    both = {*first, *second}
    return tuple(sorted(both)) if len(both) <= _MOST else None


def state_of(
    reads: Reads, files: Mapping[str, str], read: Callable[[str], bytes | None], command: str
) -> str:
    """Changes when what was read does. `files` has an id of each file's content."""
    if reads is None:
        return digest(dict(files))
    listed = {path.removesuffix("/") for path in reads if path.endswith("/")}
    entries = {
        entry
        for path in (files if listed else ())
        for entry in (path, *_folders(path))
        if posixpath.dirname(entry) in listed and not entry.endswith(_NOT_LOOKED_FOR)
    }
    contents = {path: files.get(path) for path in reads}
    return digest(contents, sorted(entries), _mentioned(reads, files, read, command))


def _mentioned(
    reads: Sequence[str], paths: Collection[str], read: Callable[[str], bytes | None], command: str
) -> list[str]:
    """Looking for a file that is missing leaves no trace, but the script then holds its name."""
    nearest = sorted((p for p in reads if p in paths), key=lambda path: path.count("/"))
    texts = [(read(path) or b"")[:100_000] for path in nearest[:_MOST_SEARCHED]]
    words = set(re.findall(r"[\w.-]+", b" ".join(texts).decode(errors="replace") + f" {command}"))
    return sorted(path for path in paths if words.issuperset(path.split("/")))


def _folders(path: str) -> list[str]:
    steps = path.split("/")
    return ["/".join(steps[:count]) for count in range(len(steps))]
