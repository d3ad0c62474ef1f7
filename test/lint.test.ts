// The import rule is configuration, which would fail in silence if a pattern stopped matching.
import { spawnSync } from "node:child_process";
import { cpSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Project, repository } from "./support/project.js";

test.each([
  ["model", 'export * from "../store/store.js";', "noRestrictedImports"],
  ["model", 'export * from "node:fs";', "noRestrictedImports"],
  ["model/escape", "export const now = Date.now();", "plugin"],
  ["scheduler", 'export * from "../worker/worker.js";', "noRestrictedImports"],
  ["worker", "setTimeout(() => {});", "noRestrictedGlobals"],
  ["control", 'export * from "../scheduler/scheduler.js";', "noRestrictedImports"],
  ["operators/launcher", 'export * from "../../records/records.js";', "noRestrictedImports"],
  ["engine", 'export * from "../daemon/daemon.js";', "noRestrictedImports"],
  ["daemon", "export const now = Date.now();", "plugin"],
  ["cli", 'export * from "../store/sqlite/store.js";', "noRestrictedImports"],
  ["hosts", 'export * from "../records/records.js";', "noRestrictedImports"],
  ["state", 'export * from "../store/nats/store.js";', "noRestrictedImports"],
])("in %s the linter refuses %s", (folder, code, rule) => {
  const project = new Project();
  for (const file of ["biome.json", ".gitignore", "scripts/no-ambient-time.grit"])
    cpSync(join(repository, file), project.path(file));
  project.write(`src/${folder}/wrong.ts`, code);
  const { status, stderr } = spawnSync(join(repository, "node_modules/.bin/biome"), ["lint", "src"], {
    cwd: project.dir,
    encoding: "utf8",
  });
  expect([status, stderr]).toEqual([1, expect.stringContaining(rule)]);
});
