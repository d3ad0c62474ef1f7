// @module-tag tools
import { expect, test } from "vitest";
import { PythonProject } from "../support/python.js";

test("a member does not see what another did to an input with an annotation", async () => {
  const project = new PythonProject(`
    import dataclasses

    @dataclasses.dataclass
    class Order:
        amount: int

    g.asset("items", lambda: [1, 2, 3])
    g.asset("few", lambda: [Order(1), Order(2)])
    g.asset("many", lambda: [Order(n) for n in range(5000)])

    @g.asset(each="items")
    def changes_few(few: list[Order]):
        few[0].amount += 10
        return few[0].amount + few.pop().amount

    @g.asset(each="items")
    def changes_many(many: list[Order]):
        return many.pop().amount
  `);
  await project.run("--concurrency 1");
  expect(await project.output("changes_few")).toBe("[13,13,13]");
  expect((await project.nodes()).changes_many.error).toContain("share their inputs");
});
