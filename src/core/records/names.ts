// Records of renames. A store in which nothing was renamed has no names in them.

/** Names with their ids, in the order in which they were last given. */
export type NamePairs = readonly (readonly [name: string, id: string])[];

/** The names of all assets of a store, or of the nodes and sources of one graph. */
export interface NamesRecord {
  readonly names?: NamePairs;
  /** The blob that holds `names`, if there are many. */
  readonly blob?: string;
  /** For a graph: the definition that was last run, published or accepted, with which the next one is compared. */
  readonly definition?: string;
}
