// Handles an ordinary write for which the servers have no space.
import { FullError } from "../store.js";
import type { NatsClient } from "./client.js";
import type { RetryBudget } from "./retry-budget.js";
import { type ApiError, errorCodes } from "./stream.js";

export const isAtMaxBytes = (description: string): boolean => /maximum bytes exceeded/.test(description);

export const isFull = ({ err_code, description }: ApiError): boolean =>
  err_code === errorCodes.accountFull || err_code === errorCodes.serverFull || isAtMaxBytes(description);

export const fullError = (nats: NatsClient, why: string): FullError =>
  new FullError(
    `${nats.address.location} has no room (${why}); raise its JetStream limits, or remove runs with "freshet forget". Nothing that was recorded is lost`,
  );

/** Waits until the reserve is complete, so that the write takes none of its space. @throws FullError */
export async function waitForSpace(nats: NatsClient, why: string, retry: RetryBudget): Promise<void> {
  for (;;) {
    if (nats.outageHandler) nats.outageReportedAt = nats.now();
    if (!nats.outageHandler?.shouldWait(fullError(nats, why))) throw fullError(nats, why);
    await retry.wait(`it has no room: ${why}`);
    if ((await nats.reserve?.restore()) !== false) return;
  }
}
