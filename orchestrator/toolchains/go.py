"""Go: modules are fetched once, and each run starts from a warm build cache."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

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
from orchestrator.toolchains.folders import join
from orchestrator.toolchains.install_inputs import from_base, outside, vet
from orchestrator.toolchains.reports import DETAIL_LIMIT, Output, json_lines
from orchestrator.toolchains.shell import link_files
from orchestrator.toolchains.versions import dotted, numbers, pinned

_IN_THE_IMAGE = (1, 26)
"""The default image has at least this release."""
_OUTCOMES = {"pass": Outcome.PASSED, "fail": Outcome.FAILED, "skip": Outcome.SKIPPED}
_REQUIREMENT = re.compile(r"^\s*(?:require\s+)?(\S+)\s+v\d\S*[ \t]*$", re.MULTILINE)
_COMPILE_ERROR = re.compile(r"^\S+\.go:\d+:\d+: .*", re.MULTILINE)
_TEST = "go test -count=1 ./..."
_MAX_FILTERS = 50


def plan(site: ProjectContext) -> ToolchainPlan:
    modules = _modules(site)
    inputs = vet(site, ["go.mod", "go.sum", "/go.work", "/go.work.sum"], lambda _: ())
    cache = f"{site.scratch}/cache"
    warm = " && ".join(link_files(each, cache) for each in ("/opt/go-cache", f"{site.deps}/cache"))

    def in_each(command: str) -> list[str]:
        return [f"(cd {shlex.quote(f'./{module}')} && {command})" for module in modules]

    download = "{ [ -f vendor/modules.txt ] || go mod download; }"
    # Without `direct`, a module's name cannot make the install contact a host of its choice.
    fetch = ['export GOPROXY="$(go env GOPROXY | sed s/,direct//)"', *in_each(download)]
    # The cache goes by content, so nothing in it can stand in for a later tree's code.
    compile_all = [
        warm,
        *in_each("go test -exec=true ./..."),
        f"find {cache} \\( -type l -o -name trim.txt \\) -delete",
        f"cp -r {cache} {site.deps}/",
    ]
    files = inputs.files | from_base(site, "**/vendor/modules.txt").files
    if any(b"../" in content for content in files.values()):
        files |= outside(site.base, "go.mod", "go.sum")
    steps = (
        InstallStep(StepKind.FETCH, " && ".join(fetch), {"GOPROXY": "", "GOSUMDB": ""}),
        InstallStep(StepKind.WARM, "; ".join(compile_all)),
    )
    install = Install(steps=steps, files=files, label="go mod download")
    offline = {
        "GOMODCACHE": f"{site.deps}/mod",
        "GOPROXY": f"file://{site.deps}/mod/cache/download",
    }
    return ToolchainPlan(
        recipe=_recipe(site, modules),
        manager="go",
        install=install,
        env={"GOCACHE": cache, "GOSUMDB": "off", **(offline if site.installs else {})},
        prepare=f"{warm} && rm -f {cache}/trim.txt",
        suites=tuple(
            Suite(command=_command(()), folder=module, select=_command, label=_TEST)
            for module in modules
        ),
        reader=ReportParser(parse=parse_go),
        layout=Layout(tests=("*_test.go",), sources=("*.go",)),
        dependencies=frozenset(_REQUIREMENT.findall(site.patched.all_text("go.mod"))),
    )


def _modules(site: ProjectContext) -> list[str]:
    """Beside a go.work, the go command refuses any module that is not listed in it."""
    work = re.sub(r"//.*", "", site.base.text("go.work"))
    used = {join(word.strip('"')) for word in work.split()}
    modules = [m for m in ("", *site.members) if site.base.has(join(m, "go.mod"))]
    return [module for module in modules if not work or module in used] or [""]


def _recipe(site: ProjectContext, modules: Sequence[str]) -> Recipe:
    if exact := numbers(pinned(site.base, "golang|go", ".go-version")):
        return Recipe("go", {"GO_VERSION": f"={dotted(exact[:2])}"})
    text = "\n".join(map(site.base.text, ("go.work", *(join(m, "go.mod") for m in modules))))
    lines = re.findall(r"^(?:go|toolchain)\s.*", text, re.MULTILINE)
    least = max(map(numbers, lines), default=())  # both lines name a minimum
    newer = least > (*_IN_THE_IMAGE, 0)
    return Recipe("go", {"GO_VERSION": f">={dotted(least)}"} if newer else {})


def _command(tests: Sequence[str]) -> str:
    names = sorted({test.partition("::")[2].partition("[")[0] for test in tests})
    few = 0 < len(names) <= _MAX_FILTERS and all(name.isidentifier() for name in names)
    only = f" -run '^({'|'.join(names)})$'" if few else ""
    return (
        f'go test -json -count=1{only} ./... >"$COUNCIL_REPORTS/go" 2>&1; status=$?; '
        """grep -v '"Action":"\\(run\\|start\\|pass\\)"' "$COUNCIL_REPORTS/go" """
        """| sed 's/^{.*"Output":"//; s/\\\\n"}$//; s/\\\\t/  /g; /^[{=]/d'; exit $status"""
    )


@dataclass(slots=True)
class _Record:
    """What `go test -json` said of one test, or of one package."""

    started: int = 0
    outcomes: list[Outcome] = field(default_factory=list)
    """A package and its `_test` package can each have a test of this name."""
    printed: list[str] = field(default_factory=list)
    failed_build: str = ""
    """The package whose errors kept it from running."""


def parse_go(output: Output) -> SuiteReport | None:
    """Reads `go test -json`."""
    content = output.files.get("go", output.text.encode(errors="replace"))
    records: dict[tuple[str, str], _Record] = defaultdict(_Record)
    build_errors: dict[str, str] = defaultdict(str)
    seconds = 0.0
    for event in json_lines(content):
        action, text = str(event.get("Action")), str(event.get("Output", ""))
        key = str(event.get("Package", "")), str(event.get("Test", ""))
        if action == "build-output":
            build_errors[str(event.get("ImportPath"))] += "" if text.startswith("# ") else text
        elif action == "output" and not text.startswith("=== "):
            records[key].printed.append(text)
        elif action in ("start", "run"):
            records[key].started += 1
        elif action in _OUTCOMES:
            records[key].outcomes.append(_OUTCOMES[action])
            records[key].failed_build = str(event.get("FailedBuild", ""))
            if not key[1] and isinstance(took := event.get("Elapsed"), float) and 0 < took < 1e6:
                seconds += took
    records = {key: record for key, record in records.items() if record.started or record.outcomes}
    if not records:
        return None
    finished = all(record.outcomes for (_, test), record in records.items() if not test)
    report = SuiteReport.of(_cases(records, build_errors, output), finished=finished)
    return replace(report, compiled_tests_ms=round(seconds * 1000))


def _cases(
    records: Mapping[tuple[str, str], _Record], build_errors: Mapping[str, str], output: Output
) -> Iterator[Case]:
    failing, cut_short = set(), set()
    for (package, test), record in records.items():
        if not test:
            continue
        printed = clamp("".join(record.printed), DETAIL_LIMIT)
        # Their process ended under them.
        lost = 0 if output.timed_out else max(record.started - len(record.outcomes), 0)
        name, _, subtest = test.partition("/")
        suffix = f"[{subtest}]" if subtest else ""
        for count, outcome in enumerate([*record.outcomes, *[Outcome.FAILED] * lost], 1):
            number = f"#{count}" if count > 1 else ""
            detail = "" if outcome is Outcome.PASSED else printed
            yield Case(f"{package}::{name}{number}{suffix}", outcome, None, detail)
            failing |= {package} if outcome.red else set()
        if lost or any(line.startswith("panic: ") for line in record.printed):
            cut_short.add(package)
    for (package, test), record in records.items():
        # A panic or an exit keeps the later tests from running, as a failed build does all of them.
        if not test and Outcome.FAILED in record.outcomes and package not in failing - cut_short:
            text = build_errors.get(record.failed_build) or "".join(record.printed)
            if not text or "[build failed]" in text:  # before Go 1.24, errors are not in the JSON
                text = "\n".join(_COMPILE_ERROR.findall(output.text)) or text or output.text
            yield Case(package, Outcome.ERROR, None, clamp(text, DETAIL_LIMIT), group=True)


GO = Toolchain(name="go", manifests=("go.mod", "go.work"), plan=plan)
