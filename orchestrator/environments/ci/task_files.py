"""The commands that a target of a Makefile or a recipe of a justfile runs. Pure.

Neither program is started, and only what can be read off the text is followed.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from orchestrator.environments.ci.job import Step
from orchestrator.environments.variables import UNKNOWN

_ASSIGNMENT = re.compile(r"(export +)?([A-Za-z_]\w*) *(\?|\+|:{1,2}|!)?= *(.*)")
_MAKE_RULE = re.compile(r"([\w./ -]+?) *::?(?!=)([^#;]*).*")
_MAKE_CONDITION = re.compile(
    r" *(?:(?P<end>endif)|(?P<else>else *)?(?:(?P<kind>ifn?(?:def|eq))\b(?P<test>.*))?)"
)
_MAKE_INCLUDE = re.compile(r"[-s]?include +([\w./-]+)")
_MAKE_REFERENCE = re.compile(r"\$\$|\$\((\w+)\)|\$\{(\w+)\}|\$\((?:[^()]|\([^()]*\))*\)|\$.")
_JUST_RULE = re.compile(r"""@?([\w-]+)((?:"[^"]*"|'[^']*'|[^:"'])*):(?!=)([^#]*).*""")
_JUST_PARAMETER = re.compile(r"""([\w-]+)(?:=("[^"]*"|'[^']*'))?""")
_JUST_REFERENCE = re.compile(r"\{\{ *(?:([\w-]+)|.*?) *\}\}")
_LONGEST_FILE = 100_000
_LONGEST_LINE = 4_000
_MOST_TARGETS = 30


@dataclass(slots=True)
class _Target:
    """Its lines still hold references to variables."""

    prerequisites: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)


def make_steps(
    text: str, wanted: Sequence[str], given: Mapping[str, str], env: Mapping[str, str]
) -> list[Step]:
    """`given` holds the variables of make's command line, which overrule the file's."""
    variables = {"MAKE": "make", "CURDIR": ".", **env, **given}
    targets: dict[str, _Target] = {}
    current: list[_Target] = []
    exported, included, exports_all = set[str](), list[str](), False
    for line in _taken(_lines(text), variables):
        if line.startswith("\t"):
            for target in current:
                target.lines.append(line.strip().lstrip("@-+ "))
        elif found := _ASSIGNMENT.fullmatch(line.partition("#")[0].strip()):
            _assign(found, variables, given)
            exported.update([found[2]] if found[1] else ())
        elif line.split()[:1] == ["export"] or line.startswith(".EXPORT_ALL_VARIABLES"):
            exported.update(line.split()[1:])
            exports_all = exports_all or len(line.split()) == 1
        elif found := _MAKE_INCLUDE.match(line.strip()):
            included.append(found[1])
        elif rule := _MAKE_RULE.fullmatch(line):
            current = [targets.setdefault(name, _Target()) for name in rule[1].split()]
            for target in current:
                if found := _ASSIGNMENT.fullmatch(rule[2].strip()):
                    _assign(found, target.variables, given)
                    exported.update([found[2]] if found[1] else ())
                else:
                    target.prerequisites += _expanded(rule[2], variables).split()
        elif line[:1].strip() and not line.startswith("#"):
            current = []
    steps = []
    for target in _in_order(targets, wanted):
        known = variables | target.variables
        names = known.keys() - {"MAKE", "CURDIR"} if exports_all else exported & known.keys()
        own = {name: _expanded(known[name], known) for name in sorted(names - env.keys())}
        files = tuple(included) if exports_all else ()
        steps += [
            Step(script=_expanded(line, known), env=own, env_files=files) for line in target.lines
        ]
    return steps


