"""Which of a Rust project's files are tests: by their names, and by how they are compiled."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from orchestrator.toolchains.base import Layout, ProjectContext
from orchestrator.toolchains.folders import TreeFolder, decode, join, matcher
from orchestrator.toolchains.manifests import dig, items, read_toml, toml_sections
from orchestrator.toolchains.rust.clippy import SETTINGS
from orchestrator.toolchains.rust.inline_tests import (
    has_bare_tests,
    unswappable_tests,
    with_tests_of,
)
from orchestrator.toolchains.rust.modules import Modules, compiled_files

CONFIGURATION = ("**/.cargo/config", "**/.cargo/config.toml")
_TEST_NAMES = ("tests/", "tests.rs", "test.rs", "*_test.rs", "*_tests.rs")
_RUNNER_SECTIONS = toml_sections(
    ("test",), ("lib", "test"), ("lib", "doctest"), ("lib", "harness"), ("package", "autotests"),
    ("profile", "test"), ("profile", "dev"), ("lints",), ("workspace", "lints"),
)  # fmt: skip


def layout(site: ProjectContext) -> Layout:
    base = site.base
    # Markdown that is included as documentation holds doctests.
    included = [
        join(posixpath.dirname(path), name)
        for path in base.find("lib.rs")
        for name in re.findall(r'include_str!\s*\(\s*"([^"]+\.md)"', base.text(path))
    ]
    modules = _modules(base)
    tests = {*included, *modules.tests}
    # The base has no say about a file that it lacks.
    if added := {path for path in site.patched.paths - base.paths if path.endswith(".rs")}:
        tests |= added & _modules(site.patched).tests
    return Layout(
        tests=(*_TEST_NAMES, *map(_exactly, sorted(tests))),
        not_tests=tuple(map(_exactly, _only_named_like_tests(base, modules))),
        sources=("*.rs",),
        runner=(*CONFIGURATION, *SETTINGS, "rust-toolchain", "rust-toolchain.toml", "nextest.toml"),
        manifests={"Cargo.toml": _RUNNER_SECTIONS},
        separable={"*.rs": with_tests_of},
        inseparable={"*.rs": unswappable_tests},
    )


def _exactly(path: str) -> str:
    return "/" + re.sub(r"([\\*?\[])", r"\\\1", path)


def _modules(folder: TreeFolder) -> Modules:
    product, tests = [], []
    for path in folder.find("Cargo.toml"):
        home, manifest = posixpath.dirname(path), read_toml(folder.text(path))
        crate = folder.into(home)
        named = [dig(manifest, "lib", "path"), dig(manifest, "package", "build")]
        named += [dig(target, "path") for target in items(manifest, "bin")]
        usual = ("/src/lib.rs", "/src/main.rs", "/src/bin/*.rs", "/src/bin/*/main.rs", "/build.rs")
        # A package among the tests is their helper or their sample.
        if not matcher("tests/")(path):
            product += [join(home, str(each)) for each in (*crate.find(*usual), *named)]
        named = [dig(target, "path") for target in items(manifest, "test")]
        found = crate.find("/tests/*.rs", "/tests/*/main.rs")
        tests += [join(home, str(each)) for each in (*found, *named)]
    return compiled_files(folder, product_roots=product, test_roots=tests)


def _only_named_like_tests(folder: TreeFolder, modules: Modules) -> Iterator[str]:
    """A module of tests is often declared without `#[cfg(test)]`, so that alone is no use of it."""
    suspects = set(filter(matcher(*_TEST_NAMES), modules.product))
    for path in sorted(suspects):
        if has_bare_tests(folder.read(path) or b""):
            continue
        parts = PurePosixPath(path).with_suffix("").parts
        name = next(part for part in reversed(parts) if re.fullmatch(r"(.*_)?tests?", part))
        use = rf"\b{re.escape(name)}::"
        if name not in ("test", "tests"):
            use += rf"|\bpub mod {re.escape(name)}\b"
        users = folder.contents(modules.product - suspects).values()
        if path in modules.roots or any(_uses(content, use) for content in users):
            yield path


def _uses(content: bytes, pattern: str) -> bool:
    """Whether the code outside the file's tests and comments has it."""
    if not re.search(pattern, decode(content)):
        return False
    return bool(re.search(pattern, re.sub(r"//.*", "", decode(with_tests_of(content, b"")))))
