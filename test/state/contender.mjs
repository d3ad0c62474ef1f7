// One of the processes of contention.ts. It notes each step in a file that they share, before and after it.
import { appendFileSync } from "node:fs";
import { connect, LockLostError, UnknownOutcomeError } from "freshet/state";

const [store, logger, name, from, to] = process.argv.slice(2);
const conn = await connect({ store, module: "billing", states: { cursors: {}, locks: { keyTtl: true } } });
const note = (event) => appendFileSync(logger, `${JSON.stringify({ name, ...event })}\n`);

async function increment(step) {
  const id = `${name}/${step}`;
  note({ event: "tries", id });
  try {
    const { value } = await conn.state("cursors").modify("counter", (ids = []) => [...ids, id]);
    note({ event: "added", id, count: value.length });
  } catch (error) {
    if (!(error instanceof UnknownOutcomeError)) throw error;
  }
}

async function takeTurn() {
  try {
    await conn.state("locks").lock("turn", { ttlMs: 2000 }, async ({ fence }) => {
      note({ event: "enters", fence });
      await conn.state("cursors").get("counter");
      note({ event: "leaves", fence });
    });
    note({ event: "held" });
  } catch (error) {
    if (!(error instanceof LockLostError)) throw error;
    note({ event: "lost" });
  }
}

for (let step = Number(from); step < Number(to); step++) {
  await increment(step);
  if (step % 5 === 0) await takeTurn();
}
await conn.close();
