"""From the text of an error to its cause. Pure.

Each rule reads one kind of error. The first that recognises the text decides.
"""

import posixpath
import re
import shlex

from packaging.utils import canonicalize_name

from orchestrator.domain.tools import WORKSPACE
from orchestrator.environments.repairs import tables
from orchestrator.environments.repairs.repair import Cause, Repair, RepairKind, in_project_file
from orchestrator.environments.repairs.service_errors import service_cause
from orchestrator.environments.repairs.situation import FRAME, Situation
from orchestrator.environments.repairs.variable_errors import missing_variables, variable_asked_for
from orchestrator.environments.services.service import Service
from orchestrator.toolchains.folders import join
from orchestrator.toolchains.shell import in_folder

_MODULE = re.compile(
    r"""(?:No module named|could not import|Error loading \w+ module: No module named) ['"]?(\w+)"""
)
_ASKS_FOR = re.compile(
    r"requires (?:the )?\"?([\w-]+)\"? (?:package )?to be installed|(email-validator) is not"
)
_NEEDS_OLDER_PYTEST = re.compile(
    r"can not be found in the hookspec|Marks cannot be applied to fixtures"
    r"|^(E +)?pytest\.PytestRemovedIn9Warning|cannot import name '\w+' from '_pytest",
    re.MULTILINE,
)
_FIXTURE = re.compile(r"fixture '(\w+)' not found")
_ASYNC_TEST = re.compile(
    r"async def functions are not natively supported|'asyncio' not found in `markers`"
)
_LIBRARY = re.compile(r"([\w.+-]+?)(?:-0)?(?:\.so[\d.]*)?'?: cannot open shared object")
_PROGRAM = re.compile(
    r"No such file or directory: '(?:/usr/[\w./]*bin/)?([\w.+-]+)'"
    r"|([\w.+-]+): (?:command )?not found"
    r"|spawn(?:Sync)? (\S+) ENOENT"
    r'|exec: "([\w.+-]+)": executable file not found|Can.t find (msgfmt|xgettext)'
    r"|(?:[Cc]ould not|[Cc]annot|[Cc]an't|[Ff]ailed to|[Uu]nable to) (?:find"
    r"|execute) \W?(?:PosixPath..)?([\w-]+)"
)
_MISSING_FILE = re.compile(
    r"(?:No such file or directory: |no such file or directory, \w+ |[Dd]irectory )'([^'\n]+)'"
)
_MISSING_DOTENV = re.compile(
    r"(?:Config file|No such file or directory:|File not found:?) '?((?:[\w./-]*/)?\.env)"
    r"(?![\w./-])"
)
_MISSING_TABLE = re.compile(
    r"""relation "[\w.]+" does not exist|Table '[\w.]+' doesn't exist|no such table: """
)
_MISSING_ASSETS = re.compile(
    r"Error reading \S*webpack[\w.-]*\.json|[Vv]ite manifest|ViteManifestError"
    r"|No such file or directory: '[^'\n]*/(manifest|webpack-stats)\.json'"
)
_NEEDS_A_LATER_PYTHON = re.compile(
    r"Python version \([\d.]+\) does not satisfy Python ?>= ?(3\.\d\d)"
)
_READ_ONLY = re.compile(r"Read-only file system: '(/[^'\n]{1,200})'")
_NEEDS_DOCKER = re.compile(
    r"docker\.errors|DockerException|Docker (environment|daemon)|docker\.sock"
)
_NEEDS_A_BROWSER = re.compile(r"playwright install|Cypress binary is missing|Could not find Chrome")
_NEEDS_INTERNET = re.compile(
    r"failure in name resolution|Name or service not known|Network is unreachable|EAI_AGAIN"
    r"|\bENOTFOUND|ENETUNREACH|NameResolutionError|UnknownHostException|no such host|dns error"
    r"|getaddrinfo|Could not resolve host|server misbehaving",
    re.IGNORECASE,
)
_NO_REGISTRY = re.compile(
    rf"{_NEEDS_INTERNET.pattern}|Connection ?(refused|timed out)|ECONNREFUSED|ETIMEDOUT"
    r"|Exit handler never called|Could not connect|Could not reach|Temporary failure resolving"
    r"|error sending request|certificate verify failed|UnknownIssuer|Could not transfer artifact",
    re.IGNORECASE,
)


