"""A finding is one reason why a verdict can be no better than some level. Pure."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field

from orchestrator.domain.test_results import Case
from orchestrator.domain.verdicts import Verdict
from orchestrator.support.text import clamp, clamp_tail, listing, one_line

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
# From the surest sign of a line that names the cause, to the weakest.
_CAUSES = tuple(
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        r'^E {3,}File ".*\n(?:E .*\n){0,3}?E +((?:Syntax|Indentation|Tab)Error: .*)',
        r"^E {3,}(\S.*)",
        r"Failed to import test module(?s:.*)\n([\w.]+(?:Error|Exception|Configured)\b.*)",
        r"^(error(?:\[\w+\])?: (?!test failed|could not compile|\d+ targets? failed).*"
        r"(?:\n\s*--> .*)?)",
        r"panicked at .*\n(.*(?:\n\s+(?:left|right): .*)*)",
        r"^(\S+(?::\d+|\(\d+,\d+\)).*\berror\b.*)",
        r"^\s*([\w.]*(?:Error|Exception)\b.*(?:(?<=:)\s*\n(?:[A-Z]+:\n)?\s*\S.*)?)",
        r"^(Failed: .*)",
        r'^ *File ".*\n(?:    .*\n){0,9}([A-Za-z_][\w.]*(?::.*)?)$',  # whatever its name
        r"^\s*(.*(?:\bFAIL|\bERROR\b|[Aa]ssert|[Ee]xpected|\berror\b).*)",
    )
)
_INVALID_FIELD = re.compile(r" validation errors? for \S+\n(?:E +)?(\S+)\n(?:E)? +([^[(\n]+)")
"""Pydantic names the first one on the lines below. What follows may hold its secret value."""
_SERVICE_OR_RUNNER = re.compile(
    r"connection refused|ECONNREFUSED|ENOTFOUND|EAI_AGAIN|ENETUNREACH|could not connect"
    r"|can't connect to|failed to connect|network is unreachable|name or service not known"
    r"|failure in name resolution|could not translate host name|ServerSelectionTimeout"
    r"|cannot open shared object|INTERNALERROR",
    re.IGNORECASE,
)
_MISSING_PACKAGE = re.compile(
    r"(?:No module named|Cannot find (?:module|package)|cannot load such file --) '?([^'\s]+)"
    r"|sh: (?:line )?\d+: ([^/\s]+): (?:command )?not found"
)
_OWN_CODE = re.compile(
    r"(Syntax|Indentation|Name|Import|Attribute|Type|Reference|ModuleNotFound)Error"
    r"|cannot import name|^error(\[|:)|undefined|cannot find|: error\b",
    re.MULTILINE | re.IGNORECASE,
)
_GIST_HEAD, _GIST_TAIL = 200, 300


@dataclass(frozen=True, slots=True)
class Finding:
    """`sentence` may hold `{}`, which stands for the names in `details`."""

    verdict: Verdict
    sentence: str
    details: Mapping[str, str] = field(default_factory=dict)
    """By the name of a test, a command or a file: what is known of why."""
    is_hopeless: bool = False
    """No other patch would do better."""
    earns_one_retry: bool = False
    is_about_acceptance: bool = False

    @property
    def text(self) -> str:
        if not self.details:
            return self.sentence
        sentence = self.sentence.replace("{}", names(self.details, 3), 1)
        name, detail = next(iter(self.details.items()))
        if not (cause := cause_of(detail)):
            return sentence
        where = f" in {names([name])}" if len(self.details) > 1 else ""
        return f"{sentence} The cause{where}: {cause.rstrip('.')}."


def details_of(cases: Iterable[Case]) -> dict[str, str]:
    return {case.id: case.detail for case in cases}


def named(items: Iterable[str]) -> dict[str, str]:
    """Details, where nothing is known but the names."""
    return dict.fromkeys(items, "")


def names(items: Iterable[str], most: int = 5) -> str:
    return listing(items, most, longest=200)


def without_colour(output: str) -> str:
    return _COLOUR.sub("", output)


def cause_of(output: str) -> str:
    """The failed assertion, the compiler's first error, or else the last line."""
    text = without_colour(output).strip()
    found = next(filter(None, (pattern.search(text) for pattern in _CAUSES)), None)
    if found and (invalid := _INVALID_FIELD.search(text, found.start(1), found.end(1) + 300)):
        return clamp(one_line(f"{found[1]} {invalid[1]} {invalid[2]}"), 300)
    return clamp(one_line(found[1] if found else text.rpartition("\n")[2]), 300)


def without_numbers(text: str) -> str:
    """Line numbers, times, addresses and temporary names differ in two runs that fail alike."""
    return re.sub(r"0x[0-9a-f]+|/tmp/tmp\w+|[\d.]+", "", one_line(text))


def gist(output: str) -> str:
    """Both ends, since Python names the cause last, and Ruby, Node and Java name it first."""
    line = one_line(output)
    return line[:_GIST_HEAD] + clamp_tail(line[_GIST_HEAD:], _GIST_TAIL)


def words_of(text: str) -> set[str]:
    """Each identifier, also without a leading or trailing `test`."""
    words = set(re.findall(r"\w+", f"{text} {text.replace('-', '_')}".lower()))
    return words | {re.sub(r"^tests?_|_tests?$", "", word) for word in words}


def is_environment_error(output: str, own_words: Collection[str]) -> bool:
    """Whether a service, a third-party package or the runner is at fault."""
    if missing := _MISSING_PACKAGE.search(output):
        top = re.split(r"[./]", missing[1] or missing[2])[0].lower().replace("-", "_")
        return bool(top) and top not in own_words
    return _SERVICE_OR_RUNNER.search(output) is not None


def names_a_missing_package(output: str) -> bool:
    return _MISSING_PACKAGE.search(output) is not None


def is_error_in_code(output: str) -> bool:
    return _OWN_CODE.search(output) is not None


def is_harmless(output: str) -> bool:
    """Whether a set-up step failed only because what it makes is there already."""
    return bool(re.search(r'ERROR: +(database|role) "[^"]+" already exists\s*\Z', output))
