// A rename leaves programs and operators fresh, unless it changes what they would do.

import { stringify } from "smol-toml";
import { expect, test } from "vitest";
import { Project, sh } from "../support/project.js";
import { planned, runStale } from "./plans.js";

const value = `echo '{"rows": 2, "orders": 3, "sales": 4}'`;
const asset = (name, command, rest) => sh(name, command, { produces: name, ...rest });

/** Writes an upstream, and a consumer for each command or script. In those, `@` stands for `spelled`. */
function write(project, cases, name, { from, spelled = name, graph } = {}) {
  const consumers = Object.entries(cases).map(([file, code]) => {
    const [[node, extension], text] = [file.split("."), code.replaceAll("@", spelled)];
    const consumes = [name, "other"];
    if (!extension) return asset(node, text, { consumes });
    project.write(file, text);
    const argv = [{ py: "python3", cjs: "node", sh: "sh" }[extension], `{{ graph.dir }}/${file}`];
    return { name: node, produces: node, consumes, operator: "subprocess", params: { argv } };
  });
  project.graph([asset(name, value, { renamed_from: from }), asset("other", value), ...consumers], graph);
}

/** Makes `jq` a program that prints 1, since only the text of its calls matters. */
function withJq(project) {
  project.write("bin/jq", "#!/bin/sh\necho 1\n", 0o755);
  return project;
}

const stdinOfNode = 'JSON.parse(require("fs").readFileSync(0, "utf8"))';
const references = {
  template: "echo {{ upstream.@.orders }}",
  piped: 'echo "$SWALE_INPUTS" | jq .@.rows',
  filter: `printf %s "$SWALE_INPUTS" | jq -c '{orders: (.@ | .orders), all: [.other.orders, .["@"].rows]}'`,
  inline: `node -p 'JSON.parse(process.env.SWALE_INPUTS).@.orders' && : {{ upstream.@ }}`,
  logged: 'echo "$FRESHET_NODE got $SWALE_INPUTS" >&2',
  neighbour: 'echo "$SWALE_INPUTS" | jq .other.orders',
  "script.cjs": `const { inputs } = ${stdinOfNode};\nconsole.log(inputs.@.orders + inputs["other"].rows);`,
  "shell.sh": "rows=$(jq -r '.inputs.@.rows + .inputs[\"@\"].orders')\necho $rows",
};

test("a consumer whose only edit is the new name stays fresh, through a chain of renames", async () => {
  const project = withJq(new Project());
  write(project, references, "orders");
  await runStale(project);
  write(project, references, "sales", { from: "orders" });
  expect(await planned(project)).toEqual({});
  // Results now come from two namings.
  await runStale(project, "--rerun piped --rerun script --rerun template");
  write(project, references, "revenue", { from: "sales" });
  expect(await planned(project)).toEqual({});
  await runStale(project, "--rerun revenue --only revenue");
  expect(await planned(project)).toMatchObject({ template: "revenue ran again", script: "revenue ran again" });
});

test("a Python script stays fresh, also in the published copy", { tags: "tools" }, async () => {
  const scripts = {
    "direct.py": 'import json, sys\nprint(json.load(sys.stdin)["inputs"]["@"]["orders"])',
    "named.py": `import json, sys\ntask = json.load(sys.stdin)\ninputs = task["inputs"]\nprint(f"{inputs.get('@')['rows']}")`,
    "data.py": 'import json, sys\nprint(json.load(sys.stdin)["inputs"]["@"]["@"])',
  };
  const [project, graph] = [new Project(), { files: ["*.py"] }];
  write(project, scripts, "orders", { graph });
  await runStale(project);
  write(project, scripts, "sales", { from: "orders", graph });
  expect(Object.keys(await planned(project))).toEqual(["data"]);
  expect(await project.freshet("publish graph.toml")).toMatchObject({ exit: 0 });
  project.write("direct.py", "print(0)");
  expect((await project.json("accept g --partition none --dry-run")).map(({ node }) => node)).toEqual(["data"]);
});

