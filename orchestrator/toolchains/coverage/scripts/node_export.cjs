// Prints a line of JSON for each process that V8 wrote coverage of: which of the project's files
// it loaded, and which of the wanted lines it ran.
const fs = require("fs");
const path = require("path");
const { fileURLToPath } = require("url");

const output = path.join(__dirname, "output");
const wanted = JSON.parse(fs.readFileSync(path.join(output, "wanted.json"), "utf8"));
const COMPILERS = /\/(jest[\w-]*|vitest|vite|vite-node|esbuild|webpack|rollup|@swc|karma)\//;
const list = (folder) => (fs.existsSync(folder) ? fs.readdirSync(folder) : []);
const fileOf = ({ url }) => (url.startsWith("file:///") ? fileURLToPath(url) : url);

// Null if V8 saw other text than the file's. Node's own stripping of types moves nothing.
function linesRun(script, file) {
  const whole = fs.readFileSync(file, "utf8");
  const ranges = script.functions.flatMap((each) => each.ranges);
  const length = ranges.reduce((most, range) => Math.max(most, range.endOffset), 0);
  const added = ["", `\n\n//# sourceURL=${script.url}`, `\n\n//# sourceURL=${file}`];
  const source = [whole, whole.replace(/^\uFEFF/, "")].find((text) =>
    added.some((ending) => text.length + ending.length === length),
  );
  if (source === undefined) return null;
  // An inner range overrules those around it.
  const hasRun = new Uint8Array(length);
  ranges.sort((a, b) => b.endOffset - b.startOffset - (a.endOffset - a.startOffset));
  for (const range of ranges) hasRun.fill(range.count ? 1 : 0, range.startOffset, range.endOffset);
  const lines = [];
  let start = 0;
  source.split("\n").forEach((text, at) => {
    const first = text.search(/[^\s})\];,]/);
    if (first >= 0 && hasRun[start + first]) lines.push(at + 1);
    start += text.length + 1;
  });
  return lines;
}

function describe(scripts) {
  const files = scripts.map(fileOf);
  const ran = {};
  scripts.forEach((script, at) => {
    const lines = Object.keys(wanted).includes(files[at]) && linesRun(script, files[at]);
    if (lines) ran[files[at]] = [...(ran[files[at]] || []), ...lines];
  });
  const isOwn = (file) => file.startsWith("/workspace/") && !file.includes("/node_modules/");
  const compiles = files.some((file) => !isOwn(file) && COMPILERS.test(file));
  return { loaded: files.filter(isOwn), ran, compiles };
}

for (const name of list(path.join(output, "v8"))) {
  try {
    const { result } = JSON.parse(fs.readFileSync(path.join(output, "v8", name), "utf8"));
    console.log(JSON.stringify(describe(result)));
  } catch {
    // The process was killed as it wrote.
  }
}
for (const name of list(output).filter((each) => each.startsWith("jest-"))) {
  const report = path.join(output, name, "lcov.info");
  if (fs.existsSync(report)) console.log(JSON.stringify({ lcov: fs.readFileSync(report, "utf8"), compiles: true }));
}
