"""Rust: crates are fetched and compiled once, and the project's own are compiled in each run."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any

from orchestrator.sandbox.images.catalogue import Recipe
from orchestrator.toolchains.base import (
    Install,
    InstallStep,
    Linter,
    ProjectContext,
    StepKind,
    Toolchain,
    ToolchainPlan,
)
from orchestrator.toolchains.folders import TreeFolder, decode, join
from orchestrator.toolchains.install_inputs import from_base, lock_requirements, outside, vet
from orchestrator.toolchains.manifests import dig, items, read_toml, table
from orchestrator.toolchains.rust.clippy import clippy_options
from orchestrator.toolchains.rust.layout import CONFIGURATION, layout
from orchestrator.toolchains.rust.manifest import dependencies_of
from orchestrator.toolchains.rust.suites import reader, suites
from orchestrator.toolchains.shell import bring_lock, helpers, keep_lock
from orchestrator.toolchains.versions import nearest_text, pinned

_HOOKS = re.compile(r"'(env|include|credential-alias|[\w-]*credential-providers?|rustc[\w-]*)':")
_HELPERS = (
    "warm_cargo.sh", "test_cargo.sh", "test_cargo_files.sh", "cargo_shim.sh", "cargo_runner.sh",
    "clippy.sh",
)  # fmt: skip
_STAND_IN = b"#![allow(warnings)]\nfn main() {}\n"


def plan(site: ProjectContext) -> ToolchainPlan:
    recipe, version_gap = _recipe(site.base)
    manifests = vet(site, ["Cargo.toml"], _sources)
    inputs = manifests | vet(site, ["/Cargo.lock"], lambda _: ()) | from_base(site, *CONFIGURATION)
    patched = {path: read_toml(site.patched.text(path)) for path in site.patched.find("Cargo.toml")}
    dependencies = frozenset(name for data in patched.values() for name, _ in dependencies_of(data))
    target = f"{site.scratch}/target"
    warm = f"if [ -d {site.deps}/target ]; then cp -a {site.deps}/target {site.scratch}; fi"
    shim = f"install -D {site.scratch}/cargo_shim.sh {site.scratch}/bin/cargo"
    prepare = f"{shim} && {bring_lock('Cargo.lock', site.deps)} && {warm}"
    clippy = clippy_options(site.base)
    install = _install(site, inputs.files, clippy and clippy[0])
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
        helpers=helpers(*_HELPERS),
        # Making the lockfile here keeps it out of the patch.
        prepare=f"{prepare} && {{ [ -e Cargo.lock ] || cargo generate-lockfile; }}",
        suites=suites(site),
        reader=reader(site),
        linters=(_linter(site, *clippy),) if clippy else (),
        layout=layout(site),
        dependencies=dependencies,
        scripts={path: site.patched.text(path) for path in site.patched.find("build.rs")},
        version_gap=version_gap,
        risks=(*filter(None, [version_gap]), *inputs.risks),
    )


def _linter(site: ProjectContext, options: str, levels: str) -> Linter:
    arguments = f"{options} -- {levels}".strip()
    label = f"cargo clippy {arguments}".removesuffix(" --")
    return Linter(command=f"sh {site.scratch}/clippy.sh {arguments}", label=label)


def _recipe(folder: TreeFolder) -> tuple[Recipe, str | None]:
    """The image, and how its Rust differs from the project's."""
    text = nearest_text(folder, "rust-toolchain", "rust-toolchain.toml")
    channel = str(dig(read_toml(text), "toolchain", "channel") or "")
    channel = (
        folder.versions.chosen.get("rust")
        or channel
        or ("" if "[" in text else pinned(folder, "rust", "rust-toolchain"))
    )
    if version := re.match(r"1\.\d+(\.\d+)?(?![\d.]|-beta)", channel, re.ASCII):
        return Recipe("rust", {"RUST_VERSION": f"={version[0]}"}), None
    if not channel or re.fullmatch(r"stable(-\D.*)?", channel):
        return Recipe("rust"), None
    return Recipe("rust"), f"The project asks for Rust {channel}; the stable release is used."


def _sources(text: str) -> Iterator[str]:
    manifest = read_toml(text)
    for _, requirement in dependencies_of(manifest):
        yield from (
            str(place) for key in ("git", "registry-index") if (place := dig(requirement, key))
        )
    yield from (repr(manifest[key]) for key in ("patch", "replace") if key in manifest)


def _install(site: ProjectContext, own: dict[str, bytes], clippy: str | None) -> Install:
    above = outside(site.base, *CONFIGURATION)
    files = own | {p: text for p, text in above.items() if re.fullmatch(r"(\.\./)+\.cargo/.*", p)}
    if any(b"../" in content for content in own.values()):
        files |= outside(site.base, "Cargo.toml")
    manifests = {
        p: read_toml(decode(text)) for p, text in files.items() if p.endswith("Cargo.toml")
    }
    settings = {p: read_toml(decode(text)) for p, text in files.items() if ".cargo/config" in p}
    hooked = any(_HOOKS.search(repr(each)) for each in settings.values())
    fetch = f"cargo fetch && {keep_lock('Cargo.lock', site.deps)}"
    warm = f"sh {site.scratch}/warm_cargo.sh {site.deps}"
    steps = (
        InstallStep(
            StepKind.HOOKED_FETCH if hooked else StepKind.FETCH,
            fetch,
            {"CARGO_NET_OFFLINE": "false"},
        ),
        InstallStep(
            StepKind.BUILD, f"cargo clippy {clippy} --keep-going; {warm}" if clippy else warm
        ),
    )
    wanted = {
        f"{n} {requirement}"
        for each in manifests.values()
        for n, requirement in dependencies_of(each)
    }
    wanted |= lock_requirements(
        {path: text for path, text in files.items() if path == "Cargo.lock"}
    )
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


RUST = Toolchain(name="rust", manifests=("Cargo.toml",), plan=plan)
