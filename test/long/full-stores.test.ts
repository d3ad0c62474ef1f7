// A full store still lets runs be cancelled and removed, and then works again.
import { describe, expect, test } from "vitest";
import { startDaemon } from "../support/daemon.js";
import { hasNats, natsServer } from "../support/nats.js";
import { Project, sh, until } from "../support/project.js";
import { canMount, OnVolume } from "../support/volume.js";
import { serve } from "../support/web.js";

const graph = { partition: "daily", max_active_runs: 1 };
const fillers = {
  logs: "yes 'a log line' | head -c 1000000 >&2",
  blobs: `printf '"%01000000d"' $$`,
  records: `printf '"%0200000d"' $$`,
};
const isFull = /disk is full|has no room/;

const onNats = (config, jetstream) => async (nodes) => {
  const project = new Project(nodes, graph);
  project.env.FRESHET_STORE = (await natsServer(config, jetstream)).url;
  return project;
};
const smallAccount = "accounts { a { jetstream { max_file: 6MB }, users: [{ user: u }] } }\nno_auth_user: u";

const stores = [
  ...(canMount ? [["a disk", (nodes) => new OnVolume(nodes, graph).mount("6m")]] : []),
  ...(hasNats
    ? [
        ["a NATS server", onNats("", "max_file_store: 6MB")],
        ["a NATS account", onNats(smallAccount)],
      ]
    : []),
];

const runsIn = async (project, state) =>
  Object.entries(await project.records("swale/runs/")).flatMap(([key, run]) =>
    run.state === state ? key.split("/").at(-1) : [],
  );

async function must(project, line) {
  const { exit, stderr } = await project.freshet(line);
  expect(exit, `${line}: ${stderr}`).toBe(0);
}

describe.each(stores)("on %s", (kind, projectWith) => {
  // An account's limit differs from a server's only in the error's code.
  const isThorough = kind !== "a NATS account";

  test.each(isThorough ? Object.keys(fillers) : ["logs"])(
    "that %s fill again and again, cancel and forget make room",
    async (filler) => {
      const project = await projectWith([sh("a", fillers[filler])]);
      for (const month of ["01", "03"]) {
        expect((await project.run(`--from 2026-${month}-01 --to 2026-${month}-31`)).stderr).toMatch(isFull);
        const [active] = await runsIn(project, "active");
        if (active) await must(project, `cancel g ${active}`);
        for (const partition of (await runsIn(project, "complete")).slice(0, filler === "records" ? 6 : 3))
          await must(project, `forget g ${partition} --yes`);
        await must(project, `run graph.toml --partition 2025-${month}-01`);
      }
    },
  );

  test.runIf(isThorough)("a daemon that starts on it removes what is old, and then schedules", async () => {
    const project = await projectWith([sh("a", fillers.logs)]);
    expect((await project.run("--from 2026-01-01 --to 2026-01-09")).stderr).toMatch(isFull);
    await startDaemon(project, "--retention 1s --log-retention 1s");
    await until(async () => (await runsIn(project, "expired")).length > 2);
    await must(project, "run graph.toml --partition 2025-01-01");
  });

  test.runIf(isThorough)("a daemon that fills it waits, lets others make room, and goes on", async () => {
    const project = await projectWith([sh("a", fillers.logs)]);
    await must(project, "publish graph.toml");
    const daemon = await startDaemon(project);
    await must(project, "backfill g --from 2026-01-01 --to 2026-01-07");
    expect((await daemon.logs("store_blocked")).message).toMatch(isFull);
    await until(async () => {
      const [oldest] = await runsIn(project, "complete");
      if (oldest < "20260106") await must(project, `forget g ${oldest} --yes`);
      return daemon.events("backfill_settled").length > 0;
    });
    expect(await runsIn(project, "complete")).toContain("20260107");
  });

  test.runIf(isThorough)("the API cancels a run while the daemon's own writes wait", async () => {
    const project = await projectWith([sh("a", "yes 'a log line' | head -c 9000000 >&2; sleep 600")]);
    await must(project, "publish graph.toml");
    const [{ token }] = await project.json("token create --role operator");
    const { daemon, post } = await serve(project, "", { token });
    await must(project, "start g 2026-01-01");
    await daemon.logs("store_blocked");
    await post("/graphs/g/runs/20260101/cancel");
    expect(await runsIn(project, "cancelled")).toEqual(["20260101"]);
    expect((await project.freshet("doctor")).stdout).toMatch(/^clock +ok/m);
  });

  test.runIf(isThorough)(
    "a daemon's retention keeps making room for a backfill that is larger than the store",
    async () => {
      const project = await projectWith([sh("a", fillers.logs)]);
      await must(project, "publish graph.toml");
      const daemon = await startDaemon(project, "--log-retention 3s");
      await must(project, "backfill g --from 2026-01-01 --to 2026-01-12");
      await daemon.logs("store_blocked");
      await daemon.logs("backfill_settled");
      expect(await runsIn(project, "complete")).toHaveLength(12);
    },
  );
});

test.runIf(canMount)("a disk that another program keeps filling still lets each run be forgotten", async () => {
  const project = await new OnVolume([sh("a", fillers.logs)], graph).mount("8m");
  await must(project, "run graph.toml --from 2026-01-01 --to 2026-01-03");
  for (const day of ["01", "02", "03"]) {
    for (const line of ["status g", `forget g 2026-01-${day} --yes`]) {
      await project.fill();
      await must(project, line);
    }
  }
  await must(project, "state put a.b c 1");
});
