// The starter projects that `init` writes.
import { graphSchemaText } from "../definition/schema/graph-schema.js";

const graph = `#:schema ./graph.schema.json

# A graph: the data that you want, and what each piece is made from.
#
#   orders -> totals -> report
#
# "freshet run graph.toml --stale" runs what is missing or has changed, and "freshet plan graph.toml" lists that.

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
argv = ["sh", "{{ graph.dir }}/tasks/orders.sh", "{{ partition.date }}"]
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
writes = ["out/{{ partition.date }}.json"]   # it is stale if this goes or changes
[node.params]
command = '''
mkdir -p out
printf '%s\\n' {{ upstream.totals }} > out/{{ partition.date }}.json
echo wrote out/{{ partition.date }}.json
'''
stdout = "log"
`;

// This is a shell script because a machine that runs freshet need have neither Node nor Python.
const orders = `# Stands in for your extract, which may be any program: it makes up the orders of the day that it is given.
day=\${1##*-}
units=$((10 + \${day#0}))

echo "found the orders of $1 in 3 regions" >&2
cat <<JSON
{"regions": [
  {"name": "north", "units": $units, "price": 5},
  {"name": "south", "units": $((units + 1)), "price": 6},
  {"name": "west", "units": $((units + 2)), "price": 7}
]}
JSON
`;

const script = `// A graph: the data that you want, and what each piece is made from.
//
//   orders -> regions -> totals -> report
//
// "freshet run graph.ts --stale" runs what is missing or has changed, and "freshet plan graph.ts" lists that.
// It runs as it is. For types in your editor, install or link freshet into node_modules.
import { mkdir, writeFile } from "node:fs/promises";
import { graph } from "freshet";

/** Stands in for your extract: it makes up the orders of a day. */
async function fetchOrders(day: Date) {
  return ["north", "south", "west"].map((region, i) => ({ region, units: 10 + day.getUTCDate() + i, price: 5 + i }));
}

export default graph({ name: "sales", partition: "daily" })
  // A node's output is what it returns. An error that it throws is tried again while retries remain.
  .asset("orders", { retries: 2, timeout: "1m" }, async ({ partition }) => {
    const orders = await fetchOrders(partition.start);
    console.log(\`found \${orders.length} orders of \${partition.date}\`); // goes to the task's log
    return orders;
  })
  .asset("regions", { consumes: ["orders"] }, ({ inputs }) => [...new Set(inputs.orders.map(({ region }) => region))])
  // "each" makes one task for every item of an array, and gathers their outputs.
  .asset("totals", { consumes: ["orders"], each: "regions" }, ({ inputs, item: region }) => {
    const orders = inputs.orders.filter((order) => order.region === region);
    return { region, total: orders.reduce((sum, { units, price }) => sum + units * price, 0) };
  })
  .asset("report", { consumes: ["totals"], writes: ["out/{{ partition.date }}.json"] }, async ({ inputs, partition }) => {
    const path = \`out/\${partition.date}.json\`;
    await mkdir("out", { recursive: true });
    await writeFile(path, JSON.stringify(inputs.totals));
    return path;
  });
`;

const python = `# A graph: the data that you want, and what each piece is made from.
#
#   orders -> regions -> totals -> report
#
# "freshet run graph.py --stale" runs what is missing or has changed, and "freshet plan graph.py" lists that.
# It runs as it is, with nothing to install.
import json
from datetime import date
from pathlib import Path

from freshet import Graph

g = Graph("sales", partition="daily")


def fetch_orders(day: date):
    """Stands in for your extract: it makes up the orders of a day."""
    names = ["north", "south", "west"]
    return [{"region": name, "units": 10 + day.day + i, "price": 5 + i} for i, name in enumerate(names)]


# A node's output is what it returns. An exception that it raises is tried again while retries remain.
@g.asset(retries=2, timeout="1m")
def orders(ctx):
    found = fetch_orders(ctx.partition.date)
    print(f"found {len(found)} orders of {ctx.partition.date}")  # goes to the task's log
    return found


# Any parameter but ctx names an upstream, and gets its output.
@g.asset
def regions(orders):
    return sorted({order["region"] for order in orders})


# "each" makes one task for every item of a list, and gathers their outputs.
@g.asset(each="regions")
def totals(ctx, orders):
    total = sum(order["units"] * order["price"] for order in orders if order["region"] == ctx.item)
    return {"region": ctx.item, "total": total}


@g.asset(writes=["out/{{ partition.date }}.json"])
def report(ctx, totals):
    path = Path(f"out/{ctx.partition.date}.json")
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(totals))
    return path
`;

/** The files of each starter project, with the graph file first. */
export const starters = {
  toml: { "graph.toml": graph, "graph.schema.json": `${graphSchemaText()}\n`, "tasks/orders.sh": orders },
  python: { "graph.py": python },
  ts: { "graph.ts": script },
} as const;
