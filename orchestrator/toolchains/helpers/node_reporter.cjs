// A reporter for node:test.
const fs = require("fs");
const path = require("path");
const { record } = require("./node_log.cjs");

const place = (file) => file && path.resolve(file.replace(/^file:\/\//, ""));
const source = (file) => (fs.existsSync(file) ? fs.readFileSync(file, "utf8") : "");
const STRING = /(["'`])(\\.|(?!\1)[^\\])*\1/g;

// A todo also passes if it has no body, or if it calls `t.todo()` and returns. Neither tests a thing.
function isTodoWithBody({ file, line, column }) {
  const lines = source(place(file) || "").split("\n").slice(line - 1, line + 20);
  const call = lines.join("\n").slice(column - 1).replace(STRING, "''");
  const head = /^([^()]*\([^()]*?)(\(|=>)/.exec(call);
  return Boolean(head) && /\btodo\b/.test(head[1]);
}

function result(data) {
  const { error } = data.details;
  const cause = (error && error.cause) || error || "";
  const detail = cause.stack || String(cause);
  const why = [data.skip, data.todo, data.expectFailure].find((mark) => typeof mark === "string");
  if (data.skip !== undefined && data.skip !== false) return { outcome: "skipped", detail: why };
  const isTodo = data.todo !== undefined && data.todo !== false;
  const isKnownFailure = isTodo ? error || !isTodoWithBody(data) : data.expectFailure && !error;
  if (isKnownFailure) return { outcome: "skipped", expected: true, detail: detail || why };
  return { outcome: error ? "failed" : "passed", detail };
}

module.exports = async function* (events) {
  // The tests of a project may run node:test themselves.
  const isOurs = process.env.COUNCIL_REPORTS && !process.env.COUNCIL_REPORTING;
  const tell = isOurs ? record : () => {};
  const titles = new Map();
  const errors = new Map();
  const { files } = require("./node_selection.cjs");
  tell({ start: true });
  if (files) tell({ selected: files }); // the others exit at once, which looks like a pass
  for await (const { type, data } of events) {
    const file = data && place(data.startedFile || data.file);
    if (type === "test:stderr") {
      errors.set(file, ((errors.get(file) || "") + data.message).slice(0, 4000));
    } else if (type === "test:plan" && data.nesting === 0 && !file) {
      tell({ end: true }); // with --test-force-exit the process ends before the events do
    } else if (type === "test:start") {
      titles.set(data.nesting, data.name);
    } else if (type === "test:pass" || type === "test:fail") {
      const { error, type: kind } = data.details;
      if (data.nesting === 0 && path.resolve(data.name) === file) {
        // A file passes as a whole only if it is a plain script. Otherwise it holds no test.
        if (error) tell({ file, outcome: "error", detail: errors.get(file) || result(data).detail });
        else if (!source(file).includes("node:test")) tell({ file, outcome: "passed" });
      } else if (kind !== "suite" || (error && error.failureType !== "subtestsFailed")) {
        const above = Array.from({ length: data.nesting }, (_, level) => titles.get(level));
        const name = kind === "suite" ? "" : [...above, data.name].join(" > ");
        tell({ file, name, ...result(data) });
      }
    }
  }
  tell({ end: true });
};
