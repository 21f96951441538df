// The layout of the install's volume. Every command runs in the project's root.
//
// The volume itself is the node_modules of one package, its home, and is mounted there. Tools then
// find real paths inside the project. The other packages' node_modules lie in a folder of it.
const fs = require("fs");
const path = require("path");

const volume = process.env.COUNCIL_NODE_MODULES;
const OWN = ".expert-council";
const layoutFile = path.join(volume, OWN, "layout.json");

exports.volume = volume;
exports.OWN = OWN;
exports.tree = path.join(volume, OWN, "tree");
exports.caches = path.join(__dirname, "caches");
// Tools write these into node_modules, which is read-only.
exports.CACHES = [".cache", ".vite", ".vite-temp", ".vitest", ".tmp", ".astro", ".mf"];

exports.entries = (folder) => fs.readdirSync(folder, { withFileTypes: true });
exports.remove = (file) => fs.rmSync(file, { recursive: true, force: true });
exports.readLayout = () => fs.existsSync(layoutFile) && JSON.parse(fs.readFileSync(layoutFile, "utf8"));
exports.writeLayout = (layout) => fs.writeFileSync(layoutFile, JSON.stringify(layout));

exports.link = (target, file) => {
  exports.remove(file);
  fs.mkdirSync(path.dirname(file), { recursive: true });
  fs.symlinkSync(target, file);
};

exports.walk = function* walk(folder) {
  for (const entry of exports.entries(folder)) {
    const file = path.join(folder, entry.name);
    yield [file, entry];
    if (entry.isDirectory()) yield* walk(file);
  }
};
