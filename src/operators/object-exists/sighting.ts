export interface Sighting {
  readonly modifiedMs: number;
  readonly size: number;
}

/** One look at one kind of store. Undefined if the object is absent. @throws TaskError for an unusable URL. */
export type Look = (url: URL, signal: AbortSignal) => Promise<Sighting | undefined>;
