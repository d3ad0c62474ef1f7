import { digest, versionOf } from "../../core/staleness/fingerprint.js";
import { mergeFlags, type SourceResult } from "./source-partition.js";
import type { KeyedWindow, ReadySource } from "./source-reader.js";

/** Returns a source that has these results, with the version by which fingerprints know it. */
export function readyOf(assetId: string, read: KeyedWindow, records: readonly SourceResult[]): ReadySource {
  const version = digest(JSON.stringify([assetId, read, records.map(versionOf)]));
  return { ...read, ...mergeFlags(records), records, version };
}
