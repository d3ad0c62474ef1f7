// The cases of bench/limits.mjs. For a size, each returns its files, its command line and the output to expect.

const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));
const names = (count, prefix) => JSON.stringify(times(count, (i) => prefix + i));
const node = (name, more = "", command = "true") =>
  `[[node]]\nname = "${name}"\noperator = "shell"\nparams.command = '${command}'\n${more}\n`;
const toml = (header, ...nodes) => ({ "graph.toml": `[graph]\nname = "g"\n${header}\n${nodes.flat().join("")}` });
const script = (calls, options = "") => ({
  "graph.ts": `import { graph } from "freshet";\nconst g = graph({ name: "g", ${options} });\n${calls}\nexport default g;`,
});
const validates = (count) => ({ line: () => "validate graph.toml", says: (size) => `${count(size)} node` });
const runs = (file) => ({ line: () => `run ${file}`, says: () => "g/none: complete" });
const minute = (number) => new Date(Date.UTC(2020, 0, 1, 0, number)).toISOString().slice(0, 16);
const range = (size) => `--from ${minute(0)} --to ${minute(size - 1)}`;
const key = (size) => minute(size - 1).replace(/[-:]/g, "");

export const cases = [
  {
    title: "A file's bytes, `validate`",
    usual: 6_000_000,
    files: (size) =>
      toml(
        "",
        times(100, (i) => node(`n${i}`, "", "echo word;".repeat(1 + size / 1000))),
      ),
    ...validates(() => 100),
  },
  {
    title: "Nodes, `validate`",
    usual: 20_000,
    files: (size) =>
      toml(
        "",
        times(size, (i) => node(`n${i}`, i > 0 ? `after = ["n${i - 1}"]` : "")),
      ),
    ...validates((size) => size),
  },
  {
    title: "Nodes, `run`",
    usual: 3000,
    files: (size) =>
      script(`for (let i = 0; i < ${size}; i++) g.task("n" + i, { after: i ? ["n" + (i >> 1)] : [] }, () => 1);`),
    ...runs("graph.ts"),
  },
  {
    title: "Edges among 2,000 nodes, `run`",
    usual: 100_000,
    files: (size) =>
      script(`const roots = Array.from({ length: 1000 }, (_, i) => "r" + i);
        for (const root of roots) g.task(root, () => 1);
        for (const root of roots) g.task(root + "_", { after: roots.slice(0, ${Math.floor(size / 1000)}) }, () => 1);`),
    ...runs("graph.ts"),
  },
  {
    title: "Checks of one asset, `validate`",
    usual: 10_000,
    files: (size) =>
      toml(
        "",
        node("a", 'produces = "a"'),
        node("b", 'produces = "b"\nconsumes = ["a"]'),
        times(size, (i) => node(`c${i}`, 'checks = "a"')),
      ),
    ...validates((size) => size + 2),
  },
  {
    title: "Assets of one node, `run`",
    usual: 2000,
    files: (size) =>
      script(`const all = ${names(size, "a")};
        g.assets("many", { produces: all }, () => Object.fromEntries(all.map((name) => [name, 1])));
        g.task("reader", { consumes: all }, ({ inputs }) => all.length);`),
    ...runs("graph.ts"),
  },
  {
    title: "Faults on one line, `validate`",
    usual: 1000,
    files: (size) => toml("", node("a", `after = ${names(size, "n")}`)),
    line: () => "validate graph.toml",
    says: (size) => `there is no node "n${size - 1}"`,
  },
  {
    title: "Items, `run`",
    usual: 5000,
    files: (size) =>
      script(`g.task("list", () => [...Array(${size}).keys()]).task("a", { each: "list" }, ({ item }) => item);`),
    ...runs("graph.ts"),
  },
  {
    title: "Levels of an output, 2,000 values at each, `run`",
    usual: 12,
    files: (size) => ({
      ...toml(
        "",
        times(10, (i) => node(`n${i}`, "", "cat output")),
      ),
      output: `${`{"rows":${names(2000, "r")},"inner":`.repeat(size)}0${"}".repeat(size)}`,
    }),
    ...runs("graph.toml"),
  },
  {
    title: "An output's bytes, made and consumed, `run`",
    usual: 6_000_000,
    files: (size) => ({
      ...toml("", node("a", "", "cat output"), node("b", 'after = ["a"]', "echo {{ upstream.a.0.id }}")),
      output: JSON.stringify(times(Math.ceil(size / 40), (i) => ({ name: "a row of 40 by", id: 1_000_000 + i }))),
    }),
    ...runs("graph.toml"),
  },
  {
    title: "A program's log in bytes, `run`",
    usual: 25_000_000,
    files: (size) => toml("", node("a", "", `yes a line of a log | head -c ${size} >&2`)),
    ...runs("graph.toml"),
  },
  {
    title: "A function's log in lines, `run`",
    usual: 50_000,
    files: (size) => script(`g.task("a", ({ log }) => { for (let i = 0; i < ${size}; i++) log("line", i); });`),
    ...runs("graph.ts"),
  },
  {
    title: "A backfill's partitions, `--dry-run`",
    usual: 100_000,
    files: () => toml('partition = "minutely"', node("a")),
    before: "publish graph.toml",
    line: (size) => `backfill g ${range(size)} --dry-run`,
    says: key,
  },
  {
    title: "A range's partitions, `run`",
    usual: 500,
    files: () => script('g.task("a", () => 1);', 'partition: "minutely"'),
    line: (size) => `run graph.ts ${range(size)}`,
    says: (size) => `g/${key(size)}: complete`,
  },
  {
    title: "Keys, `run`",
    usual: 500,
    files: (size) => script('g.task("a", () => 1);', `keys: ${names(size, "k")}`),
    line: () => "run graph.ts",
    says: (size) => `g/none=k${size - 1}: complete`,
  },
  {
    title: "Shipped files, `publish`",
    usual: 1000,
    files: (size) => ({
      ...toml('files = ["f*"]', node("a")),
      ...Object.fromEntries(times(size, (i) => [`f${i}`, `${i} `.repeat(1000)])),
    }),
    line: () => "publish graph.toml",
    says: () => "published",
  },
];
