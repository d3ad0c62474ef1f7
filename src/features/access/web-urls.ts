// Stores where the web UI is served, so that a command can print a link to it.

import type { WebUiRecord } from "../../core/records/records.js";
import { keyPatterns, storeKeys } from "../../core/records/store-keys.js";
import { sha256 } from "../../core/runs/ids.js";
import { dayMs } from "../../util/time/zones.js";
import type { AppContext } from "../context.js";

/** The records expire, because nothing can detect that a server on another machine has stopped. */
const recordTtlMs = 400 * dayMs;

const hasStopped = ({ platform }: AppContext, page: WebUiRecord): boolean =>
  ["gone", "dying"].includes(platform.probe(page));

export async function recordWebUrl(app: AppContext, page: WebUiRecord): Promise<void> {
  const { webUis } = app.records;
  for (const { key, value, revision } of await webUis.list({ pattern: keyPatterns.webUis }))
    if (hasStopped(app, value)) await webUis.delete(key, { expect: revision });
  await webUis.put(storeKeys.webUi(sha256(page.url).slice(0, 16)), page, { ttlMs: recordTtlMs });
}

/** Returns the URL of a server, preferring one on this machine, and then the one that started last. */
export async function findWebUrl(app: AppContext): Promise<string | undefined> {
  const entries = await app.records.webUis.list({ pattern: keyPatterns.webUis });
  const webUis = entries.sort((a, b) => b.revision - a.revision).map(({ value }) => value);
  const local = webUis.find((page) => app.platform.probe(page) === "alive");
  return (local ?? webUis.find((page) => !hasStopped(app, page)))?.url;
}
