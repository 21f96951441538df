// A reporter for node:test.
const fs = require("fs");
const path = require("path");
const { record } = require("./node_hook.cjs");

module.exports = async function* (events) {
  const titles = new Map();
  const errors = new Map();
  for await (const { type, data } of events) {
    const file = data && data.file && path.resolve(data.file.replace(/^file:\/\//, ""));
    if (type === "test:stderr") {
      errors.set(file, ((errors.get(file) || "") + data.message).slice(0, 4000));
    } else if (type === "test:start") {
      titles.set(data.nesting, data.name);
    } else if (type === "test:pass" || type === "test:fail") {
      const { error, type: kind } = data.details;
      const cause = (error && error.cause) || error || "";
      if (data.nesting === 0 && path.resolve(data.name) === file) {
        // A file passes as a whole only if it is a plain script. Otherwise it ended too early.
        if (error) record({ file, outcome: "error", detail: errors.get(file) || String(cause) });
        else if (!fs.readFileSync(file, "utf8").includes("node:test")) record({ file, outcome: "passed" });
      } else if (kind !== "suite" || (error && error.failureType !== "subtestsFailed")) {
        const above = Array.from({ length: data.nesting }, (_, level) => titles.get(level));
        const idle = data.skip || data.todo || data.expectFailure;
        record({
          file,
          name: kind === "suite" ? "" : [...above, data.name].join(" > "),
          outcome: idle ? "skipped" : error ? "failed" : "passed",
          detail: typeof idle === "string" ? idle : cause.stack || String(cause),
        });
      }
    }
  }
  record({ end: true });
};
