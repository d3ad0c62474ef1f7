// A random project of real scripts, and random edits of it. Each task's output is a hash of all that it depends on.
import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { stringify } from "smol-toml";
import { safePartition } from "../../src/core/runs/ids.js";

export const times = ["20260901", "20260902"];
const allKeys = ["acme", "Acme, Inc.", "jo@example.com"];
/** A version manager's wrapper would take most of the test's time. */
const python = execFileSync("python3", ["-c", "import sys; print(sys.executable)"], { encoding: "utf8" }).trim();
const libraries = ["l0", "l1", "l2"];
const listed = ["f0", "f1"];

export const inputsOf = (node) => [node.consumes, node.after, node.checks].flat().filter(Boolean);
const dataOf = (node, partition) => `in/${safePartition(partition)}.${node.data}.csv`;
export const writtenBy = (node, partition) => `out-${node.name}-${safePartition(partition)}`;

export class EditedProject {
  nodes = [];
  keys = ["acme"];
  /** The keys that it has had at a run. */
  everKeys = new Set();
  files = new Map();
  /** The names of the renamed nodes, now and at the last run, by their first names. */
  names = new Map();
  recordedNames = new Map();

  constructor(rng, dir) {
    Object.assign(this, { rng, dir });
    for (const file of listed) this.write(file, "0");
    for (const library of libraries) this.writeLibrary(library, 0);
    for (const time of times)
      for (const key of allKeys) for (const data of ["a", "b"]) this.write(dataOf({ data }, `${time}=${key}`), "0");
    for (const name of ["n0", "output", "n2", "n3", "n4"].slice(0, rng.between(2, 5))) this.addNode(name);
  }

  write(file, text) {
    this.files.set(file, text);
    mkdirSync(dirname(join(this.dir, file)), { recursive: true });
    writeFileSync(join(this.dir, file), text);
  }

  /** The first library takes its value from the last too. */
  writeLibrary(name, value) {
    const isNested = name === "l0";
    this.write(
      `lib/${name}.sh`,
      `${isNested ? '. "$here/lib/l2.sh"\n' : ""}${name}="${value}${isNested ? "$l2" : ""}"\n`,
    );
    this.write(
      `lib/${name}.py`,
      `${isNested ? "from lib import l2\n" : ""}value = "${value}"${isNested ? " + l2.value" : ""}\n`,
    );
  }

  writeScript(node) {
    const { imports, data, salt, range } = node;
    const lines =
      node.language === "sh"
        ? [
            'here=$(dirname "$0")',
            ...imports.map((name) => `. "$here/lib/${name}.sh"`),
            `all="${salt} $* ${imports.map((name) => `$${name}`)} ${data ? `$(cat "$here/in/$1.${data}.csv")` : ""}"`,
            ...node.reads.map((file) => `all="$all $(cat "$here/${file}")"`),
            `value=$(($(echo "$all" | cksum | cut -d" " -f1) % ${range}))`,
            ...node.writes.map(() => `echo $value > "out-${node.name}-$1"`),
            "echo $value",
          ]
        : [
            "import os, sys, zlib",
            ...imports.map((name) => `from lib import ${name}`),
            "read = lambda *name: open(os.path.join(sys.path[0], *name)).read()",
            `all = [${salt}, sys.argv[1:], ${imports.map((name) => `${name}.value, `).join("")}${node.reads.map((file) => `read("${file}"), `).join("")}]`,
            ...(data ? [`all.append(read("in", sys.argv[1] + ".${data}.csv"))`] : []),
            `value = zlib.crc32(repr(all).encode()) % ${range}`,
            ...node.writes.map(() => `open("out-${node.name}-" + sys.argv[1], "w").write(str(value))`),
            "print(value)",
          ];
    this.write(`${node.name}.${node.language}`, `${lines.join("\n")}\n`);
  }

