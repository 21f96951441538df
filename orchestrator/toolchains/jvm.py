"""Java, Kotlin and their kin, with Maven or Gradle."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from xml.etree import ElementTree

from orchestrator.domain.test_results import Case, End, Outcome, SuiteReport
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
from orchestrator.toolchains.folders import TreeFolder, decode, join
from orchestrator.toolchains.install_inputs import (
    all_but_named,
    from_base,
    script_blend,
    script_powers,
    vet,
)
from orchestrator.toolchains.reports import DETAIL_LIMIT, JunitNamer, Output, parse_junit, recorded
from orchestrator.toolchains.shell import helpers, link_files
from orchestrator.toolchains.versions import nearest_text, numbers, pinned

_DEFAULT = 21
_GRADLE = ("build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts")
_GRADLE_SETTINGS = ("gradle.properties", "/gradle/wrapper/", "/buildSrc/", "/build-logic/")
_SOURCE = ("*.java", "*.kt", "*.scala", "*.groovy")
_TESTS = ("**/src/test/", "**/src/*Test/", "**/src/testFixtures/", "**/src/it/")
_GRADLE_DEPENDENCY = re.compile(
    r"""^[ \t]*\w*(?:[iI]mplementation|[aA]pi|Only)[ (]+(?:platform\()?"""
    r"""(?:["']([\w.-]+:[\w.-]+)[\w.:+-]*["']|libs\.[\w.]+|project\(["'][\w:-]+["']\))\)*[ \t]*$""",
    re.MULTILINE,
)
_MAVEN_DEPENDENCY = re.compile(r"<dependency>.*?<artifactId>\s*([^<\s]+)", re.DOTALL)
_RELEASE = re.compile(
    r"(?:<(?:maven\.compiler\.)?(?:release|source)>|<java\.version>|JavaVersion\.VERSION_)(\d\d)"
)
_NOT_BUILT = re.compile(r"COMPILATION ERROR|Compilation (failure|failed|error)|CompilationFailed")
_COMPILE_ERROR = re.compile(r"^(?:e: |.*\.(?:java|kt|scala|groovy):).*", re.MULTILINE)
# Maven is told to go on after a failing test, and then exits with 0 after these too.
_DIED = re.compile(
    r"forked VM terminated|There was (a timeout|an error) (or other error )?in the fork"
    r"|Gradle Test Executor \d+' finished with non-zero"
    r"|Could not complete execution for Gradle Test"
)
_SKIPPED_MODULE = re.compile(r"^\[INFO\] .* \.+ SKIPPED$", re.MULTILINE)
_MODULE = re.compile(r"(.*?)/?(?:target|build)/(?:surefire-reports|test-results)/")
# As properties, since old releases refuse the option. fetch.gradle cannot be cached.
_NO_CONFIGURATION_CACHE = " ".join(
    f"-Dorg.gradle.{name}=false"
    for name in ("configuration-cache", "unsafe.configuration-cache", "unsafe.isolated-projects")
)
_NEWEST_JAVA = (((9, 1), 25), ((8, 5), 21), ((7, 3), 17), ((5,), 11), ((), 8))
"""From each release of Gradle on: the newest long-term release of Java that it starts on."""
_PLUGINS_RAN = "Maven's plugins ran beside the source with the network, as it needs to fetch."


def plan(site: ProjectContext) -> ToolchainPlan:
    return (_gradle if site.base.has(*_GRADLE) and not site.base.has("pom.xml") else _maven)(site)


def _maven(site: ProjectContext) -> ToolchainPlan:
    poms = {
        path: _with_dependencies_of(site.patched.read(path) or b"", site.base.read(path) or b"")
        for path in site.base.find("pom.xml")
    }
    options = "-Duser.home=/tmp/maven -Dmaven.repo.local="
    # Surefire fetches its provider only when it is about to run tests, so they get one second.
    fetch = (
        "mvn --fail-never test -Dmaven.compiler.failOnError=false -Dmaven.test.failure.ignore "
        "-Dsurefire.timeout=1 >/tmp/log 2>&1; status=$?; tail -n 40 /tmp/log; [ $status = 0 ] && "
        "! grep -E '^.ERROR.*(not resolve|not be resolved|Non-resolvable|Non-parseable)' /tmp/log"
    )
    online = {"MAVEN_OPTS": f"{options}{site.deps}/m2", "MAVEN_ARGS": "--batch-mode"}
    install = Install(
        steps=(InstallStep(StepKind.SCRIPT, f". {site.scratch}/java_trust.sh; {fetch}", online),),
        files=poms | from_base(site, "/.mvn/").files,
        label="mvn test",
        wanted=frozenset(
            requirement for pom in poms.values() for requirement in _maven_requirements(decode(pom))
        ),
        unwatched=("**/src/",),
    )
    command = "mvn test -Dmaven.test.failure.ignore"
    return ToolchainPlan(
        recipe=_recipe(site.base, text=site.base.all_text("pom.xml")),
        manager="maven",
        install=install,
        env={"MAVEN_OPTS": f"{options}{site.scratch}/m2", "MAVEN_ARGS": "--batch-mode --offline"},
        helpers=helpers("java_trust.sh"),
        prepare=link_files(f"{site.deps}/m2", f"{site.scratch}/m2"),
        suites=(_suite(f"{command} --fail-at-end", "surefire-reports", "mvn test"),),
        reader=ReportParser(parse=partial(parse_jvm, tool="maven")),
        layout=Layout(
            tests=_TESTS,
            sources=_SOURCE,
            runner=("/.mvn/", "/mvnw"),
            manifests={"pom.xml": _with_dependencies_of},
        ),
        dependencies=frozenset(_MAVEN_DEPENDENCY.findall(site.patched.all_text("pom.xml"))),
        risks=(_PLUGINS_RAN,) * site.installs,
    )


def _gradle(site: ProjectContext) -> ToolchainPlan:
    inputs = (
        vet(site, ["*.gradle", "*.gradle.kts"], script_powers(_GRADLE_DEPENDENCY))
        | vet(site, ["*.versions.toml"], lambda text: text.partition("[plugins]")[2:])
        | vet(site, ["*.lockfile"], lambda _: ())
        | from_base(site, *_GRADLE_SETTINGS)
    )
    wrapped = site.base.has("gradlew") and site.base.has("gradle/wrapper/gradle-wrapper.jar")
    gradle, home = "sh gradlew" if wrapped else "gradle", f"{site.scratch}/home"
    fetch = (
        f". {site.scratch}/java_trust.sh; {gradle} -I {site.scratch}/fetch.gradle councilFetch "
        f"{_NO_CONFIGURATION_CACHE} && "
        f"find {site.deps} \\( -name '*.lock' -o -name '*.lck' -o -name gc.properties \\) -delete"
    )
    online = {"GRADLE_USER_HOME": f"{site.deps}/home", "GRADLE_RO_DEP_CACHE": ""}
    install = Install(
        steps=(InstallStep(StepKind.SCRIPT, fetch, online),),
        files=inputs.files,
        label=f"{gradle} dependencies",
        hidden=_not_for_gradle(site.base),
    )
    command = f"{gradle} --offline test"
    text = site.patched.all_text(*_GRADLE)
    return ToolchainPlan(
        recipe=_recipe(site.base, text=site.base.all_text(*_GRADLE)),
        manager="gradle",
        install=install,
        env={
            "GRADLE_USER_HOME": home,
            "GRADLE_RO_DEP_CACHE": f"{site.deps}/home/caches",
            "GRADLE_OPTS": "-Dorg.gradle.daemon=false -Duser.home=/tmp/gradle",
        },
        helpers=helpers("java_trust.sh", "fetch.gradle"),
        prepare=link_files(f"{site.deps}/home/wrapper", f"{home}/wrapper"),
        suites=(_suite(f"{command} --continue --no-build-cache", "test-results", command),),
        reader=ReportParser(parse=partial(parse_jvm, tool="gradle")),
        layout=Layout(
            tests=_TESTS,
            sources=_SOURCE,
            runner=(*_GRADLE_SETTINGS, "/gradlew"),
            manifests=dict.fromkeys(("*.gradle", "*.gradle.kts"), script_blend(_GRADLE_DEPENDENCY)),
        ),
        dependencies=frozenset(filter(None, _GRADLE_DEPENDENCY.findall(text))),
        risks=inputs.risks,
    )


def _maven_requirements(pom: str) -> list[str]:
    """Each dependency, and each property that may hold a version."""
    found = re.findall(r"<dependency>.*?</dependency>|<properties>.*?</properties>", pom, re.DOTALL)
    return [" ".join(re.sub(r"<[^>]*>", " ", each).split()) for each in found]


def _not_for_gradle(folder: TreeFolder) -> tuple[str, ...]:
    """The source, but for that of the build's own plugins."""
    scripts = folder.find("*.gradle", "*.gradle.kts")
    text = "\n".join(map(folder.text, scripts))
    builds = ["buildSrc", *re.findall(r"""includeBuild[ (]+["'](?:\./)?([^"']+)""", text)]
    kept = (f"!/{build}/**/{pattern}" for build in builds for pattern in _SOURCE)
    return (*all_but_named(folder, _SOURCE, scripts), *kept)


def _recipe(folder: TreeFolder, text: str) -> Recipe:
    """Gradle starts on one Java, and may compile and test with another, its toolchain."""
    declared = re.search(r"(?:JavaLanguageVersion\.of|jvmToolchain)\((\d{1,3})\b", text)
    toolchain = int(declared[1]) if declared else None
    sdkman = re.search(r"^java=(.*)", nearest_text(folder, ".sdkmanrc"), re.MULTILINE)
    requirement = pinned(folder, "java", ".java-version") or (sdkman[1] if sdkman else "")
    exact = numbers(requirement.removeprefix("1."))
    wrapper = re.search(r"gradle-\d.*", folder.text("gradle/wrapper/gradle-wrapper.properties"))
    gradle = numbers(wrapper[0]) if wrapper else _NEWEST_JAVA[0][0]
    oldest = 17 if gradle >= (9,) else 8
    newest = next(java for release, java in _NEWEST_JAVA if gradle >= release)
    if not exact and toolchain and oldest <= toolchain <= newest:
        exact = (toolchain,)
    least = max(map(int, _RELEASE.findall(text)), default=0)
    major = exact[0] if exact else min(newest, _DEFAULT)
    version = f">={least}" if least > major and not (exact or toolchain) else f"={major}"
    args = {} if version == f"={_DEFAULT}" else {"JAVA_VERSION": version}
    args |= {"TOOLCHAIN_VERSION": f"={toolchain}"} if toolchain not in (None, major) else {}
    return Recipe("jvm", args)


def _suite(command: str, folder: str, label: str) -> Suite:
    reports = f"find . -path '*/{folder}/*' -name 'TEST-*.xml'"
    return Suite(
        command=f"{reports} -delete; ( {recorded(command)} ); status=$?; "
        f'{reports} -exec cp --parents -t "$COUNCIL_REPORTS" {{}} +; exit $status',
        label=label,
    )


def parse_jvm(output: Output, tool: str) -> SuiteReport | None:
    """Every id starts with `tool`, which stands for the tests of modules that do not compile."""
    text = decode(output.files.get("output")) or output.text
    reports = list(_module_reports(output, tool))
    cases = [case for report in reports for case in report.cases.values()]
    if output.exit_code and (found := _NOT_BUILT.search(text)):
        errors = [line for line in _COMPILE_ERROR.findall(text) if "warning" not in line.lower()]
        errors = errors or re.findall(r".*(?:\berror\b|ERROR).*", text)
        detail = clamp("\n".join(dict.fromkeys(errors)) or found[0], DETAIL_LIMIT)
        return SuiteReport.of([*cases, Case(tool, Outcome.ERROR, None, detail, group=True)])
    is_whole = not _DIED.search(text) and not _SKIPPED_MODULE.search(text)
    finished = is_whole and all(report.end is End.COMPLETE for report in reports)
    return SuiteReport.of(cases, finished=finished) if reports else None


def _module_reports(output: Output, tool: str) -> Iterator[SuiteReport]:
    """Two modules may each have a class of one name, and two tests may be shown under one."""
    modules: dict[str, dict[str, bytes]] = defaultdict(dict)
    for name in sorted(output.files):
        found = _MODULE.match(name)
        modules[join(output.folder, found[1] if found else "")][name] = output.files[name]
    for module, files in modules.items():
        prefix = f"{tool}::{module}" if module else tool
        if report := parse_junit(replace(output, files=files), _namer(prefix), is_ordered=True):
            yield report


def _namer(prefix: str) -> JunitNamer:
    return lambda owner, name, _: f"{prefix}::{owner}::{name}"


def _with_dependencies_of(code: bytes, runner: bytes) -> bytes:
    """A `Blend`: of a POM, all but the dependencies and their versions can affect the tests."""
    try:
        ours, theirs = ElementTree.fromstring(code), ElementTree.fromstring(runner)
    except (ElementTree.ParseError, LookupError, ValueError):
        return code or runner
    for element in (*ours.iter(), *theirs.iter()):
        element.tag = element.tag.rpartition("}")[2]
    theirs.attrib = ours.attrib = {}
    for name in ("dependencies", "dependencyManagement"):
        for holder, others in ((theirs, ours.findall(name)), (ours, ours.findall(name))):
            holder[:] = [child for child in holder if child.tag != name] + others
    for version in (each for each in ours.findall("properties/*") if "version" in each.tag.lower()):
        for properties in theirs.findall("properties"):
            at = [*(each.tag for each in properties), version.tag].index(version.tag)
            properties[at : at + 1] = [version]
    blended, own = (
        ElementTree.canonicalize(decode(ElementTree.tostring(each)), strip_text=True)
        for each in (theirs, ours)
    )
    return code if blended == own else blended.encode()


JVM = Toolchain(name="jvm", manifests=("pom.xml", *_GRADLE), plan=plan)
