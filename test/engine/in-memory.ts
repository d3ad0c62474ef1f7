// The real engine on a virtual clock, for what would take too long in real time.
import { stringify } from "smol-toml";
import { expect } from "vitest";
import { readRun } from "../../src/control/find.js";
import { prepareRun } from "../../src/control/prepare-run.js";
import { parseDefinition } from "../../src/definition/toml.js";
import { Foreground } from "../../src/engine/foreground.js";
import { openRecords } from "../../src/records/records.js";
import { MemoryStore } from "../../src/store/memory/store.js";
import { diceFrom } from "../support/dice.js";
import { VirtualClock } from "../support/virtual-clock.js";

export const succeeded = { kind: "succeeded", output: "null" };
export const places = { dir: "/", work: "/" };
export const node = (name, rest) => ({
  name,
  operator: "subprocess",
  params: { argv: ["task", rest?.each ? "{{ item }}" : ""] },
  ...rest,
});

export function memoryWorld() {
  const clock = new VirtualClock();
  const world = { clock, random: diceFrom(1).bytes, env: {}, user: "test", probe: () => "unknown" };
  const control = { records: openRecords(new MemoryStore(clock)), world };
  return {
    ...control,
    clock,
    present: () => ({ host: "test", realm: "test", process: { pid: 1 } }),
    onFault: (error) => expect.soft(error).toBeUndefined(),
    view: (graph) => readRun(control, { graph, partition: "none" }),
    async prepare(name, nodes, selection) {
      const definition = await parseDefinition(name, Buffer.from(stringify({ graph: { name }, node: nodes })));
      await control.records.definitions.put(definition);
      await prepareRun(control, { definition, partition: "none", ...selection });
    },
  };
}

/** `serve` gives an object whose `state` is set once the run has settled. */
export async function memoryEngine(execute, slots = 2) {
  const site = memoryWorld();
  const engine = await Foreground.start({ ...site, places, execute, slots: { each: slots, pools: {} } });
  const serve = (graph, nodes, selection) => {
    const result = {};
    const serving = { prepare: () => site.prepare(graph, nodes, selection), follows() {} };
    engine
      .serve({ graph, partition: "none" }, serving)
      .then((view) => Object.assign(result, { state: view.run.state }), site.onFault);
    return result;
  };
  const finish = async (...run) => {
    const result = serve(...run);
    await site.clock.run(3_600_000, () => result.state !== undefined);
    return result.state;
  };
  return { ...site, serve, finish };
}
