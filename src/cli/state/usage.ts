import { messageOf, UsageError, UserError } from "../../model/errors.js";

/** For the library's checks of what came from the command line. */
export function asArgument<T>(check: () => T): T {
  try {
    return check();
  } catch (error) {
    throw error instanceof UserError ? new UsageError(messageOf(error)) : error;
  }
}
