// freshet beside a program on nats.go. It needs Go, and its module proxy for the first build.
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { natsServer } from "../support/nats.js";
import { Project, repository, until } from "../support/project.js";
import { billing, watched } from "../support/state.js";

test.each(["Go", "freshet"])(
  "each reads, writes, expires and watches the other's keys, in a bucket created by %s",
  async (maker) => {
    const project = new Project();
    execFileSync("go", ["build", "-buildvcs=false", "-o", project.path("peer")], {
      cwd: join(repository, "test/fixtures/go-peer"),
    });
    const { url } = await natsServer();
    const peer = project.spawn(project.path("peer"), [url]);
    const go = (verb, rest = "") => {
      const heard = peer.stdout.length;
      peer.child.stdin.write(`${verb} billing_locks ${rest}\n`);
      return until(() => peer.stdout.length > heard && peer.stdout.endsWith("\n") && peer.stdout.slice(heard, -1));
    };
    const goReceives = (line) => until(() => peer.stderr.split("\n").includes(line));

    if (maker === "Go") expect(await go("make")).toBe("made");
    const { locks } = await billing(url);
    const watch = await watched(locks);
    expect(await go("watch")).toBe("watching");

    const revision = await locks.put("ours", { name: "é", n: 1 });
    expect(await go("get", "ours")).toBe(`{"name":"é","n":1} ${revision}`);
    await goReceives('KeyValuePutOp ours {"name":"é","n":1}');
    await go("update", `ours {"n":2,"nanos":1766670215123456789} ${revision}`);
    await expect(locks.update("ours", {}, revision)).rejects.toThrow("no longer at revision");
    const modified = await locks.modify("ours", (value) => ({ ...value, n: value.n + 1 }));
    expect(await go("get", "ours")).toBe(`{"n":3,"nanos":1766670215123456789} ${modified.revision}`);

    await go("lease", "theirs 1");
    await locks.createTtl("brief", 1, 1000);
    await Promise.all([
      watch.receives("theirs=1"),
      watch.receives("theirs=gone"),
      goReceives("KeyValuePurgeOp brief "),
    ]);
    expect([await locks.keys(), await go("keys"), await go("get", "brief")]).toEqual([
      ["ours"],
      "[ours]",
      "nats: key not found",
    ]);

    await locks.create("theirs", 2);
    await go("delete", "theirs");
    expect(await locks.get("theirs")).toBeUndefined();
    await locks.delete("ours");
    await goReceives("KeyValuePurgeOp ours ");
    expect(await go("lease", "ours 3")).toMatch(/^\d+$/);
    await watch.receives("ours=3");
  },
);
