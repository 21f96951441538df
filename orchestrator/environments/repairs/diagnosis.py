"""From the text of an error to its cause. Pure.

Each rule reads one kind of error. The first that recognises the text decides.
"""

import re
import shlex

from orchestrator.domain.sandbox_limits import NEEDS_INTERNET
from orchestrator.environments.repairs import tables
from orchestrator.environments.repairs.old_pins import unbuilt_pin, with_other_release
from orchestrator.environments.repairs.out_of_reach import no_docker, out_of_reach
from orchestrator.environments.repairs.path_errors import (
    absent_file,
    compared_stand_in,
    ignored_file,
    missing_dotenv,
    missing_folder,
    path_of_own_container,
    path_outside_the_project,
    unopened_database,
    unreadable_secret_file,
    withheld_file,
)
from orchestrator.environments.repairs.python_errors import (
    conflicting_pins,
    module_off_the_path,
    newer_package,
    other_python_to_install,
    pytest_package,
    python_2,
    python_package,
    python_too_new,
    python_too_old,
    unmarked_async_test,
    unreadable_pytest_settings,
)
from orchestrator.environments.repairs.repair import (
    FOR_TESTS,
    Cause,
    Repair,
    RepairKind,
    in_project_file,
)
from orchestrator.environments.repairs.service_errors import service_cause
from orchestrator.environments.repairs.situation import Situation
from orchestrator.environments.repairs.variable_errors import (
    flask_settings,
    missing_variables,
    setting_in_message,
    unnamed_database,
    variable_asked_for,
    variable_in_failing_line,
)
from orchestrator.environments.services.service import Service
from orchestrator.toolchains.shell import in_folder

_LIBRARY = re.compile(r"([\w.+-]+?)(?:-0)?(?:\.so[\d.]*)?'?: cannot open shared object")
_LOOKED_FOR_LIBRARY = re.compile(
    r"Error: (?:Unable to|Could not|Cannot) (?:find|load) (lib(?!rar)[\w+-]+)$", re.M
)
_PROGRAM = re.compile(
    r"No such file or directory: '(?:/usr/[\w./]*bin/)?([\w.+-]+)'"
    r"|([\w.+-]+): (?:command )?not found"
    r"|spawn(?:Sync)? (\S+) ENOENT"
    r'|exec: "([\w.+-]+)": executable file not found|Can.t find (msgfmt|xgettext)'
    r"|(?:[Cc]ould not|[Cc]annot|[Cc]an't|[Ff]ailed to|[Uu]nable to) (?:find"
    r"|execute) \W?(?:PosixPath..)?([\w-]+)"
    r"|Could not found \S*/(pg_ctl)\b"
    r"|\b([\w-]{1,40})\W? (?:is not installed or|not found (?:in|on) (?:the |your )?\$?PATH)"
    r"|Is (poppler) installed|No (wkhtmltopdf|pandoc) (?:executable|was) found"
    r"|No working ([\w-]{1,40}) installation"
)
_IN_USR = re.compile(r"[ ']/usr/")
_HEADER = re.compile(r"fatal error: ([\w./+-]{1,100}\.h\w*): No such file")
_BY_SUBPROCESS = re.compile(r"raise child_exception_type\(")
_NO_RELEASE = re.compile(r"there is no version of ([\w.-]+)==|([\w.-]+) was not found in the pack")
MISSING_TABLE = re.compile(
    r"""relation "[\w.]+" does not exist|Table '[\w.]+' doesn't exist|no such table: """
)
_MISSING_ASSETS = re.compile(
    r"Error reading \S*webpack[\w.-]*\.json|[Vv]ite manifest|ViteManifestError|ManifestNotFound"
    r"|No such file or directory: '[^'\n]*/(manifest|webpack-stats)\.json'"
)
_IN_NODE_MODULES = re.compile(r"(Error|Exception)\b.{0,200}\bnode_modules/")
_REACH_IT = (
    "Check that this machine reaches it, and set sandbox.proxy or sandbox.ca_bundle in the "
    "configuration if that takes a proxy."
)
_OWN_INDEX = re.compile(r"cannot be had from the index (?!pypi:)([\w.-]{1,60}): ")
_UNNAMED_INDEX = re.compile(
    r"cannot be had from the index https?://(?!\S*@|pypi\.(?:python\.)?org\b)([\w.:-]{1,100})"
)
"""Only its host, since its login or its path may hold a token."""
_NO_REGISTRY = re.compile(
    rf"{NEEDS_INTERNET.pattern}|Connection ?(refused|timed out)|ECONNREFUSED|ETIMEDOUT"
    r"|Exit handler never called|Could not connect|Could not reach|Temporary failure resolving"
    r"|error sending request|certificate verify failed|UnknownIssuer|Could not transfer artifact"
    r"|HttpURLConnection\.plainConnect"  # Java's long trace may have lost its first line
    # Yarn 1, npm and later Yarns, which go offline once their registry has not answered.
    r"|Can't make a request in offline mode|ENOTCACHED|blocked because of your configuration"
    r"|curl error (6|7|28) while downloading",  # Composer breaks the rest across lines
    re.IGNORECASE,
)