def causes_of_test_error(text: str, situation: Situation) -> list[Cause]:
    """Several only where one error lists several things. None for any other failure."""
    for rule in (
        _library,
        _python_too_old,
        _python_too_new,
        _newer_package,
        _python_package,
        _program,
        _service,
        missing_variables,
        _dotenv,
        _assets,
        _folder,
        _step,
        _migrations,
        _out_of_reach,
        variable_asked_for,
    ):
        if causes := rule(text, situation):
            return causes
    return _build_needs(text) if re.search("fatal error|failed to run custom build", text) else []


def causes_of_install_error(text: str, requirement: str = "") -> list[Cause]:
    if causes := _build_needs(text):
        return causes
    if needed := _NEEDS_A_LATER_PYTHON.search(" ".join(text.split())):
        return [_later_python(needed[1])]
    if version := next((v for s, v in tables.LAST_PYTHON_TO_BUILD.items() if s in text), None):
        cause = f"It can be built only for Python {version} or older."
        # No repair: the project's own code may need today's version.
        return [Cause(cause, in_project_file("python", version))]
    if "://" in requirement and _NO_REGISTRY.search(text):
        remedy = (
            "Check that this machine reaches it, and set sandbox.proxy or sandbox.ca_bundle in the "
            "configuration if that takes a proxy. Or depend on a release in the registry."
        )
        return [Cause("Its address cannot be reached.", remedy)]
    if _NO_REGISTRY.search(text):
        remedy = (
            "Check this machine's network. If packages come through a mirror or a proxy, set "
            "sandbox.mirrors, sandbox.proxy or sandbox.ca_bundle in the configuration."
        )
        return [Cause("The package registry cannot be reached.", remedy)]
    return []


def arose_in_a_dependency(text: str) -> bool:
    """Whether a Python traceback ends outside the project's own code."""
    return "/site-packages/" in "".join(FRAME.findall(text)[-1:])


def _system_package(text: str, package: str) -> Cause:
    repair = Repair(RepairKind.SYSTEM_PACKAGE, package)
    return Cause(text, in_project_file("packages", [package]), repair)


def _build_needs(text: str) -> list[Cause]:
    needed = (name for sign, name in tables.BUILD_NEEDS.items() if re.search(sign, text))
    return [_system_package(f"A package cannot be built without {name}.", name) for name in needed]


def _library(text: str, _: Situation) -> list[Cause]:
    said = next((name for sign, name in tables.LIBRARY_MESSAGES.items() if sign in text), None)
    found = _LIBRARY.search(text)
    if not (name := said or (found and found[1])):
        return []
    cause = f"The system library {name} is missing."
    if package := tables.LIBRARIES.get(name) or tables.LIBRARIES.get(f"lib{name}"):
        return [_system_package(cause, package)]
    return [
        Cause(
            cause,
            f"Name the Debian package that holds {name} under `packages` in .expert-council.yaml.",
        )
    ]


def _later_python(version: str) -> Cause:
    repair = Repair(RepairKind.PYTHON_VERSION, version)
    return Cause(f"It needs Python {version} or later.", in_project_file("python", version), repair)


def _python_too_old(text: str, situation: Situation) -> list[Cause]:
    found = (version for sign, version in tables.FIRST_PYTHON.items() if re.search(sign, text))
    return [_later_python(version) for version in found if situation.mostly_fails][:1]


def _python_too_new(text: str, _: Situation) -> list[Cause]:
    errors = "\n".join(re.findall(r"(?:Import|ModuleNotFound|Attribute)Error: .*", text))
    version = next((v for sign, v in tables.LAST_PYTHON.items() if re.search(sign, errors)), None)
    if version is None:
        return []
    # In the project's own code, putting that right may well be the task.
    is_in_dependency = arose_in_a_dependency(text)
    return [
        Cause(
            f"Some code needs what Python had only up to {version}.",
            in_project_file("python", version),
            Repair(RepairKind.PYTHON_VERSION, version) if is_in_dependency else None,
            is_environment=is_in_dependency,
        )
    ]


