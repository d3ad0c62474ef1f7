// The project of which test/fixtures/upgrade/backup.gz holds the results. The first release made them, for 1 and 2
// September 2026 and with REGION=north, by `run` of each file and by a daemon for shipped.ts. So none of this may change.
export const project = {
  "graph.toml": `[graph]
name = "programs"
partition = "daily"
[[node]]
name = "python"
produces = "python"
operator = "subprocess"
params = { argv = ["python3", "{{ graph.dir }}/tasks/load.py", "{{ partition.date }}"] }
[[node]]
name = "shell"
produces = "shell"
consumes = ["python"]
operator = "shell"
params = { command = "cat q.sql export.csv staged.csv >&2; echo done >> run.log" }
[[node]]
name = "region"
operator = "shell"
params = { command = "echo {{ env.REGION }} >&2" }
`,
  "tasks/load.py": `import sys
from rates import RATE
open("staged.csv", "w").write(sys.argv[1])
print(RATE * int(open(f"in/{sys.argv[1]}.csv").read()))
`,
  "tasks/rates.py": "RATE = 1\n",
  "in/2026-09-01.csv": "1",
  "in/2026-09-02.csv": "2",
  "q.sql": "select 1",
  "export.csv": "1",
  "settings.json": "1",
  "sql/q.sql": "select 1",
  "graph.ts": `import { graph } from "freshet";
import { readFileSync } from "node:fs";
const settings = readFileSync("settings.json", "utf8");
const rate = () => 1;
const message = () => "hello";
export default graph({ name: "functions", partition: "daily" })
  .asset("rated", () => rate())
  .asset("greeted", () => message())
  .asset("set", () => settings);
`,
  "shipped.ts": `import { graph } from "freshet";
import { readFileSync } from "node:fs";
export default graph({ name: "shipped", partition: "daily", files: ["sql"] })
  .asset("query", () => readFileSync(new URL("./sql/q.sql", import.meta.url), "utf8"));
`,
};
