""".NET: packages are restored once, and `dotnet test` reports in TRX."""

import re
import shlex
from collections.abc import Iterator
from xml.etree import ElementTree

from orchestrator.domain.test_results import Case, Outcome, SuiteReport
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
from orchestrator.toolchains.folders import TreeFolder
from orchestrator.toolchains.install_inputs import (
    all_but_named,
    from_base,
    script_blend,
    script_powers,
    vet,
)
from orchestrator.toolchains.reports import DETAIL_LIMIT, Output
from orchestrator.toolchains.versions import nearest_text, numbers

_DEFAULT = 8
_GROUP = "dotnet"
"""Every id starts with it, and it stands for the tests of a project that does not compile."""
_PROJECTS = ("*.csproj", "*.fsproj", "*.vbproj")
_SOURCE = ("*.cs", "*.fs", "*.vb", "*.razor", "*.cshtml")
_BUILD_FILES = (*_PROJECTS, "*.props", "*.targets")
_REFERENCE = re.compile(
    r'<(?:Package(?:Reference|Version)\s+Include="([\w.-]+)"(?:\s+Version="[\w.*+-]+")?'
    r'|(?:ProjectReference|Compile)\s+Include="[\w./\\ -]+")\s*/>|</?ItemGroup>'
)
_IS_TEST = re.compile(r"Microsoft\.NET\.Test\.Sdk|<IsTestProject>\s*true|xunit|nunit|MSTest", re.I)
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
        suites=tuple(
            Suite(
                command=f'{command} --logger trx --results-directory "$COUNCIL_REPORTS"',
                must_report=False,
                label=command,
            )
            for command in (f"dotnet test --no-restore {shlex.quote(f'./{p}')}" for p in tests)
        ),
        reader=ReportParser(parse=parse_trx),
        layout=Layout(
            tests=(
                "*Test.[cf]s",
                "*Tests.[cf]s",
                *(f"/{home}/**/*.[cfv][sb]" for p in tests if (home := p.rpartition("/")[0])),
            ),
            runner=("*.runsettings", "xunit.runner.json", "global.json", "Directory.Build.*"),
            manifests=dict.fromkeys(_BUILD_FILES, script_blend(_REFERENCE)),
        ),
        dependencies=frozenset(
            filter(None, _REFERENCE.findall(site.patched.all_text(*_BUILD_FILES)))
        ),
        risks=inputs.risks,
    )


def _recipe(folder: TreeFolder) -> Recipe:
    pin = re.search(r'"sdk"\s*:[^}]*"version"(.*)', nearest_text(folder, "global.json"))
    text = folder.all_text(*_BUILD_FILES)
    targets = [int(major) for major in re.findall(r"[>;]net(\d{1,2})\.\d", text)]
    major = (*numbers(pin[1] if pin else ""), max([_DEFAULT, *targets]))[0]
    return Recipe("dotnet", {} if major == _DEFAULT else {"DOTNET_VERSION": f"={major}"})


def parse_trx(output: Output) -> SuiteReport | None:
    documents = [content for name, content in output.files.items() if name.endswith(".trx")]
    cases: list[Case] = []
    finished = "test run was aborted" not in output.text.lower()
    for document in documents:
        try:
            cases += _cases(ElementTree.fromstring(document))
        except (ElementTree.ParseError, LookupError, ValueError):
            finished = False
    if output.exit_code and (errors := re.findall(r".*: error (?:CS|FS|BC)\d+.*", output.text)):
        detail = clamp("\n".join(dict.fromkeys(errors)), DETAIL_LIMIT)
        cases.append(Case(_GROUP, Outcome.ERROR, None, detail, group=True))
    return SuiteReport.of(cases, finished=finished) if documents or cases else None


def _cases(run: ElementTree.Element) -> Iterator[Case]:
    classes = {
        test.get("id"): method.get("className", "")
        for test in run.iterfind(".//{*}UnitTest")
        for method in test.iterfind("{*}TestMethod")
    }
    for result in run.iterfind(".//{*}UnitTestResult"):
        owner = classes.get(result.get("testId"), "")
        name = result.get("testName", "").removeprefix(f"{owner}.")
        name = re.sub(r" ?\((.*)\)$", r"[\1]", name)
        outcome = _OUTCOMES.get(result.get("outcome", ""), Outcome.FAILED)
        detail = "\n".join(each.text or "" for each in result.iterfind(".//{*}ErrorInfo/*"))
        yield Case(f"{_GROUP}::{owner}::{name}", outcome, None, clamp(detail, DETAIL_LIMIT))


DOTNET = Toolchain(name="dotnet", manifests=(*_PROJECTS, "*.sln", "*.slnx"), plan=plan)
