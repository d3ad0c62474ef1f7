import { expect, test } from "vitest";
import { z } from "zod";
import { scratchFolder } from "../support/project.js";
import { billing } from "../support/state.js";

test("modify keeps the fields that its schema strips, and removes those that the change does", async () => {
  const store = scratchFolder();
  const item = z.object({ id: z.number() });
  const schema = z.object({ offset: z.number(), note: z.string().optional(), last: item, items: z.array(item) });
  const [theirs, ours] = [await billing(store), await billing(store, { states: { cursors: { schema } } })];
  const items = [1, 2].map((id) => ({ id, by: `go ${id}` }));
  await theirs.cursors.put("a", { offset: 1, note: "old", owner: "go", last: items[0], items });
  await ours.cursors.modify("a", (value) => ({ offset: 2, last: { id: 3 }, items: [value.items[1], { id: 4 }] }));
  expect((await theirs.cursors.get("a")).value).toEqual({
    offset: 2,
    owner: "go",
    last: { id: 3, by: "go 1" },
    items: [{ id: 2, by: "go 2" }, { id: 4 }],
  });
});
