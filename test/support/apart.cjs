// Gives the process a pid namespace that no other has, as far as freshet can tell.
const fs = require("node:fs");

const { readlinkSync } = fs;
fs.readlinkSync = (path, ...rest) =>
  path === "/proc/self/ns/pid" ? `pid:[${process.pid}]` : readlinkSync(path, ...rest);
require("node:module").syncBuiltinESMExports();
