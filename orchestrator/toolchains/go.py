"""Go: modules are fetched once, and each run starts from a warm build cache."""

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence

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
        layout=Layout(tests=("*_test.go",)),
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


def parse_go(output: Output) -> SuiteReport | None:
    """Reads `go test -json`."""
    content = output.files.get("go", output.text.encode(errors="replace"))
    printed: dict[tuple[str, str], list[str]] = defaultdict(list)
    ends: dict[tuple[str, str], Outcome | None] = {}
    for event in json_lines(content):
        action, text = str(event.get("Action")), str(event.get("Output", ""))
        key = str(event.get("Package", "")), str(event.get("Test", ""))
        if action == "build-output":
            printed["", ""].append(text)
        elif action == "output":
            printed[key] += [] if text.startswith("=== ") else [text]
        elif action in ("start", "run", *_OUTCOMES):
            ends[key] = _OUTCOMES.get(action)
    if not ends:
        return None
    finished = all(outcome for (_, test), outcome in ends.items() if not test)
    return SuiteReport.of(_cases(ends, printed, output), finished=finished)


def _cases(
    ends: dict[tuple[str, str], Outcome | None],
    printed: dict[tuple[str, str], list[str]],
    output: Output,
) -> Iterator[Case]:
    failing, panicked = set(), set()
    for (package, test), outcome in ends.items():
        if test and (outcome or not output.timed_out):
            outcome = outcome or Outcome.FAILED  # its process ended under it
            text = "" if outcome is Outcome.PASSED else "".join(printed[package, test])
            name, _, subtest = test.partition("/")
            suffix = f"[{subtest}]" if subtest else ""
            yield Case(f"{package}::{name}{suffix}", outcome, None, clamp(text, DETAIL_LIMIT))
            failing |= {package} if outcome.red else set()
            panicked |= {package} if re.search("^panic: ", text, re.MULTILINE) else set()
    for (package, test), outcome in ends.items():
        # A panic keeps the later tests from running, as a failed build does all of them.
        if not test and outcome is Outcome.FAILED and package not in failing - panicked:
            text = "".join(printed["", ""] + printed[package, ""]) or output.text
            yield Case(package, Outcome.ERROR, None, clamp(text, DETAIL_LIMIT), group=True)


GO = Toolchain(name="go", manifests=("go.mod", "go.work"), plan=plan)
