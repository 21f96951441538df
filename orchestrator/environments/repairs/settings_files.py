"""What the text of a Python project's settings says. None of it is run. Pure."""

import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from orchestrator.environments.services.addresses import services_addressed
from orchestrator.environments.services.service import Account
from orchestrator.toolchains.folders import TreeFolder, decode
from orchestrator.toolchains.python.django import CONFIG_FILES, SETTINGS_FILES

_MOST_FILES = 30
_READS_A_VARIABLE = re.compile(
    r"""^[ \t]*([A-Z][A-Z0-9_]+) = [\w.(]{0,60}"""
    r"""(?:env\w{0,20}|get|config|str|bool)[(\[]\s*["'](\w+)["']""",
    re.MULTILINE,
)
_OF_A_DATABASE = re.compile(
    r"""["'](NAME|USER|PASSWORD|HOST)["']: [\w.]{0,20}(?:env|get)\(["'](\w+)["']\)"""
)
_SETS_DEBUG = re.compile(r"^[ \t]*DEBUG = (.*)", re.MULTILINE)
_COMPARED_WITH_ON = re.compile(r"""(?:==|\bin\b).{0,80}?["']((?i:1|true|yes|on))["']""")
_PLACEHOLDER = re.compile(r"[{$]|%[s(]")
_CLASS_FOR_TESTS = re.compile(r"^class (Test(?:ing)?(?:Config\w*)?)[(:]", re.MULTILINE)
_BUCKET = re.compile(r"""BUCKET(?:_NAME)?\b.{0,80}?["']([a-z0-9][a-z0-9.-]{2,62})["']""")
_CLASS_WITH_PREFIX = re.compile(r"""(\w+)\(.*?\benv_prefix["']? ?[=:] ?["'](\w+)""", re.DOTALL)
_SQLITE_FILE = re.compile(r"""sqlite\w*:///(/[\w./-]+)|["'](/[\w./-]+\.(?:sqlite3?|db))["']""")


@dataclass(frozen=True, slots=True, kw_only=True)
class ProjectSettings:
    """What they say that a repair may need."""

    variable_of_setting: Mapping[str, str] = field(default_factory=dict)
    """For a setting such as `SECRET_KEY`, the variable that the project's code reads it from."""
    debug_on: str = "True"
    """The value that turns `DEBUG` on, where that is read from a variable."""
    database_keys: Mapping[str, str] = field(default_factory=dict)
    """For a variable that Django's `DATABASES` reads with no default, its key, such as `NAME`."""
    class_for_tests: str | None = None
    """The dotted name of Flask's settings for tests, if there is just one such class."""
    buckets: tuple[str, ...] = ()
    """The names of S3 buckets."""
    sqlite_folders: tuple[str, ...] = ()
    """The absolute folders in which they put a database."""
    mysql_accounts: tuple[Account, ...] = ()
    """Those of the addresses in them."""


def read_settings(project: TreeFolder) -> ProjectSettings:
    paths = project.find(*SETTINGS_FILES, *CONFIG_FILES)[:_MOST_FILES]
    by_path = {path: decode(content) for path, content in project.read_each(paths)}
    texts = by_path.values()
    for_tests = [
        f"{path.removesuffix('.py').removesuffix('/__init__').replace('/', '.')}.{name}"
        for path, text in by_path.items()
        for name in _CLASS_FOR_TESTS.findall(text)
        if "def test" not in text
    ]
    databases = (each[1] or each[2] for text in texts for each in _SQLITE_FILE.finditer(text))
    addressed = (each for text in texts for each in services_addressed({"": text}))
    accounts = (a for each in addressed if each.protocol == "mysql" for a in each.accounts)
    return ProjectSettings(
        mysql_accounts=tuple(a for a in accounts if not _PLACEHOLDER.search(a.password)),
        variable_of_setting=dict(pair for t in texts for pair in _READS_A_VARIABLE.findall(t)),
        debug_on=_value_for_on(" ".join(line for t in texts for line in _SETS_DEBUG.findall(t))),
        database_keys={name: key for t in texts for key, name in _OF_A_DATABASE.findall(t)},
        class_for_tests=for_tests[0] if len(for_tests) == 1 else None,
        buckets=tuple(dict.fromkeys(name for text in texts for name in _BUCKET.findall(text))),
        sqlite_folders=tuple(dict.fromkeys(map(posixpath.dirname, databases))),
    )


def _value_for_on(expression: str) -> str:
    """Parsers of switches all take `True`, but not all take `1`."""
    if compared := _COMPARED_WITH_ON.search(expression):
        return compared[1]
    return "1" if re.search(r"\b(int|json)\b", expression) else "True"


def prefix_of_class(project: TreeFolder, name: str) -> str:
    """For a class of Pydantic's settings, what the names of its variables begin with."""
    sources = (content for _, content in project.read_each(project.find("*.py")))
    texts = (decode(content) for content in sources if b"env_prefix" in content)
    classes = (body for text in texts for body in f"\n{text}".split("\nclass "))
    found = filter(None, map(_CLASS_WITH_PREFIX.match, classes))
    return next((each[2].upper() for each in found if each[1] == name), "")
