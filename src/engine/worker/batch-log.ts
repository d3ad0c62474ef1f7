// A batch has one log, which lies with its first task. The others get its end, since their runs may outlast the first.

import { shownPartition } from "../../core/partitions/partition-keys.js";
import { blobNames } from "../../core/records/store-keys.js";
import type { Logs } from "../../storage/contract/logs.js";
import type { Assignment } from "./attempt.js";

const tailCharacters = 4000;

export class BatchLog implements Pick<Logs, "append"> {
  private isEmpty = true;

  constructor(
    private readonly logs: Logs,
    private readonly tasks: readonly Assignment[],
  ) {}

  async append(...part: Parameters<Logs["append"]>): Promise<void> {
    const [first, last] = [0, -1].map((at) => shownPartition(this.tasks.at(at)?.offer.run.partition ?? ""));
    const note = `[freshet: one task ran ${first} to ${last}. The log of ${first} has all that it printed, and this one gets the end]\n`;
    const noting = this.isEmpty ? this.appendToOthers(note) : undefined;
    this.isEmpty = false;
    await Promise.all([this.logs.append(...part), noting]);
  }

  /** Call it once the log is closed, with its last text. */
  async copyEnd(recent: string): Promise<void> {
    const tail = recent.slice(-tailCharacters);
    if (!this.isEmpty) await this.appendToOthers(tail === recent ? tail : tail.slice(tail.indexOf("\n") + 1));
  }

  private async appendToOthers(text: string): Promise<void> {
    const append = ({ offer, node, progress: { rerun, attempt } }: Assignment) =>
      this.logs.append(blobNames.log(offer.run.id, node.id, { member: undefined, rerun, attempt }), Buffer.from(text));
    await Promise.all(this.tasks.slice(1).map(append));
  }
}
