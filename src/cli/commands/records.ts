import { listRecords, type RawRecord, watchRecords } from "../../control/records.js";
import { type Exit, type StoreOptions, withStore } from "../session.js";
import { terminal } from "../terminal.js";

/** Prints a record as a line of JSON. The value is copied as text, so that its numbers keep every digit. */
function show({ key, value, revision }: RawRecord): void {
  const middle = value === undefined ? '"deleted":true' : `"value":${value}`;
  terminal.jsonText(`{"key":${JSON.stringify(key)},${middle},"revision":${revision}}`);
}

export function recordsCommand(prefix: string, options: StoreOptions & { watch?: boolean }): Promise<Exit> {
  return withStore(options, false, async (control) => {
    if (options.watch) await (await watchRecords(control, prefix, show)).done;
    else {
      for await (const page of listRecords(control, prefix)) {
        page.forEach(show);
        await terminal.drained();
      }
    }
    return 0;
  });
}
