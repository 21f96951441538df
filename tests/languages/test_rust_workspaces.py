"""What the Rust suites report, from real cargo in one container for each project."""

from contextlib import asynccontextmanager

import pytest

from orchestrator.domain.test_results import End, Outcome
from orchestrator.toolchains.reports import Output
from tests.support.gates import open_gate, shared_project

pytestmark = [pytest.mark.anyio, pytest.mark.languages]

PASSES = "#[test]\nfn works() {}\n"
DOCUMENTED = "/// ```\n/// assert!(true);\n/// ```\npub fn one() {}\n"
REPORTS = "/tmp/reports"


def manifest(name, more=""):
    return f'[package]\nname = "{name}"\nversion = "0.1.0"\nedition = "2024"\n{more}'


class Project:
    def __init__(self, environment, sandbox):
        self._environment, self._sandbox = environment, sandbox
        self.suites = environment.project_plan.suites

    async def write(self, path, text):
        command = 'mkdir -p "$(dirname "$FILE")" && printf %s "$TEXT" >"$FILE"'
        await self._sandbox.run(command, 60, {"FILE": path, "TEXT": text})

    async def typed(self, command):
        return await self.run(self._environment.project_plan.own_command(command))

    async def run(self, job, *selection):
        """The report, and the command's exit status."""
        command = job.suite.select(selection) if selection else job.command
        env = {**job.env, **job.suite.reader.env, "COUNCIL_REPORTS": REPORTS}
        await self._sandbox.run(f"rm -rf {REPORTS}; mkdir {REPORTS}", 60)
        result = await self._sandbox.run(self._environment.line(command, job.folder, env), 300)
        listing = await self._sandbox.run(f"cd {REPORTS} && find . -type f -printf '%P\\n'", 60)
        files = {
            name: await self._sandbox.read(f"{REPORTS}/{name}", 2**24)
            for name in listing.output.splitlines()
        }
        output = Output(job.folder, result.exit_code, result.output, files)
        return job.suite.reader.parse(output), result.exit_code


@asynccontextmanager
async def opened(tmp_path_factory, files):
    async with open_gate(shared_project(tmp_path_factory, files)) as judge:
        environment = await judge.environment()
        with judge.store.lease(judge.snapshot.tree, purpose="expert") as worktree:
            async with environment.open(worktree) as prepared:
                assert not prepared.build_failures
                yield Project(environment, prepared.sandbox)


def outcomes(report):
    return {test: case.outcome.value for test, case in report.cases.items()}


WORKSPACE = {
    "rs/Cargo.toml": '[workspace]\nresolver = "2"\nmembers = ["a", "b"]\n',
    "rs/a/Cargo.toml": manifest("a"),
    "rs/a/src/lib.rs": DOCUMENTED,
    "rs/a/tests/it.rs": "#[test]\nfn works() { assert_eq!(1, 2); }\n",
    "rs/b/Cargo.toml": manifest("b", "[lib]\ndoctest = false\n"),
    "rs/b/src/lib.rs": DOCUMENTED + PASSES,
    "rs/b/tests/it.rs": PASSES + "#[test]\nfn works_too() {}\n",
}
ALL = {
    "cargo::rs/a/src/lib.rs::doc one[1]": "passed",
    "cargo::rs/a/tests/it.rs::works": "failed",
    "cargo::rs/b/src/lib.rs::works": "passed",
    "cargo::rs/b/tests/it.rs::works": "passed",
    "cargo::rs/b/tests/it.rs::works_too": "passed",
}
OF_B = {test: outcome for test, outcome in ALL.items() if "/b/" in test}


