// A server and an account with tight limits, as a hosted one has.
// @module-tag servers
import { jetstreamManager } from "@nats-io/jetstream";
import { Objm } from "@nats-io/obj";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { FullError } from "../../src/storage/contract/errors.js";
import { startScheduling, startWorker } from "../support/daemon.js";
import { hasNats, rawClient } from "../support/nats.js";
import { limitedServer, twoLimitedStores } from "../support/nats-limits.js";
import { Project, sh, until } from "../support/project.js";

const large = (mark) => `${mark}é`.repeat(40_000);

async function opened(account) {
  const { url } = await limitedServer(account);
  const stores = await twoLimitedStores(url);
  onTestFinished(() => Promise.all(stores.map((store) => store.close())));
  return { url, stores, buckets: stores.map((store) => store.bucket("records", "tidy")) };
}

describe.runIf(hasNats)("within a server's limits", () => {
  test("a fleet runs tasks whose outputs, logs, inputs and definition no message could hold", async () => {
    const { url } = await limitedServer();
    const print = (code) => `node -p '${code}'`;
    const project = new Project([
      sh("a", `${print('"€".repeat(100000)')} >&2; ${print('JSON.stringify("x".repeat(200000))')}`),
      sh("items", print('JSON.stringify(Array.from({ length: 12 }, () => "€".repeat(15000)))')),
      sh("each", `echo 1 # ${"x".repeat(50_000)}`, { after: ["items"], each: "{{ upstream.items }}" }),
      sh("fails", `${print('"€".repeat(5000)')} >&2; exit 1`),
    ]);
    project.write("graph.toml", `${project.read("graph.toml")}\n[vars]\ntext = "${"€".repeat(16_000)}"\n`);
    const daemon = await startScheduling(project, url);
    await startWorker(project, "--concurrency 8");
    await daemon.logs("run_settled");
    expect(await project.states()).toEqual({ a: "succeeded", items: "succeeded", each: "succeeded", fails: "failed" });
    expect(await project.output("a")).toHaveLength(200_002);
    expect((await project.freshet("logs g none a")).stdout).toBe(`${"€".repeat(100_000)}\n`);
    await daemon.stop();

    expect(await project.freshet("backup saved")).toMatchObject({ exit: 0 });
    project.env.FRESHET_STORE = `${url}/copy`;
    expect(await project.freshet("restore saved")).toMatchObject({ exit: 0 });
    expect(await project.output("a")).toHaveLength(200_002);
  });

  test("a record past max_payload is read, listed and watched whole, while it is rewritten", async () => {
    const { url, stores, buckets } = await opened();
    const [bucket, other] = buckets;
    const seen = [];
    let revision = await bucket.put("a/b.c", large(0), { expect: 0 });
    expect(await other.put("a/b.c", large("lost"), { expect: 0 })).toBe("conflict");
    await other.watch({ from: "current" }, ({ value }) => void seen.push(value));
    for (let round = 1; round <= 10; round++) {
      const reading = other.get("a/b.c");
      revision = await bucket.put("a/b.c", large(round), { expect: revision });
      expect([large(round - 1), large(round)]).toContain((await reading).value);
    }
    await until(() => seen.at(-1) === large(10));
    expect(seen.every((value) => value === large(Number.parseInt(value, 10)))).toBe(true);
    expect(await other.list()).toEqual([{ key: "a/b.c", value: large(10), revision }]);
    expect(await stores[0].blobs.names("")).toHaveLength(1);

    await bucket.put("gone", large(1));
    await bucket.delete("gone");
    vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 2 * 3_600_000 });
    onTestFinished(() => void vi.useRealTimers());
    await stores[1].reclaim();
    const [name, ...rest] = await stores[0].blobs.names("");
    expect([rest, (await other.get("a/b.c")).value]).toEqual([[], large(10)]);
    await (await new Objm(await rawClient(url)).open("freshet_blobs")).delete(name);
    await expect(other.get("a/b.c")).rejects.toThrow("has lost its blob");
  });

  test("streams grow as two writers fill them, lose nothing, and stop at the account's limit", async () => {
    const { url, stores } = await opened("max_file: 16MB");
    const states = stores.map((store) => store.bucket("state", "plain"));
    const keys = Array.from({ length: 200 }, (_, at) => `k${at}`);
    await Promise.all(keys.map((key, at) => states[at % 2].put(key, "x".repeat(20_000))));
    expect(await states[0].keys()).toEqual(keys.toSorted());
    const bytes = Buffer.alloc(6_000_000, "blob");
    await stores[0].blobs.put("fits", bytes);
    await expect(stores[0].blobs.put("more", Buffer.alloc(8_000_000))).rejects.toThrow(FullError);
    expect(bytes.equals(await stores[1].blobs.get("fits"))).toBe(true);
    expect(await states[0].delete("k0", { urgent: true })).toBe("deleted");
    const manager = await jetstreamManager(await rawClient(url));
    expect((await manager.streams.info("KV_state")).state.consumer_count).toBe(0);
  });

  test("a first size that the account refuses is made smaller", async () => {
    const { buckets } = await opened("disk_max_stream_bytes: 2MB, max_mem: 0");
    expect(await buckets[0].put("a", "1")).toBe(1);
  });

  test("listings take turns where an account has few consumers", async () => {
    const { buckets } = await opened("max_consumers: 2");
    await buckets[0].put("a", "1");
    expect(await Promise.all(Array.from({ length: 8 }, () => buckets[0].keys()))).toEqual(Array(8).fill(["a"]));
  });
});
