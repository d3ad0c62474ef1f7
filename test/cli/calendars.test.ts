// Calendars as a user meets them: errors, queries over a day off, and edits after runs exist.
import { expect, test } from "vitest";
import { Project, sh } from "../support/project.js";

const query = (name, text) => ({ name, produces: name, operator: "sql", params: { query: text } });

test("a calendar that cannot work is refused, with the reason", async () => {
  const project = new Project();
  for (const [graph, problem] of [
    [{ days: "weekdays" }, '"days" has "weekdays", which is not a weekday or a range'],
    [{ except: ["2026-02-30"] }, '"except" has "2026-02-30", which is not a date'],
    [{ except: ["2026-12-25T10:00:00Z"] }, "which has a time of day"],
    [{ partition: "hourly", days: "mon-fri" }, '"days" needs daily partitions'],
    [{ week_start: "sun" }, '"week_start" needs weekly partitions'],
    [{ days: "mon-fri", current: true, schedule: "0 * * * sun" }, '"schedule" never fires on one of the "days"'],
    [{ trigger: "keys", keys: ["a"] }, '"trigger" has no list of keys to follow'],
  ]) {
    project.graph([sh("a", "true")], { partition: "daily", ...graph });
    expect(await project.freshet("validate graph.toml")).toMatchObject({ stderr: expect.stringContaining(problem) });
  }
});

test("a day off cannot run, reads as an empty table, and stales only its readers when it is added", {
  tags: "tools",
}, async () => {
  const project = new Project();
  const market = (except) =>
    project.graph([query("close", "select 1 as price")], { partition: "daily", days: "sun-thu", except });
  const stale = async (file) =>
    (await project.json(`plan ${file} --from 2025-12-24 --to 2025-12-28`)).map((each) => each.partition);
  market([]);
  project.graph([query("rows", "select count(price) as n from close")], { name: "h", partition: "daily" }, "h.toml");
  project.write("h.toml", `${project.read("h.toml")}\n[[source]]\nasset = "close"\n`);
  expect((await project.freshet("run graph.toml --partition 2025-12-26")).stderr).toContain(
    `there is no partition 20251226, since it is a Friday, and the graph's "days" are mon-thu,sun; the nearest are 20251225 and 20251228`,
  );
  for (const file of ["graph.toml", "h.toml"])
    expect(await project.freshet(`run ${file} --from 2025-12-24 --to 2025-12-28`)).toMatchObject({ exit: 0 });
  const column = async (text) => (await project.freshet(["query", text, "--json"])).stdout.match(/\d+/g).join();
  expect(await column("select n from rows order by _partition")).toBe("1,1,0,0,1");

  market(["2025-12-25"]);
  await project.freshet("publish graph.toml");
  expect([await stale("graph.toml"), await stale("h.toml")]).toEqual([[], ["20251225"]]);
  expect(await column("select count(*) as n from close")).toBe("2");
  expect((await project.freshet("status g 2025-12-25")).stdout).toContain("complete");
});

test("a holiday that failed stops being a problem once it is in the calendar", async () => {
  const nodes = [sh("a", "test {{ partition }} != 20251225", { produces: "a" })];
  const project = new Project(nodes, { partition: "daily" });
  await project.freshet("run graph.toml --from 2025-12-24 --to 2025-12-25");
  expect((await project.freshet("assets")).stdout).toContain("failed");
  project.graph(nodes, { partition: "daily", except: ["2025-12-25"] });
  await project.freshet("publish graph.toml");
  expect((await project.freshet("assets")).stdout).toMatch(/20251224 .* made/);
});

test("another start of the week needs --force, and makes the results stale", async () => {
  const project = new Project([sh("a", "true")], { partition: "weekly" });
  await project.freshet("run graph.toml --partition 2025-W38");
  project.graph([sh("a", "true")], { partition: "weekly", week_start: "Sunday" });
  expect((await project.freshet("publish graph.toml")).stderr).toContain(
    "this definition has weekly partitions from Sunday",
  );
  expect(await project.json("plan graph.toml --partition 2025-W38")).toMatchObject([{ node: "a" }]);
});
