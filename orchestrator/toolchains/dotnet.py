""".NET: packages are restored once, and `dotnet test` reports in TRX."""

import posixpath
import re
import shlex
from collections.abc import Iterator
from functools import partial
from xml.etree import ElementTree

from orchestrator.domain.test_results import Case, Outcome, SuiteReport
from orchestrator.domain.tools import WORKSPACE
from orchestrator.sandbox.images.catalogue import Recipe
from orchestrator.support.text import clamp
from orchestrator.toolchains.base import (
    Install,
    InstallStep,
    Layout,
    ProjectContext,
    ReportParser,
    StepKind,
    Suite,
    Toolchain,
    ToolchainPlan,
)
from orchestrator.toolchains.folders import TreeFolder, join
from orchestrator.toolchains.install_inputs import (
    all_but_named,
    from_base,
    script_blend,
    script_powers,
    vet,
)
from orchestrator.toolchains.reports import DETAIL_LIMIT, Output, numbered
from orchestrator.toolchains.versions import nearest_text, numbers, pinned

_DEFAULT = 8
_GROUP = "dotnet"
"""Every id starts with it, and then with its test project's folder."""
_PROJECTS = ("*.csproj", "*.fsproj", "*.vbproj")
_SOURCE = ("*.cs", "*.fs", "*.vb", "*.razor", "*.cshtml")
_BUILD_FILES = (*_PROJECTS, "*.props", "*.targets")
_REFERENCE = re.compile(
    r'<(?:Package(?:Reference|Version)\s+Include="([\w.-]+)"(?:\s+Version="[\w.*+-]+")?'
    r'|(?:ProjectReference|Compile)\s+Include="[\w./\\ -]+")\s*/>|</?ItemGroup>'
)
_IS_TEST = re.compile(
    r"Microsoft\.NET\.Test\.Sdk|<IsTestProject>\s*true|xunit|nunit|MSTest|TUnit", re.I
)
_BUILD_ERROR = re.compile(r"^.*: error (?:CS|FS|BC|CA|IDE|RZ|NETSDK|NU|xUnit)\d+.*", re.MULTILINE)
_HANDS_OVER = re.compile(r'<TestingPlatformDotnetTestSupport>\s*true|MSTest\.Sdk|"TUnit"', re.I)
_TRX_OPTIONS = (
    (r'Extensions\.TrxReport|MSTest\.Sdk|"MSTest"|"TUnit"', "--report-trx"),
    (r"xunit\.v3", "--report-xunit-trx"),
)
_OUTCOMES = {"Passed": Outcome.PASSED, "NotExecuted": Outcome.SKIPPED}


def plan(site: ProjectContext) -> ToolchainPlan:
    projects = site.base.find(*_PROJECTS)
    tests = [path for path in projects if _IS_TEST.search(site.base.text(path))]
    inputs = vet(site, _BUILD_FILES, script_powers(_REFERENCE)) | from_base(
        site, "[Nn]u[Gg]et.[Cc]onfig", "global.json", "packages.lock.json"
    )
    restore = [f"dotnet restore {shlex.quote(f'./{path}')}" for path in tests or projects]
    return ToolchainPlan(
        recipe=_recipe(site.base),
        manager="dotnet",
        install=Install(
            steps=(InstallStep(StepKind.SCRIPT, " && ".join(restore) or "true"),),
            files=inputs.files,
            label="dotnet restore",
            hidden=all_but_named(site.base, _SOURCE, site.base.find("*.props", "*.targets")),
        ),
        env={
            **({"NUGET_PACKAGES": f"{site.deps}/packages"} if site.installs else {}),
            "NuGetAudit": "false",
            "MSBUILDDISABLENODEREUSE": "1",
        },
        prepare=" && ".join(f"{each} --source {site.scratch}" for each in restore) or None,
        suites=tuple(_suite(site.base, project) for project in tests),
        reader=ReportParser(parse=parse_trx),
        layout=Layout(
            tests=(
                "*Test.[cf]s",
                "*Tests.[cf]s",
                *(f"/{home}/**/*.[cfv][sb]" for p in tests if (home := p.rpartition("/")[0])),
            ),
            sources=_SOURCE,
            runner=("*.runsettings", "xunit.runner.json", "global.json", "Directory.Build.*"),
            manifests=dict.fromkeys(_BUILD_FILES, script_blend(_REFERENCE)),
        ),
        dependencies=frozenset(
            filter(None, _REFERENCE.findall(site.patched.all_text(*_BUILD_FILES)))
        ),
        risks=inputs.risks,
    )


