import { errorCode, isOutOfDescriptors, outOfDescriptors, UserError } from "../../util/errors.js";

/** Returns the message to show for an unhandled error. Only a bug gets a stack trace. */
export function describeUnhandled(error: unknown): string {
  if (error instanceof UserError) return error.message;
  if (isOutOfDescriptors(error)) return outOfDescriptors;
  if ((error as NodeJS.ErrnoException)?.syscall === "uv_cwd")
    return "the working folder is gone; cd to one that exists";
  if (errorCode(error) !== undefined && "syscall" in (error as Error)) return (error as Error).message;
  return `freshet has a bug; what it recorded is safe. Please report this:\n${(error as Error)?.stack ?? error}`;
}
