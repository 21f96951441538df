"""The commands that a task of make, just or invoke runs. Pure.

None of these is started, and only what can be read off the text is followed.
"""

import ast
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from orchestrator.environments.ci.job import Step
from orchestrator.environments.variables import UNKNOWN

_ASSIGNMENT = re.compile(r"(export +)?([A-Za-z_]\w*) *(\?|\+|:{1,2}|!)?= *(.*)")
_MAKE_RULE = re.compile(r"([\w./ -]+)::?(?!=)([^#;]*).*")
_MAKE_CONDITION = re.compile(
    r" *(?:(?P<end>endif)|(?P<else>else *)?(?:(?P<kind>ifn?(?:def|eq))\b(?P<test>.*))?)"
)
_MAKE_INCLUDE = re.compile(r"[-s]?include +([\w./-]+)")
_MAKE_REFERENCE = re.compile(r"\$\$|\$\((\w+)\)|\$\{(\w+)\}|\$\((?:[^()]|\([^()]*\))*\)|\$.")
_JUST_RULE = re.compile(r"""@?([\w-]++)((?:"[^"]*"|'[^']*'|[^:"'])*):(?!=)([^#]*).*""")
_JUST_PARAMETER = re.compile(r"""([\w-]+)(?:=("[^"]*"|'[^']*'))?""")
_JUST_REFERENCE = re.compile(r"\{\{([^{}]*)\}\}")
_LONGEST_LINE = 4_000
_MOST_TARGETS = 30
_MOST_VARIABLES = 100
_MOST_REFERENCES = 30
_BUILT_IN = {"MAKE": "make", "CURDIR": ".", "CI": "true"}


@dataclass(slots=True)
class _Target:
    """Its lines still hold references to variables."""

    prerequisites: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)
    variables: dict[str, str] = field(default_factory=dict)


@dataclass(slots=True)
class _Makefile:
    """As far as it has been read."""

    variables: dict[str, str]
    targets: dict[str, _Target] = field(default_factory=dict)
    exported: set[str] = field(default_factory=set)
    exports_all: bool = False
    included: list[str] = field(default_factory=list)


def make_steps(
    text: str, wanted: Sequence[str], given: Mapping[str, str], env: Mapping[str, str]
) -> Iterator[Step]:
    """`given` holds the variables of make's command line, which overrule the file's."""
    file = _read_makefile(text, {**_BUILT_IN, **env, **given}, given)
    env_files = tuple(file.included) if file.exports_all else ()
    for target in _in_order(file.targets, wanted):
        known = file.variables | target.variables
        names = known.keys() - _BUILT_IN.keys() if file.exports_all else file.exported
        own = sorted(names & known.keys() - env.keys())[:_MOST_VARIABLES]
        # An empty one mostly refers to a variable of a file that is not read.
        exported = {name: value for name in own if (value := _expanded(known[name], known))}
        for line in target.lines:
            yield Step(script=_expanded(line, known), env=exported, env_files=env_files)


def _read_makefile(text: str, variables: dict[str, str], given: Mapping[str, str]) -> _Makefile:
    file, current = _Makefile(variables), list[_Target]()
    for line in _taken(_lines(text), variables):
        if line.startswith("\t"):
            for target in current:
                target.lines.append(line.strip().lstrip("@-+ "))
        elif found := _ASSIGNMENT.fullmatch(line.partition("#")[0].strip()):
            _assign(found, variables, given)
            file.exported.update([found[2]] if found[1] else ())
        elif line.split()[:1] == ["export"] or line.startswith(".EXPORT_ALL_VARIABLES"):
            file.exported.update(line.split()[1:])
            file.exports_all = file.exports_all or len(line.split()) == 1
        elif found := _MAKE_INCLUDE.match(line.strip()):
            file.included.append(found[1])
        elif rule := _MAKE_RULE.fullmatch(line):
            names = rule[1].split()[:_MOST_TARGETS]
            current = [file.targets.setdefault(name, _Target()) for name in names]
            found = _ASSIGNMENT.fullmatch(rule[2].strip())
            file.exported.update([found[2]] if found and found[1] else ())
            prerequisites = [] if found else _expanded(rule[2], variables).split()
            for target in current:
                target.prerequisites += prerequisites[:_MOST_TARGETS]
                if found:
                    _assign(found, target.variables, given)
        elif line[:1].strip() and not line.startswith("#"):
            current = []
    return file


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
        text = _MAKE_REFERENCE.sub(value, text[:_LONGEST_LINE], count=_MOST_REFERENCES)
    return text[:_LONGEST_LINE].replace("$$", "$")


def just_steps(text: str, wanted: Sequence[str]) -> Iterator[Step]:
    variables, exported = dict[str, str](), dict[str, str]()
    targets, current = dict[str, _Target](), _Target()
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
    for target in _in_order(targets, wanted):
        is_one_script = "".join(target.lines[:1]).startswith("#!")
        for script in ["\n".join(target.lines)] if is_one_script else target.lines:
            filled = _filled(script[:_LONGEST_LINE], variables | target.variables)
            yield Step(script=filled, env=exported, env_files=files)


def invoke_steps(text: str, wanted: Sequence[str]) -> Iterator[Step]:
    """For a tasks.py. Its commands may depend on any Python code, so each counts as nested."""
    try:
        commands = list(_commands_in(ast.parse(text), {name.replace("-", "_") for name in wanted}))
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # the last is the parser's too
        return
    yield from (Step(script=f"if {UNKNOWN}; then {command}\nfi") for command in commands)


def _commands_in(module: ast.Module, names: Collection[str]) -> Iterator[str]:
    tasks = (each for each in module.body if isinstance(each, ast.FunctionDef))
    for node in (node for task in tasks if task.name in names for node in ast.walk(task)):
        if isinstance(node, ast.Call) and node.args and ast.unparse(node.func).endswith("run"):
            first = node.args[0]
            pieces = first.values if isinstance(first, ast.JoinedStr) else [first]
            yield "".join(
                str(p.value) if isinstance(p, ast.Constant) else f" {UNKNOWN}" for p in pieces
            )


def _filled(line: str, variables: Mapping[str, str]) -> str:
    return _JUST_REFERENCE.sub(lambda found: variables.get(found[1].strip(), UNKNOWN), line)[
        :_LONGEST_LINE
    ]


def _lines(text: str) -> Iterator[str]:
    joined = re.sub(r"\\\n[ \t]*", " ", text)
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
