// The test files that $COUNCIL_ONLY asks for. Jest also loads this module, as its filter.
const fs = require("fs");
const path = require("path");

function read(list) {
  const lines = fs.readFileSync(list, "utf8").split("\n").filter(Boolean);
  const places = lines.map((line) => path.resolve(process.env.COUNCIL_ROOT, line.split("::")[0]));
  const isFile = (place) => fs.existsSync(place) && fs.statSync(place).isFile();
  return [...new Set(places)].filter(isFile);
}

function packageOf(place) {
  const above = path.dirname(place);
  return above === place || fs.existsSync(path.join(above, "package.json")) ? above : packageOf(above);
}

// Null if everything is to run.
const files = process.env.COUNCIL_ONLY ? read(process.env.COUNCIL_ONLY) : null;

// Those to hand to the runner even if the script's own patterns miss them. That is right only
// where the script starts one runner, since another may need other options for them.
const added = (process.env.COUNCIL_ONE_RUNNER && files ? files : []).filter(
  (file) =>
    packageOf(file) === packageOf(path.resolve("package.json")) &&
    /\.[cm]?[jt]sx?$/.test(file) &&
    /\b(it|test|describe|suite|specify)\b/.test(fs.readFileSync(file, "utf8")),
);

// Jest 29 takes objects and Jest 30 takes paths. Each passes over the other kind.
module.exports = (found) => ({
  filtered: found.filter((file) => files.includes(file)).flatMap((test) => [test, { test }]),
});
Object.assign(module.exports, { files, added });