async def test_ids_are_the_same_however_cargo_is_run(tmp_path_factory):
    async with opened(tmp_path_factory, WORKSPACE) as project:
        (suite,) = project.suites
        report, status = await project.run(suite)
        assert (outcomes(report), report.end, status) == (ALL, End.COMPLETE, 101)
        assert "assertion" in report.cases["cargo::rs/a/tests/it.rs::works"].detail
        for command, expected in {
            "cd rs && cargo test --workspace": ALL,
            "cd rs && cargo test --all --verbose | tail -1": ALL,
            "cd rs && cargo -q test -p b": OF_B,
            "cd rs/b && cargo test --no-fail-fast --color always -- --nocapture": OF_B,
        }.items():
            report, _ = await project.typed(command)
            assert (outcomes(report), report.end) == (expected, End.COMPLETE)

        for test in ("cargo::rs/b/tests/it.rs::works_too", "cargo::rs/a/src/lib.rs::doc one[1]"):
            report, status = await project.run(suite, test)
            assert (outcomes(report), status) == ({test: "passed"}, 0)
        await project.write("rs/b/tests/new.rs", PASSES)
        report, status = await project.run(suite, "rs/b/tests/new.rs", "rs/b/tests/data.txt")
        assert (outcomes(report), status) == ({"cargo::rs/b/tests/new.rs::works": "passed"}, 0)


async def test_what_crashes_or_does_not_compile_hides_nothing_else(tmp_path_factory):
    async with opened(tmp_path_factory, WORKSPACE) as project:
        (suite,) = project.suites
        others = {test: outcome for test, outcome in ALL.items() if "a/tests" not in test}

        await project.write("rs/a/tests/it.rs", "#[test]\nfn works() { std::process::exit(0) }\n")
        report, _ = await project.run(suite)
        assert (outcomes(report), report.end) == (others, End.CRASHED)

        unbuilt = ("a/tests/it.rs", "a/examples/demo.rs", "b/benches/speed.rs")
        for count, path in enumerate(unbuilt):
            await project.write(f"rs/{path}", f"fn main() {{ missing_{count}() }}\n")
        report, status = await project.run(suite)
        assert outcomes(report) == others | {f"cargo::rs/{path}": "error" for path in unbuilt}
        assert (report.end, status) == (End.COMPLETE, 101)
        first_line = report.find("cargo::rs/a/tests/it.rs::works").detail.splitlines()[0]
        assert first_line == "error[E0425]: cannot find function `missing_0` in this scope"

        await project.write("rs/a/src/lib.rs", "pub fn one() -> u8 { true }\n")
        report, _ = await project.run(suite)
        assert outcomes(report) == OF_B | {
            "cargo::rs/a": "error",
            "cargo::rs/b/benches/speed.rs": "error",
        }
        assert report.find("cargo::rs/a/src/lib.rs::doc one[1]").detail.startswith("error[E0308]")


@pytest.mark.parametrize("edition", ["2018", "2024"])
async def test_a_feature_that_never_builds_hides_no_other(tmp_path_factory, edition):
    features = '[features]\nnightly = []\n[dependencies]\nitoa = { version = "1", optional = true }'
    source = (
        '#[cfg(feature = "nightly")]\ncompile_error!("not on stable");\n'
        '#[cfg(feature = "itoa")]\n#[test]\nfn shows() { itoa::Buffer::new(); }\n'
    )
    package = manifest("a", features).replace("2024", edition)
    files = {"Cargo.toml": package, "src/lib.rs": source + PASSES}
    async with opened(tmp_path_factory, files) as project:
        default, with_features = project.suites
        report, _ = await project.run(default)
        assert outcomes(report) == {"cargo::src/lib.rs::works": "passed"}

        report, _ = await project.run(with_features)
        assert outcomes(report) == {
            "features::cargo": "error",
            "features::nightly::cargo": "error",
            "features::cargo::src/lib.rs::shows": "passed",
            "features::cargo::src/lib.rs::works": "passed",
        }

        await project.write("src/lib.rs", source + '#[cfg(feature = "itoa")]\nuse gone;\n')
        report, _ = await project.run(with_features)
        assert report.cases["features::itoa::cargo"].outcome is Outcome.ERROR
