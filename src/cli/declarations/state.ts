// The arguments and help of `freshet state`.
import { type Command, Option } from "commander";
import type { Kit } from "../command.js";
import { duration, repeated, wholeNumber } from "../options.js";

const load = (): Promise<typeof import("../commands/state.js")> => import("../commands/state.js");
const patternHelp = "a key whose names may be * or, last, ** (default: every key)";

export function addState(parent: Kit): void {
  const kit = parent.group("state", "Read, write and watch State, the key-value store that programs share");
  const { finish } = kit;
  const stateCommand = (...given: Parameters<Kit["command"]>): Command =>
    kit.storeCommand(...given).argument("<module.state>", "the state, as in billing.cursors");
  const keyCommand = (...given: Parameters<Kit["command"]>): Command =>
    stateCommand(...given).argument("<key>", "the key");
  const writeCommand = (verb: "put" | "create" | "update", description: string, example: string): Command =>
    keyCommand(verb, description, example)
      .argument("<json>", "the value, or - to read it from stdin")
      .option("--ttl <duration>", "have the store remove the key after so long, as in 30s", duration)
      .action(async (name, key, json, options) =>
        finish(await (await load()).writeCommand(verb, name, key, json, options)),
      );

  keyCommand("get", "Print a key's value; with --json, its revision too", "billing.cursors orders").action(
    async (name, key, options) => finish(await (await load()).getCommand(name, key, options)),
  );
  writeCommand("put", "Write a key, whatever it held", `billing.cursors orders '{"offset": 42}'`);
  writeCommand("create", "Write a key that has no value", "billing.locks nightly true --ttl 10m");
  writeCommand(
    "update",
    "Write a key that is still at a revision",
    `billing.cursors orders '{"offset": 43}' --revision 7`,
  ).requiredOption("--revision <n>", 'the revision that "get --json" or the last write printed', wholeNumber(0));
  keyCommand("delete", "Remove a key", "billing.cursors orders")
    .option("--revision <n>", "only if it is still at this revision", wholeNumber(0))
    .action(async (name, key, options) => finish(await (await load()).deleteCommand(name, key, options)));
  stateCommand("keys", "List the keys that have a value", "billing.flags 'approve.*'")
    .argument("[pattern]", patternHelp)
    .action(async (name, pattern, options) => finish(await (await load()).keysCommand(name, pattern, options)));
  stateCommand("watch", "Print the current values, and then each change", "billing.flags")
    .argument("[pattern]", patternHelp)
    .action(async (name, pattern, options) => finish(await (await load()).watchCommand(name, pattern, options)));
  stateCommand("declare", "Make a state's bucket, or let its keys expire", "billing.locks --key-ttl")
    .option("--key-ttl", "let its keys have a time to live; this cannot be undone")
    .action(async (name, options) => finish(await (await load()).declareCommand(name, options)));

  kit
    .command(
      "grants",
      "Print the least nats-server permissions for a module, or for a daemon, worker or viewer",
      "billing.cursors billing.locks --reads shop.orders",
    )
    .argument("[module.state...]", "the states that it declares; a node's bucket is module.state_node")
    .option("--reads <module.state>", "a state that it only reads; may be repeated", repeated)
    .addOption(
      new Option("--role <role>", "add what this kind of freshet process needs").choices([
        "daemon",
        "worker",
        "viewer",
      ]),
    )
    .option("--namespace <name>", "the store's namespace")
    .option("--no-create", 'leave making the buckets to "freshet state declare"')
    .option("--domain <name>", "their JetStream domain, if the user connects to a server outside it")
    .option("--inbox-prefix <prefix>", "the connection's inboxPrefix")
    .action(async (names, options) => finish((await import("../state/grants.js")).grantsCommand(names, options)));
}
