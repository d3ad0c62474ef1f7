// Handles an ordinary write for which the servers have no space.
import { FullError } from "../store.js";
import type { Link } from "./link.js";
import type { Patience } from "./patience.js";
import { type ApiFault, faults } from "./stream.js";

export const isAtMaxBytes = (description: string): boolean => /maximum bytes exceeded/.test(description);

export const isFull = ({ err_code, description }: ApiFault): boolean =>
  err_code === faults.accountFull || err_code === faults.serverFull || isAtMaxBytes(description);

export const fullError = (link: Link, why: string): FullError =>
  new FullError(
    `${link.address.location} has no room (${why}); raise its JetStream limits, or remove runs with "freshet forget". Nothing that was recorded is lost`,
  );

/** Waits until the reserve is complete, so that the write takes none of its space. @throws FullError */
export async function awaitRoom(link: Link, why: string, patience: Patience): Promise<void> {
  for (;;) {
    if (link.obstruction) link.heldAt = link.now();
    if (!link.obstruction?.held(fullError(link, why))) throw fullError(link, why);
    await patience.wait(`it has no room: ${why}`);
    if ((await link.reserve?.restore()) !== false) return;
  }
}
