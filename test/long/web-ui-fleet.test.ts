import { describe, expect, test } from "vitest";
import { hasChromium, sees, sharedBrowser } from "../support/browser.js";
import { startWorker } from "../support/daemon.js";
import { hasNats, sharedDeployment } from "../support/nats.js";
import { awaitFile, Project, sh } from "../support/project.js";
import { serve } from "../support/web.js";

describe.runIf(hasChromium && hasNats)("the web UI of a fleet", () => {
  const [browse, deployment] = [sharedBrowser(), sharedDeployment(1)];

  test("shows that a worker is lost, what its task waits for, and the attempt that takes over", async () => {
    const project = new Project([sh("a", `echo "made by $WHO" >&2; ${awaitFile("go")}`)]);
    project.env.FRESHET_STORE = deployment.newStore();
    await project.freshet("publish graph.toml");
    const { url, post, get } = await serve(project, "--no-worker");
    // No process can see it die, so only its heartbeat shows the loss.
    const first = await startWorker(project, "", { env: { WHO: "first" }, isApart: true });
    await post("/graphs/g/runs/none");
    const [run, capacity] = [await browse(`${url}graphs/g/runs/none`), await browse(`${url}capacity`)];
    const [log, workers] = [
      run.getByRole("region", { name: "Log", exact: true }),
      capacity.getByRole("table", { name: "Workers" }),
    ];
    await sees(log, "made by first");
    await sees(capacity.getByRole("table", { name: "Running tasks" }), "g / a");
    await sees(workers, `${first.child.pid} on`);

    await first.stop("SIGKILL");
    await sees(capacity.getByRole("table", { name: "Waiting tasks" }), "A worker that serves the pool default");
    await workers.getByText(`${first.child.pid} on`).waitFor({ state: "detached" });
    await sees(run, /waits for a worker that serves the pool default.*attempt 1 was lost/);
    await run.getByText("Following").waitFor({ state: "detached" });
    await sees(log, "made by first");
    expect((await get("/attention")).items).toMatchObject([{ kind: "stuck", node: "a" }]);
    expect((await get("/graphs/g/grid?partitions=none")).columns[0].cells).toEqual(["ready"]);

    await startWorker(project, "", { env: { WHO: "second" } });
    await sees(log, "made by second");
    await sees(capacity, "No task is waiting");
    project.write("go");
    await sees(run, "a succeeded at");
    await run.getByLabel("Attempt", { exact: true }).selectOption({ label: "First run, attempt 1" });
    await sees(log, "made by first");
    expect((await project.nodes()).a.attempts).toBe(2);
  });
});
