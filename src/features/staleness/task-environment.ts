// Reads the environment that would run a graph's tasks: this process's for a file, and that of the daemon or its
// workers for a published graph. So a laptop with other settings never calls a daemon's result stale.

import { type Graph, mentionedEnv, type Node } from "../../core/graph/graph.js";
import { sleep } from "../../core/platform.js";
import { type Directories, type Hashes, type HeartbeatRecord, slotsIn } from "../../core/records/records.js";
import { keyPatterns } from "../../core/records/store-keys.js";
import { fingerprintedEnv, hashEnv, unsetHash } from "../../core/staleness/environment.js";
import { DeniedError } from "../../storage/contract/errors.js";
import { recordVariables } from "../../storage/records/env-variables.js";
import { ignoring } from "../../util/errors.js";
import type { RecordsContext } from "../context.js";

const pollMs = 100;

export const variablesOf = (graph: Graph): string[] => [
  ...new Set(graph.nodes.flatMap((node) => fingerprintedEnv(graph, node))),
];

export class TaskEnvironment {
  private heartbeats: Promise<HeartbeatRecord[]> | undefined;
  readonly isPublished: boolean;
  private readonly asked = new Set<string>();

  constructor(
    private readonly app: RecordsContext,
    private readonly graph: Graph,
    dirs: Directories,
  ) {
    this.isPublished = dirs.isPublished === true;
  }

  /** Returns a variable's hash in each process that may run the node. The list is empty while none is up. */
  async hashesOf(name: string, node?: Node): Promise<string[]> {
    if (!this.isPublished) return Object.values(hashEnv([name], this.app.platform.env) ?? {});
    if (!this.asked.has(name)) {
      for (const each of [name, ...variablesOf(this.graph)]) this.asked.add(each);
      this.heartbeats = this.heartbeatsWith([...this.asked]);
    }
    const runners = (await this.heartbeats)?.filter(({ slots }) => !node || slotsIn(slots, node.pool) > 0) ?? [];
    return runners.flatMap(({ variables = {} }) => (Object.hasOwn(variables, name) ? (variables[name] ?? []) : []));
  }

  /** Returns the hashes that a task would record now. If no daemon is up, this process's hashes stand in. */
  async current(node: Node): Promise<Hashes | undefined> {
    const own = hashEnv(fingerprintedEnv(this.graph, node), this.app.platform.env);
    const hashes: [string, string][] = [];
    for (const [name, hash] of Object.entries(own ?? {}))
      hashes.push([name, (await this.hashesOf(name, node))[0] ?? hash]);
    return own && Object.fromEntries(hashes);
  }

  /** Returns a reason that names a variable whose value differs from the one that a result was computed with. */
  async changeIn(node: Node, before: Hashes = {}): Promise<string | undefined> {
    for (const name of fingerprintedEnv(this.graph, node, Object.keys(before))) {
      // A process that lacks a variable of the node's templates could not run the task at all.
      const now = (await this.hashesOf(name, node)).filter(
        (hash) => hash !== unsetHash || !mentionedEnv(node).includes(name),
      );
      if (now.length === 0) continue;
      if (!Object.hasOwn(before, name)) return `it now depends on the environment variable ${name}`;
      if (!now.includes(before[name] ?? unsetHash))
        return `the environment variable ${name} ${now[0] === unsetHash ? "is no longer set" : "changed"}`;
    }
    return undefined;
  }

  /** Returns the heartbeats that hash these variables. It may wait, as a process learns new names when it renews. */
  private async heartbeatsWith(names: readonly string[]): Promise<HeartbeatRecord[]> {
    const { records, platform } = this.app;
    const deadlineMs = platform.clock.now() + 2 * platform.timings.heartbeatPeriodMs;
    for (let isListed = false; ; isListed = true) {
      const all = (await records.heartbeats.list({ pattern: keyPatterns.heartbeats })).map(({ value }) => value);
      const runners = all.filter(
        (heartbeat) => heartbeat.variables && !heartbeat.draining && platform.probe(heartbeat) !== "gone",
      );
      const isWhole = runners.every(({ variables = {} }) => names.every((name) => Object.hasOwn(variables, name)));
      if (isWhole || platform.clock.now() >= deadlineMs) return runners;
      if (!isListed && !(await recordVariables(records, names).then(() => true, ignoring(DeniedError)))) return runners;
      await sleep(platform.clock, pollMs);
    }
  }
}
