// Stores where the web UI is served, so that a command can print a link to it.

import type { WebUiRecord } from "../../core/records/records.js";
import { keyPatterns, storeKeys } from "../../core/records/store-keys.js";
import { sha256 } from "../../core/runs/ids.js";
import { dayMs } from "../../util/time/zones.js";
import type { AppContext } from "../context.js";

/** How long a URL is kept. Nothing can detect that a server on another machine has stopped, so it must expire. */
const recordTtlMs = 400 * dayMs;

const hasStopped = ({ platform }: AppContext, server: WebUiRecord): boolean =>
  ["gone", "dying"].includes(platform.probe(server));

export async function recordWebUrl(app: AppContext, server: WebUiRecord): Promise<void> {
  const { webUis } = app.records;
  for (const { key, value, revision } of await webUis.list({ pattern: keyPatterns.webUis }))
    if (hasStopped(app, value)) await webUis.delete(key, { expect: revision });
  await webUis.put(storeKeys.webUi(sha256(server.url).slice(0, 16)), server, { ttlMs: recordTtlMs });
}

/** Returns the URL of a server, preferring one on this machine, and then the one that started last. */
export async function findWebUrl(app: AppContext): Promise<string | undefined> {
  const entries = await app.records.webUis.list({ pattern: keyPatterns.webUis });
  const webUis = entries.sort((a, b) => b.revision - a.revision).map(({ value }) => value);
  const local = webUis.find((server) => app.platform.probe(server) === "alive");
  return (local ?? webUis.find((server) => !hasStopped(app, server)))?.url;
}
