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

  const run = (script, extra) => {
    const owner = `the ${script} script of ${path.relative(process.env.COUNCIL_ROOT, manifest)}`;
    const text = chains.get(scripts[script]) || scripts[script] + extra;
    const label = scripts[script].replace(/\s+/g, " ").trim().slice(0, 200);
    const call = family.length > 1 ? `council_guard ${quote(label)} ${quote(text)}` : text;
    const variables = `council_owner=${quote(owner)} council_arguments=${quote(extra)}`;
    return `( ${variables} npm_lifecycle_event=${quote(script)}\n${call}\n)`;
  };
  // After a failure the package manager would stop, so the scripts that follow are run here.
  const following = family.slice(family.indexOf(name) + 1).map((script) => run(script, ""));
  return [
    `. ${quote(path.join(__dirname, "chain.sh"))}`,
    run(name, command.slice(scripts[name].trim().length)),
    "council_exit=$?",
    `if [ $council_exit != 0 ]; then ${[...following, ":"].join("; ")}; fi`,
    "exit $council_exit",
  ].join("\n");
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
