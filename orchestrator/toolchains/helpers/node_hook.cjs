// Loaded into every Node process of a test command. If the process is a runner, it is made to
// report, to go on after a failure, and to run only the selected files.
const fs = require("fs");
const path = require("path");
const { record } = require("./node_log.cjs");

const program = process.argv[1] || "";
const has = (option) => process.argv.some((word) => option.test(word));
const fromHere = (file) => path.relative(".", file);
const RUNS_NO_TEST = /^(-h|--(help|version|clearCache|listTests|showConfig|init))$/;

// A runner may run more than it was asked to, so the report is told what to keep.
function select() {
  const selection = require("./node_selection.cjs");
  if (selection.files) record({ selected: selection.files });
  return selection;
}

// The report is empty until the runner ends, so one that stopped early is not taken for complete.
function openJsonReport() {
  const file = path.join(process.env.COUNCIL_REPORTS, `${process.pid}.jest.json`);
  fs.writeFileSync(file, "");
  const at = process.argv.findIndex((word) => /^(--bail(=.*)?|-b)$/.test(word));
  if (at > 0) process.argv.splice(at, /^\d+$/.test(process.argv[at + 1] || "") ? 2 : 1);
  return file;
}

function allowNoTests() {
  if (!has(/^--pass-?with-?no-?tests/i)) process.argv.push("--passWithNoTests");
}

function hookJest() {
  const { files, added } = select();
  process.argv.push(`--outputFile=${openJsonReport()}`, "--bail=0");
  if (!has(/^--json$/)) process.argv.push("--json");
  if (!files || has(/^--filter/)) return;
  allowNoTests();
  process.argv.push(`--filter=${path.join(__dirname, "node_selection.cjs")}`);
  // A pattern would keep out the selected files that it does not match.
  if (added.length && !has(/^--(runTestsByPath|findRelatedTests)/)) {
    process.argv.push(...files.map((file) => file.replace(/[^\w/]/g, ".")));
  }
}

function hookVitest() {
  const { files } = select();
  const report = `--outputFile.json=${openJsonReport()}`;
  if (files) allowNoTests();
  process.argv.push("--reporter=default", "--reporter=json", report);
  if (files) process.argv.push(...(files.length ? files.map(fromHere) : ["no-file-is-selected"]));
}

// Mocha takes only one reporter, so its runner is listened to instead.
function hookMocha() {
  const Mocha = require(require.resolve("mocha", { paths: [fs.realpathSync(program)] }));
  const { run, loadFilesAsync } = Mocha.prototype;
  const { files, added } = select();
  const start = () => {
    process.env.COUNCIL_REPORTING = "1";
    record({ start: true });
  };

  // Every file is loaded, since any of them may hold hooks for all the others.
  Mocha.prototype.loadFilesAsync = async function (...given) {
    let file;
    start();
    this.files.push(...added.filter((each) => !this.files.some((f) => path.resolve(f) === each)));
    this.suite.on("pre-require", (_, loading) => (file = loading));
    try {
      return await loadFilesAsync.apply(this, given);
    } catch (error) {
      record({ file, outcome: "error", detail: String((error && error.stack) || error) });
      throw error;
    }
  };

  Mocha.prototype.run = function (...given) {
    start();
    // Tests of one name are counted here, since a failing hook keeps some from being reported.
    const [occurrences, counts] = [new Map(), new Map()];
    const prepare = (suite) => {
      suite.bail(false);
      if (files) suite.tests = suite.tests.filter((test) => files.includes(test.file));
      for (const test of suite.tests) {
        const id = [test.file, ...test.titlePath()].join(" > ");
        counts.set(id, (counts.get(id) || 0) + 1);
        occurrences.set(test, counts.get(id));
      }
      suite.suites.forEach(prepare);
    };
    prepare(this.suite);
    const tell = (outcome) => (test, error) => {
      const name = test.type === "hook" ? "" : test.titlePath().join(" > ");
      const file = test.file || (test.parent && test.parent.file);
      const occurrence = occurrences.get((test.retriedTest && test.retriedTest()) || test);
      record({ file, name, occurrence, outcome, detail: error && error.stack });
    };
    return run
      .apply(this, given)
      .on("pass", tell("passed"))
      .on("fail", tell("failed"))
      .on("pending", tell("skipped"))
      .on("end", () => record({ end: true }));
  };
}

// `node --test`, which starts a process for each file.
function hookTestRunner() {
  const { files, added } = require("./node_selection.cjs");
  const usesRunner = (file) => fs.readFileSync(file, "utf8").includes("node:test");
  const plain = added.filter(usesRunner).map(fromHere).filter((file) => /^\w[\w./ -]*$/.test(file));
  // With no files named the runner looks for them by itself, and naming some ends that.
  if (process.argv.length > 1 || (files && plain.length === files.length)) {
    process.argv.push(...plain.filter((file) => !process.argv.includes(file)));
  }
}

// One file of `node --test`.
function hookTestFile() {
  const { files } = require("./node_selection.cjs");
  if (files && !files.includes(program)) process.exit(0);

  // The runner names the file that declares a test, which may be a helper that cannot be run.
  const serializer = require("v8").DefaultSerializer.prototype;
  const { writeValue } = serializer;
  serializer.writeValue = function (value) {
    if (value && /^test:/.test(value.type) && value.data) value.data.startedFile = program;
    return writeValue.call(this, value);
  };

  // Otherwise --test-force-exit ends the process while results still wait to be written.
  if (process.stdout._handle && process.stdout._handle.setBlocking) {
    process.stdout._handle.setBlocking(true);
  }

  let isCutShort = false;
  const { exit } = process;
  process.exit = function (...given) {
    const caller = String(new Error().stack).split("\n")[2] || "";
    const hasRunner = process.moduleLoadList.some((name) => name.includes("test_runner/harness"));
    const isScriptsOwnEnd = caller.includes(program) || caller.includes("node_modules");
    const hasFailed = Boolean(given[0] || process.exitCode);
    isCutShort = hasRunner ? !caller.includes("node:internal/") : !isScriptsOwnEnd && !hasFailed;
    return exit.apply(this, given);
  };
  record({ start: true, file: program });
  process.on("exit", () => isCutShort || record({ end: true }));
}

function hookFor(name) {
  if (process.env.NODE_TEST_CONTEXT) return hookTestFile;
  if (process.execArgv.includes("--test")) return hookTestRunner;
  if (has(RUNS_NO_TEST)) return undefined;
  if (name === "jest") return hookJest;
  if (name === "vitest") return /^(bench|list|init)$/.test(process.argv[2]) ? undefined : hookVitest;
  return name === "mocha" || program.endsWith("mocha/lib/cli/cli.js") ? hookMocha : undefined;
}

// A runner that the tests themselves start is none of ours.
const isOurs = process.env.COUNCIL_REPORTS && !process.env.COUNCIL_REPORTING;
if (isOurs && require("worker_threads").isMainThread) {
  const hook = hookFor(path.basename(program).replace(/^_|\.[cm]?js$/g, ""));
  // These two may go on in other processes, which must be hooked as well.
  if (hook && hook !== hookTestRunner && hook !== hookMocha) process.env.COUNCIL_REPORTING = "1";
  try {
    (hook || require("./node_scripts.cjs").watchScripts)();
  } catch {
    // Some other program of that name: its exit status is the result.
  }
}
