// `dev`: a daemon that republishes its graph files whenever they change.

import { existsSync } from "node:fs";
import { resolve } from "node:path";
import type { Control } from "../../control/control.js";
import { ProductionError, publish } from "../../control/publish.js";
import { sourceWarnings } from "../../control/source-warnings.js";
import type { Journal } from "../../daemon/journal.js";
import type { Definition } from "../../definition/definition.js";
import { readGraphFile } from "../../definition/file.js";
import { UserError } from "../../model/errors.js";
import { clauses } from "../../model/text.js";
import { placesOf } from "../../runtime/runtime.js";
import { Turns } from "../../store/turns.js";
import { type Loaded, loadFile, printFaults, twinsError, withRuntime } from "../loading.js";
import { type Exit, storeOf } from "../session.js";
import { shortHash } from "../table.js";
import { type DaemonFlags, runDaemon } from "./command.js";
import { isJsonLog } from "./journal.js";
import { Sources } from "./sources.js";

interface DevFlags extends DaemonFlags {
  readonly schedules?: boolean;
  readonly takeAssets?: boolean;
  readonly force?: boolean;
}

/** Reports a file's diagnostics: with their source lines on a terminal, and as log events in a JSON log. */
function tellFaults(file: string, loaded: Loaded, { json }: DevFlags, log: Journal): void {
  const isForPerson = !isJsonLog(json);
  if (isForPerson) printFaults(file, loaded);
  const faults = loaded.faults.map((fault) =>
    clauses(`${fault.file}:${fault.line}:${fault.column}: ${fault.message}`, fault.hint),
  );
  const said = isForPerson ? [] : [loaded.error ?? [], faults, loaded.doubts].flat();
  if (loaded.definitions.length > 0) for (const warning of said) log("warn", "definition_warning", warning, { file });
  else log("error", "publish_failed", [`${file} does not load, so nothing changes`, ...said].join("\n"), { file });
}

interface Developing {
  readonly control: Control;
  readonly flags: DevFlags;
  readonly log: Journal;
  /** The graphs that each file defined when it last loaded. */
  readonly defined: Map<string, Definition[]>;
  /** The files that define a graph which another file defined first. */
  readonly twins: Set<string>;
  /** The files with a graph that was refused. Editing another file may fix that, as when both rename an asset. */
  readonly refused: Set<string>;
}

/**
 * Refuses a graph that another file defines, since each edit would swap one version for the other. @throws UserError
 */
function checkAlone({ defined, twins }: Developing, file: string, { graph, hash }: Definition): void {
  const isTwin = (other: Definition): boolean => other.graph.name === graph.name && other.hash !== hash;
  const [twin] = [...defined].find(([other, graphs]) => resolve(other) !== resolve(file) && graphs.some(isTwin)) ?? [];
  if (!twin) return;
  twins.add(file);
  throw twinsError(twin, file, graph.name);
}

/** Loads a file and publishes its graphs. Returns true if it defined or published anything new. */
async function republish(developing: Developing, file: string, sources: Sources, isFirst: boolean): Promise<boolean> {
  const { control, flags, log, defined, twins, refused } = developing;
  const { takeAssets = false, force = false } = flags;

  sources.reading();
  const onStray = (text: string): void => log("info", "script_output", text.trimEnd());
  const loaded = await withRuntime(storeOf(flags), (runtime) => loadFile(runtime, file, { warnings: true }), {
    onStray,
  });
  const { definitions, faults } = loaded;
  sources.read(
    definitions,
    faults.map((fault) => fault.file),
  );
  tellFaults(file, loaded, flags, log);
  twins.delete(file);
  refused.delete(file);
  const known = new Set(defined.get(file)?.map(({ hash }) => hash));
  let isNews = false;
  if (definitions.length > 0 || !existsSync(file)) defined.set(file, []);
  for (const definition of definitions) {
    const fields = { file, graph: definition.graph.name, definition: definition.hash };
    try {
      checkAlone(developing, file, definition);
      defined.get(file)?.push(definition);
      isNews ||= !known.has(definition.hash);
      const together = [...[...defined.values()].flat(), ...definitions].map(({ graph }) => graph);
      const isChanged = await publish(control, definition, placesOf(file), { takeAssets, force, together, by: "dev" });
      isNews ||= isChanged;
      const outcome = isChanged ? "published" : "unchanged";
      log("info", outcome, `${fields.graph}: ${outcome} ${shortHash(definition.hash)}, from ${file}`, fields);
      for (const warning of await sourceWarnings(control, definition.graph))
        log("warn", "definition_warning", warning, fields);
    } catch (error) {
      if (!(error instanceof UserError) || (isFirst && error instanceof ProductionError)) throw error;
      log("error", "publish_failed", error.message, fields);
      if (!twins.has(file)) refused.add(file);
    }
  }
  return isNews;
}

export function devCommand(files: readonly string[], flags: DevFlags): Promise<Exit> {
  // A file with errors may be fixed later, but a missing file is probably a typing mistake.
  for (const file of files) readGraphFile(file);
  return runDaemon(flags, {
    role: "dev",
    fires: flags.schedules ?? false,
    async prepare(control, log, onFault) {
      const developing: Developing = { control, flags, log, defined: new Map(), twins: new Set(), refused: new Set() };
      const turns = new Turns();
      const watched = new Map<string, { sources: Sources; reload(): void }>();
      const stopWatching = (): void => {
        for (const { sources } of watched.values()) sources.close();
      };
      // An error during startup stops the command. Later errors go to the log.
      let isStarting = true;
      const faults: unknown[] = [];
      for (const file of new Set(files)) {
        let isQueued = false;
        const reload = (): void => {
          if (isQueued) return;
          isQueued = true;
          const work = async (): Promise<void> => {
            isQueued = false;
            if (await republish(developing, file, sources, isStarting))
              for (const other of developing.refused) if (other !== file) watched.get(other)?.reload();
            // This file may no longer define the graph that the others duplicate.
            if (!developing.twins.has(file)) for (const twin of developing.twins) watched.get(twin)?.reload();
          };
          turns.take("publish", work).catch((fault) => (isStarting ? faults.push(fault) : onFault(fault)));
        };
        const sources = new Sources(file, reload);
        watched.set(file, { sources, reload });
        reload();
      }
      await turns.ahead("publish");
      isStarting = false;
      if (faults.length === 0) return stopWatching;
      stopWatching();
      throw faults[0];
    },
  });
}
