// Records of what a result depends on, which decide whether it is stale.

/** Hashes by the name of a file or an input. */
export type Hashes = Readonly<Record<string, string>>;

export interface Writes {
  readonly host: string;
  /** `graph.work`, if that was a worker's own folder. */
  readonly work?: string;
  /** The files by path or pattern, relative to `graph.work`. While the stamp is the same, they need not be read. */
  readonly files: Readonly<Record<string, { readonly hash: string; readonly stamp: string }>>;
}

/** A file's hash, and the time of its last change before it was read. */
export type TracedData = readonly [hash: string, modifiedMs: number];

/** The files that a folder had when a task listed it. */
export interface FolderListing {
  readonly folder: string;
  readonly pattern: string;
  readonly names: readonly string[];
  /** Set if a new file there counts as code. */
  readonly is_code?: true;
}

/** The files that a task used, stored as `found`. `recordedName` gives their names. */
export interface TracedFiles {
  readonly code?: Hashes;
  readonly data?: Readonly<Record<string, TracedData>>;
  readonly lists?: readonly FolderListing[];
  readonly wrote?: readonly string[];
  /** The files' hashes before an edit was accepted. A definition that is still published may ship those versions. */
  readonly earlier?: Readonly<Record<string, readonly string[]>>;
  /** A hash of the metadata of each object that a sensor saw, by URL. */
  readonly objects?: Hashes;
  /** Set if some reads could not be traced. Shipped files then count: all of them, or those that hold data. */
  readonly unseen?: "all" | "data";
}

/** Traced files as a record holds them: inline while they are small. */
export interface StoredTracedFiles {
  readonly found?: TracedFiles;
  readonly found_blob?: string;
}

export interface CodeHashes {
  /** The operator and its unrendered parameters, or the function's own text. */
  readonly code: string;
  /** The rest of a function's TypeScript graph. */
  readonly helpers?: string;
  /** A function's own text, the helpers that it can reach, and those with its captured values, joined by dots. */
  readonly reach?: string;
}

export interface Fingerprint extends CodeHashes, StoredTracedFiles {
  /** Absent in the first release's format 1. */
  readonly format?: 2;
  /** The node's code before each accepted edit, which gives the same result. */
  readonly earlier?: readonly (CodeHashes & Pick<Fingerprint, "reads">)[];
  readonly reads?: Hashes;
  /** The environment variables that the node depends on. */
  readonly env?: Hashes;
  /** The vars that it used, each as JSON or a hash of that. */
  readonly vars?: Hashes;
  /** The versions of its upstreams, and of its sources. */
  readonly inputs?: Hashes;
  readonly sources?: Hashes;
  readonly writes?: Writes;
  /** Set if its task began before its partition had ended. */
  readonly provisional?: true;
}

export interface NodeBaseline extends CodeHashes {
  readonly found?: TracedFiles;
  /** The patterns of the files that may be a partition's own. */
  readonly guesses: readonly Pick<FolderListing, "folder" | "pattern">[];
}

/** The code and files that a graph's results of format 1 are assumed to come from. */
export interface Baseline {
  readonly at_ms: number;
  /** Set if it replaces a baseline whose blob is missing, so that it cannot say what those results came from. */
  readonly is_lost?: true;
  readonly nodes: readonly (readonly [name: string, baseline: NodeBaseline])[];
  /** The files that were shipped with the published definition. */
  readonly shipped?: Hashes;
  /** The environment of `run`, and that of the daemon. */
  readonly env?: Hashes;
  readonly published_env?: Hashes;
  /** Maps a dbt node and the hashes that its first import read to the hashes that a new import reads instead. */
  readonly reimported?: Readonly<Record<string, Hashes>>;
}

export interface BaselineRecord {
  readonly blob: string;
}

export interface VariablesRecord {
  readonly names: readonly string[];
}
