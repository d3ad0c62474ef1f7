// A preview is a hash of what an operation has decided to do. A request that carries a preview is carried out only if
// the decision that is about to be written has the same hash.
import { sha256 } from "../../core/runs/ids.js";

export interface Previewed {
  /** The hash from a dry run. The request is refused if it would now do anything else. */
  readonly preview?: string;
}

export const previewOf = (...facts: readonly unknown[]): string => sha256(JSON.stringify(facts)).slice(0, 32);

export const changedSincePreview = (subject: string): string =>
  `nothing was done, because ${subject} has changed since the preview; look at the new preview, and ask again`;

/** A cancel's two previews. A busy run changes faster than anyone can confirm, so the second ignores its progress. */
export interface CancelPreviews {
  /** Pass this as `preview`, and the request is refused if its effect has changed. */
  readonly preview: string;
  /** Like `preview`, but it stays valid however far the work gets meanwhile. */
  readonly preview_at_any_point: string;
}

/** Returns a refusal if the request has a preview that is out of date. `effectNow` is called only if it has one. */
export async function previewRefusal(
  { preview }: Previewed,
  subject: string,
  effectNow: () => Promise<Partial<CancelPreviews>>,
): Promise<string | undefined> {
  if (preview === undefined) return undefined;
  const now = await effectNow();
  return preview === now.preview || preview === now.preview_at_any_point ? undefined : changedSincePreview(subject);
}
