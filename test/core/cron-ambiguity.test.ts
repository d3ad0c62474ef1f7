import { expect, test } from "vitest";
import { parseCron } from "../../src/core/schedules/cron.js";
import { cronAmbiguity } from "../../src/core/schedules/cron-ambiguity.js";

const spellings = (line) => cronAmbiguity(parseCron(line))?.hint.match(/(?<=(?:write|or) ")[^"]+/g);

test.each([
  ["0 2 1-7 * */7", "0 2 1-7 * +0", "0 2 1-7 * 0"],
  ["0 2 */1 * 1", "0 2 * * 1", "0 2 * * *"],
  ["0 2 */2 * MON-FRI", "0 2 1-31/2 * +mon-fri", "0 2 1-31/2 * mon-fri"],
  ["0 2 15 jan */1", "0 2 15 jan *", "0 2 * jan *"],
  ["0 2 *,5 * wed", "0 2 * * wed", "0 2 * * *"],
  ["0 2 */10 * */3", "0 2 1-31/10 * +0,3,6", "0 2 1-31/10 * 0,3,6"],
])("%s is %s in cron, and %s in swale", (line, inCron, inSwale) => {
  expect(spellings(line)).toEqual([inCron, inSwale]);
  expect([spellings(inCron), spellings(inSwale)]).toEqual([undefined, undefined]);
});

test.each([
  ...["*/5 */2 * */3 *", "0 2 */2 * *", "0 2 * * */2", "0 6 10 * 5", "0 2 */1 * */1", "0 2 5,* * 1", "@weekly"],
  ...["0 2 */2 * +mon", "0 2 */2 * ?", "0 2 L * */2"],
])("%s has one reading", (line) => expect(spellings(line)).toBeUndefined());
