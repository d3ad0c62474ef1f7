// Stores where the web UI is served, so that a command can print a link to it.
import { sha256 } from "../model/ids.js";
import { keys, patterns } from "../model/keys.js";
import type { PageRecord } from "../model/records.js";
import { dayMs } from "../model/zone.js";
import type { Control } from "./control.js";

/** The records expire, because nothing can detect that a server on another machine has stopped. */
const noteMs = 400 * dayMs;

const hasGone = ({ world }: Control, page: PageRecord): boolean => ["gone", "dying"].includes(world.probe(page));

export async function notePage(control: Control, page: PageRecord): Promise<void> {
  const { pages } = control.records;
  for (const { key, value, revision } of await pages.list({ pattern: patterns.pages }))
    if (hasGone(control, value)) await pages.delete(key, { expect: revision });
  await pages.put(keys.page(sha256(page.url).slice(0, 16)), page, { ttlMs: noteMs });
}

/** Returns the URL of a server, preferring one on this machine, and then the one that started last. */
export async function findPage(control: Control): Promise<string | undefined> {
  const entries = await control.records.pages.list({ pattern: patterns.pages });
  const pages = entries.sort((a, b) => b.revision - a.revision).map(({ value }) => value);
  const near = pages.find((page) => control.world.probe(page) === "alive");
  return (near ?? pages.find((page) => !hasGone(control, page)))?.url;
}