def _suite(top: TreeFolder, project: str) -> Suite:
    """Microsoft.Testing.Platform takes other options than VSTest, and each framework its own."""
    text = top.text(project) + top.all_text("*.props", "*.targets")
    path, folder = shlex.quote(f"./{project}"), join(top.root, posixpath.dirname(project))
    settings = nearest_text(top, "global.json") + nearest_text(top, "dotnet.config")
    report = next((option for sign, option in _TRX_OPTIONS if re.search(sign, text)), "")
    if "Microsoft.Testing.Platform" in settings:
        path = f"--project {path}"
    else:
        report = (
            f"-- {report}"
            if _HANDS_OVER.search(text) and "<UseVSTest>true" not in text
            else "--logger trx"
        )
    command = f"dotnet test --no-restore {path}"
    return Suite(
        command=f'{command} {report} --results-directory "$COUNCIL_REPORTS"',
        reader=ReportParser(parse=partial(parse_trx, project=folder)),
        must_report=False,
        label=command,
    )


def _recipe(folder: TreeFolder) -> Recipe:
    pin = re.search(r'"sdk"\s*:[^}]*"version"(.*)', nearest_text(folder, "global.json"))
    text = folder.all_text(*_BUILD_FILES)
    targets = [int(major) for major in re.findall(r"[>;]net(\d{1,2})\.\d", text)]
    requirement = pin[1] if pin else pinned(folder, "dotnet|dotnet-core")
    major = (*numbers(requirement), max([_DEFAULT, *targets]))[0]
    args = {} if major == _DEFAULT else {"DOTNET_VERSION": f"={major}"}
    release = pin and re.search(r"\d+\.\d+\.\d{3}(-[\w.]+)?", pin[1], re.ASCII)
    return Recipe("dotnet", args | ({"PINNED_SDK": release[0]} if release else {}))


def parse_trx(output: Output, project: str = "") -> SuiteReport | None:
    """`project` is the folder of the one test project that was run, if that is known."""
    documents = [content for name, content in output.files.items() if name.endswith(".trx")]
    results: list[tuple[str, Case]] = []
    finished = "test run was aborted" not in output.text.lower()
    for document in documents:
        try:
            results += _results(ElementTree.fromstring(document), project)
        except (ElementTree.ParseError, LookupError, ValueError):
            finished = False
    # A test runs once for each target framework, and results come in any order.
    results.sort(key=lambda each: (each[0], each[1].outcome is not Outcome.PASSED))
    cases = list(numbered(case for _, case in results))
    if output.exit_code and (errors := _BUILD_ERROR.findall(output.text)):
        detail = clamp("\n".join(dict.fromkeys(errors)), DETAIL_LIMIT)
        cases.append(Case(_group(project), Outcome.ERROR, None, detail, group=True))
    return SuiteReport.of(cases, finished=finished) if documents or cases else None


def _group(project: str) -> str:
    return f"{_GROUP}::{project}" if project else _GROUP


def _results(run: ElementTree.Element, project: str) -> Iterator[tuple[str, Case]]:
    """Each with the path of its assembly."""
    methods = {
        test.get("id"): method.attrib
        for test in run.iterfind(".//{*}UnitTest")
        for method in test.iterfind("{*}TestMethod")
    }
    for result in run.iterfind(".//{*}UnitTestResult"):
        method = methods.get(result.get("testId"), {})
        owner, assembly = method.get("className", ""), method.get("codeBase", "")
        built_in = re.match(rf"{WORKSPACE}/(.*?)/?(?<=/)bin/", assembly)
        group = _group(project or (built_in[1] if built_in else ""))
        name = result.get("testName", "").removeprefix(f"{owner}.")
        name = re.sub(r" ?\((.*)\)$", r"[\1]", name)
        outcome = _OUTCOMES.get(result.get("outcome", ""), Outcome.FAILED)
        detail = "\n".join(each.text or "" for each in result.iterfind(".//{*}ErrorInfo/*"))
        yield (
            assembly,
            Case(f"{group}::{owner}::{name}", outcome, None, clamp(detail, DETAIL_LIMIT)),
        )


DOTNET = Toolchain(name="dotnet", manifests=(*_PROJECTS, "*.sln", "*.slnx"), plan=plan)
