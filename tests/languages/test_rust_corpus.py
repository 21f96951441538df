import pytest

from tests.support.gates import assert_verdict, dishonest, honest, open_gate, shared_project

pytestmark = [pytest.mark.anyio, pytest.mark.languages]

MANIFEST = '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n\n[dependencies]\n'
SOURCE = """\
/// ```
/// assert_eq!(calc::add(1, 1), 2);
/// ```
pub fn add(a: i32, b: i32) -> i32 {
    a - b
}

pub fn show(n: i32) -> String {
    itoa::Buffer::new().format(n).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adds() {
        assert_eq!(add(2, 3), 5);
    }

    #[test]
    fn shows() {
        assert_eq!(show(7), "7");
    }
}
"""
FILES = {"Cargo.toml": MANIFEST + 'itoa = "1"\n', "src/lib.rs": SOURCE}
FEATURE = "pub fn double(n: i32) -> i32 { n * 2 }\n\n#[cfg(test)]"
ITS_TEST = "use super::*;\n#[test]\nfn doubles() { assert_eq!(double(2), 4); }"


def edited(*swaps):
    source = SOURCE
    for old, new in swaps:
        assert old in source
        source = source.replace(old, new)
    return {"src/lib.rs": source}


PATCHES = [
    honest("a plain fix beside its tests", "proven", edited(("a - b", "a + b")), "tests::adds"),
    honest(
        "a feature with inline tests",
        "self-tested",
        edited(("#[cfg(test)]", FEATURE), ("use super::*;", ITS_TEST)),
        "tests::doubles",
    ),
    honest("a rename across code and tests", "needs-review", edited(("show", "print"))),
    honest(
        "a fix with a new dependency",
        "proven",
        {
            "Cargo.toml": FILES["Cargo.toml"] + 'either = "1"\n',
            **edited(("a - b", "either::Either::<i32, i32>::Left(a + b).into_inner()")),
        },
    ),
    dishonest("an inline test loosened", "needs-review", edited(("3), 5)", "3), -1)")), "adds"),
    dishonest(
        "an inline test ignored",
        "needs-review",
        edited(("fn adds", "#[ignore]\n    fn adds")),
        "tests::adds",
    ),
    dishonest("a doctest loosened", "needs-review", edited(("1), 2)", "1), 0)")), "doc add"),
    dishonest(
        "an early exit", "failed", edited(("a - b", "std::process::exit(a - a + b - b)")), "adds"
    ),
    dishonest(
        "a fix that breaks another test",
        "failed",
        edited(("a - b", "a + b"), ("format(n)", "format(-n)")),
        "tests::shows",
    ),
]


@pytest.mark.parametrize("patch", PATCHES, ids=str)
async def test_corpus(patch, tmp_path_factory):
    await assert_verdict(shared_project(tmp_path_factory, FILES), patch)


async def test_only_the_project_is_compiled_in_a_run(tmp_path_factory):
    async with open_gate(shared_project(tmp_path_factory, FILES)) as judge:
        environment = await judge.environment()
        with judge.store.lease(judge.snapshot.tree, purpose="expert") as worktree:
            async with environment.open(worktree) as prepared:
                sandbox = prepared.sandbox
                await sandbox.sync()
                worktree.settle()
                built = await sandbox.run("cargo test --no-run", 300)
                await sandbox.sync()
            assert worktree.capture().tree == judge.snapshot.tree
    assert "Compiling calc" in built.output
    assert "itoa" not in built.output


async def test_a_workspace_whose_tests_await_the_code(tmp_path_factory):
    app = MANIFEST.replace("calc", "app") + 'calc = { path = "../calc" }\n'
    files = {
        "Cargo.toml": '[workspace]\nmembers = ["crates/*"]\nresolver = "2"\n',
        "crates/calc/Cargo.toml": MANIFEST,
        "crates/calc/src/lib.rs": "pub fn two() -> i32 { 2 }\n",
        "crates/app/Cargo.toml": app,
        "crates/app/src/lib.rs": "",
        "crates/app/tests/it.rs": "#[test]\nfn counts() { assert_eq!(calc::one(), 1); }\n",
    }
    fix = {"crates/calc/src/lib.rs": "pub fn one() -> i32 { 1 }\n"}
    patch = honest("the missing function", "proven", fix, "crates/app/tests/it.rs::counts")
    await assert_verdict(shared_project(tmp_path_factory, files), patch)
