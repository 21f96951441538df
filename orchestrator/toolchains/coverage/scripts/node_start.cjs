// Loaded into every Node process of a run of line evidence, before the gate's usual hook.
const fs = require("fs");
const path = require("path");

const { COUNCIL_STOP: failed, COUNCIL_REPORTING, NODE_TEST_CONTEXT, NODE_V8_COVERAGE } = process.env;
const output = path.join(__dirname, "output");
const isOurs = !COUNCIL_REPORTING && require("worker_threads").isMainThread;

// `node --test` cannot stop at a failure, so the files after one end at once.
if (isOurs && failed && NODE_TEST_CONTEXT) {
  if (fs.existsSync(failed)) process.exit(0);
  process.on("exit", (status) => (status || process.exitCode) && fs.writeFileSync(failed, ""));
}

// Jest compiles each file, and has coverage built in.
if (isOurs && NODE_V8_COVERAGE && /^jest(\.js)?$/.test(path.basename(process.argv[1] || ""))) {
  process.argv = process.argv.filter((word) => !/^--(no-)?(coverage|collectCoverage)$/.test(word));
  process.argv.push(
    "--coverage=true",
    "--coverageReporters=lcovonly",
    `--coverageDirectory=${path.join(output, `jest-${process.pid}`)}`,
  );
}