def _newer_package(text: str, situation: Situation) -> list[Cause]:
    line = next((v for sign, v in tables.LAST_RELEASES.items() if re.search(sign, text)), None)
    if line is None or not arose_in_a_dependency(text):
        return []
    name = line.partition("<")[0]
    is_chosen = re.search(r"[=>]", situation.declared.get(name, ""))
    repair = None if is_chosen else Repair(RepairKind.PYTHON_CONSTRAINT, line, root=situation.root)
    cause = f"A dependency does not work with this release of {name}."
    return [Cause(cause, in_project_file("python_packages", [line]), repair)]


def _python_package(text: str, situation: Situation) -> list[Cause]:
    def adding(cause: str, package: str, module: str = "") -> list[Cause]:
        line = situation.declared.get(canonicalize_name(package), package)
        repair = Repair(RepairKind.PYTHON_PACKAGE, line, module, situation.root)
        is_small = not line.lower().startswith(tables.TOO_LARGE)
        return [
            Cause(cause, in_project_file("python_packages", [line]), repair if is_small else None)
        ]

    if _NEEDS_OLDER_PYTEST.search(text) and not re.search(
        r"=9", situation.declared.get("pytest", "")
    ):
        return adding("A plugin or a fixture is too old for pytest's newest release.", "pytest<9")
    if _ASYNC_TEST.search(text):
        return adding("No plugin runs the async tests.", "pytest-asyncio")
    if (fixture := _FIXTURE.search(text)) and fixture[1] in tables.PYTEST_FIXTURES:
        return adding(
            f"No plugin gives the fixture {fixture[1]}.", tables.PYTEST_FIXTURES[fixture[1]]
        )
    asked, missing = _ASKS_FOR.search(text), _MODULE.findall(text)
    module = (asked[1] or asked[2]) if asked else missing[-1] if missing else None
    if module is None or situation.is_own_module(module):
        return []
    cause, module = f"The Python module {module} is not installed.", module.replace("-", "_")
    names = [module, tables.OTHER_MODULE_NAMES.get(module, ""), f"python-{module}", f"py{module}"]
    names += [f"django-{module}", f"{module}-binary", f"django-{module}s", f"{module}-python"]
    if lacking := next((n for n in names if canonicalize_name(n) in situation.left_out), None):
        return [Cause(cause, f"Follow the remedy for {lacking}, which could not be installed.")]
    declared = next((name for name in names if canonicalize_name(name) in situation.declared), None)
    if package := declared or tables.PYTHON_MODULES.get(module.removeprefix("python_")):
        return adding(cause, package, module)
    remedy = in_project_file("python_packages", [tables.OTHER_MODULE_NAMES.get(module, module)])
    return [Cause(cause, f"If it comes from a package, check that package's name. {remedy}")]


def _program(text: str, _: Situation) -> list[Cause]:
    for found in _PROGRAM.finditer(text):
        name = next(filter(None, found.groups()))
        cause = f"The program {name} is missing."
        if kind := tables.SERVICE_PROGRAMS.get(name):
            repair = Repair(RepairKind.SERVICE, kind, service=Service(kind=kind))
            return [Cause(cause, in_project_file("services", [kind]), repair)]
        if package := tables.PROGRAMS.get(name):
            return [_system_package(cause, package)]
        if name == "docker":
            return [_no_docker()]
        if found[2] and re.search(rf"sh: (line )?\d+: {re.escape(found[0])}", text):
            remedy = "Name its Debian package under `packages` in .expert-council.yaml"
            return [Cause(cause, f"{remedy}, or give a command that needs no {name} under `test`.")]
    return []


def _service(text: str, situation: Situation) -> list[Cause]:
    found = service_cause(text, situation.services)
    if found is None:
        return []
    cause, service = found
    account = next(iter(service.accounts), None)
    entry: dict[str, object] = {
        "name": service.kind,
        "hosts": service.hosts,
        "ports": service.ports,
        "extensions": service.extensions,
        "user": account and account.user,
        "database": account and account.database,
    }
    entry = {key: value for key, value in entry.items() if value}
    details = [*service.hosts, *map(str, service.ports), *service.extensions]
    details += filter(None, (account.user, account.database) if account else ())
    details += ["no password"] * service.needs_no_password
    name = service.kind + (f" with {', '.join(details)}" if details else "")
    remedy = in_project_file("services", [entry if len(entry) > 1 else service.kind])
    return [Cause(cause, remedy, Repair(RepairKind.SERVICE, name, service=service))]