test("an edit that may change data makes a consumer stale, and accept keeps it", async () => {
  const data = {
    literal: `echo '"@"'`,
    template_key: "echo {{ upstream.@.@ }}",
    inner_key: `echo "$SWALE_INPUTS" | jq '.other | .@'`,
    spaced_key: `echo "$SWALE_INPUTS" | jq '.other .@'`,
    output_key: `echo "$SWALE_INPUTS" | jq '{@: .@.rows}'`,
    other_json: `${value} | jq .@`,
    keys: 'echo "$SWALE_INPUTS" | jq keys',
    whole: 'echo "$SWALE_INPUTS"',
    "settings.cjs": "const task = { inputs: { orders: 1, sales: 2 } };\nconsole.log(task.inputs.@);",
    "passed.cjs": `const task = ${stdinOfNode};\nconsole.log(JSON.stringify(Object.keys(task.inputs)));`,
    "events.cjs": 'process.stdin.on("data", (text) => console.log(JSON.parse(text).inputs.orders?.rows ?? 0));',
  };
  const project = withJq(new Project());
  write(project, data, "orders");
  await runStale(project);
  write(project, data, "sales", { from: "orders" });
  const plan = await planned(project);
  expect(Object.keys(plan)).toEqual(Object.keys(data).map((file) => file.split(".")[0]));
  expect(plan).toMatchObject({
    settings: 'settings.cjs changed; if only for the rename of orders to sales, "accept" keeps the result',
    whole: 'it may depend on the rename of orders to sales; if it does not, "accept" keeps the result',
  });
  expect((await project.freshet("why g none whole")).stdout).toContain("freshet accept");
  expect(await project.freshet("accept graph.toml")).toMatchObject({ exit: 0 });
  expect(await planned(project)).toEqual({});
});

test("a consumer that still reads the old name is stale, and says so", async () => {
  const [project, cases] = [withJq(new Project()), { piped: references.piped, "script.cjs": references["script.cjs"] }];
  write(project, cases, "orders");
  await runStale(project);
  write(project, cases, "sales", { from: "orders", spelled: "orders" });
  const reason = "it still uses an old name, after the rename of orders to sales";
  expect(await planned(project)).toEqual({ piped: reason, script: reason });
});

test("after two nodes swap names, only the consumers that swapped them too are fresh", async () => {
  const project = withJq(new Project());
  const nodes = (first, second, isSwapped) => [
    asset(first, "echo 1", { renamed_from: isSwapped ? second : undefined }),
    asset(second, "echo 2", { renamed_from: isSwapped ? first : undefined }),
    ...Object.entries({ edited: first, unedited: "a" }).flatMap(([name, read]) => [
      asset(`${name}_template`, `echo {{ upstream.${read} }}`, { consumes: ["a", "b"] }),
      asset(`${name}_jq`, `echo "$SWALE_INPUTS" | jq .${read}`, { consumes: ["a", "b"] }),
    ]),
  ];
  project.graph(nodes("a", "b", false));
  await runStale(project);
  project.graph(nodes("b", "a", true));
  expect(Object.keys(await planned(project))).toEqual(["unedited_template", "unedited_jq"]);
});

test("a node is stale if its own or its graph's name decides what it does, but not if it only logs it", async () => {
  const commands = {
    by_node: "touch $FRESHET_NODE.out",
    by_graph: "touch $FRESHET_GRAPH.out",
    by_id: "touch {{ run.id }}.out",
    by_row: 'echo "$FRESHET_TASK_ID,1" >> rows.csv',
    by_line: 'echo "$FRESHET_TASK_ID" >> made; wc -c < made',
    logs: 'echo "$FRESHET_GRAPH {{ run.id }}" >&2; echo $FRESHET_NODE >> ran.log',
    by_key: "touch {{ run.key }}.out",
  };
  const nodes = (suffix) =>
    Object.entries(commands).map(([name, command]) =>
      sh(name + suffix, command, { renamed_from: suffix ? name : undefined }),
    );
  const project = new Project(nodes(""));
  await runStale(project);
  project.graph(nodes("2"));
  expect(Object.keys(await planned(project))).toEqual(["by_node2", "by_id2", "by_row2", "by_line2"]);
  project.graph(nodes(""), { name: "h", renamed_from: "g" });
  expect(Object.keys(await planned(project))).toEqual(["by_graph", "by_id", "by_row", "by_line"]);
});

test("a change to a file that is no script is not put down to a rename", async () => {
  const node = (name, from) => [sh(name, "cat price", { reads: ["price"], renamed_from: from })];
  const project = new Project(node("a"));
  project.write("price", "1");
  await runStale(project);
  project.graph(node("b", "a"));
  project.write("price", "22");
  expect(await planned(project)).toEqual({ b: "price changed" });
});

