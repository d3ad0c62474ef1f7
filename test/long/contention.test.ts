import { test } from "vitest";
import { contend } from "../state/contention.js";
import { ownDeployment } from "../support/nats.js";

test("on a cluster, while the leaders of the counter and the lock are killed", async () => {
  const deployment = await ownDeployment(3);
  const store = deployment.newStore();
  await contend(store, 5, async (_, kill) => {
    await (await deployment.leaderOf(store, kill % 2 ? "billing_cursors" : "billing_locks")).restart();
  });
});