def _taken(lines: Iterable[str], variables: Mapping[str, str]) -> Iterator[str]:
    """Without the branches whose condition is false. `variables` may grow between two lines."""
    branches: list[list[bool]] = []  # for each open `if`, whether each branch so far was taken
    for line in lines:
        found = _MAKE_CONDITION.fullmatch(line.partition("#")[0].rstrip())
        if not found or not any(found.groups()):
            yield from [line] if all(each[-1] for each in branches) else ()
        elif found["end"]:
            del branches[-1:]
        else:
            holds = not found["kind"] or _holds(found["kind"], found["test"], variables)
            if found["else"] and branches:
                branches[-1].append(holds and not any(branches[-1]))
            else:
                branches.append([holds])


def _holds(kind: str, test: str, variables: Mapping[str, str]) -> bool:
    """True also where it cannot be told."""
    if kind.endswith("def"):
        return bool(variables.get(test.strip())) == (kind == "ifdef")
    left, comma, right = _expanded(test, variables).strip("() ").partition(",")
    is_known = comma and UNKNOWN not in left + right
    return not is_known or (left.strip() == right.strip()) == (kind == "ifeq")


def _assign(found: re.Match[str], variables: dict[str, str], given: Mapping[str, str]) -> None:
    name, operator, value = found[2], found[3], found[4].strip()
    if name in given or (operator == "?" and name in variables):
        return
    value = f"{variables.get(name, '')} {value}".strip() if operator == "+" else value
    variables[name] = UNKNOWN if operator == "!" else value[:_LONGEST_LINE]


def _expanded(text: str, variables: Mapping[str, str]) -> str:
    def value(found: re.Match[str]) -> str:
        if name := found[1] or found[2]:
            return variables.get(name, "")
        return found[0] if found[0] == "$$" else UNKNOWN

    for _ in range(5):  # a value may refer to further variables
        text = _MAKE_REFERENCE.sub(value, text[:_LONGEST_LINE])
    return text[:_LONGEST_LINE].replace("$$", "$")


def just_steps(text: str, wanted: Sequence[str]) -> list[Step]:
    variables, exported, targets, current = {}, {}, dict[str, _Target](), _Target()
    for line in _lines(text):
        if line[:1].isspace():
            current.lines += filter(None, [line.strip().lstrip("@-")])
        elif (found := _ASSIGNMENT.fullmatch(line)) and found[3] == ":":
            quoted = re.fullmatch(r"""(["'])([^"']*)\1\s*(#.*)?""", found[4])
            variables[found[2]] = quoted[2] if quoted else UNKNOWN
            exported |= {found[2]: variables[found[2]]} if found[1] else {}
        elif rule := _JUST_RULE.fullmatch(line):
            defaults = {name: value[1:-1] for name, value in _JUST_PARAMETER.findall(rule[2])}
            current = targets[rule[1]] = _Target(re.findall(r"[\w-]+", rule[3]), [], defaults)
    files = (".env",) if re.search(r"^set dotenv-load( *:= *true)? *$", text, re.MULTILINE) else ()
    steps = []
    for target in _in_order(targets, wanted):
        known = variables | target.variables
        lines = [_filled(line, known) for line in target.lines]
        is_one_script = "".join(lines[:1]).startswith("#!")
        scripts = ["\n".join(lines)] if is_one_script else lines
        steps += [Step(script=script, env=exported, env_files=files) for script in scripts]
    return steps


def _filled(line: str, variables: Mapping[str, str]) -> str:
    return _JUST_REFERENCE.sub(lambda found: variables.get(found[1], UNKNOWN), line)


def _lines(text: str) -> Iterator[str]:
    joined = re.sub(r"\\\n\s*", " ", text[:_LONGEST_FILE])
    return (line[:_LONGEST_LINE] for line in joined.split("\n"))


def _in_order(targets: Mapping[str, _Target], wanted: Sequence[str]) -> Iterator[_Target]:
    """Each once, after its prerequisites."""
    seen: set[str] = set()

    def visit(names: Sequence[str]) -> Iterator[_Target]:
        for name in names:
            if name in targets and name not in seen and len(seen) < _MOST_TARGETS:
                seen.add(name)
                yield from visit(targets[name].prerequisites)
                yield targets[name]

    return visit(wanted)
