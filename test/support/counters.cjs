// A preload that writes to `counts.json`, at exit, what a command did to SQLite and which files it loaded.
const { writeFileSync } = require("node:fs");
const Module = require("node:module");

const counts = { commits: 0, syncs: 0 };

function countCommits({ prototype }) {
  const { prepare } = prototype;
  prototype.prepare = function (sql) {
    const statement = prepare.call(this, sql);
    if (sql !== "COMMIT") return statement;
    const run = () => {
      counts.commits++;
      if (this.pragma("synchronous", { simple: true }) === 2) counts.syncs++;
      return statement.run();
    };
    return { run };
  };
}

// Only once the command asks for the driver, or this would add to what it loads.
const { require: load } = Module.prototype;
Module.prototype.require = function (name) {
  const loaded = load.call(this, name);
  if (!/^better-sqlite3(-13)?$/.test(name)) return loaded;
  Module.prototype.require = load;
  countCommits(loaded);
  return loaded;
};

process.on("exit", () => {
  const files = Object.keys(require.cache).filter((file) => file !== __filename);
  writeFileSync("counts.json", JSON.stringify({ ...counts, files }));
});
