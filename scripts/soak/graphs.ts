// The graphs that the soak runs: programs and functions, members, a retry, a failure, a blob, logs and State.
import { graph, shell } from "freshet";

const busy = (name: string) =>
  graph({ name, partition: "daily" })
    .task("list", shell({ command: "seq 200 >&2; echo '[1, 2, 3]'" }))
    .task("members", { each: "list" }, ({ item, log }) => log(`item ${item}`))
    .task("flaky", { after: ["list"], retries: 1, retryDelay: "100ms" }, ({ attempt }) => {
      if (attempt === 1) throw new Error("not yet");
    })
    .task("large", ({ partition }) => partition.key.repeat(partition.key.endsWith("1") ? 40_000 : 1))
    .task("count", { after: ["members", "flaky", "large"] }, async ({ state }) => {
      await state.modify("runs", (runs) => Number(runs ?? 0) + 1);
    });

const schedule = "* * * * *";

export default [
  busy("fresh"),
  busy("ring"),
  graph({ name: "minutes", partition: "minutely", schedule, lookback: 1, keys: ["a", "b"] }).asset(
    "reading",
    { freshWithin: "5m" },
    shell({ command: "echo 1" }),
  ),
  graph({ name: "follower", partition: "minutely", trigger: "sources", catchup: "5m" })
    .source("reading", {})
    .asset("sum", { consumes: ["reading"] }, () => 2),
  graph({ name: "failing", partition: "minutely", schedule })
    .task("fails", shell({ command: "exit 1" }))
    .task("handler", { after: ["fails"], triggerRule: "one_failed" }, shell({ command: "true" })),
];
