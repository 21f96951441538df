"""Line evidence from the coverage tools of Node, Go and Rust."""

import pytest

from tests.support.lines import assert_marked, measured
from tests.support.node_projects import package

pytestmark = [pytest.mark.anyio, pytest.mark.languages]

NODE = {
    "package.json": package("calc", "node --test"),
    "calc.js": "exports.add = (a, b) => {\n  return a - b;\n};\n",
    "test/calc.test.js": """\
const assert = require('node:assert');
const { add } = require('../calc.js');

require('node:test')('adds', () => assert.equal(add(2, 3), 5));
""",
}
NODE_PATCH = {
    "calc.js": """\
exports.add = (a, b) => {
  if (a > 100) { // run
    throw new Error('too large'); // not-run
  }
  console.log('adding'); // run
  const total = a + b; // held
  return total > 50 // held
    ? misspelt(total) // not-run
    : total; // held
};
"""
}
GO = {
    "go.mod": "module example.test/calc\n\ngo 1.16\n",
    "calc.go": "package calc\n\nfunc Add(a, b int) int {\n\treturn a - b\n}\n",
    "calc_test.go": """\
package calc

import "testing"

func TestAdd(t *testing.T) {
	if Add(2, 3) != 5 {
		t.Fatal("wrong sum")
	}
}
""",
}
GO_PATCH = {
    "calc.go": """\
package calc

func Add(a, b int) int {
	if a > 100 { // run
		panic("too large") // not-run
	}
	println("adding") // run
	total := a + b // held
	return total // held
}
"""
}
RUST = {
    "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\nedition = "2021"\n',
    "src/lib.rs": "pub fn add(a: i32, b: i32) -> i32 {\n    a - b\n}\n",
    "tests/sums.rs": "#[test]\nfn adds() {\n    assert_eq!(calc::add(2, 3), 5);\n}\n",
}
RUST_PATCH = {
    "src/lib.rs": """\
pub fn add(a: i32, b: i32) -> i32 {
    if a > 100 { // run
        panic!("too large"); // not-run
    }
    println!("adding"); // run
    let total = a + b; // held
    total // held
}
"""
}


@pytest.mark.parametrize(
    ("base", "patch"),
    [(NODE, NODE_PATCH), (GO, GO_PATCH), (RUST, RUST_PATCH)],
    ids=["node", "go", "rust"],
)
async def test_each_line_gets_its_own_state(base, patch, tmp_path_factory):
    report = await measured(tmp_path_factory, base, patch)

    assert (report.verdict, report.advice) == ("proven", "read-listed")
    assert_marked(report, patch)


GO_SHARED = """\
package calc

import "fmt"

func Add(a, b int) (sum int) {
	defer func() { sum += b }() // held
done:
	for {
		break done
	}
	return a
}

func Sub(a, _ int) int {
	fmt.Println("subtracting") // not-run
	return a
}
"""
RUST_SHARED = """\
#![no_std]
const fn zero() -> i32 {
    0 // held
}

pub fn add(a: i32, b: i32) -> i32 {
    let mut all = parts(a, b); // held
    let _unused = 1; // run
    all.next().unwrap() + all.sum::<i32>() + zero() // held
}

fn parts(a: i32, b: i32) -> impl Iterator<Item = i32> {
    [a, b].into_iter().map(|each| each * 1) // held
}
"""


@pytest.mark.parametrize(
    ("base", "path", "text", "changes"),
    [
        (GO, "calc.go", GO_SHARED, {"sum += b": "sum -= b", "subtracting": "minus"}),
        (
            RUST,
            "src/lib.rs",
            RUST_SHARED,
            {"0 //": "1 //", "= parts(a, b)": "= parts(b, b)", "= 1;": "= 2;", "+ all": "- all"}
            | {"* 1": "* 2"},
        ),
    ],
    ids=["go", "rust"],
)
async def test_one_build_serves_functions_of_any_shape(base, path, text, changes, tmp_path_factory):
    old = text
    for right, wrong in changes.items():
        old = old.replace(right, wrong)

    report = await measured(tmp_path_factory, base | {path: old}, {path: text})

    assert_marked(report, {path: text})