  addNode(name) {
    const { rng, nodes } = this;
    const upstreams = nodes.filter(() => rng.chance(0.4));
    const assets = upstreams.filter(({ produces }) => produces).map(({ name }) => name);
    const asset = { produces: name, consumes: assets };
    const kinds = [
      asset,
      asset,
      { after: upstreams.map(({ name }) => name), trigger_rule: rng.pick(["all_succeeded", "all_done"]) },
    ];
    if (assets.length > 0) kinds.push({ checks: assets[0], severity: rng.pick(["error", "warn"]) });
    const isMapped = rng.chance(0.15);
    const node = {
      name,
      ...rng.pick(kinds),
      ...(isMapped && { each: "[1,2]" }),
      reads: listed.filter(() => rng.chance(0.2)),
      writes: !isMapped && rng.chance(0.3) ? [`out-${name}-{{ partition }}`] : [],
      cutoff: rng.chance(0.5),
      language: rng.chance(0.25) ? "py" : "sh",
      imports: libraries.filter(() => rng.chance(0.3)),
      data: rng.pick(["a", "b", undefined]),
      // With few possible outputs, an edit often changes nothing.
      range: rng.pick([2, 1000]),
      salt: 0,
    };
    nodes.push(node);
    this.writeScript(node);
  }

  /** Applies a random edit, and returns its kind. */
  edit(work, step) {
    const { rng, nodes } = this;
    const [node, key] = [rng.pick(nodes), rng.pick(allKeys)];
    const [position, partition] = [nodes.indexOf(node), `${rng.pick(times)}=${rng.pick(this.keys)}`];
    const edits = {
      script: () => this.writeScript(Object.assign(node, { salt: node.salt + 1 })),
      imports: () => this.writeScript(Object.assign(node, { imports: libraries.filter(() => rng.chance(0.4)) })),
      library: () => this.writeLibrary(rng.pick(libraries), rng.between(0, 2)),
      data: () => this.write(dataOf({ data: rng.pick(["a", "b"]) }, partition), String(rng.between(0, 2))),
      reads: () => this.write(rng.pick(listed), String(rng.between(0, 2))),
      key: () => {
        this.keys =
          this.keys.includes(key) && this.keys.length > 1
            ? this.keys.filter((each) => each !== key)
            : [...new Set([...this.keys, key])];
      },
      written: () => rmSync(join(work, writtenBy(node, partition)), { force: true }),
      touched: () => [...this.files].map((file) => this.write(...file)),
      harmless: () => Object.assign(node, { cutoff: !node.cutoff, description: "edited", retries: 1 }),
      renamed: () => this.names.set(node.name, `${node.name}__${step}`),
      added: () => this.addNode(`x${step}`),
      removed: () =>
        nodes.length > 1 && !nodes.some((other) => inputsOf(other).includes(node.name)) && nodes.splice(position, 1),
      edges: () =>
        node.produces &&
        Object.assign(node, {
          consumes: nodes.slice(0, position).flatMap(({ produces }) => (rng.chance(0.5) && produces) || []),
        }),
    };
    const kind = rng.pick(Object.keys(edits));
    edits[kind]();
    return kind;
  }

  /** Returns all that a task depends on besides its inputs, worked out without freshet. */
  sourcesOf(node, partition) {
    const imported = node.imports.flatMap((name) => (name === "l0" ? [name, "l2"] : name));
    const files = [
      `${node.name}.${node.language}`,
      ...imported.map((name) => `lib/${name}.${node.language}`),
      ...node.reads,
      ...(node.data ? [dataOf(node, partition)] : []),
    ];
    return JSON.stringify([inputsOf(node), files.map((file) => readFileSync(join(this.dir, file), "utf8"))]);
  }

  firstNameOf = (name) => name.split("__")[0];

  withPresentNames(node) {
    const present = (name) => this.names.get(name) ?? name;
    const recorded = this.recordedNames.get(node.name) ?? node.name;
    return {
      ...node,
      name: present(node.name),
      renamed_from: recorded === present(node.name) ? undefined : recorded,
      produces: present(node.produces),
      checks: present(node.checks),
      consumes: node.consumes?.map(present),
      after: node.after?.map(present),
    };
  }

  toml(keys) {
    const tables = this.nodes.map(({ language, imports, data, range, salt, ...first }) => {
      const node = this.withPresentNames(first);
      const given = [...inputsOf(node).map((name) => `{{ upstream.${name} }}`), ...(node.each ? ["{{ item }}"] : [])];
      const argv = [
        language === "sh" ? "sh" : python,
        `{{ graph.dir }}/${first.name}.${language}`,
        "{{ partition }}",
        ...given,
      ];
      return { ...node, operator: "subprocess", params: { argv } };
    });
    return stringify({ graph: { name: "g", partition: "daily", keys }, node: tables });
  }
}
