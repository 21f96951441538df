// Makes a package manager run every part of a script's chain, and the scripts before and after it.
const { ChildProcess } = require("child_process");
const fs = require("fs");
const path = require("path");

const quote = (text) => `'${text.replace(/'/g, "'\\''")}'`;
const readJson = (file) => JSON.parse(fs.readFileSync(file, "utf8"));

// Each project has its own beside its helpers, and the user's command may run any one's scripts.
function readChains() {
  const above = path.dirname(__dirname);
  const files = fs.readdirSync(above).map((folder) => path.join(above, folder, "chains.json"));
  return new Map(files.filter(fs.existsSync).flatMap((file) => Object.entries(readJson(file))));
}

// The command that takes the place of `command`, which is the script `name` with its arguments.
function rewrite(manifest, name, command) {
  const { scripts } = readJson(manifest);
  const chains = readChains();
  if (!command.startsWith(scripts[name].trim())) return command;
  const main = [name.replace(/^(pre|post)/, ""), name].find((each) => scripts[each]);
  const family = [`pre${main}`, main, `post${main}`].filter((each) => scripts[each]);
  if (family.length === 1 && !chains.has(scripts[name])) return command;

  const owner = `the ${name} script of ${path.relative(process.env.COUNCIL_ROOT, manifest)}`;
  const extra = command.slice(scripts[name].trim().length);
  const text = chains.get(scripts[name]) || command;
  const label = scripts[name].replace(/\s+/g, " ").trim().slice(0, 200);
  const asPart = `council_guard ${quote(label)} ${quote(text)}`;
  const goesOn = name === family[family.length - 1] ? "" : ` || echo $? >>${quote(failures())}`;
  return [
    `. ${quote(path.join(__dirname, "chain.sh"))}`,
    `council_owner=${quote(owner)} council_arguments=${quote(extra)}`,
    family.length > 1 ? asPart + goesOn : text,
  ].join("\n");
}

// The package manager would stop at a script that fails. So the script's status goes into this
// file, and becomes the manager's own when it ends.
function failures() {
  const file = path.join(process.env.COUNCIL_REPORTS, `${process.pid}.failures`);
  if (!fs.existsSync(file)) {
    fs.writeFileSync(file, "");
    process.on("exit", () => {
      const first = parseInt(fs.readFileSync(file, "utf8"), 10);
      if (first) process.exitCode = first;
    });
  }
  return file;
}

// Every way to start a process without waiting for it ends in this method.
exports.watchScripts = () => {
  const spawn = ChildProcess.prototype.spawn;
  ChildProcess.prototype.spawn = function (options) {
    const [, flag, command] = options.args || [];
    const event = (options.envPairs || []).find((pair) => pair.startsWith("npm_lifecycle_event="));
    if (flag === "-c" && options.args.length === 3 && event) {
      try {
        const manifest = path.resolve(options.cwd || ".", "package.json");
        options.args[2] = rewrite(manifest, event.slice(event.indexOf("=") + 1), command);
      } catch {
        // It is no script of a package here, and runs as it is.
      }
    }
    return spawn.call(this, options);
  };
};
