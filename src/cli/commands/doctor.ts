import { runDoctor } from "../../features/doctor/doctor.js";
import { pathKind } from "../../platform/folders.js";
import type { DoctorCheck } from "../../storage/store.js";
import { type Column, printReport } from "../output/table.js";
import { type ExitCode, type StoreOptions, withStore } from "../store.js";

const styles = { ok: "green", warning: "yellow", error: "red" } as const;

const columns: Column<DoctorCheck>[] = [
  { title: "CHECK", cell: (row) => row.check },
  { title: "RESULT", cell: (row) => row.level, style: (row) => styles[row.level] },
  { title: "DETAIL", cell: (row) => row.message },
];

export function doctorCommand(options: StoreOptions & { readonly monitor?: readonly string[] }): Promise<ExitCode> {
  return withStore(options, false, async (app) => {
    const observations = await runDoctor(app, (path) => pathKind(path) === "folder", { monitors: options.monitor });
    printReport(options, columns, observations);
    return observations.some(({ level }) => level === "error") ? 1 : 0;
  });
}
