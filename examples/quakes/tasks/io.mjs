// Files and the task protocol: a JSON document on stdin, a JSON output on stdout.
import { mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";

export const task = () => JSON.parse(readFileSync(0, "utf8"));
export const output = (value) => console.log(JSON.stringify(value));
export const load = (file) => JSON.parse(readFileSync(join("out", file), "utf8"));

/** Writes a file under out/ atomically, so an attempt can be repeated. */
export function save(file, value) {
  const path = join("out", file);
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(`${path}.${process.pid}`, typeof value === "string" ? value : JSON.stringify(value));
  renameSync(`${path}.${process.pid}`, path);
  return file;
}
