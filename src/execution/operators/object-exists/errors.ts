// Decides which errors of a check are temporary, so that the sensor keeps waiting through them.
import { errorCode, TaskError } from "../../../util/errors.js";
import { isTransientStatus } from "../../network/retry-after.js";

/** A check of an object failed. The message is for the user, and `cause` is the client's own error. */
export class CheckError extends Error {
  constructor(
    message: string,
    /** The HTTP status from the object store or its token service. */
    readonly status: number | undefined,
    cause?: unknown,
  ) {
    super(message, { cause });
  }
}

/** The client could get no credentials. */
export class CredentialsError extends CheckError {}

const outageCodes =
  /^(ECONN(RESET|REFUSED|ABORTED)|E(HOST|NET)(UNREACH|DOWN)|EPIPE|ETIMEDOUT|ENOTFOUND|EAI_AGAIN|EIO|ESTALE|ERR_STREAM_PREMATURE_CLOSE)$/;

function* causesOf(error: unknown): Generator<Error> {
  for (let each = error; each instanceof Error; each = each.cause) yield each;
}

/** Finds a `TaskError` that a client has wrapped, such as the one for an unusable proxy variable. */
export const taskErrorIn = (error: unknown): Error | undefined =>
  [...causesOf(error)].find((each) => each instanceof TaskError);

/** Returns true if an error may be temporary. If the cloud `hasAnswered` before, failed credentials are too. */
export function isTemporary(error: unknown, hasAnswered: boolean): boolean {
  if (error instanceof CheckError && error.status !== undefined) return isTransientStatus(error.status);
  if (error instanceof CredentialsError && hasAnswered) return true;
  // The proxy agent sets no code when a proxy hangs up.
  return [...causesOf(error)].some(
    (each) => outageCodes.test(errorCode(each) ?? "") || each.message.includes("Proxy connection ended"),
  );
}
