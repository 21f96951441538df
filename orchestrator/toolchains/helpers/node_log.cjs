// The log that all Node processes of one test command append to. `node/reports.py` reads it.
const fs = require("fs");
const path = require("path");

const reports = process.env.COUNCIL_REPORTS;

exports.record = (event) => {
  const line = `${JSON.stringify({ pid: process.pid, ...event })}\n`;
  fs.appendFileSync(path.join(reports, "node.events"), line);
};
