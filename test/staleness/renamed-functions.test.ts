// A function stays fresh if its only edit is the new name of an input or of its asset, and never if its data changes.
// @module-tag slow
import { expect, test } from "vitest";
import { Project, Script } from "../support/project.js";
import { planned, runStale } from "./plans.js";

/** Writes a script with an upstream and a consumer for each case. In a case, `@` stands for `spelled`. */
function write(project, cases, name, { from, spelled = name } = {}) {
  const consumers = Object.entries(cases).map(([node, code]) => {
    const [body, helpers = ""] = [code].flat().map((text) => text.replaceAll("@", spelled));
    return `${helpers}\ng.asset("${node}", { consumes: ["${name}", "other"] }, ${body});`;
  });
  project.write(
    "graph.ts",
    `import { graph } from "freshet";
    const g = graph({ name: "g" });
    function ${name}() { return { rows: 2, orders: 3, sales: 4 }; }
    const ${name}Node = g.asset("${name}", { renamedFrom: ${JSON.stringify(from)} }, ${name});
    g.asset("other", () => ({ rows: 1, orders: 5, sales: 6 }));
    ${consumers.join("\n")}
    export default g;`,
  );
}

const references = {
  member: "({ inputs }) => inputs.@.rows",
  shorthand: "({ inputs: { @ } }) => @.rows",
  aliased: "({ inputs: { @: data } }) => data.rows",
  context: "(context) => context.inputs?.@.rows",
  quoted: "({ inputs }) => ('@' in inputs ? inputs['@'].rows : 0)",
  variables: "(context) => { const { inputs } = context; const all = inputs; const { @ = {} } = all; return @.rows; }",
  named: ["named", "function named({ inputs }) { return inputs.@.rows; }"],
  helper: ["({ inputs }) => rowsIn(1, inputs)", "const rowsIn = (factor, given) => factor * given.@.rows;"],
  factory: ["times(2)", "const times = (factor) => ({ inputs }) => factor * inputs.@.rows;"],
  wrapped: ["timed(({ inputs }) => inputs.@.rows)", "const timed = (body) => async (context) => body(context);"],
  constant: ["({ inputs }) => inputs[key].rows", "const key = '@';"],
  namesake: "({ inputs }) => ({ orders: inputs.@.orders, label: 'orders' })",
  logged: "({ inputs, log, taskId }) => { log(taskId, JSON.stringify(inputs)); return inputs.@.rows; }",
  neighbour: "({ inputs }) => inputs.other.orders",
  waiting: "() => 1",
};

test("a consumer whose only edit is the new name stays fresh, through a chain of renames", async () => {
  const project = new Script();
  write(project, references, "orders");
  await runStale(project);
  write(project, references, "sales", { from: "orders" });
  expect(await planned(project)).toEqual({});
  // Results now come from two namings.
  await runStale(project, "--rerun member --rerun helper");
  write(project, references, "revenue", { from: "sales" });
  expect(await planned(project)).toEqual({});
  await runStale(project);
  write(project, references, "revenue");
  expect(await planned(project)).toEqual({});
});

test("an edit of data that equals the name, or a use of the name as data, makes a consumer stale", async () => {
  const data = {
    literal: "({ inputs }) => [inputs.@.rows, '@']",
    output_key: "({ inputs }) => ({ @: inputs.@.rows })",
    output_shorthand: "({ inputs: { @ } }) => ({ @ })",
    inner_key: "({ inputs }) => inputs.@.@",
    others_key: "({ inputs }) => inputs.other.@",
    own_object: "() => { const inputs = { orders: 1, sales: 2 }; return inputs.@; }",
    shared_helper: ["({ inputs }) => [pick(inputs), pick(inputs.other)]", "const pick = (from) => from.@;"],
    shared_constant: ["({ inputs }) => [key, inputs[key]]", "const key = '@';"],
    reassigned: "({ inputs }) => { let all = inputs; all = inputs.other; return all.@; }",
    keys: "({ inputs }) => Object.keys(inputs)",
    whole: "({ inputs }) => inputs",
    rest: "({ inputs: { other, ...rest } }) => rest",
    computed: "({ inputs }) => inputs[['ord', 'ers'].join('')] ?? null",
    reordered: "({ inputs }) => Object.values(inputs)",
    indirect: "function () { return arguments[0].inputs; }",
  };
  const project = new Script();
  write(project, data, "orders");
  await runStale(project);
  write(project, data, "sales", { from: "orders" });
  const plan = await planned(project);
  expect(Object.keys(plan)).toEqual(Object.keys(data));
  expect(plan.literal).toBe(
    'its function or definition changed; if only for the rename of orders to sales, "accept" keeps the result',
  );
  expect(plan.keys).toBe('it may depend on the rename of orders to sales; if it does not, "accept" keeps the result');
  expect(await project.freshet("accept graph.ts")).toMatchObject({ exit: 0 });
  expect(await planned(project)).toEqual({});
});

