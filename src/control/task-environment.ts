// Reads the environment that would run a graph's tasks: this process's for a file, and that of the daemon or its
// workers for a published graph. So a laptop with other settings never calls a daemon's result stale.
import { countedEnv, hashEnv, unset } from "../model/environment.js";
import { type Graph, mentionedEnv, type Node } from "../model/graph.js";
import { patterns } from "../model/keys.js";
import { type Hashes, type PulseRecord, slotsIn } from "../model/records.js";
import { sleep } from "../model/world.js";
import { pulsePeriodMs } from "../records/pulse.js";
import { listVariables } from "../records/variables.js";
import { DeniedError } from "../store/store.js";
import type { Control } from "./control.js";

const pollMs = 100;

export function unlessDenied(error: unknown): undefined {
  if (!(error instanceof DeniedError)) throw error;
}

export const variablesOf = (graph: Graph): string[] => [
  ...new Set(graph.nodes.flatMap((node) => countedEnv(graph, node))),
];

export class TaskEnvironment {
  private pulses: Promise<PulseRecord[]> | undefined;
  private readonly asked = new Set<string>();

  constructor(
    private readonly control: Control,
    private readonly graph: Graph,
    readonly isPublished: boolean,
  ) {}

  /** Returns a variable's hash in each process that may run the node. The list is empty while none is up. */
  async hashesOf(name: string, node?: Node): Promise<string[]> {
    if (!this.isPublished) return Object.values(hashEnv([name], this.control.world.env) ?? {});
    if (!this.asked.has(name)) {
      for (const each of [name, ...variablesOf(this.graph)]) this.asked.add(each);
      this.pulses = this.pulsesWith([...this.asked]);
    }
    const runners = (await this.pulses)?.filter(({ slots }) => !node || slotsIn(slots, node.pool) > 0) ?? [];
    return runners.flatMap(({ variables = {} }) => (Object.hasOwn(variables, name) ? (variables[name] ?? []) : []));
  }

  /** Returns the hashes that a task would record now. If no daemon is up, this process's hashes stand in. */
  async current(node: Node): Promise<Hashes | undefined> {
    const own = hashEnv(countedEnv(this.graph, node), this.control.world.env);
    const hashes: [string, string][] = [];
    for (const [name, hash] of Object.entries(own ?? {}))
      hashes.push([name, (await this.hashesOf(name, node))[0] ?? hash]);
    return own && Object.fromEntries(hashes);
  }

  /** Returns a reason that names a variable whose value differs from the one that a result was computed with. */
  async changeIn(node: Node, before: Hashes = {}): Promise<string | undefined> {
    for (const name of countedEnv(this.graph, node, Object.keys(before))) {
      // A process that lacks a variable of the node's templates could not run the task at all.
      const now = (await this.hashesOf(name, node)).filter(
        (hash) => hash !== unset || !mentionedEnv(node).includes(name),
      );
      if (now.length === 0) continue;
      if (!Object.hasOwn(before, name)) return `the environment variable ${name} now counts for it`;
      if (!now.includes(before[name] ?? unset))
        return `the environment variable ${name} ${now[0] === unset ? "is no longer set" : "changed"}`;
    }
    return undefined;
  }

  /** Returns the heartbeats that hash these variables. It may wait, as a process learns new names once a heartbeat. */
  private async pulsesWith(names: readonly string[]): Promise<PulseRecord[]> {
    const { records, world } = this.control;
    const deadlineMs = world.clock.now() + 2 * pulsePeriodMs;
    for (let isListed = false; ; isListed = true) {
      const all = (await records.pulses.list({ pattern: patterns.pulses })).map(({ value }) => value);
      const runners = all.filter((pulse) => pulse.variables && !pulse.draining && world.probe(pulse) !== "gone");
      const isWhole = runners.every(({ variables = {} }) => names.every((name) => Object.hasOwn(variables, name)));
      if (isWhole || world.clock.now() >= deadlineMs) return runners;
      if (!isListed && !(await listVariables(records, names).then(() => true, unlessDenied))) return runners;
      await sleep(world.clock, pollMs);
    }
  }
}
