// The project of which test/fixtures/upgrade/unfinished.gz holds the results. The first release made them by `run` of
// each file, in which `mapped` failed for its third item, and then published published.ts. So none of this may change.
export const project = {
  "graph.ts": `import { graph } from "freshet";
const rate = () => 1;
const g = graph({ name: "cutoff" })
  .asset("rated", { cutoff: true }, () => rate() * 0)
  .asset("total", { consumes: ["rated"] }, () => Math.random());
for (const [name, size] of [["small", 1], ["large", 100]]) g.asset(name, () => size);
export default g;
`,
  "published.ts": `import { graph } from "freshet";
const message = () => "hello";
export default graph({ name: "published", partition: "daily" })
  .asset("greeted", () => message())
  .asset("plain", () => 1);
`,
  "graph.toml": `[graph]
name = "members"
[[node]]
name = "items"
produces = "items"
operator = "shell"
params = { command = "echo '[1, 2, 3]'" }
[[node]]
name = "mapped"
produces = "mapped"
consumes = ["items"]
each = "{{ upstream.items }}"
operator = "shell"
params = { command = "sh member.sh {{ item }}" }
`,
  "member.sh": `echo "$1"
[ "$1" != 3 ] || [ -n "$FIXED" ]
`,
};
