// Which errors of a look may pass by themselves, so that a wait goes on through them.
import { codeOf, TaskError } from "../../model/errors.js";
import { isTransientStatus } from "../network/retry-after.js";

/** A look failed. The message is for the user, and `cause` is the client's own error. */
export class LookError extends Error {
  constructor(
    message: string,
    /** The status with which the store, or the service that gives its tokens, answered. */
    readonly status: number | undefined,
    cause?: unknown,
  ) {
    super(message, { cause });
  }
}

/** The client could get no credentials. */
export class CredentialsError extends LookError {}

const outageCodes =
  /^(ECONN(RESET|REFUSED|ABORTED)|E(HOST|NET)(UNREACH|DOWN)|EPIPE|ETIMEDOUT|ENOTFOUND|EAI_AGAIN|EIO|ESTALE|ERR_STREAM_PREMATURE_CLOSE)$/;

function* causesOf(error: unknown): Generator<Error> {
  for (let each = error; each instanceof Error; each = each.cause) yield each;
}

/** A client may wrap an error of ours, as it does that of an unusable proxy variable. */
export const taskErrorIn = (error: unknown): Error | undefined =>
  [...causesOf(error)].find((each) => each instanceof TaskError);

/** `hasAnswered` says that this cloud has answered before, so the credentials have worked and are only being renewed. */
export function mayPass(error: unknown, hasAnswered: boolean): boolean {
  if (error instanceof LookError && error.status !== undefined) return isTransientStatus(error.status);
  if (error instanceof CredentialsError && hasAnswered) return true;
  // The agent for proxies gives no code when one hangs up.
  return [...causesOf(error)].some(
    (each) => outageCodes.test(codeOf(each) ?? "") || each.message.includes("Proxy connection ended"),
  );
}
