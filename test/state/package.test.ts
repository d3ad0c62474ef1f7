// freshet/state as another program meets it: through the built package.
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { describe, expect, test } from "vitest";
import { hasNats, natsServer } from "../support/nats.js";
import { Project } from "../support/project.js";

/** The folders of src/ and the packages that a program loads, which uses a store and then just ends. */
async function loadedFor(store) {
  const project = new Project().withPackage();
  project.write(
    "hooks.mjs",
    `import { appendFileSync } from "node:fs";
    export const load = (url, context, next) => (appendFileSync("loaded", url + "\\n"), next(url, context));`,
  );
  project.write(
    "main.mjs",
    `import { appendFileSync } from "node:fs";
    import { createRequire, register } from "node:module";
    register("./hooks.mjs", import.meta.url);
    const { connect } = await import("freshet/state");
    if (process.argv[2]) {
      const conn = await connect({ store: process.argv[2], module: "m", states: { s: { keyTtl: true } } });
      await conn.state("s").watch("", () => {});
      await conn.state("s").lock("a", { ttlMs: 600000 }, () => conn.state("s").keys());
      await conn.close();
    }
    // The hooks do not see what is loaded with require.
    const required = Object.keys(createRequire(import.meta.url).cache).filter((file) => /sqlite3[^/]*.lib.index/.test(file));
    for (const file of required) appendFileSync("loaded", "file://" + file.replace("sqlite3-13", "sqlite3") + "\\n");`,
  );
  expect(await project.spawn(process.execPath, ["main.mjs", store]).ended).toMatchObject({ exit: 0 });
  const files = project.lines("loaded").flatMap((url) => (url.startsWith("file:") ? fileURLToPath(url) : []));
  const sources = files.map((file) => (file.includes("node_modules") ? file : readFileSync(file, "utf8"))).join("\n");
  const origins = sources.matchAll(
    /(?:^\/\/ src\/(storage\/(?:nats|sqlite)(?=\/store)|\w+)|node_modules\/([@\w-]+))/gm,
  );
  return [...new Set([...origins].map(([, folder, dependency]) => folder ?? dependency))].sort();
}

describe("it loads nothing of the orchestrator and only the backend in use, and lets the process exit", () => {
  const always = ["@exodus", "core", "fastest-levenshtein", "platform", "state", "storage", "util"];
  test("on import", async () => expect(await loadedFor("")).toEqual(always));
  test("on SQLite", async () =>
    expect(await loadedFor("data")).toEqual([...always, "better-sqlite3", "storage/sqlite"].sort()));
  test.runIf(hasNats)("on NATS", { tags: "servers" }, async () => {
    expect(await loadedFor((await natsServer()).url)).toEqual(
      [...always, "@nats-io", "storage/nats", "tweetnacl"].sort(),
    );
  });
});
