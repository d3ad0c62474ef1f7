import { resolve } from "node:path";
import { timeOf } from "../../core/partitions/partition-keys.js";
import { runLabel } from "../../core/records/store-keys.js";
import { movesRun } from "../../core/runs/selection.js";
import type { Definition } from "../../definition/definition.js";
import { activeRuns } from "../../features/runs/find.js";
import { StoreError } from "../../storage/contract/errors.js";
import { someOf } from "../../util/text.js";
import { terminal } from "../output/terminal.js";
import { withStore } from "../store.js";
import { choosePartitions, type RunFlags } from "./options.js";

interface Resumed {
  readonly definition: Definition;
  readonly partitions: readonly string[];
}

/** Finds a file's selected active runs and their stored definition, to resume them if the file is gone or broken. */
export async function interruptedRuns(file: string, options: RunFlags): Promise<Resumed | undefined> {
  if (movesRun(options)) return undefined;
  const find = withStore(options, async (app) => {
    const ofFile = (await activeRuns(app)).filter(
      ({ graph, run }) => run.file === resolve(file) && graph === (options.graph ?? graph),
    );
    const [first] = ofFile;
    if (!first) return undefined;
    const definition = await app.records.definitions.load(first.run.definition);
    const isAsked = (options.partition ?? options.from ?? options.to) !== undefined;
    const asked = isAsked ? new Set(choosePartitions(definition.graph, options, Date.now())) : undefined;
    const runs = ofFile.filter(
      ({ graph, partition }) =>
        graph === first.graph && (!asked || asked.has(partition) || asked.has(timeOf(partition))),
    );
    if (runs.length === 0) return undefined;
    terminal.note(`resuming ${someOf(runs.map(runLabel))} from the stored definition, which needs no file`);
    return { definition, partitions: runs.map(({ partition }) => partition) };
  });
  // The file's error has been reported already, and is the one to fix first.
  return find.catch((error) => (error instanceof StoreError ? undefined : Promise.reject(error)));
}
