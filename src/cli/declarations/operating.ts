import { Option } from "commander";
import { tokenRoles } from "../../core/records/records.js";
import { parsePublicUrl } from "../../http/address.js";
import type { Kit } from "../command.js";
import { monitorUrls, slots, wholeNumber } from "../options.js";

const capacity = () => import("../commands/queues.js");
const backups = () => import("../commands/backup.js");

const tokens = () => import("../commands/token.js");

function addTokens(parent: Kit): void {
  const kit = parent.group("token", "Make, list and revoke the tokens of the page and the API");
  const { finish } = kit;
  kit
    .storeCommand("create", "Make a token, and print it once", "dashboard", "deploys --role operator --expires 90d")
    .argument("[name]", "who or what it is for, as the list of requests will show it")
    .addOption(new Option("--role <role>", "a viewer can change nothing").choices(tokenRoles).default("viewer"))
    .option("--expires <when>", "a duration from now, or a date or time in UTC (default: never)")
    .action(async (name, options) => finish(await (await tokens()).createCommand(name, options)));
  kit
    .storeCommand("link", "Print a link that signs in to the page once", "--url http://127.0.0.1:4747")
    .argument("[token]", "the name or id of the token to sign in with (default: the owner's)")
    .option("--url <url>", "the page's address (default: that of a server of the store)", (text) =>
      parsePublicUrl(text, "--url"),
    )
    .action(async (which, options) => finish(await (await tokens()).linkCommand(which, options)));
  kit
    .storeCommand("list", "List the tokens", "")
    .action(async (options) => finish(await (await tokens()).listCommand(options)));
  kit
    .storeCommand("revoke", "End a token, and the sign-ins that were made with it", "dashboard")
    .argument("<token>", "its name or id")
    .action(async (which, options) => finish(await (await tokens()).revokeCommand(which, options)));
}

export function addOperating(kit: Kit): void {
  const { finish } = kit;
  addTokens(kit);
  kit
    .storeCommand("queues", "Show what waits and runs in each pool, or the tasks of one", "", "warehouse")
    .argument("[pool]", "the pool's name")
    .option("--limit <n>", "list so many tasks", wholeNumber(1), 20)
    .action(async (pool, options) => finish(await (await capacity()).queuesCommand(pool, options)));

  kit
    .storeCommand("workers", "Show the processes that are at work on the store", "")
    .action(async (options) => finish(await (await capacity()).workersCommand(options)));

  kit
    .storeCommand(
      "pool",
      "Set how many of a pool's tasks may run at once, in all processes together",
      "warehouse --limit 2",
      "warehouse --no-limit",
    )
    .argument("<name>", "the pool's name")
    .option("--limit <n>", "the store-wide limit", slots)
    .option("--no-limit", "lift it")
    .action(async (name, options) => finish(await (await capacity()).poolCommand(name, options)));

  kit
    .storeCommand(
      "doctor",
      "Check the store, its durability, clocks, and work that nobody serves",
      "",
      "--monitor http://nats1:8222,http://nats2:8222,http://nats3:8222",
    )
    .option(
      "--monitor <urls>",
      "the NATS servers' monitoring ports, which say how they sync; may be repeated",
      monitorUrls,
    )
    .action(async (options) => finish(await (await import("../commands/doctor.js")).doctorCommand(options)));

  kit
    .storeCommand("backup", "Write the whole store to one file, while it is in use", "freshet.backup")
    .argument("<file>", "the file to write, or - for stdout")
    .action(async (file, options) => finish(await (await backups()).backupCommand(file, options)));

  kit
    .storeCommand(
      "restore",
      "Fill an empty store from a backup, of either kind of store",
      "freshet.backup --store nats://host:4222",
    )
    .argument("<file>", "a file that backup wrote")
    .option("--keep-tokens", "let its API tokens work, even any that were revoked since it was made")
    .action(async (file, options) => finish(await (await backups()).restoreCommand(file, options)));

  kit
    .storeCommand("records", "Print the stored records as JSON lines, sorted by key", "swale/assets/totals/ --watch")
    .argument("[prefix]", "the start of their keys", "")
    .option("--watch", "then print each change")
    .action(async (prefix, options) =>
      finish(await (await import("../commands/records.js")).recordsCommand(prefix, options)),
    );
}
