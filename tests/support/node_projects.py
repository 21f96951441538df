"""A small Node project, whose one dependency is a tarball that lies in it."""

import gzip
import io
import json
import tarfile

SOURCE = "exports.add = (a, b) => a - b;\nexports.one = () => require('one');\n"
FIXED = SOURCE.replace("a - b", "a + b")
TESTS = """\
const assert = require('node:assert');
const { describe, it } = require('node:test');
const calc = require('../calc.js');

describe('calc', () => {
  it('adds', () => assert.equal(calc.add(2, 3), 5));
  it('counts', () => assert.equal(calc.one(), 1));
});
"""
JEST = "/usr/bin/node /usr/bin/jest"  # Debian's Jest starts only on Debian's Node
FROM_DEBIAN = "packages: [jest, mocha, node-typescript]\nenv: {NODE_PATH: /usr/share/nodejs}\n"


def tarball(name, source, declarations="", **fields):
    files = {
        "index.js": source,
        "index.d.ts": declarations,
        "package.json": package(name, **fields),
    }
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for path, text in files.items():
            entry = tarfile.TarInfo(f"package/{path}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    return gzip.compress(buffer.getvalue(), mtime=0)


def package(name, test=None, **fields):
    scripts = {"scripts": {"test": test}} if test else {}
    return json.dumps({"name": name, "version": "1.0.0", **scripts, **fields})


def manifest(test="node --test", *more, **fields):
    wanted = {name: f"file:vendor/{name}.tgz" for name in ("one", *more)}
    return package("calc", test, dependencies=wanted, **fields)


FILES = {
    "package.json": manifest(),
    "calc.js": SOURCE,
    "test/calc.test.js": TESTS,
    "vendor/one.tgz": tarball("one", "module.exports = 1;"),
    "vendor/sum.tgz": tarball("sum", "module.exports = (a, b) => a + b;"),
}
