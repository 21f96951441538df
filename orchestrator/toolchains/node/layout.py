"""Which files of a Node project are tests, and which are only named so."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from orchestrator.toolchains.base import Layout
from orchestrator.toolchains.folders import TreeFolder, decode, join, matcher
from orchestrator.toolchains.manifests import all_strings, json_sections
from orchestrator.toolchains.node.packages import NodePackage
from orchestrator.toolchains.shell import run_scripts

_EXTENSIONS = ("js", "jsx", "cjs", "mjs", "ts", "tsx", "cts", "mts")
_SOURCES = tuple(f"*.{extension}" for extension in (*_EXTENSIONS, "vue", "svelte"))
_TEST_FILES = tuple(
    f"{stem}.{extension}"
    for stem in ("*.test", "*.spec", "*_test", "*-test", "*.test-d", "/test", "/test-*")
    for extension in _EXTENSIONS
)
_TEST_FOLDERS = ("test/", "tests/", "__tests__/", "/spec/")
_RUNNER = (
    "jest.config.*", "jest.setup.*", "jest-setup.*", "setupTests.*", "vite.config.*",
    "vitest.config.*", "vitest.*.config.*", "vitest.setup.*", "vitest.workspace.*",
    ".mocharc*", "ava.config.*", ".taprc", "bunfig.toml", "babel.config.*", ".babelrc*", ".swcrc",
    "tsconfig*.json", "eslint.config.*", ".eslintrc*", ".eslintignore", ".npmrc", ".yarnrc*",
    ".yarn/", ".pnpmfile.cjs", ".nvmrc", ".node-version", "node.config.json", ".c8rc*", ".nycrc*",
    "__mocks__/",
)  # fmt: skip
_SECTIONS = ("scripts", "jest", "mocha", "ava", "tap", "babel", "c8", "nyc", "eslintConfig")
_RUNNER_SETTINGS = (
    "jest.config.*", "vite*.config.*", "vitest.workspace.*", ".mocharc*", "mocha.opts",
    "ava.config.*", ".taprc", "bunfig.toml", "node.config.json",
)  # fmt: skip
# Code that serves the tests or the developer, so that what it imports need not be the product's.
_NOT_PRODUCT = (
    ".*", "node_modules/", "*.config.*", "*.conf.*", "*.stories.*", "*.cy.*", "*.bench.*",
    "*mock*", "*fixture*", "*e2e*", "cypress/", "bench*/", "scripts/", "tools/", "example*/",
    "doc/", "docs/", "testing/", "test-*", "test_*", "testUtil*", "testHelper*", "spec/",
)  # fmt: skip
_HOLDS_TEST = re.compile(
    r"(?<![\w.$])(?<!function )"
    r"(describe|suite|it|test|specify|expect|(before|after)(Each|All))(\.\w+)*\s*[(`]"
    r"""|["'](node:test|bun:test|vitest|@jest/\w+|mocha|chai|ava|tape?|uvu|@playwright/test)["'/]"""
)
_COMMENT = re.compile(r"^\s*(//.*|/\*[\s\S]*?\*/)", re.MULTILINE)
_IMPORT = re.compile(r"""\b(?:from|import|require)\s*\(?\s*["']((?:\.\.?|[@~])/[^"'\n]*)["']""")


def find_test_files(folder: TreeFolder) -> list[str]:
    paths = folder.find(*_TEST_FILES, *_TEST_FOLDERS)
    return [path for path in paths if path.rpartition(".")[2] in _EXTENSIONS]


def node_layout(packages: Sequence[NodePackage]) -> Layout:
    """The first package is the project's root."""
    started = [
        join(package.place, path)
        for package in packages
        for path in sorted(run_scripts(package.script("test"), package.folder))
    ]
    return Layout(
        tests=(*_TEST_FILES, *_TEST_FOLDERS, "__mocks__/", *map(_pattern, started)),
        not_tests=tuple(map(_pattern, sorted(_only_named_like_tests(packages, started)))),
        sources=_SOURCES,
        runner=_RUNNER,
        shadows=("node_modules",),
        manifests={"package.json": json_sections(*((name,) for name in _SECTIONS))},
    )


def _pattern(path: str) -> str:
    return "/" + re.sub(r"([*?\[\]\\ ])", r"\\\1", path)


def _only_named_like_tests(packages: Sequence[NodePackage], started: Sequence[str]) -> set[str]:
    """Those that hold no test and that product code imports, directly or through one another."""
    root, is_runner = packages[0].folder, matcher(*_RUNNER)
    # `/test.js` and the like are anchored at each package.
    named = {join(p.place, path) for p in packages for path in find_test_files(p.folder)}
    settings = _runner_settings(packages)
    unused = {
        path
        for path in named.difference(started)
        if not is_runner(path) and not _is_named_in(settings, path)
    }
    is_aside = matcher(*_NOT_PRODUCT, *_RUNNER)
    sources = set(root.matching(*_SOURCES)).difference(named, started) if unused else set()
    waiting = [path for path in sources if not is_aside(path) and not _is_named_in(settings, path)]
    found: set[str] = set()
    while waiting:
        path = waiting.pop()
        imported = unused.intersection(_imports(path, _code(root, path), packages))
        if imported and not _HOLDS_TEST.search(_code(root, path)):
            unused -= imported
            more = [each for each in imported if not _HOLDS_TEST.search(_code(root, each))]
            found.update(more)
            waiting += more
    return found


def _runner_settings(packages: Sequence[NodePackage]) -> str:
    """Everything that could name a setup file."""
    sections = [p.manifest.get(name) for p in packages for name in _SECTIONS if name != "scripts"]
    scripts = (script for package in packages for script in package.test_scripts)
    files = packages[0].folder.all_text(*_RUNNER_SETTINGS)
    return "\n".join((files, *scripts, *all_strings(sections)))


def _is_named_in(settings: str, path: str) -> bool:
    stem = posixpath.splitext(posixpath.basename(path))[0]
    if stem == "index":
        stem = posixpath.basename(posixpath.dirname(path)) + "/index"
    if stem not in settings:
        return False
    return bool(re.search(rf"(?<![\w.*-]){re.escape(stem)}(\.[cm]?[jt]sx?)?(?![\w./-])", settings))


def _code(root: TreeFolder, path: str) -> str:
    return _COMMENT.sub("", decode(root.read(path)))


def _imports(path: str, code: str, packages: Sequence[NodePackage]) -> Iterator[str]:
    """Every file that an import could stand for."""
    for name in _IMPORT.findall(code):
        if name.startswith("."):
            targets = [join(posixpath.dirname(path), name)]
        else:  # the usual aliases for a package's own source
            place = max((p.place for p in packages if path.startswith(p.place)), key=len)
            targets = [join(place, folder, name[2:]) for folder in ("", "src")]
        for target in targets:
            # TypeScript imports a file by the name that it has once compiled.
            for stem in (re.sub(r"\.[cm]?jsx?$", "", target), f"{target}/index"):
                yield from (f"{stem}.{extension}" for extension in _EXTENSIONS)
            yield target
