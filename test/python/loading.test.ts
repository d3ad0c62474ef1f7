// @module-tag tools
import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { readHeader } from "../../src/definition/validate/graph.js";
import { readLoneNode } from "../../src/definition/validate/node.js";
import { fieldsOf } from "../../src/definition/validate/survey.js";
import { repository } from "../support/project.js";
import { PythonProject, realPython } from "../support/python.js";

async function faultsOf(project) {
  const [{ faults }] = await project.json("validate graph.py");
  return faults.map(({ file, line, column, length, text, message, hint }) =>
    [`${file}:${line} ${text.slice(column - 1, column - 1 + length)}`, message, hint].filter(Boolean).join(" | "),
  );
}

test("faults point at the Python line, in Python's terms", async () => {
  const project = new PythonProject(
    `
    @g.asset(retires=2)
    def orders(context):
        return []

    @g.asset(timeout="soon")
    def total(
        ctx,
        ordrs,
    ):
        return 0

    g.task("forgotten")
    g.asset("copied", shell(f"curl -u {os.environ['API_TOKEN']}"), cutoff="yes")
    `,
    'schedule="0 2 * * *"',
  );
  project.env.API_TOKEN = "tok-1234567890";
  expect(await faultsOf(project)).toMatchInlineSnapshot(`
    [
      "graph.py:3 schedule | the graph: a "schedule" needs a time partition | add partition="daily", or current=True to rerun the graph at each tick",
      "graph.py:4 retires | node "orders": unknown key "retires" | did you mean "retries"?",
      "graph.py:5 context | node "orders": no node produces "context" | name the parameter "ctx" to get the task's context",
      "graph.py:8 timeout | node "total": "timeout" must be a duration, not the string "soon" | write a number and a unit out of ms, s, m, h, d and w, in quotes: "90s" or "1h30m"",
      "graph.py:11 ordrs | node "total": no node produces "ordrs" | did you mean "orders"?",
      "graph.py:15 g.task("forgotten") | node "forgotten": its body must be a function or an operator | write the call after an @, above a function, or pass it shell, subprocess, http, object_exists, state_key, python or sql",
      "graph.py:16 g.asset("copied", shell(f"curl -u {os.environ['API_TOKEN']}"), cutoff="yes") | node "copied": it holds the value of API_TOKEN, which would be stored with it | write "{{ env.API_TOKEN }}" in its place; if it is no secret, give the graph secrets=["!API_TOKEN"]",
      "graph.py:16 cutoff | node "copied": "cutoff" must be True or False, not the string "yes"",
    ]
  `);
});

test("a file that does not load is reported at the line that failed", async () => {
  const project = new PythonProject();
  const cases = [
    ["x = (", /^graph.py:4 .*SyntaxError/],
    ["import helpers", /^helpers.py:2 raise.* \| ValueError: bad \*\*\*$/],
    ["import absent", /^graph.py:4 import absent \| ModuleNotFoundError.* \| the interpreter is \//],
    ["sys.exit(3)", /^graph.py:4 .*it called sys.exit\(3\)/],
    ["os._exit(3)", /exit status 3/],
    ["del g", /it defines no graph/],
    ['for t in "ab":\n    g.asset(t, lambda: t)', /^graph.py:5 .*uses "t", which has the loop's last value.*add t=t/],
  ];
  project.env.API_TOKEN = "tok-1234567890";
  project.write("helpers.py", "import os\nraise ValueError('bad ' + os.environ['API_TOKEN'])\n");
  for (const [code, fault] of cases) {
    project.code(code);
    expect((await faultsOf(project))[0]).toMatch(fault);
  }
});

test("a file as people save it reads like a clean one, under any name and in a package", async () => {
  const project = new PythonProject();
  const code =
    'from freshet import Graph\nfrom .names import NAME\nall = [Graph("g")]\nall[0].asset("a", lambda: NAME)\n';
  project.write("my app/sales/__init__.py");
  project.write("my app/sales/names.py", Buffer.from('# coding: latin-1\r\nNAME = "caf\xe9"\r\n', "latin1"));
  project.write("my app/sales/copy.py", `\ufeff${code.replaceAll("\n", "\r\n")}`);
  expect((await project.freshet(["run", "my app/sales/copy.py"])).exit).toBe(0);
  expect(await project.output("a")).toBe('"café"');
  project.write("select.py", code.replace("from .names import NAME", "import select; NAME = select.POLLIN"));
  expect((await project.freshet("run select.py --stale")).exit).toBe(0);
});

test("the interpreter is the graph's, else the active one, else the nearest .venv, else python3", async () => {
  const project = new PythonProject();
  for (const name of [".venv", "active", "chosen"])
    execFileSync(realPython(), ["-m", "venv", "--without-pip", project.path(name)]);
  const prefixWith = async (options, env = {}, folder = "sub") => {
    const code = `import sys\nfrom freshet import Graph\ng = Graph("g", ${options})\ng.asset("a", lambda: sys.prefix)\n`;
    project.write(`${folder}/graph.py`, code);
    const { exit, stderr } = await project.freshet(`run ${folder}/graph.py --all`, { env });
    return exit === 0 ? JSON.parse(await project.output("a")).replace(`${project.dir}/`, "") : stderr;
  };
  const env = { VIRTUAL_ENV: project.path("active") };
  expect(await prefixWith("")).toBe(".venv");
  expect(await prefixWith("", env)).toBe("active");
  expect(await prefixWith('python="../chosen"', env)).toBe("chosen");
  expect(await prefixWith('python="../cho" + "sen/bin/python"')).toBe("chosen");
  expect(await prefixWith('python="python9"')).toMatch(/python9 is not on PATH; install Python 3.10 or later/);
});

test("the types of the options name all that a graph file can say", () => {
  const code = `
import json, sys
sys.path.insert(0, "python")
from freshet import _options as o
nodes = (o.AssetOptions, o.AssetsOptions, o.TaskOptions, o.CheckOptions)
print(json.dumps([list(o.GraphOptions.__annotations__), [key for each in nodes for key in each.__annotations__]]))`;
  const [graph, node] = JSON.parse(execFileSync(realPython(), ["-Bc", code], { cwd: repository, encoding: "utf8" }));
  // A keyword of Python takes an underscore.
  const names = graph.map((name) => name.replace(/_$/, ""));
  expect(new Set([...names, "name"])).toEqual(new Set([...fieldsOf(readHeader), "vars", "defaults", "pools"]));
  const ofCalls = ["produces", "checks", "operator", "params"];
  expect(new Set([...node, ...ofCalls])).toEqual(new Set([...fieldsOf(readLoneNode), "timeout", "isolate", "schema"]));
});
