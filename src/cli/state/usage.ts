import { messageOf, UsageError, UserError } from "../../util/errors.js";

/** Runs one of the library's checks on a command-line argument, and turns its failure into a usage error. */
export function asArgument<T>(check: () => T): T {
  try {
    return check();
  } catch (error) {
    throw error instanceof UserError ? new UsageError(messageOf(error)) : error;
  }
}
