// On a single server, a commit takes one round trip where it can.
// @module-tag servers
import { describe, expect, test } from "vitest";
import { UncertainWriteError } from "../../src/storage/contract/errors.js";
import { hasNats, natsServer, sharedDeployment } from "../support/nats.js";
import { until } from "../support/project.js";
import { turnOf } from "./conformance.js";
import { bucketBehindProxies, lostResponses } from "./lost-responses.js";

const waits = { outageHandler: { shouldWait: () => true, onRecovered() {} } };

/** Commits a chain of three whose responses are all lost, overwrites some keys, and restarts the server. */
async function commitAcrossRestart(overwritten, options) {
  const server = await natsServer("", "sync_interval: always");
  const { bucket, other, proxies } = await bucketBehindProxies(server.url, options);
  proxies.toClient = () => "";
  const committed = bucket.commit(turnOf(1)).catch((error) => error);
  await until(() => other.get("claim.0"));
  proxies.cut();
  for (const key of overwritten) await other.put(key, "theirs");
  await server.restart();
  proxies.restore();
  return committed;
}

describe.runIf(hasNats)("a commit", () => {
  const deployment = sharedDeployment(1);
  lostResponses(deployment);

  test.each([1, 100])("for %i tasks is sent whole before any response comes", async (tasks) => {
    const { bucket, other, proxies } = await bucketBehindProxies(deployment.newStore());
    proxies.toClient = () => "";
    const committed = bucket.commit(turnOf(tasks));
    await until(() => other.get(`claim.${tasks - 1}`));
    proxies.cut();
    proxies.restore();
    expect(await committed).toEqual(turnOf(tasks).map((_, at) => at + 2));
  });

  test("goes on when another client's write comes between two of its own", async () => {
    const { bucket, proxies } = await bucketBehindProxies(deployment.newStore());
    proxies.toServer = (text) => {
      proxies.restore();
      return text.replace("HPUB $KV.main.result", () => "PUB $KV.main.between 1\r\n1\r\nHPUB $KV.main.result");
    };
    expect(await bucket.commit(turnOf(1))).toEqual([2, 4, 5]);
  });

  test("that is too large for a batch is applied in order", async () => {
    const { bucket } = await bucketBehindProxies(deployment.newStore());
    const results = await bucket.commit(turnOf(400));
    expect(results.slice(800)).toEqual(Array.from({ length: 400 }, (_, i) => 802 + i));
  });

  test("is not heard by the watch that knows it", async () => {
    const { bucket, other } = await bucketBehindProxies(deployment.newStore());
    const heard = [];
    const knownTo = await bucket.watch({ from: "now" }, ({ key }) => void heard.push(key));
    for (let i = 0; i < 20; i++) await bucket.commit([{ key: `k${i}`, value: "1" }], { knownTo });
    await other.put("last", "1");
    await until(() => heard.includes("last"));
    // A watch gets the writes whose responses are slow.
    expect(heard.length).toBeLessThan(10);
  });

  test("learns from a later write that the server, since restarted, had applied the earlier ones", async () => {
    expect(await commitAcrossRestart(["state.0", "result.0"])).toEqual([2, 3, 4]);
  });

  test("never calls a write skipped that may have been applied", async () => {
    const all = turnOf(1).map(({ key }) => key);
    expect(await commitAcrossRestart(all)).toBeInstanceOf(UncertainWriteError);
    expect(await commitAcrossRestart(all, waits)).toEqual(["conflict", "conflict", "conflict"]);
  });
});
