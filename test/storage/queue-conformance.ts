// The contract of a Queue. A backend supplies `open`, which gives three connections to one new queue.
import { describe, expect, onTestFinished, test } from "vitest";

export function queueConformance(open) {
  async function setUp() {
    const [sender, first, second] = await open();
    const stopping = new AbortController();
    onTestFinished(() => stopping.abort());
    const take = async (queue, pool, count, room = 1) => {
      const taken = [];
      while (taken.length < count) taken.push(await queue.take(pool, stopping.signal, room));
      return taken;
    };
    let barriers = 0;
    /** What was sent before it has been dealt with. */
    const barrier = async () => {
      sender.offer("barrier", `${barriers++}`, "passed");
      await take(first, "barrier", 1);
    };
    return { sender, first, second, take, barrier, stopping };
  }

  describe("the queue", () => {
    test("keeps each pool in order, whatever its name, and apart from a busy one", async () => {
      const { sender, first, take } = await setUp();
      const names = ["busy", "two words. é*>", "x".repeat(300)];
      for (let i = 0; i < 100; i++) for (const pool of names) sender.offer(pool, `${i}`, `${pool} ${i}`);
      for (const pool of names.toReversed())
        expect(await take(first, pool, 100, 8)).toEqual(Array.from({ length: 100 }, (_, i) => `${pool} ${i}`));
    });

    test("an offer that is sent again replaces the one that waits, and a withdrawn one goes", async () => {
      const { sender, first, take, barrier } = await setUp();
      for (const [id, message] of ["a1", "b2", "a3", "c4"]) sender.offer("p", id, message);
      expect([sender.withdraw("p", "c"), sender.withdraw("p", "c")]).toEqual([true, false]);
      await barrier();
      await barrier();
      sender.offer("p", "d", "5");
      expect((await take(first, "p", 3)).sort()).toEqual(["2", "3", "5"]);
    });

    test("each message goes to one taker, and none is kept by a taker without room", async () => {
      const { sender, first, second, take } = await setUp();
      for (let i = 0; i < 20; i++) sender.offer("p", `${i}`, `${i}`);
      expect(await take(first, "p", 1)).toEqual(["0"]);
      expect(await take(second, "p", 19, 19)).toEqual(Array.from({ length: 19 }, (_, i) => `${i + 1}`));
    });

    test("a taker may wait before the first offer, and one that has left gets nothing", async () => {
      const { sender, first, second, take, barrier } = await setUp();
      const leaving = new AbortController();
      const [left, waiting] = [first.take("p", leaving.signal, 10), take(second, "p", 2)];
      await barrier();
      leaving.abort();
      expect(await left).toBeUndefined();
      for (const id of "ab") sender.offer("p", id, id);
      expect((await waiting).sort()).toEqual(["a", "b"]);
    });
  });
}
