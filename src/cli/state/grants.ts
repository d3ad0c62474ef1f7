import { roles } from "../../engine/coordination/roles.js";
import { parseStateName } from "../../state/validate.js";
import { checkSubjectOptions } from "../../storage/nats-address.js";
import { grantsFor } from "../../storage/nats-grants.js";
import { UsageError } from "../../util/errors.js";
import { terminal } from "../output/terminal.js";
import type { ExitCode } from "../store.js";
import { asArgument } from "./usage.js";

interface GrantsOptions {
  readonly reads?: readonly string[];
  readonly create: boolean;
  readonly role?: keyof typeof roles;
  readonly domain?: string;
  readonly namespace?: string;
  readonly inboxPrefix?: string;
  readonly json?: boolean;
}

const bucketsOf = (names: readonly string[]): string[] => [
  ...new Set(names.map((name) => asArgument(() => parseStateName(name)).bucket)),
];

export function grantsCommand(names: readonly string[], options: GrantsOptions): ExitCode {
  const own = bucketsOf(names);
  const read = bucketsOf(options.reads ?? []).filter((bucket) => !own.includes(bucket));
  const role = options.role && roles[options.role];
  if (!role && own.length + read.length === 0) {
    throw new UsageError(
      "give --role, or name the module's states, as in: freshet state grants billing.cursors --reads shop.orders",
    );
  }
  checkSubjectOptions(options);
  const grants = grantsFor({ ...options, ...role, own: [...(role?.own ?? []), ...own], read });
  if (options.json) terminal.json({ publish: { allow: grants.publish }, subscribe: { allow: grants.subscribe } });
  else {
    const block = (verb: string, subjects: readonly string[]): string =>
      `  ${verb}: {\n    allow: [\n${subjects.map((subject) => `      "${subject}"\n`).join("")}    ]\n  }\n`;
    terminal.print(`permissions: {\n${block("publish", grants.publish)}${block("subscribe", grants.subscribe)}}`);
  }
  return 0;
}
