import fc from "fast-check";
import { expect, test } from "vitest";
import { MemberStates } from "../../src/core/runs/member-states.js";
import { isMemberDone } from "../../src/core/runs/task-state.js";

const day = 86_400_000;
const progress = { definition: "d", epoch: 0, cancels: 0, attempt: 1, failures: 0, losses: 0, inputs: "items" };
const time = fc.integer({ min: 0, max: 20 }).map((days) => 1.8e12 + days * day);
const rarely = (...values) => fc.constantFrom(undefined, undefined, undefined, ...values);
const taskStates = fc
  .record({
    state: fc.constantFrom("ended", "ended", "ended", "running", "waiting"),
    rerun: fc.constantFrom(0, 1),
    status: fc.constantFrom("succeeded", "succeeded", "failed"),
    first_started_at_ms: fc.option(time, { nil: undefined }),
    started_at_ms: fc.option(time, { nil: undefined }),
    terminated_at_ms: time,
    skipped: rarely(true),
    fingerprint: rarely({ vars: { a: "1" } }, { vars: { a: "2" } }),
    reason: fc.constant("a file"),
    output: rarely("null", "1"),
  })
  // As it is read from a store, without the fields that it lacks.
  .map((fields) => JSON.parse(JSON.stringify({ ...progress, ...fields })));

test("members' task states read back as they were last set, in whatever order they came", () => {
  const parent = { ...progress, rerun: 1, started_at_ms: 1.8e12 + 15 * day, mapping: { members: 41, keep_from: 0 } };
  const agrees = (writes) => {
    const [members, plain] = [new MemberStates(), new Map()];
    writes.forEach(([member, value], at) => {
      members.set(member, { value, revision: at + 1 });
      plain.set(member, { member, value, revision: at + 1 });
    });
    const inOrder = (list) => list.toSorted((a, b) => a.member - b.member);
    const expected = inOrder([...plain.values()]);
    expect([...members.all()]).toEqual(expected);
    expect(inOrder(members.open())).toEqual(expected.filter(({ value }) => value.state !== "ended"));
    expect(members.countDone(parent)).toBe(expected.filter(({ value }) => isMemberDone(value, parent)).length);
    for (let member = 0; member <= 41; member++)
      expect(members.get(member)?.revision ?? 0).toBe(plain.get(member)?.revision ?? 0);
  };
  fc.assert(fc.property(fc.array(fc.tuple(fc.nat(40), taskStates), { size: "large" }), agrees), {
    seed: 1,
    numRuns: 100,
  });
});

test("of many members' outputs, errors and files, only a bounded part is kept, and the rest is marked", () => {
  const members = new MemberStates();
  const ended = { ...progress, state: "ended", rerun: 0, terminated_at_ms: 1 };
  for (let member = 0; member < 3000; member++) {
    const text = String(member).padEnd(4000, "x");
    const own = [
      { status: "failed", error: text },
      { status: "succeeded", output: `"${text}"` },
      { status: "succeeded", fingerprint: { found: { wrote: [text] } } },
      { state: "waiting", reason: text },
    ];
    members.set(member, { value: { ...ended, ...own[member % 4] }, revision: member + 1 });
  }
  const all = [...members.all()];
  const [whole, abridged] = [false, true].map((is) =>
    all.filter(({ isTrimmed: isAbridged = false }) => isAbridged === is),
  );
  expect(whole.length).toBeLessThan(150);
  expect(whole.every(({ value }) => JSON.stringify(value).length > 4000)).toBe(true);
  expect(abridged.every(({ value }) => JSON.stringify(value).length < 400)).toBe(true);
  expect([members.bytesOf(2997), members.get(2996).value.status]).toEqual([4002, "failed"]);
});