def causes_of_test_error(text: str, situation: Situation) -> list[Cause]:
    """Several only where one error lists several things. None for any other failure."""
    for rule in (
        _failed_build,
        _library,
        python_2,
        python_too_old,
        python_too_new,
        newer_package,
        module_off_the_path,
        unmarked_async_test,
        unreadable_pytest_settings,
        pytest_package,
        python_package,
        _program,
        _service,
        flask_settings,
        unnamed_database,
        missing_variables,
        missing_dotenv,
        _node_packages,
        _assets,
        withheld_file,
        missing_folder,
        path_of_own_container,
        path_outside_the_project,
        _step,
        _migrations,
        out_of_reach,
        variable_asked_for,
        variable_in_failing_line,
        setting_in_message,
        ignored_file,
        absent_file,
        unopened_database,
        compared_stand_in,
        unreadable_secret_file,
        _header,
    ):
        if causes := rule(text, situation):
            return causes
    return []


def causes_of_install_error(text: str, requirement: str = "") -> list[Cause]:
    if causes := _build_needs(text) or other_python_to_install(text) or conflicting_pins(text):
        return causes
    if "://" in requirement and _NO_REGISTRY.search(text):
        remedy = f"{_REACH_IT} Or depend on a release in the registry."
        return [Cause("Its address cannot be reached.", remedy)]
    if (index := _OWN_INDEX.search(text)) and _NO_REGISTRY.search(text):
        remedy = f"{_REACH_IT} Or take it out of the project's manifest."
        return [Cause(f"The project's own index {index[1]} cannot be reached.", remedy)]
    if (index := _UNNAMED_INDEX.search(text)) and _NO_REGISTRY.search(text):
        remedy = f"{_REACH_IT} Or take it out of the file that names it."
        return [Cause(f"The index at {index[1].rstrip(':')} cannot be reached.", remedy)]
    if _NO_REGISTRY.search(text):
        remedy = (
            "Check this machine's network. If packages come through a mirror or a proxy, set "
            "sandbox.mirrors, sandbox.proxy or sandbox.ca_bundle in the configuration."
        )
        return [Cause("The package registry cannot be reached.", remedy)]
    if found := _NO_RELEASE.search(" ".join(text.split())):
        remedy = (
            "Correct its name or version in the manifest. If it is private, or a mirror of yours "
            "lacks it, set sandbox.mirrors in the configuration to an index that has it."
        )
        return [Cause(f"The registry has no such release of {found[1] or found[2]}.", remedy)]
    unbuilt = (with_other_release(cause, text) for cause in unbuilt_pin(text, requirement))
    return [*_header(text), *unbuilt]


def _system_package(text: str, package: str, purpose: str = "") -> Cause:
    repair = Repair(RepairKind.SYSTEM_PACKAGE, package, purpose)
    return Cause(text, in_project_file("packages", [package]), repair)


def _build_needs(text: str) -> list[Cause]:
    needed = [name for sign, name in tables.BUILD_NEEDS.items() if re.search(sign, text)]
    programs = map(_program_name, _PROGRAM.finditer(text))
    needed = needed or sorted({tables.PROGRAMS[p] for p in programs if p in tables.PROGRAMS})
    return [_system_package(f"A package cannot be built without {name}.", name) for name in needed]


def _header(text: str, _: Situation | None = None) -> list[Cause]:
    """After all other rules, since it may be Python's, a package's or the project's own."""
    if not (header := _HEADER.search(text)):
        return []
    remedy = (
        f"If {header[1]} is a system library's, name its Debian package under `packages` in "
        ".expert-council.yaml. That name mostly ends in -dev."
    )
    return [Cause(f"A package cannot be built without the header {header[1]}.", remedy)]


def _failed_build(text: str, _: Situation) -> list[Cause]:
    """Before other rules, since a build names programs and files that it only looked for."""
    return _build_needs(text) if re.search("fatal error: |failed to run custom build", text) else []


