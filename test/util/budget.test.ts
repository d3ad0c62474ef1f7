import { expect, test } from "vitest";
import { Budget } from "../../src/util/async/budget.js";

test("jobs start in order as room appears, and one that needs more than the total runs alone", async () => {
  const budget = new Budget(10);
  const started = [];
  let used = 0;
  const spend = (amount) =>
    budget.spend(amount, async () => {
      used += amount;
      started.push(`${amount} of ${used}`);
      await new Promise(setImmediate);
      used -= amount;
    });
  await Promise.all([6, 5, 1, 20, 2].map(spend));
  // The list of waiting jobs has been empty in between.
  await Promise.all([9, 8].map(spend));
  expect(started).toEqual(["6 of 6", "5 of 5", "1 of 6", "20 of 20", "2 of 2", "9 of 9", "8 of 8"]);
});