test("a consumer that still reads the old name is stale, and says so", async () => {
  const { member, aliased, helper, constant, waiting } = references;
  const [project, cases] = [new Script(), { member, aliased, helper, constant, waiting }];
  write(project, cases, "orders");
  await runStale(project);
  write(project, cases, "sales", { from: "orders", spelled: "orders" });
  const reason = "it still uses an old name, after the rename of orders to sales";
  expect(await planned(project)).toEqual({ member: reason, aliased: reason, helper: reason, constant: reason });
});

test("after two nodes swap names, only the consumer that swapped them too is fresh", async () => {
  const project = new Project();
  const script = (first, second, isSwapped) => `import { graph } from "freshet";
    export default graph({ name: "g" })
      .asset("${first}", { renamedFrom: ${isSwapped ? `"${second}"` : undefined} }, () => 1)
      .asset("${second}", { renamedFrom: ${isSwapped ? `"${first}"` : undefined} }, () => 2)
      .asset("edited", { consumes: ["a", "b"] }, ({ inputs }) => inputs.${first} - inputs.${second})
      .asset("unedited", { consumes: ["a", "b"] }, ({ inputs }) => inputs.a - inputs.b);`;
  project.write("graph.ts", script("a", "b", false));
  await project.freshet("run graph.ts");
  project.write("graph.ts", script("b", "a", true));
  expect((await project.json("plan graph.ts")).map(({ node }) => node)).toEqual(["unedited"]);
});

test("the nodes of a loop stay fresh if they use the name only to select their input", async () => {
  const project = new Script();
  const script = (name, from) => `import { graph } from "freshet";
    const g = graph({ name: "g" }).asset("${name}", { renamedFrom: ${from} }, () => 1).asset("users", () => 2);
    for (const [at, table] of ["${name}", "users"].entries()) {
      g.asset("count" + at, { consumes: [table] }, ({ inputs }) => inputs[table]);
      g.asset("label" + at, { consumes: [table] }, ({ inputs }) => table + inputs[table]);
    }
    export default g;`;
  project.write("graph.ts", script("orders"));
  await runStale(project);
  project.write("graph.ts", script("sales", '"orders"'));
  expect(Object.keys(await planned(project))).toEqual(["label0"]);
});

test("one of a node's assets can be renamed in what it returns and in its consumers", async () => {
  const project = new Script();
  const script = (name, from, inner = "clean") => `import { graph } from "freshet";
    export default graph({ name: "g" })
      .assets("split", { produces: ["${name}", "rejects"], renamedFrom: ${from} }, () => {
        const ${name} = { ${inner}: 1 };
        return { ${name}, rejects: 2 };
      })
      .asset("part", { consumes: ["${name}"] }, ({ inputs }) => inputs.${name})
      .asset("through", { after: ["split"] }, ({ inputs }) => inputs.split.${name})
      .asset("sibling", { consumes: ["rejects"] }, ({ inputs }) => inputs.rejects)
      .asset("whole", { after: ["split"] }, ({ inputs }) => inputs.split);`;
  project.write("graph.ts", script("clean"));
  await runStale(project);
  project.write("graph.ts", script("good", '{ good: "clean" }'));
  expect(Object.keys(await planned(project))).toEqual(["whole"]);
  project.write("graph.ts", script("good", '{ good: "clean" }', "good"));
  expect(await planned(project)).toHaveProperty("split");
});

test("a function that uses its task's id as data is stale after its own or its graph's rename", async () => {
  const project = new Script();
  const script = (header, suffix) => {
    const node = (name, body) =>
      `.task("${name}${suffix}", { renamedFrom: ${suffix ? `"${name}"` : undefined} }, ${body})`;
    return `import { graph } from "freshet"; export default graph({ ${header} })
      ${node("path", '({ taskId }) => "out/" + taskId')}
      ${node("logs", "({ taskId }) => console.log('starting', taskId)")};`;
  };
  project.write("graph.ts", script('name: "g"', ""));
  await runStale(project);
  project.write("graph.ts", script('name: "g"', "2"));
  expect(Object.keys(await planned(project))).toEqual(["path2"]);
  project.write("graph.ts", script('name: "h", renamedFrom: "g"', ""));
  expect(Object.keys(await planned(project))).toEqual(["path"]);
});
