import { defineConfig } from "vitest/config";

/** Clearing up may be of a whole installation, on a busy machine. */
const common = { globalSetup: "test/support/global-setup.ts", hookTimeout: 120_000 };
const quick = {
  include: ["test/**/*.test.ts"],
  exclude: ["test/long/**"],
  ...common,
};

/** These use the built command, and run again with their stores on a server. */
const endToEnd = {
  include: [
    "test/cli/{run,requests,crashes,daemon,operating,reports,shipping,examples,networks,alerts,key-text,departed-keys}.test.ts",
    "test/http/{api,events,keys,logs,previews}.test.ts",
    "test/{staleness/commands,typescript/functions,operators/programs}.test.ts",
  ],
  setupFiles: "test/support/on-nats.ts",
  ...common,
};

export default defineConfig({
  test: {
    // Most tests wait on child processes, so even two cores have room for three at a time.
    maxWorkers: 3,
    projects: [
      { test: { name: "quick", ...quick, testTimeout: 120_000 } },
      { test: { name: "on-nats", ...endToEnd, testTimeout: 120_000 } },
      { test: { name: "long", include: ["test/long/*.test.ts"], ...common, testTimeout: 1_800_000 } },
    ],
  },
});
