// Shows a migrated graph's published files to its completer, before they are edited or replaced.

import { keyPatterns, lastKeyPart } from "../../core/records/store-keys.js";
import { completerOf, hasBaseline } from "../../engine/migrated-results.js";
import { ignoreUnreadable } from "../../storage/records/definitions.js";
import type { AppContext, HashedGraph } from "../context.js";
import { findPublished, publishedDirs } from "../publishing/published.js";

/** Observes the published definition of a graph, or else `next`, which is about to replace it. */
export async function observePublished(app: AppContext, name: string, next?: HashedGraph): Promise<void> {
  if (!(await hasBaseline(app.records, name))) return;
  const found = next ?? (await findPublished(app, name).catch(ignoreUnreadable));
  const dirs = found && (await publishedDirs(app, found.graph, found.hash));
  if (dirs) await (await completerOf(app, found.graph))?.observe(dirs).catch(ignoreUnreadable);
}

export async function observeAllPublished(app: AppContext): Promise<void> {
  for await (const page of app.records.graphs.scan(keyPatterns.graphs))
    await Promise.all(page.map(({ key }) => observePublished(app, lastKeyPart(key))));
}
