"""Where an acceptance command passes on the word of a script that the patch adds."""

import re
from collections.abc import Set

from orchestrator.toolchains.chains import id_of_part
from orchestrator.toolchains.folders import join
from orchestrator.toolchains.shell import last_scripts

LOOKS_FOR_SUCCESS = re.compile(
    r"""\|\s*[ef]?grep( -\w+)* (["']?)\^?((all|tests?|checks?) )*"""
    r"(ok|pass|passed|success|successful|good|done)[!.$]*\2(?=\s*($|[;&|>]))",
    re.IGNORECASE,
)
SAYS_NOTHING = re.compile(r"\s*([\d&]?>&?\s*\S+|\|\s*tee [^;&|]+|&&\s*echo [^;&|]+|\|\|\s*exit \d)")
_CHANGES_FOLDER = re.compile(r"\(?cd (\S+)")


def decided_by_new_scripts(command: str, added: Set[str]) -> frozenset[str]:
    """The ids of those exit statuses, of the command and its parts, that an empty script gives."""

    def is_decided(text: str, folder: str) -> bool:
        scripts = last_scripts(SAYS_NOTHING.sub("", LOOKS_FOR_SUCCESS.sub("", text)))
        return any(join(folder, script) in added for script in scripts)

    found, folder = set(), ""
    for part in map(str.strip, command.split("&&")):
        if change := _CHANGES_FOLDER.fullmatch(part):
            folder = join(folder, change[1])
        elif is_decided(part, folder):
            found.add(id_of_part(part, command))
    return frozenset(found | {command} if is_decided(command, folder) else found)
