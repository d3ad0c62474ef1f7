import fc from "fast-check";
import { expect, test } from "vitest";
import { pageAfter, pageUpTo, searchLog } from "../../src/features/logs/reader.js";
import { SimulatedSystem } from "../daemon/simulated-system.js";
import { Project, sh } from "../support/project.js";
import { serve } from "../support/web.js";

test("a long log is read in bounded pages from either end, searched, and downloaded whole", async () => {
  const each = sh("each", 'echo "item {{ item }} try {{ run.attempt }}" >&2; test {{ item }} != 2', {
    each: "[1, 2, 3]",
    retries: 1,
    retry_delay: "1ms",
    retry_on: "any",
  });
  const project = new Project([sh("a", "seq 200000 >&2"), each]);
  await project.run();
  const { get, call } = await serve(project, "", { command: "web" });
  const [path, whole] = [
    "/graphs/g/runs/none/nodes/a/logs",
    Array.from({ length: 200_000 }, (_, i) => `${i + 1}\n`).join(""),
  ];
  const pages = [await get(path)];
  while (pages[0].has_earlier) pages.unshift(await get(`${path}?up_to=${pages[0].start}`));
  const forwards = [await get(`${path}?after=0`)];
  while (forwards.at(-1).has_later) forwards.push(await get(`${path}?after=${forwards.at(-1).end}`));
  for (const read of [pages, forwards]) {
    expect(read.map(({ text }) => text).join("") === whole).toBe(true);
    expect(Math.max(...read.map(({ text }) => text.length))).toBeLessThan(200_000);
  }
  expect((await call("GET", `${path}/text`)).text === whole).toBe(true);
  const [{ after, line }] = (await get(`${path}/search?q=123456`)).items;
  expect((await get(`${path}?after=${after}`)).text.split("\n")[line]).toBe("123456");

  const mapped = "/graphs/g/runs/none/nodes/each";
  expect(await get(`${mapped}/logs`)).toMatchObject({ member: 1, attempt: 2, text: "item 2 try 2\n", open: false });
  expect((await get(`${mapped}/logs?member=1&attempt=1`)).text).toBe("item 2 try 1\n");
  expect((await get(`${mapped}/logs/attempts`)).items.map(({ attempt }) => attempt)).toEqual([2, 1]);
  expect((await get(`${mapped}/members?state=failed`)).items).toMatchObject([{ member: 1, attempts: 2 }]);
  expect(await get(`${mapped}/members?limit=2`)).toMatchObject({
    items: [{ state: "succeeded" }, { state: "failed" }],
    next: "2",
  });
});

test("however a log is cut into parts, pages give it whole, and a search finds each line once", async () => {
  const part = fc
    .array(fc.constantFrom("a", "B", "ab\n", "\n", "é"), { minLength: 1, maxLength: 6 })
    .map((pieces) => pieces.join(""));
  const property = fc.asyncProperty(fc.array(part, { maxLength: 700, size: "max" }), async (parts) => {
    const { app } = new SimulatedSystem("2026-09-15T00:00Z");
    app.platform.clock = { after: (_, action) => action() };
    for (const text of parts)
      for (const name of ["log", "other"]) await app.records.logs.append(name, Buffer.from(text));
    const whole = parts.join("");
    const pages = [await pageUpTo(app, "log")];
    while (pages[0].has_earlier) pages.unshift(await pageUpTo(app, "log", pages[0].start));
    expect(pages.map(({ text }) => text).join("")).toBe(whole);

    const found = [];
    for (let cursor = 0; cursor !== undefined; ) {
      const { items, next } = await searchLog(app, "log", "aB", cursor);
      found.push(...items);
      cursor = next;
    }
    expect(found.map(({ excerpt }) => excerpt)).toEqual(whole.split("\n").filter((line) => /ab/i.test(line)));
    for (const { after, line, excerpt } of found.filter((_, at) => at % 7 === 0))
      expect(excerpt.endsWith((await pageAfter(app, "log", after)).text.split("\n")[line])).toBe(true);
  });
  await fc.assert(property, { seed: 1, numRuns: 25 });
});

test("an earlier rerun's log is that of its last attempt", async () => {
  const node = sh("a", "echo attempt $FRESHET_ATTEMPT >&2; exit 75", { retries: 1, retry_delay: "1ms" });
  const project = new Project([node]);
  await project.run();
  await project.run("--all");
  const { get } = await serve(project, "", { command: "web" });
  expect(await get("/graphs/g/runs/none/nodes/a/logs?rerun=0")).toMatchObject({ attempt: 2, text: "attempt 2\n" });
});
