// What the programs in Node share. Their arguments are: process|function chain|fan SIZE
const { spawn } = require("node:child_process");

const [kind, shape, size] = process.argv.slice(2);
const env = { ...process.env };
let ran = 0;

function spawnTrue() {
  return new Promise((resolve, reject) => {
    const child = spawn("true", [], { stdio: ["ignore", "pipe", "pipe"], env });
    child.stdout.resume();
    child.stderr.resume();
    child.on("close", (status) => (status === 0 ? resolve() : reject(new Error(`true exited with ${status}`))));
  });
}

module.exports = {
  kind,
  shape,
  size: Number(size),
  slots: kind === "process" ? 2 : 100,
  spawnTrue,
  async task() {
    if (kind === "process") await spawnTrue();
    ran++;
  },
  report: () => process.stdout.write(`${ran}`, () => process.exit(0)),
  fromPeers: (name) => require("node:module").createRequire(`${process.env.PEERS}/`)(name),
};
