import type { Sighting } from "../../model/world.js";

/** One look at one kind of store. Undefined if the object is absent. @throws TaskError for an unusable URL. */
export type Look = (url: URL, signal: AbortSignal) => Promise<Sighting | undefined>;

/** A cloud's client, which keeps its tokens and connections from one look to the next. */
export interface Looker {
  readonly look: Look;
  close?(): Promise<void>;
}