test("one of a node's assets can be renamed in its output and in templates", async () => {
  const nodes = (name, from, inner = "rows") => [
    sh("split", `echo '{"${name}": {"${inner}": 1}, "rejects": 2}'`, {
      produces: [name, "rejects"],
      renamed_from: from,
    }),
    asset("part", `echo {{ upstream.${name} | json }}`, { consumes: [name] }),
    asset("through", `echo {{ upstream.split.${name} | json }}`, { consumes: [name] }),
    asset("whole", "echo {{ upstream.split | json }}", { consumes: [name] }),
  ];
  const project = new Project(nodes("clean"));
  await runStale(project);
  project.graph(nodes("good", { good: "clean" }));
  expect(Object.keys(await planned(project))).toEqual(["whole"]);
  project.graph(nodes("good", { good: "clean" }, "good"));
  expect(await planned(project)).toHaveProperty("split");
});

test("marks, cutoffs, a rearmed handler and a mapped node's finished members survive a rename", async () => {
  const nodes = (name, from) => [
    asset(name, "echo [1,2]", { renamed_from: from, cutoff: true }),
    asset("marked", `exit 1 {{ upstream.${name} }}`, { consumes: [name] }),
    asset("reused", `echo reused >> ran.log; echo "$SWALE_INPUTS" | jq .${name}`, { consumes: [name] }),
    sh("handler", "echo handler >> ran.log", { after: [name], trigger_rule: "all_done", rearm: true }),
    sh("mapped", 'echo {{ item }} >> ran.log; [ {{ item }} = 1 -o -n "$FIXED" ]', {
      after: [name],
      each: `{{ upstream.${name} }}`,
      ignore_env: ["FIXED"],
    }),
  ];
  const project = withJq(new Project(nodes("orders")));
  await project.run();
  expect(await project.freshet("mark g none marked")).toMatchObject({ exit: 0 });
  project.graph(
    nodes("sales", "orders").with(0, asset("sales", "echo [1, 2]", { renamed_from: "orders", cutoff: true })),
  );
  project.env.FIXED = "yes";
  project.write("ran.log");
  await runStale(project);
  expect(project.lines("ran.log")).toEqual(["2"]);
  expect(await planned(project)).toEqual({});
});

test.each([
  ["keeps the old name", { asset: "orders" }, { asset: "orders" }],
  ["switches the asset", { asset: "orders" }, { asset: "sales", name: "orders" }],
  ["switches the asset and its name for it", { asset: "orders" }, { asset: "sales" }],
  ["changes a name of its own too", { asset: "orders", name: "before" }, { asset: "sales", name: "after" }],
])("a follower that %s stays fresh", async (_, before, after) => {
  const project = withJq(new Project());
  const follow = (source) => {
    const name = source.name ?? source.asset;
    const node = [
      asset("report", `echo "$SWALE_INPUTS" | jq .${name}; : {{ upstream.${name} }}`, { consumes: [name] }),
    ];
    project.write("graph.toml", stringify({ graph: { name: "follower" }, source: [source], node }));
  };
  project.graph([asset("orders", value)], {}, "producer.toml");
  await project.freshet("run producer.toml");
  follow(before);
  await runStale(project);
  project.graph([asset("sales", value, { renamed_from: "orders" })], {}, "producer.toml");
  await project.freshet("run producer.toml --stale");
  follow(after);
  expect(await planned(project)).toEqual({});
  await project.freshet("run producer.toml --all");
  expect((await planned(project)).report).toMatch(new RegExp(`^its source ${after.name ?? after.asset}: `));
});

test("a renamed dbt model runs again and gets no suggestion, unless only its node has another name", async () => {
  const model = (name, table, from) => ({
    ...{ name, produces: name, renamed_from: from, operator: "subprocess" },
    params: { argv: ["freshet", "dbt", `--expect=${name}=model.shop.${table}`, "--", "build", "--select", table] },
  });
  const report = (name) => asset("report", "true", { consumes: [name] });
  const project = new Project([model("orders", "orders"), report("orders")]);
  await project.freshet("publish graph.toml");
  expect(await project.freshet("mark g none")).toMatchObject({ exit: 0 });
  project.graph([model("shop_orders", "orders", "orders"), report("shop_orders")]);
  expect(await planned(project)).toEqual({});
  for (const from of ["orders", undefined]) {
    project.graph([model("sales", "sales", from), report("sales")]);
    const { stdout, stderr } = await project.freshet("plan graph.toml");
    expect(stdout).toMatch(/none +sales /);
    expect(stdout + stderr).not.toMatch(/accept|renamed_from/);
  }
});