def _from_top(path: str, situation: Situation) -> str:
    is_absolute = path.startswith(f"{WORKSPACE}/")
    return join(path[len(WORKSPACE) + 1 :] if is_absolute else join(situation.root, path))


def _dotenv(text: str, situation: Situation) -> list[Cause]:
    """With an empty one, the next error names the variables."""
    found = _MISSING_DOTENV.search(text)
    if not found or (path := _from_top(found[1], situation)).startswith(("/", "../")):
        return []
    step = shlex.join(["touch", f"./{path}"])
    cause = f"The file {path} is missing, and no example of it is committed."
    return [Cause(cause, in_project_file("prepare", [step]), Repair(RepairKind.FILE, path))]


def _folder(text: str, situation: Situation) -> list[Cause]:
    for found in _MISSING_FILE.finditer(text):
        path = _from_top(found[1], situation)
        folder = posixpath.dirname(path) if posixpath.splitext(path)[1] else path
        if re.fullmatch(r"\w[\w./ -]*", folder) and situation.is_left_out_folder(folder):
            cause = f"The folder {folder} is missing, since git does not hold it."
            remedy = in_project_file("carry", [f"/{folder}/"])
            return [Cause(cause, remedy, Repair(RepairKind.FOLDER, folder))]
    return []


def _step(text: str, situation: Situation) -> list[Cause]:
    for sign, (missing, template) in tables.STEPS.items():
        if sign in text:
            command = template.format(manage=shlex.quote(situation.manage_script))
            line = in_folder(situation.root, command)
            return [
                Cause(missing, in_project_file("prepare", [line]), Repair(RepairKind.STEP, line))
            ]
    return []


def _assets(text: str, situation: Situation) -> list[Cause]:
    if not (situation.asset_build and _MISSING_ASSETS.search(text)):
        return []
    step = situation.asset_build
    cause = "The scripts and styles for the browser have not been built."
    return [Cause(cause, in_project_file("prepare", [step]), Repair(RepairKind.STEP, step))]


def _migrations(text: str, situation: Situation) -> list[Cause]:
    if not (situation.migration and _MISSING_TABLE.search(text)):
        return []
    # Where most tests pass, they make their own tables, and this one may be what a task is to add.
    repair = Repair(RepairKind.STEP, situation.migration) if situation.mostly_fails else None
    remedy = in_project_file("prepare", [situation.migration])
    return [Cause("The database lacks a table.", remedy, repair, situation.mostly_fails)]


def _out_of_reach(text: str, situation: Situation) -> list[Cause]:
    if found := _READ_ONLY.search(text):
        remedy = (
            "Only the project, /tmp and the home folder can be written. Under `env` in "
            ".expert-council.yaml, set what moves that path there."
        )
        return [Cause(f"They write to {found[1]}.", remedy)]
    if _NEEDS_DOCKER.search(text):
        return [_no_docker()]
    if _NEEDS_A_BROWSER.search(text):
        remedy = "Give a command that needs no browser under `test` in .expert-council.yaml."
        return [Cause("They need a browser that their runner would download.", remedy)]
    if _NEEDS_INTERNET.search(text) and situation.mostly_fails:
        places = [frame for frame in FRAME.findall(text) if not re.search("/lib/python", frame)]
        where = "".join(f" at {place}" for place in places[-1:])
        where = where.replace(f"{WORKSPACE}/", "").replace('"', "")
        remedy = (
            "Under `env` in .expert-council.yaml, set what turns that request off, or points it at "
            "a service on localhost."
        )
        return [Cause(f"The code asks for the internet{where}, which no sandbox has.", remedy)]
    if _NEEDS_INTERNET.search(text):
        remedy = (
            "None is needed: they count neither way. To save time, give a command without "
            "them under `test` in .expert-council.yaml."
        )
        return [Cause("They need the internet, which no sandbox has.", remedy)]
    return []


def _no_docker() -> Cause:
    return Cause(
        "They start containers of their own, which no sandbox can.",
        "Name the servers under `services` in .expert-council.yaml, and under `env` set what makes "
        "the tests use those.",
    )
