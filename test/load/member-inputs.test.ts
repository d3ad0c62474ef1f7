// @module-tag slow
import { expect, test } from "vitest";
import { Project, sh } from "../support/project.js";

const lister = (count) => {
  const items = `Array.from({ length: ${count} }, (_, id) => ({ id, pad: "x".repeat(4000) }))`;
  const argv = ["node", "-e", `console.log(JSON.stringify({ day: "mon", items: ${items} }))`];
  return { name: "list", produces: "list", operator: "subprocess", params: { argv } };
};
const mapped = { produces: "work", consumes: ["list"], each: "{{ upstream.list.items }}" };
const shell = (command) => sh("work", `: {{ upstream.list.day }}; ${command}`, mapped);
const program = (...argv) => ({
  name: "work",
  ...mapped,
  operator: "subprocess",
  params: { argv: [...argv, "{{ upstream.list.day }}", "{{ item.id }}"] },
});

async function bytesWritten(count, member) {
  const project = new Project([lister(count), member]);
  const script = "freshet run graph.toml --concurrency 2 >/dev/null && sed -n 's/^wchar: //p' /proc/$$/io; true";
  return Number((await project.spawn("sh", ["-c", script]).ended).stdout);
}

test.runIf(process.platform === "linux").each([
  ["shell", shell("true")],
  ["subprocess", program("true")],
])("%s members that name a field of a large upstream write in proportion to their number", async (_, member) => {
  const [few, many] = [await bytesWritten(30, member), await bytesWritten(300, member)];
  expect(few).toBeGreaterThan(0);
  expect(many).toBeLessThan(15 * few);
});

test("each member gets all its inputs in a file, whatever the one before did to that", async () => {
  const harm = `case {{ item.id }} in 0) rm "$f";; 1) echo > "$f";; 2) printf 7 1<> "$f";; 3) mv "$f" moved;; esac`;
  const project = new Project([lister(40), shell(`f=$FRESHET_INPUTS_FILE; cksum < "$f" >> sums; ${harm}`)]);
  expect((await project.run("--concurrency 1")).exit).toBe(0);
  expect([project.lines("sums").length, new Set(project.lines("sums")).size]).toEqual([40, 1]);
  expect(JSON.parse(project.read("moved")).list.items).toHaveLength(40);
});

test("each subprocess member gets its own task and all its inputs on stdin", async () => {
  const project = new Project([lister(40), program("sh", "-c", 'cat > "$1.json"')]);
  expect((await project.run()).exit).toBe(0);
  for (const member of [0, 17, 39]) {
    const { params, inputs, node } = JSON.parse(project.read(`${member}.json`));
    expect([node, params.argv.at(-1), inputs.list.items.length]).toEqual(["work", `${member}`, 40]);
  }
});
