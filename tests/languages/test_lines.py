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
  return total; // held
};
"""
}
GO = {
    "go.mod": "module example.test/calc\n\ngo 1.21\n",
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
