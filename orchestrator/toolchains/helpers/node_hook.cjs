// Loaded into every Node process of a test command. If the process is a runner, it is made to report.
const fs = require("fs");
const path = require("path");

const reports = process.env.COUNCIL_REPORTS;
const report = (suffix) => path.join(reports, `${process.pid}.${suffix}`);

const ARGUMENTS = {
  jest: () => ["--json", `--outputFile=${report("jest.json")}`],
  vitest: () => ["--reporter=default", "--reporter=json", `--outputFile.json=${report("jest.json")}`],
};

function record(event) {
  fs.appendFileSync(report("jsonl"), `${JSON.stringify(event)}\n`);
}

// Mocha takes only one reporter, so its runner is listened to instead.
function listenToMocha(program) {
  const { Runner } = require(require.resolve("mocha", { paths: [fs.realpathSync(program)] }));
  const run = Runner.prototype.run;
  Runner.prototype.run = function (...given) {
    const tell = (outcome) => (test, error) => {
      const name = test.type === "hook" ? "" : test.titlePath().join(" > ");
      const file = test.file || (test.parent && test.parent.file);
      record({ file, name, outcome, detail: error && error.stack });
    };
    this.on("pass", tell("passed")).on("fail", tell("failed")).on("pending", tell("skipped"));
    this.on("end", () => record({ end: true }));
    return run.apply(this, given);
  };
}

const program = process.argv[1] || "";
const runner = path.basename(program).replace(/^_|\.[cm]?js$/g, "");
// A runner that the tests themselves start is none of ours.
if (reports && !process.env.COUNCIL_REPORTING) {
  if (runner === "mocha") {
    try {
      listenToMocha(program);
    } catch {
      // Some other program of that name: its exit status is the result.
    }
  } else if (runner === "jest" || runner === "vitest") {
    process.env.COUNCIL_REPORTING = runner;
    process.argv.push(...ARGUMENTS[runner]());
  }
}

module.exports = { record };
