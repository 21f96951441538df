"""The commands that test a Cargo workspace, whole or in part."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from orchestrator.toolchains.base import ProjectContext, ReportParser, Suite
from orchestrator.toolchains.folders import join, relative
from orchestrator.toolchains.manifests import dig, items, strings, table
from orchestrator.toolchains.rust.ids import CARGO, FEATURES, is_doctest
from orchestrator.toolchains.rust.manifest import dependencies_of, members
from orchestrator.toolchains.rust.report import parse_cargo, parse_feature_suite, parse_suite

_TEST = "cargo test --workspace --no-fail-fast"
_HOSTS = ("X86_64_UNKNOWN_LINUX_GNU", "AARCH64_UNKNOWN_LINUX_GNU")
_WORD = re.compile(r"\w[\w:#./+-]*")
_MAX_FILTERS = 200
_MAX_SINGLE_FEATURES = 12


def reader(site: ProjectContext) -> ReportParser:
    """For commands that the user wrote, which find helpers/cargo_shim.sh in place of cargo."""
    env = _reporting_env(site) | {"PATH": f"{site.scratch}/bin:$PATH"}
    return ReportParser(parse=partial(parse_cargo, root=site.base.root), env=env)


def _reporting_env(site: ProjectContext) -> dict[str, str]:
    env = {"CARGO_TERM_COLOR": "never", "CARGO_TERM_QUIET": "false", "CARGO_TERM_VERBOSE": "false"}
    settings = site.base.top.all_text("**/.cargo/config", "**/.cargo/config.toml")
    if not re.search(r"^[^#\n]*\brunner\s*=", settings, re.MULTILINE):
        runner = f"sh {site.scratch}/cargo_runner.sh"
        env |= {f"CARGO_TARGET_{host}_RUNNER": runner for host in _HOSTS}
    return env


def suites(site: ProjectContext) -> tuple[Suite, ...]:
    """One with the default features, and one with all if there are more."""
    packages, root, env = members(site.base), site.base.root, _reporting_env(site)
    has_features = any(_features(manifest) for manifest in packages.values())
    # Before the edition of 2021, cargo refuses the root package's own name before a feature.
    optional = [
        f"{dig(manifest, 'package', 'name')}/{name}" if folder else name
        for folder, manifest in packages.items()
        for name in sorted(_features(manifest) - _default_features(manifest))
    ]
    commands = _Commands(
        scratch=site.scratch,
        root=root,
        targets=dict(_test_targets(site, packages)),
        # Where the base has no features, this changes nothing but to test those that a patch adds.
        flag="" if has_features else "--all-features",
        has_optional_features=bool(optional),
    )
    default = Suite(
        command=commands.whole(),
        select=commands.select,
        reader=ReportParser(env=env, parse=partial(parse_suite, root=root), selects_files=True),
        label=_TEST,
    )
    if not optional:
        return (default,)
    singles = list(filter(_WORD.fullmatch, optional))
    singles = singles if 1 < len(singles) <= _MAX_SINGLE_FEATURES else []
    commands = replace(commands, flag="--all-features", single_features=singles)
    with_features = Suite(
        command=commands.whole(),
        select=commands.select,
        reader=ReportParser(env=env, parse=partial(parse_feature_suite, root=root)),
        label=f"{_TEST} --all-features",
    )
    return default, with_features


def _features(manifest: dict[str, Any]) -> set[str]:
    """An optional dependency is a feature too, unless a feature names it with `dep:`."""
    declared = table(manifest, "features")
    named = {each for name in declared for each in strings(declared, name)}
    optional = {
        name for name, requirement in dependencies_of(manifest) if dig(requirement, "optional")
    }
    return {*declared, *(name for name in optional if f"dep:{name}" not in named)}


def _default_features(manifest: dict[str, Any]) -> set[str]:
    found, waiting = set[str](), ["default"]
    while waiting:
        if (name := waiting.pop()) not in found:
            found.add(name)
            waiting += strings(manifest, "features", name)
    return found


def _test_targets(
    site: ProjectContext, packages: Mapping[str, dict[str, Any]]
) -> Iterator[tuple[str, str]]:
    """Cargo's flag for each target whose file's name does not give it."""
    for folder, manifest in packages.items():
        yield join(folder, str(dig(manifest, "lib", "path") or "src/lib.rs")), "--lib"
        for path in site.base.into(folder).find("/tests/*/main.rs"):
            yield join(folder, posixpath.dirname(path)), f"--test={path.split('/')[1]}"
        for target in items(manifest, "test"):
            if path := dig(target, "path"):
                yield join(folder, str(path)), f"--test={dig(target, 'name')}"


@dataclass(frozen=True, slots=True, kw_only=True)
class _Commands:
    scratch: str
    root: str
    targets: Mapping[str, str]
    flag: str
    has_optional_features: bool
    single_features: Sequence[str] = ()

    def whole(self) -> str:
        return self._script(targets=(), filters=())

    def select(self, selection: Sequence[str]) -> str:
        ids = [each.removeprefix(f"{FEATURES}::") for each in selection]
        if not any("::" in each or each == CARGO for each in ids):
            return self._files([relative(path, self.root) for path in ids])
        parts = [each.split("::", 2) for each in ids]
        if not all(len(each) > 1 and each[0] == CARGO for each in parts):
            return self.whole()
        tests = [(relative(each[1], self.root), "".join(each[2:])) for each in parts]
        has_doctests = any(map(is_doctest, ids))
        # A doctest's own name holds its line, so all those of its file are run.
        pairs = zip(ids, tests, strict=True)
        names = sorted({file if is_doctest(test) else name for test, (file, name) in pairs})
        can_filter = len(names) <= _MAX_FILTERS and all(map(_WORD.fullmatch, names))
        if has_doctests:
            return self._script(targets=(), filters=names if can_filter else ())
        flags = {self._target(file) for file, _ in tests}
        if "" in flags and not can_filter:  # a group may be an example, or a package with doctests
            return self.whole()
        targets = ["--tests"] if "" in flags else sorted(flags)
        return self._script(targets=targets, filters=["--exact", *names] if can_filter else ())

    def _script(self, *, targets: Sequence[str], filters: Sequence[str]) -> str:
        narrowing = " ".join(targets), " ".join(filters)
        return shlex.join(
            ["sh", f"{self.scratch}/test_cargo.sh", *narrowing, self.flag, *self.single_features]
        )

    def _files(self, paths: Sequence[str]) -> str:
        """Runs the tests in these files. Helpers and data among them run nothing."""
        arguments = set()
        for path in (path for path in paths if path.endswith(".rs")):
            module = re.search(r"(?:^|/)src/([\w/]+?)(?:/mod)?\.rs$", path)
            if target := self._target(path):
                arguments.add(target)
            elif module and module[1] != "main" and not module[1].startswith("bin/"):
                arguments.add(f"--tests -- {module[1].replace('/', '::')}::")
            elif module:
                arguments.add("--bins")
        features = "yes" if self.has_optional_features else ""
        script = f"{self.scratch}/test_cargo_files.sh"
        return shlex.join(["sh", script, self.flag, features, *sorted(arguments)])

    def _target(self, path: str) -> str:
        """Cargo's flag for the target that the file is the root of, or lies in. May be empty."""
        found = re.search(r"(?:^|/)tests/([^/]+?)(?:/main)?\.rs$", path)
        flag = f"--test={found[1]}" if found and "/src/" not in f"/{path}" else ""
        for place in (path, *re.findall(r"^((?:.*/)?tests/[^/]+)/", path)):
            flag = self.targets.get(place, flag)
        return flag if re.fullmatch(r"[\w=-]+", flag) else ""
