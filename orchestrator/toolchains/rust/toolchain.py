"""Rust: crates are fetched and compiled once, and the project's own are compiled in each run."""

import posixpath
import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from orchestrator.sandbox.images.catalogue import Recipe
from orchestrator.toolchains.base import (
    Install,
    Kind,
    Layout,
    ProjectContext,
    ReportParser,
    Step,
    Suite,
    Toolchain,
    ToolchainPlan,
)
from orchestrator.toolchains.common import (
    bring_lock,
    helpers,
    keep_lock,
    lock_wishes,
    nearest_text,
    outside,
    pinned,
)
from orchestrator.toolchains.folders import TreeFolder, decode, join, matcher
from orchestrator.toolchains.junit import recorded
from orchestrator.toolchains.rust.inline import unswappable_doctests, with_tests_of
from orchestrator.toolchains.rust.report import filters, parse_cargo
from orchestrator.toolchains.sections import dig, items, read_toml, strings, table, toml_sections
from orchestrator.toolchains.vetting import from_base, vet

_TEST = "cargo test --no-fail-fast"
_KINDS = ("dependencies", "dev-dependencies", "build-dependencies")
_CONFIGURATION = ("**/.cargo/config", "**/.cargo/config.toml")
_HOOKS = re.compile(r"'(env|include|credential-alias|[\w-]*credential-providers?|rustc[\w-]*)':")
_STAND_IN = b"#![allow(warnings)]\nfn main() {}\n"
_RUNNER_SECTIONS = toml_sections(
    ("test",), ("lib", "test"), ("lib", "doctest"), ("lib", "harness"), ("package", "autotests"),
    ("profile", "test"), ("profile", "dev"),
)  # fmt: skip


def plan(site: ProjectContext) -> ToolchainPlan:
    recipe, risks = _recipe(site.base)
    manifests = vet(site, ["Cargo.toml"], _sources)
    inputs = manifests | vet(site, ["/Cargo.lock"], lambda _: ()) | from_base(site, *_CONFIGURATION)
    reader = ReportParser(partial(parse_cargo, root=site.base.root), {"CARGO_TERM_COLOR": "never"})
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
                recorded(_TEST),
                folder,
                reader,
                lambda tests: recorded(_TEST + filters(tests)),
                label=_TEST,
            )
            for folder in _packages(site)
        ),
        reader=reader,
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
        Step(Kind.HOOKED_FETCH if hooked else Kind.FETCH, fetch, {"CARGO_NET_OFFLINE": "false"}),
        Step(Kind.BUILD, f"sh {site.scratch}/warm_cargo.sh {site.deps}"),
    )
    wanted = {f"{n} {wish}" for each in manifests.values() for n, wish in _dependencies(each)}
    wanted |= lock_wishes({path: text for path, text in files.items() if path == "Cargo.lock"})
    targets = [*_targets(site.base, manifests), *_targets(site.patched, manifests)]
    files |= dict.fromkeys(targets, _STAND_IN) | _vendored(site.base, settings)
    return Install(steps, files, "cargo fetch", frozenset(wanted))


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
        inseparable={"*.rs": unswappable_doctests},
    )


RUST = Toolchain("rust", ("Cargo.toml",), plan, aliases=("cargo",))
