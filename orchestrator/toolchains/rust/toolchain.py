"""Rust: crates are fetched and compiled once, and the project's own are compiled in each run."""

import posixpath
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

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
from orchestrator.toolchains.folders import TreeFolder, decode, join, matcher
from orchestrator.toolchains.install_inputs import from_base, lock_wishes, outside, vet
from orchestrator.toolchains.manifests import dig, items, read_toml, strings, table, toml_sections
from orchestrator.toolchains.reports import DETAIL_LIMIT, Output, recorded
from orchestrator.toolchains.rust.inline_tests import unswappable_tests, with_tests_of
from orchestrator.toolchains.shell import bring_lock, helpers, keep_lock
from orchestrator.toolchains.versions import nearest_text, pinned

_TEST = "cargo test --no-fail-fast"
_KINDS = ("dependencies", "dev-dependencies", "build-dependencies")
_CONFIGURATION = ("**/.cargo/config", "**/.cargo/config.toml")
_HOOKS = re.compile(r"'(env|include|credential-alias|[\w-]*credential-providers?|rustc[\w-]*)':")
_STAND_IN = b"#![allow(warnings)]\nfn main() {}\n"
_RUNNER_SECTIONS = toml_sections(
    ("test",), ("lib", "test"), ("lib", "doctest"), ("lib", "harness"), ("package", "autotests"),
    ("profile", "test"), ("profile", "dev"),
)  # fmt: skip
_GROUP = "cargo"
"""Every id starts with it, since one target that does not compile stops all the others."""

_TARGET = re.compile(r"^ +(?:Running (?:unittests )?(.+?) \(.*\)|Doc-tests \S+)$", re.MULTILINE)
_START = re.compile(r"^running \d+ tests?$", re.MULTILINE)
_END = re.compile(r"^test result: ", re.MULTILINE)
_RESULT = re.compile(
    r"^test (.+?)(?: - (?:should panic|compile fail|compile))? \.\.\. (.*)", re.MULTILINE
)
_FAILURES = re.compile(r"^failures:\n((?:    .+\n)+)", re.MULTILINE)
_DETAIL = re.compile(r"^---- (.+?) stdout ----\n(.*?)(?=^---- |^failures:$)", re.M | re.DOTALL)
_DOCTEST = re.compile(r"(.+?) - (.*?) ?\(line (\d{1,9})\)")
_NOT_BUILT = re.compile(r"^error: (could not compile|failed to run custom build)", re.MULTILINE)
_LAST_WORD = re.compile(r"^error: (\d+ targets? |(doc)?test )failed", re.MULTILINE)
_MAX_FILTERS = 50


def plan(site: ProjectContext) -> ToolchainPlan:
    recipe, risks = _recipe(site.base)
    manifests = vet(site, ["Cargo.toml"], _sources)
    inputs = manifests | vet(site, ["/Cargo.lock"], lambda _: ()) | from_base(site, *_CONFIGURATION)
    patched = {path: read_toml(site.patched.text(path)) for path in site.patched.find("Cargo.toml")}
    dependencies = frozenset(name for data in patched.values() for name, _ in _dependencies(data))
    target = f"{site.scratch}/target"
    warm = f"if [ -d {site.deps}/target ]; then cp -a {site.deps}/target {site.scratch}; fi"
    prepare = f"{bring_lock('Cargo.lock', site.deps)} && {warm}"
    install = _install(site, inputs.files)
    installs = site.installs and bool(dependencies)
    return ToolchainPlan(
        recipe=recipe,
        manager="cargo",
        install=install if installs else None,
        env={
            **({"CARGO_HOME": f"{site.deps}/home"} if installs else {}),
            "CARGO_TARGET_DIR": target,
            "CARGO_NET_OFFLINE": "true",
            # Build products are held in memory, and debug information is most of their size.
            "CARGO_INCREMENTAL": "0",
            "CARGO_PROFILE_DEV_DEBUG": "0",
        },
        helpers=helpers("warm_cargo.sh"),
        # Making the lockfile here keeps it out of the patch.
        prepare=f"{prepare} && {{ [ -e Cargo.lock ] || cargo generate-lockfile; }}",
        suites=tuple(
            Suite(
                command=recorded(_TEST),
                folder=folder,
                select=lambda tests: recorded(_TEST + filters(tests)),
                label=_TEST,
            )
            for folder in _packages(site)
        ),
        reader=ReportParser(
            parse=partial(parse_cargo, root=site.base.root), env={"CARGO_TERM_COLOR": "never"}
        ),
        layout=_layout(site.base),
        dependencies=dependencies,
        scripts={path: site.patched.text(path) for path in site.patched.find("build.rs")},
        risks=risks + inputs.risks,
    )


