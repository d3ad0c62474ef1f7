// Knows where a worker's attempts write their tables.
import type { Platform } from "../../core/platform.js";
import { randomId } from "../../core/runs/ids.js";
import { nodeInFileName, type TableFiles } from "../../core/tables/ports.js";
import type { Records } from "../../storage/records/records.js";
import { tableFilesToWrite } from "../../storage/records/tables.js";
import type { Assignment } from "./attempt.js";
import type { MergedTables } from "./merged-tables.js";
import type { AttemptFiles } from "./task-tables.js";

/** How soon a store without a place for tables is asked again. Asking for each task would slow every graph. */
const askAgainMs = 1000;
/** How long a place is trusted. It changes only while no worker has a heartbeat, which takes longer to expire. */
const trustedMs = 5000;

const startOfNode = ({ offer, node, progress }: Assignment): string =>
  `${offer.run.id}/${progress.epoch}.${nodeInFileName(node.id)}.${node.index}`;

export class TablesPlace {
  private files: TableFiles | undefined;
  /** Tells this worker's files from those of another that runs the same attempt, having overtaken it. */
  private readonly token: string;
  private asked: { readonly atMs: number; readonly answer: Promise<TableFiles | undefined> } | undefined;
  private merged: MergedTables | undefined;
  private foundAtMs = 0;
  private running = 0;

  constructor(private readonly context: { readonly records: Records; readonly platform: Platform }) {
    this.token = context.platform.openTables ? randomId(context.platform.random).slice(0, 8) : "";
  }

  get known(): TableFiles | undefined {
    return this.files && this.context.platform.clock.now() - this.foundAtMs < trustedMs ? this.files : undefined;
  }

  /** @throws UserError while the tables are being moved. */
  async find(): Promise<TableFiles | undefined> {
    const nowMs = this.context.platform.clock.now();
    if (!this.asked || nowMs - this.asked.atMs > askAgainMs)
      this.asked = { atMs: nowMs, answer: tableFilesToWrite(this.context) };
    const { answer, atMs } = this.asked;
    answer.catch(() => {
      this.asked = undefined;
    });
    this.files = await answer;
    this.foundAtMs = atMs;
    return this.files;
  }

  /** Returns how the names of an attempt's files start. */
  startOf(assignment: Assignment): string {
    const { offer, progress } = assignment;
    return `${startOfNode(assignment)}-${offer.member ?? ""}-${progress.rerun}-${progress.attempt}-${this.token}`;
  }

  async filesOf(assignment: Assignment, files: TableFiles | undefined): Promise<AttemptFiles> {
    const { MergedTables } = await import("./merged-tables.js");
    this.merged ??= new MergedTables(this.context.platform);
    const sharedStart = `${startOfNode(assignment)}-in-${this.token}`;
    return { files, start: this.startOf(assignment), sharedStart, merged: this.merged };
  }

  begin(): void {
    this.running++;
  }

  /** Drops what an attempt left on this machine. */
  end(assignment: Assignment): void {
    for (const each of assignment.batch ?? [assignment]) this.files?.discard?.(this.startOf(each));
    if (--this.running === 0) this.files?.tidy?.();
  }

  async close(): Promise<void> {
    await this.merged?.close();
  }
}
