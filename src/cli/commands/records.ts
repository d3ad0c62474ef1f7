import { shownKey, storedKey } from "../../core/records/store-keys.js";
import type { AppContext } from "../../features/context.js";
import { namedKeys } from "../../features/renames/record-keys.js";
import { marksFormat } from "../../storage/format.js";
import { defineCommand, storeUsage } from "../command.js";
import { terminal } from "../output/terminal.js";
import { withStore } from "../store.js";

interface RawRecord {
  readonly key: string;
  /** The record as JSON text, or undefined if it was deleted. */
  readonly value?: string;
  readonly revision: number;
}

/** Prints a record as a line of JSON. The value is copied as text, so that its numbers keep every digit. */
function printRecord({ key, value, revision }: RawRecord): void {
  if (marksFormat(key)) return;
  const middle = value === undefined ? '"deleted":true' : `"value":${value}`;
  terminal.jsonText(`{"key":${JSON.stringify(shownKey(key))},${middle},"revision":${revision}}`);
}

/** Returns a pattern that matches at least every key with the prefix: the prefix's complete segments, then `**`. */
function patternFor(prefix: string): string {
  return `${/^(?:[-_=a-zA-Z0-9]{1,256}\.){0,3}/.exec(prefix)?.[0]}**`;
}

async function list({ records }: AppContext, prefix: string): Promise<void> {
  const { storedPrefix, nameKey } = await namedKeys(records, prefix);
  for await (const page of records.raw.scan(patternFor(storedPrefix), storedPrefix)) {
    const matching = page.filter(({ key }) => key.startsWith(storedPrefix));
    for (const record of matching) {
      const key = await nameKey(record.key);
      if (key.startsWith(prefix)) printRecord({ ...record, key });
    }
    await terminal.drained();
    if (matching.length < page.length) return;
  }
}

/** Prints the current records, sorted by key, and then each change. */
async function watch({ records }: AppContext, prefix: string): Promise<void> {
  const current: RawRecord[] = [];
  const printCurrent = (): void => {
    for (const record of current.splice(0).sort((a, b) => (shownKey(a.key) < shownKey(b.key) ? -1 : 1)))
      printRecord(record);
  };
  const { storedPrefix, nameKey } = await namedKeys(records, prefix);
  const { done } = await records.raw.watch({ pattern: patternFor(storedPrefix), from: "current" }, async (change) => {
    const key = await nameKey(change.key);
    if (!key.startsWith(prefix)) return;
    const record = { ...change, key, value: change.op === "put" ? change.value : undefined };
    if (change.current) current.push(record);
    else {
      printCurrent();
      printRecord(record);
    }
  });
  printCurrent();
  await done;
}

export default defineCommand({
  details:
    "An asset's results are under swale/assets/ASSET/, and runs are under swale/runs/GRAPH/. " +
    "The prefix comes from swale, whose store keys freshet keeps. Internal records are under freshet/.",
  examples: ["swale/assets/totals/ --watch"],
  usage: () =>
    storeUsage()
      .argument("[prefix]", "print only the keys that start with this", "")
      .option("--watch", "keep printing each change"),
  run: (prefix, flags) => withStore(flags, (app) => (flags.watch ? watch : list)(app, storedKey(prefix))),
});