def _recipe(folder: TreeFolder) -> tuple[Recipe, tuple[str, ...]]:
    text = nearest_text(folder, "rust-toolchain", "rust-toolchain.toml")
    channel = str(dig(read_toml(text), "toolchain", "channel") or "")
    channel = channel or ("" if "[" in text else pinned(folder, "rust", "rust-toolchain"))
    if version := re.match(r"1\.\d+(\.\d+)?(?![\d.]|-beta)", channel, re.ASCII):
        return Recipe("rust", {"RUST_VERSION": f"={version[0]}"}), ()
    if not channel or re.fullmatch(r"stable(-\D.*)?", channel):
        return Recipe("rust"), ()
    return Recipe("rust"), (f"The project asks for Rust {channel}; the stable release is used.",)


def _dependencies(manifest: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for holder in (manifest, table(manifest, "workspace"), *table(manifest, "target").values()):
        for kind in (*_KINDS, *(kind.replace("-", "_") for kind in _KINDS[1:])):
            yield from table(holder, kind).items()


def _sources(text: str) -> Iterator[str]:
    manifest = read_toml(text)
    for _, wish in _dependencies(manifest):
        yield from (str(place) for key in ("git", "registry-index") if (place := dig(wish, key)))
    yield from (repr(manifest[key]) for key in ("patch", "replace") if key in manifest)


def _install(site: ProjectContext, own: dict[str, bytes]) -> Install:
    above = outside(site.base, *_CONFIGURATION)
    files = own | {p: text for p, text in above.items() if re.fullmatch(r"(\.\./)+\.cargo/.*", p)}
    if any(b"../" in content for content in own.values()):
        files |= outside(site.base, "Cargo.toml")
    manifests = {
        p: read_toml(decode(text)) for p, text in files.items() if p.endswith("Cargo.toml")
    }
    settings = {p: read_toml(decode(text)) for p, text in files.items() if ".cargo/config" in p}
    hooked = any(_HOOKS.search(repr(each)) for each in settings.values())
    fetch = f"cargo fetch && {keep_lock('Cargo.lock', site.deps)}"
    steps = (
        InstallStep(
            StepKind.HOOKED_FETCH if hooked else StepKind.FETCH,
            fetch,
            {"CARGO_NET_OFFLINE": "false"},
        ),
        InstallStep(StepKind.BUILD, f"sh {site.scratch}/warm_cargo.sh {site.deps}"),
    )
    wanted = {f"{n} {wish}" for each in manifests.values() for n, wish in _dependencies(each)}
    wanted |= lock_wishes({path: text for path, text in files.items() if path == "Cargo.lock"})
    targets = [*_targets(site.base, manifests), *_targets(site.patched, manifests)]
    files |= dict.fromkeys(targets, _STAND_IN) | _vendored(site.base, settings)
    return Install(steps=steps, files=files, label="cargo fetch", wanted=frozenset(wanted))


def _targets(folder: TreeFolder, manifests: dict[str, dict[str, Any]]) -> Iterator[str]:
    """Cargo refuses a manifest whose targets are missing, so it gets a stand-in for each."""
    for path, manifest in manifests.items():
        home = posixpath.dirname(path)
        crate = folder.into(home)
        found = crate.find("/src/lib.rs", "/src/main.rs", "/build.rs")
        listed = [each for k in ("bin", "test", "bench", "example") for each in items(manifest, k)]
        for target in (table(manifest, "lib"), *listed):
            name = dig(target, "name")
            found += [str(dig(target, "path")), *crate.find(f"{name}.rs", f"**/{name}/main.rs")]
        found.append(str(dig(manifest, "package", "build")))
        found = [each for each in found if crate.read(each) is not None]
        if {"src/lib.rs", "src/main.rs"}.isdisjoint(found):
            found += crate.find(
                "/src/bin/*.rs", "/src/bin/*/main.rs", "/tests/*.rs", "/examples/*.rs"
            )
        yield from (join(home, each) for each in found if each.endswith(".rs"))


def _vendored(folder: TreeFolder, settings: dict[str, dict[str, Any]]) -> dict[str, bytes]:
    """The folders that stand in for a registry."""
    places = [
        join(posixpath.dirname(path), "..", str(place))
        for path, each in settings.items()
        for source in table(each, "source").values()
        if (place := dig(source, "directory") or dig(source, "local-registry"))
    ]
    return folder.contents(join(p, path) for p in places if p for path in folder.into(p).paths)


def _packages(site: ProjectContext) -> list[str]:
    manifest = read_toml(site.base.text("Cargo.toml"))
    listed, left_out = (
        matcher(*(f"/{join(each, 'Cargo.toml')}" for each in strings(manifest, "workspace", key)))
        for key in ("members", "exclude")
    )
    # A path dependency inside the workspace is a member without being listed.
    implied = {join(str(dig(wish, "path"))) for _, wish in _dependencies(manifest)}
    members = [
        folder
        for path in site.base.find("Cargo.toml")
        if (folder := posixpath.dirname(path)) and "workspace" in manifest
        if (listed(path) or folder in implied) and not left_out(path)
    ]
    return [""] + members if "package" in manifest or not members else members  # noqa: RUF005


def _layout(folder: TreeFolder) -> Layout:
    # Markdown that is included as documentation holds doctests.
    included = [
        f"/{join(posixpath.dirname(path), name)}"
        for path in folder.find("lib.rs")
        for name in re.findall(r'include_str!\s*\(\s*"([^"]+\.md)"', folder.text(path))
    ]
    return Layout(
        tests=("tests/", "tests.rs", "test.rs", "*_test.rs", "*_tests.rs", *included),
        runner=(*_CONFIGURATION, "rust-toolchain", "rust-toolchain.toml", "nextest.toml"),
        manifests={"Cargo.toml": _RUNNER_SECTIONS},
        separable={"*.rs": with_tests_of},
        inseparable={"*.rs": unswappable_tests},
    )


def parse_cargo(output: Output, root: str = "") -> SuiteReport | None:
    """`root` is the Cargo workspace's, from which the files of doctests are named."""
    text = decode(output.files["output"]) if "output" in output.files else output.text
    before, *rest = _TARGET.split(text)
    if not rest:
        if not _NOT_BUILT.search(before):
            return None
        errors = re.findall(r"^error.*(?:\n.+)*", before, re.MULTILINE)
        detail = clamp("\n\n".join(errors), DETAIL_LIMIT)
        return SuiteReport.of([Case(_GROUP, Outcome.ERROR, None, detail, group=True)])
    cases: list[Case] = []
    finished = not output.exit_code or bool(_LAST_WORD.search(text))
    for target, printed in zip(rest[::2], rest[1::2], strict=True):
        finished &= len(_END.findall(printed)) >= len(_START.findall(printed))
        results = list(_results(printed))
        if target is None:
            cases += _doctests(results, root)
            continue
        prefix = f"{_GROUP}::{join(output.folder, target)}"
        cases += [Case(f"{prefix}::{name}", outcome, None, why) for name, outcome, why in results]
        if finished and not _START.search(printed):  # it has a harness of its own
            failed = re.search(r"^error: test failed", printed, re.MULTILINE)
            outcome = Outcome.FAILED if failed else Outcome.PASSED
            cases.append(Case(prefix, outcome, None, clamp(printed, DETAIL_LIMIT)))
    return SuiteReport.of(cases, finished=finished)


def _results(printed: str) -> Iterator[tuple[str, Outcome, str]]:
    details = dict(_DETAIL.findall(printed))
    failed = {line.strip() for block in _FAILURES.findall(printed) for line in block.splitlines()}
    ended = _END.search(printed)
    for name, said in _RESULT.findall(printed):
        if name in failed or said.startswith("FAILED"):
            yield name, Outcome.FAILED, clamp(details.get(name, "").strip(), DETAIL_LIMIT)
        elif said.startswith("ignored"):
            yield name, Outcome.SKIPPED, said
        elif said == "ok" or ended:  # a child process can print between the name and its `ok`
            yield name, Outcome.PASSED, ""


def _doctests(results: Sequence[tuple[str, Outcome, str]], root: str) -> Iterator[Case]:
    """They are named by their line, which any edit moves, so they are counted instead."""
    found = [(m, how, why) for name, how, why in results if (m := _DOCTEST.fullmatch(name))]
    seen: Counter[str] = Counter()
    for match, outcome, detail in sorted(found, key=lambda each: int(each[0][3])):
        file = join(root, match[1])
        test = f"{_GROUP}::{file}::doc {match[2].rpartition('::')[2]}".rstrip()
        seen[test] += 1
        yield Case(f"{test}[{seen[test]}]", outcome, file, detail)


def filters(tests: Sequence[str]) -> str:
    """Arguments that make `cargo test` run at least these."""
    names = [test.split("::", 2)[2] if test.count("::") > 1 else "" for test in tests]
    if len(names) > _MAX_FILTERS or not all(re.fullmatch(r"[\w:#]+", name) for name in names):
        return ""
    return f" --tests -- {shlex.join(names)}"


RUST = Toolchain(name="rust", manifests=("Cargo.toml",), plan=plan)
