import { examine } from "../../control/doctor.js";
import type { Observation } from "../../store/store.js";
import { kindOf } from "../../system/folders.js";
import { type Exit, type StoreOptions, withStore } from "../session.js";
import { type Column, printReport } from "../table.js";

const styles = { ok: "green", warning: "yellow", error: "red" } as const;

const columns: Column<Observation>[] = [
  { title: "CHECK", cell: (row) => row.check },
  { title: "RESULT", cell: (row) => row.level, style: (row) => styles[row.level] },
  { title: "DETAIL", cell: (row) => row.message },
];

export function doctorCommand(options: StoreOptions & { readonly monitor?: readonly string[] }): Promise<Exit> {
  return withStore(options, false, async (control) => {
    const observations = await examine(control, (path) => kindOf(path) === "folder", { monitors: options.monitor });
    printReport(options, columns, observations);
    return observations.some(({ level }) => level === "error") ? 1 : 0;
  });
}
