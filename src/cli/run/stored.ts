// A run needs its graph file only to start, so an interrupted run can be resumed even if the file is gone or broken.

import { resolve } from "node:path";
import { activeRuns } from "../../control/find.js";
import type { Definition } from "../../definition/definition.js";
import { timeOf } from "../../model/keyed.js";
import { runLabel } from "../../model/keys.js";
import { movesRun } from "../../model/remake.js";
import { someOf } from "../../model/text.js";
import { StoreError } from "../../store/store.js";
import { withStore } from "../session.js";
import { terminal } from "../terminal.js";
import { choosePartitions, type RunOptions } from "./options.js";

interface Resumed {
  readonly definition: Definition;
  readonly partitions: readonly string[];
}

/** Finds this file's active runs that the options select, with the stored definition of the first. */
export async function interruptedRuns(file: string, options: RunOptions): Promise<Resumed | undefined> {
  if (movesRun(options)) return undefined;
  const find = withStore(options, false, async (control) => {
    const ofFile = (await activeRuns(control)).filter(
      ({ graph, run }) => run.file === resolve(file) && graph === (options.graph ?? graph),
    );
    const [first] = ofFile;
    if (!first) return undefined;
    const definition = await control.records.definitions.whole(first.run.definition);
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
