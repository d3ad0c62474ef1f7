// Lists and watches the stored records as raw JSON, under the keys that users see.
import { shownKey, storedKey } from "../../core/records/store-keys.js";
import type { Watch } from "../../storage/store.js";
import type { AppContext } from "../context.js";

export interface RawRecord {
  readonly key: string;
  /** The record as JSON text, or undefined if it was deleted. */
  readonly value: string | undefined;
  readonly revision: number;
}

/** Returns a pattern that matches at least every key with the prefix: the prefix's complete segments, then `**`. */
function patternFor(prefix: string): string {
  return `${/^(?:[-_=a-zA-Z0-9]{1,256}\.){0,3}/.exec(prefix)?.[0]}**`;
}

/** Yields pages of the records whose keys start with the prefix, sorted by key. */
export async function* listRecords({ records }: AppContext, shownPrefix: string): AsyncGenerator<RawRecord[]> {
  const prefix = storedKey(shownPrefix);
  for await (const page of records.raw.scan(patternFor(prefix), prefix)) {
    const matching = page.filter(({ key }) => key.startsWith(prefix));
    yield matching.map((entry) => ({ ...entry, key: shownKey(entry.key) }));
    if (matching.length < page.length) return;
  }
}

/** Calls `show` for each current record, sorted by key, and then for each change. */
export async function watchRecords(
  { records }: AppContext,
  shownPrefix: string,
  show: (record: RawRecord) => void,
): Promise<Watch> {
  const prefix = storedKey(shownPrefix);
  const current: RawRecord[] = [];
  const showCurrent = (): void => {
    for (const record of current.splice(0).sort((a, b) => (a.key < b.key ? -1 : 1))) show(record);
  };
  const watch = await records.raw.watch({ pattern: patternFor(prefix), from: "current" }, (change) => {
    if (!change.key.startsWith(prefix)) return;
    const record = {
      key: shownKey(change.key),
      value: change.op === "put" ? change.value : undefined,
      revision: change.revision,
    };
    if (change.current) current.push(record);
    else {
      showCurrent();
      show(record);
    }
  });
  showCurrent();
  return watch;
}
