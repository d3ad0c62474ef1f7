/** A fault in the user's input or surroundings. Its message is the whole report: no stack trace is shown. */
export class UserError extends Error {
  override name = "UserError";
}

/** Wrong arguments, which have an exit status of their own. */
export class UsageError extends UserError {
  override name = "UsageError";
}

/** Says what the caller calls an option, given the name of its field in the API. */
export type OptionNames = (field: string) => string;

const flagOf: OptionNames = (field) => `--${field === "keys" ? "key" : field.replaceAll("_", "-")}`;

/** A fault that names options. Its message has a command's flags. */
export class OptionError extends UsageError {
  constructor(readonly worded: (option: OptionNames) => string) {
    super(worded(flagOf));
  }
}

/** What was named does not exist. */
export class NotFoundError extends UserError {
  override name = "NotFoundError";
}

/** Fails one task before or after its operator runs. Trying again would give the same result. */
export class TaskError extends UserError {
  override name = "TaskError";
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function codeOf(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | null)?.code;
  return typeof code === "string" ? code : undefined;
}

/** For what our own invariants guarantee. Bad input gets a `UserError` instead. */
export function present<T>(value: T | undefined, what: string): T {
  if (value === undefined) throw new Error(`invariant broken: ${what} is missing`);
  return value;
}

export const outOfDescriptors =
  'no file descriptors are left; raise the limit with "ulimit -n", or LimitNOFILE under systemd, or lower --concurrency';

/** By its words too, since libraries and other processes pass such an error on without its code. */
export function lacksDescriptors(error: unknown): boolean {
  return /\bE[MN]FILE\b|too many open files|no file descriptors/i.test(`${codeOf(error)} ${messageOf(error)}`);
}
