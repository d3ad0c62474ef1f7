// Random edits to random graphs, on the real engine and real files. A task's output is a hash of all that it was made from.
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "smol-toml";
import { expect, test } from "vitest";
import { Planner } from "../../src/control/plan.js";
import { prepareRun } from "../../src/control/prepare-run.js";
import { parseDefinition } from "../../src/definition/toml.js";
import { Foreground } from "../../src/engine/foreground.js";
import { digest } from "../../src/model/fingerprint.js";
import { openRecords } from "../../src/records/records.js";
import { MemoryStore } from "../../src/store/memory/store.js";
import { whereabouts } from "../../src/system/processes.js";
import { systemWorld } from "../../src/system/world.js";
import { diceFrom } from "../support/dice.js";
import { scratchFolder } from "../support/project.js";

const files = ["f0", "f1", "f2"];

function drawNode(dice, name, earlier) {
  const upstreams = earlier.filter(() => dice.chance(0.4));
  const assets = upstreams.filter(({ produces }) => produces).map(({ name }) => name);
  const kinds = [
    { produces: name, consumes: assets },
    { produces: name, consumes: assets },
  ];
  kinds.push({ after: upstreams.map(({ name }) => name), trigger_rule: dice.pick(["all_succeeded", "all_done"]) });
  if (assets.length > 0) kinds.push({ checks: assets[0], severity: dice.pick(["error", "warn"]) });
  const isMapped = dice.chance(0.15);
  return {
    name,
    ...dice.pick(kinds),
    ...(isMapped && { each: "[1,2]" }),
    reads: files.filter(() => dice.chance(0.2)),
    writes: !isMapped && dice.chance(0.3) ? [`out-${name}`] : [],
    cutoff: dice.chance(0.5),
    // With few possible outputs, an edit often changes nothing.
    range: dice.pick([2, 1000]),
    salt: 0,
  };
}

function edit(dice, nodes, dirs, step) {
  const node = dice.pick(nodes);
  const position = nodes.indexOf(node);
  const isUsed = nodes.some((other) => [other.consumes, other.after, other.checks].flat().includes(node.name));
  dice.pick([
    () => node.salt++,
    () => writeFileSync(join(dirs.dir, dice.pick(files)), String(dice.between(0, 2))),
    () => rmSync(join(dirs.work, `out-${node.name}`), { force: true }),
    () => Object.assign(node, { cutoff: !node.cutoff, description: "edited", retries: 1 }),
    () => nodes.push(drawNode(dice, `x${step}`, nodes)),
    () => !isUsed && nodes.length > 1 && nodes.splice(position, 1),
    () =>
      node.produces &&
      Object.assign(node, {
        consumes: nodes.slice(0, position).flatMap(({ produces }) => (dice.chance(0.5) && produces) || []),
      }),
  ])();
}

async function bringUpToDate(control, places, nodes) {
  const tables = nodes.map(({ salt, range, ...node }) => ({
    ...node,
    operator: "subprocess",
    params: {
      argv: [
        String(salt),
        String(range),
        ...[node.consumes, node.after, node.checks].flat().flatMap((name) => (name ? `{{ upstream.${name} }}` : [])),
      ],
    },
  }));
  const definition = await parseDefinition("g", Buffer.from(stringify({ graph: { name: "g" }, node: tables })));
  await control.records.definitions.put(definition);
  const planner = () => new Planner(control, definition.graph, places);
  const plan = async () => [...(await planner().plan("none")).keys()].map(({ name }) => name);
  const [planned, ran] = [await plan(), new Set()];
  const execute = async ({ node, params: { argv }, item }) => {
    ran.add(node);
    const { reads, writes } = nodes.find(({ name }) => name === node);
    const read = reads.map((file) => readFileSync(join(places.dir, file), "utf8"));
    const output = String(
      Number.parseInt(digest(JSON.stringify([argv, item, read])).slice(0, 8), 16) % Number(argv[1]),
    );
    for (const file of writes) writeFileSync(join(places.work, file), output);
    return { kind: "succeeded", output };
  };
  const failure = new AbortController();
  const options = {
    places,
    execute,
    slots: { each: 3, pools: {} },
    present: whereabouts,
    onFault: (fault) => failure.abort(fault),
  };
  const engine = await Foreground.start({ ...control, ...options });
  const prepare = () => prepareRun(control, { definition, partition: "none", stale: true, planner: planner() });
  const view = await engine.serveAndStop({ graph: "g", partition: "none" }, prepare, failure.signal);
  const outputs = view.graph.nodes.map((node) => [node.name, view.currentRecordOf(node)?.output]);
  const written = nodes.flatMap(({ writes }) => writes).map((file) => readFileSync(join(places.work, file), "utf8"));
  return { planned, ran: [...ran], made: { outputs, written }, left: await plan() };
}

test("after random edits, --stale gives what a run from scratch does, runs only what plan listed, and leaves nothing", async () => {
  const seen = { spared: 0, untouched: 0, ran: 0 };
  const world = systemWorld();
  const fresh = () => ({ records: openRecords(new MemoryStore(world.clock)), world });
  for (let seed = 0; seed < 120; seed++) {
    const dice = diceFrom(seed);
    const places = { dir: scratchFolder(), work: scratchFolder() };
    for (const file of files) writeFileSync(join(places.dir, file), "0");
    const nodes = [];
    for (const name of ["n0", "output", "n2", "n3", "n4", "n5", "n6"].slice(0, dice.between(2, 7)))
      nodes.push(drawNode(dice, name, nodes));
    const control = fresh();
    for (let step = 0; step < 6; step++) {
      const { planned, ran, made, left } = await bringUpToDate(control, places, nodes);
      const scratch = await bringUpToDate(fresh(), { ...places, work: scratchFolder() }, nodes);
      expect([made, left, ran.filter((name) => !planned.includes(name))], `seed ${seed}, step ${step}`).toEqual([
        scratch.made,
        [],
        [],
      ]);
      if (step > 0) seen.ran += ran.length;
      seen.spared += planned.length - ran.length;
      seen.untouched += nodes.length - planned.length;
      for (let edits = dice.between(1, 3); edits > 0; edits--) edit(dice, nodes, places, `${step}_${edits}`);
    }
  }
  for (const [what, count] of Object.entries(seen)) expect(count, what).toBeGreaterThan(10);
});
