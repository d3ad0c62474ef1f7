// The graphs of the fault test. Each attempt writes to a shared log, the ledger, as it starts, while it lasts and as it
// ends. It outputs a token that no other attempt has.
export const limit = 2;

export const script = `
import { randomUUID } from "node:crypto";
import { appendFileSync, existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { graph } from "freshet";

const noted = (name, work = () => sleep(20)) => async (context) => {
  const { partition, item, attempt, taskId, idempotencyKey, signal } = context;
  const { items, ...inputs } = context.inputs;
  const token = randomUUID();
  const note = (more) => appendFileSync("ledger", JSON.stringify({ token, at: Date.now(), ...more }) + "\\n");
  note({ name, partition: partition.key, item, attempt, taskId, idempotencyKey, inputs, worker: process.env.WORKER });
  const ticking = setInterval(note, 100);
  try {
    await work(context);
    note({ result: "returned" });
    return token;
  } catch (error) {
    note({ result: signal.aborted ? "stopped" : "threw" });
    throw error;
  } finally {
    clearInterval(ticking);
  }
};

const flaky = async ({ item, attempt }) => {
  await sleep(100);
  if (item % 16 === 7 && attempt === 1) throw new Error("try again");
};

const work = graph({ name: "work" })
  .task("root", noted("work.root"))
  .task("items", ({ partition }) => Array.from({ length: partition.key.startsWith("wide") ? 320 : 32 }, (_, i) => i))
  .task("each", { after: ["root"], each: "items", retries: 1, retryDelay: "10ms" }, noted("work.each", flaky))
  .task("join", { after: ["each"] }, noted("work.join"));

const limited = graph({ name: "limited" });
for (const name of ["a", "b", "c"]) limited.task(name, { pool: "limited" }, noted("limited." + name, ({ signal }) => sleep(400, null, { signal })));

const first = (work) => (context) => (context.attempt === 1 ? work(context) : undefined);
const asleep = graph({ name: "asleep" })
  .task("late", { pool: "asleep" }, noted("asleep.late", first(async () => { while (!existsSync("frozen")) await sleep(20); })))
  .task("endless", { pool: "asleep" }, noted("asleep.endless", first(({ signal }) => sleep(600_000, null, { signal }))))
  .task("next", { after: ["late", "endless"] }, noted("asleep.next"));

// It blocks its thread for longer than a heartbeat lasts.
const hold = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 20_000);
const busy = graph({ name: "busy" }).task("a", { pool: "busy", isolate: true }, noted("busy.a", hold));

const clock = graph({ name: "clock", partition: "minutely", schedule: "* * * * *" }).task("a", noted("clock.a"));

export default [work, limited, asleep, busy, clock];
`;
