"""What the text of a Python project's settings says. None of it is run. Pure."""

import posixpath
import re
from collections.abc import Iterator

from orchestrator.toolchains.folders import TreeFolder, decode
from orchestrator.toolchains.python.django import CONFIG_FILES, SETTINGS_FILES

_MOST_FILES = 30
_READS_A_VARIABLE = re.compile(
    r"""^[ \t]*([A-Z][A-Z0-9_]+) = [\w.(]{0,60}"""
    r"""(?:env|environ|get|config|str|bool)[(\[]\s*["'](\w+)["']""",
    re.MULTILINE,
)
_BUCKET = re.compile(r"""BUCKET(?:_NAME)?\b.{0,80}?["']([a-z0-9][a-z0-9.-]{2,62})["']""")
_CLASS_WITH_PREFIX = re.compile(r"""(\w+)\(.*?\benv_prefix["']? ?[=:] ?["'](\w+)""", re.DOTALL)
_SQLITE_FILE = re.compile(r"""sqlite\w*:///(/[\w./-]+)|["'](/[\w./-]+\.(?:sqlite3?|db))["']""")


def variables_of_settings(project: TreeFolder) -> dict[str, str]:
    texts = _settings_files(project)
    return {setting: name for text in texts for setting, name in _READS_A_VARIABLE.findall(text)}


def buckets_of_settings(project: TreeFolder) -> tuple[str, ...]:
    found = (name for text in _settings_files(project) for name in _BUCKET.findall(text))
    return tuple(dict.fromkeys(found))


def sqlite_folders_of_settings(project: TreeFolder) -> tuple[str, ...]:
    """Of the files that have an absolute path."""
    found = (each for text in _settings_files(project) for each in _SQLITE_FILE.finditer(text))
    return tuple(dict.fromkeys(posixpath.dirname(each[1] or each[2]) for each in found))


def prefixes_of_classes(project: TreeFolder) -> dict[str, str]:
    bodies = (body for text in _settings_files(project) for body in f"\n{text}".split("\nclass "))
    found = (_CLASS_WITH_PREFIX.match(body) for body in bodies)
    return {each[1]: each[2].upper() for each in found if each}


def _settings_files(project: TreeFolder) -> Iterator[str]:
    paths = project.find(*SETTINGS_FILES, *CONFIG_FILES)
    return (decode(content) for _, content in project.read_each(paths[:_MOST_FILES]))
