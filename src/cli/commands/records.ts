import { listRecords, type RawRecord, watchRecords } from "../../features/doctor/raw-records.js";
import { defineCommand, storeUsage } from "../command.js";
import { terminal } from "../output/terminal.js";
import { withStore } from "../store.js";

/** Prints a record as a line of JSON. The value is copied as text, so that its numbers keep every digit. */
function printRecord({ key, value, revision }: RawRecord): void {
  const middle = value === undefined ? '"deleted":true' : `"value":${value}`;
  terminal.jsonText(`{"key":${JSON.stringify(key)},${middle},"revision":${revision}}`);
}

export default defineCommand({
  examples: ["swale/assets/totals/ --watch"],
  usage: () =>
    storeUsage()
      .argument("[prefix]", "print only the keys that start with this", "")
      .option("--watch", "keep printing each change"),
  run: (prefix, flags) =>
    withStore(flags, async (app) => {
      if (flags.watch) await (await watchRecords(app, prefix, printRecord)).done;
      else {
        for await (const page of listRecords(app, prefix)) {
          page.forEach(printRecord);
          await terminal.drained();
        }
      }
    }),
});
