import { existsSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { messageOf, UserError } from "../../model/errors.js";
import { shellWord } from "../../model/text.js";
import { makeFolder } from "../../system/folders.js";
import type { Exit } from "../session.js";
import { oneLine, terminal } from "../terminal.js";

const graph = `# A graph: the data that you want, and what each piece is made from.
#
#   orders -> totals -> report

[graph]
name = "sales"
partition = "daily"   # one run for each day

# A task's output is the JSON that it prints. What it writes to stderr is its log.
[[node]]
name = "orders"
produces = "orders"
operator = "subprocess"
retries = 2           # for exit status 75 and timeouts
[node.params]
argv = ["node", "{{ graph.dir }}/tasks/orders.mjs", "{{ partition.date }}"]
timeout = "1m"

# "each" makes one task for every item of an array, and gathers their outputs.
[[node]]
name = "totals"
produces = "totals"
consumes = ["orders"]
each = "{{ upstream.orders.regions }}"
operator = "shell"
[node.params]
command = '''echo "{\\"region\\": \\"{{ item.name }}\\", \\"total\\": $(( {{ item.units }} * {{ item.price }} ))}"'''

# With stdout = "log" a program may print what it likes.
[[node]]
name = "report"
produces = "report"
consumes = ["totals"]
operator = "shell"
[node.params]
command = '''
mkdir -p out
printf '%s\\n' {{ upstream.totals }} > out/{{ partition.date }}.json
echo wrote out/{{ partition.date }}.json
'''
stdout = "log"
`;

const orders = `// Stands in for your extract: it makes up the orders of the day that it is given.
const [date] = process.argv.slice(2);
const day = Number(date.slice(-2));
const regions = ["north", "south", "west"].map((name, i) => ({ name, units: 10 + day + i, price: 5 + i }));

console.error(\`found the orders of \${date} in \${regions.length} regions\`);
console.log(JSON.stringify({ regions }));
`;

const files = { "graph.toml": graph, "tasks/orders.mjs": orders };

export function initCommand(folder: string, { json }: { json?: boolean }): Exit {
  const paths = Object.entries(files).map(([name, text]) => ({ path: join(folder, name), text }));
  const taken = paths.find(({ path }) => existsSync(path));
  if (taken) throw new UserError(`${taken.path} exists already; name a new folder, as in "freshet init sales"`);
  for (const { path, text } of paths) {
    try {
      makeFolder(dirname(path));
      writeFileSync(path, text, { flag: "wx" });
    } catch (error) {
      throw new UserError(`cannot write ${path} (${messageOf(error)}); name a folder that you may write to`);
    }
    if (json) terminal.json({ created: path });
    else terminal.print(`created ${oneLine(path)}`);
  }
  const steps = ["freshet run graph.toml", "freshet status sales latest", "freshet output sales latest totals"];
  if (resolve(folder) !== process.cwd()) steps.unshift(`cd ${oneLine(shellWord(folder))}`);
  if (!json) terminal.aside(["", "Next:", ...steps.map((step) => `  ${step}`)].join("\n"));
  return 0;
}
