// Corrupts or deletes a store's blobs, as a bad disk would.
import { jetstream, jetstreamManager } from "@nats-io/jetstream";
import { Objm } from "@nats-io/obj";
import { expect } from "vitest";
import { Database } from "../../scripts/sqlite-driver.mjs";
import { rawClient } from "./nats.js";

const withOneByteChanged = (bytes) =>
  Buffer.from(bytes).map((byte, at) => (at === bytes.length >> 1 ? byte ^ 1 : byte));

function inFolder(store, fault, isChosen) {
  const db = new Database(`${store}/freshet.db`);
  const chosen = db.prepare("SELECT name, bytes FROM blobs").all().filter(isChosen);
  for (const { name, bytes } of chosen) {
    if (fault === "missing") db.prepare("DELETE FROM blobs WHERE name = ?").run(name);
    else db.prepare("UPDATE blobs SET bytes = ? WHERE name = ?").run(withOneByteChanged(bytes), name);
  }
  db.close();
  return chosen;
}

async function onNats(store, fault, isChosen) {
  const client = await rawClient(store);
  const [objects, manager] = [await new Objm(client).open("freshet_blobs"), await jetstreamManager(client)];
  const chosen = [];
  for (const { name, nuid } of await objects.list()) {
    const bytes = Buffer.from((await objects.getBlob(name).catch(() => undefined)) ?? []);
    if (!isChosen({ name, bytes })) continue;
    chosen.push({ name });
    const [chunks, info] = [`C.${nuid}`, `M.${btoa(name).replaceAll("+", "-").replaceAll("/", "_")}`];
    for (const subject of fault === "missing" ? [chunks, info] : [chunks])
      await manager.streams.purge("OBJ_freshet_blobs", { filter: `$O.freshet_blobs.${subject}` });
    const changed = fault === "missing" ? [] : withOneByteChanged(bytes);
    for (let at = 0; at < changed.length; at += 2 ** 18)
      await jetstream(client).publish(`$O.freshet_blobs.${chunks}`, changed.subarray(at, at + 2 ** 18));
  }
  return chosen;
}

/**
 * Damages the one blob that `isChosen` picks by its name and bytes, and returns its name. `fault` is `damaged` or
 * `missing`.
 */
export async function damageBlob({ env: { FRESHET_STORE: store } }, fault, isChosen) {
  const chosen = await (store.startsWith("nats:") ? onNats : inFolder)(store, fault, isChosen);
  expect(chosen).toHaveLength(1);
  return chosen[0].name;
}