def _library(text: str, _: Situation) -> list[Cause]:
    said = next((name for sign, name in tables.LIBRARY_MESSAGES.items() if sign in text), None)
    found = _LIBRARY.search(text) or _LOOKED_FOR_LIBRARY.search(text)
    if not (name := said or (found and found[1])):
        return []
    cause = f"The system library {name} is missing."
    if package := tables.LIBRARIES.get(name) or tables.LIBRARIES.get(f"lib{name}"):
        return [_system_package(cause, package, FOR_TESTS)]
    return [
        Cause(
            cause,
            f"Name the Debian package that holds {name} under `packages` in .expert-council.yaml. "
            "If Debian has none, name an image that has it in .devcontainer/devcontainer.json.",
        )
    ]


def _program_name(found: re.Match[str]) -> str:
    return next(filter(None, found.groups()))


def _program(text: str, _: Situation) -> list[Cause]:
    for found in _PROGRAM.finditer(text):
        name = _program_name(found)
        cause = f"The program {name} is missing."
        kind = tables.SERVICE_PROGRAMS.get(name, "")
        if kind in tables.DEBIAN_SERVERS and _IN_USR.search(found[0]):  # no service lies there
            return [_system_package(cause, tables.DEBIAN_SERVERS[kind], FOR_TESTS)]
        if kind:
            repair = Repair(RepairKind.SERVICE, kind, service=Service(kind=kind))
            return [Cause(cause, in_project_file("services", [kind]), repair)]
        if package := tables.PROGRAMS.get(name):
            return [_system_package(cause, package, FOR_TESTS)]
        if name == "docker":
            return [no_docker()]
        by_a_shell = found[2] and re.search(rf"sh: (line )?\d+: {re.escape(found[0])}", text)
        if by_a_shell or (found[1] and _BY_SUBPROCESS.search(text)):
            remedy = (
                "In .expert-council.yaml, name its Debian package under `packages`, install it "
                f"under `setup`, or give a command that needs no {name} under `test`."
            )
            return [Cause(cause, remedy)]
    return []


def _service(text: str, situation: Situation) -> list[Cause]:
    requirements = [*situation.declared.values(), *situation.pins]
    found = service_cause(text, situation.services, situation.settings, requirements)
    if found is None:
        return []
    cause, service = found
    if service.protocol == "mysql" and service.needs_no_password and not situation.mostly_fails:
        return []  # the login works for the other tests
    account = next(iter(service.accounts), None)
    entry: dict[str, object] = {
        "name": service.kind,
        "version": service.needs_icu and service.offered_version,
        "hosts": service.hosts,
        "ports": service.ports,
        "extensions": service.extensions,
        "user": account and account.user,
        "database": account and account.database,
        "password": service.needs_password and "a value for tests",
    }
    entry = {key: value for key, value in entry.items() if value}
    details = [*service.hosts, *map(str, service.ports), *service.extensions]
    details += filter(None, (account.user, account.database) if account else ())
    details += ["no password"] * service.needs_no_password + ["ICU"] * service.needs_icu
    details += ["a password"] * service.needs_password
    name = service.kind + (f" with {', '.join(details)}" if details else "")
    remedy = in_project_file("services", [entry if len(entry) > 1 else service.kind])
    return [Cause(cause, remedy, Repair(RepairKind.SERVICE, name, service=service))]


def _step(text: str, situation: Situation) -> list[Cause]:
    for sign, (missing, template) in tables.STEPS.items():
        if sign in text:
            command = template.format(manage=shlex.quote(situation.manage_script))
            line = in_folder(situation.root, command)
            return [
                Cause(missing, in_project_file("prepare", [line]), Repair(RepairKind.STEP, line))
            ]
    return []


def _node_packages(text: str, situation: Situation) -> list[Cause]:
    if not ((project := situation.uninstalled_node_project) and _IN_NODE_MODULES.search(text)):
        return []
    remedy = "Follow the remedy for that install. Going without that project will not help these."
    return [Cause(f"They need a file of the dependencies of {project}, which are missing.", remedy)]


def _assets(text: str, situation: Situation) -> list[Cause]:
    if not (situation.asset_build and _MISSING_ASSETS.search(text)):
        return []
    step = situation.asset_build
    cause = "The scripts and styles for the browser have not been built."
    return [Cause(cause, in_project_file("prepare", [step]), Repair(RepairKind.STEP, step))]


def _migrations(text: str, situation: Situation) -> list[Cause]:
    if not (situation.migration and MISSING_TABLE.search(text)):
        return []
    # Where most tests pass, they make their own tables, and this one may be what a task is to add.
    repair = Repair(RepairKind.STEP, situation.migration) if situation.mostly_fails else None
    remedy = in_project_file("prepare", [situation.migration])
    return [Cause("The database lacks a table.", remedy, repair, situation.mostly_fails)]
