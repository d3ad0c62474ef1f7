import { listRecords, type RawRecord, watchRecords } from "../../features/doctor/raw-records.js";
import { terminal } from "../output/terminal.js";
import { type ExitCode, type StoreOptions, withStore } from "../store.js";

/** Prints a record as a line of JSON. The value is copied as text, so that its numbers keep every digit. */
function printRecord({ key, value, revision }: RawRecord): void {
  const middle = value === undefined ? '"deleted":true' : `"value":${value}`;
  terminal.jsonText(`{"key":${JSON.stringify(key)},${middle},"revision":${revision}}`);
}

export function recordsCommand(prefix: string, options: StoreOptions & { watch?: boolean }): Promise<ExitCode> {
  return withStore(options, false, async (app) => {
    if (options.watch) await (await watchRecords(app, prefix, printRecord)).done;
    else {
      for await (const page of listRecords(app, prefix)) {
        page.forEach(printRecord);
        await terminal.drained();
      }
    }
    return 0;
  });
}
