// Runs the project's own install hooks, such as `postinstall`, in its root and without the network.
//
//   first HOOKS  once, while the volume is writable. Notes where each of them writes
//   again        in each new container: those that write into the project
const { spawnSync } = require("child_process");
const fs = require("fs");
const path = require("path");
const { caches, readLayout, volume, writeLayout } = require("./node_volume.cjs");

const TIMEOUT_MS = 300000;
const CLOCK_TICK_MS = 20;

function run({ place, name, command }) {
  const cwd = path.resolve(place);
  const folders = [cwd, process.cwd()].map((folder) => path.join(folder, "node_modules", ".bin"));
  const PATH = [...folders, process.env.PATH].join(":");
  const env = { ...process.env, PATH, INIT_CWD: process.cwd(), npm_lifecycle_event: name };
  const stdio = ["ignore", "inherit", "inherit"];
  return spawnSync("sh", ["-c", command], { cwd, env, stdio, timeout: TIMEOUT_MS }).status === 0;
}

// Access times tell what the hooks have read, so looking must leave them as they are.
function hasChanged(folder, since, skipped) {
  const { atime, mtime, mtimeMs } = fs.statSync(folder);
  const entries = fs.readdirSync(folder, { withFileTypes: true });
  if (atime.getFullYear() < 1990) fs.utimesSync(folder, atime, mtime);
  return (
    mtimeMs > since ||
    entries.some((entry) => {
      const file = path.join(folder, entry.name);
      if (skipped.includes(entry.name)) return false;
      return entry.isDirectory() ? hasChanged(file, since, skipped) : fs.lstatSync(file).ctimeMs > since;
    })
  );
}

const pause = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, CLOCK_TICK_MS);

function first(hooks) {
  const results = JSON.parse(hooks).map((hook) => {
    pause();
    const since = Date.now();
    pause();
    const worked = run(hook);
    const inProject = [".", caches].some((top) => hasChanged(top, since, ["node_modules", ".git"]));
    return { ...hook, worked, inProject, inVolume: hasChanged(volume, since, []) };
  });
  writeLayout({ ...readLayout(), hooks: results.filter((hook) => hook.inProject) });
  for (const { place, name, command } of results.filter((hook) => !hook.worked)) {
    const script = `the ${name} script of ${path.join(place, "package.json")}`;
    const remedy = "If the tests need it and it downloads, put it under `setup` in .expert-council.yaml.";
    console.log(`\nexpert-council risk: Without the network, \`${command}\` in ${script} failed. ${remedy}`);
  }
  if (!results.some((hook) => hook.inVolume)) console.log("\nexpert-council: the install is unchanged");
}

// One that also wrote into the volume may fail now, since that is read-only.
function again() {
  for (const hook of (readLayout().hooks || []).filter(({ place }) => fs.existsSync(place))) {
    if (!run(hook) && hook.worked && !hook.inVolume) process.exitCode = 1;
  }
}

({ first, again })[process.argv[2]](process.argv[3]);
