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
/** What a listing finds beyond a shell's glob: names that start with a dot, or with `all` any match, which is then read. */
export type ListingReach = "dotfiles" | "all";

export interface FolderListing {
  readonly folder: string;
  readonly pattern: string;
  readonly reach?: ListingReach;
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
  /** The helpers that a function can reach. */
  readonly helpers?: string;
  /** The same helpers, with the values that the function captured in place of the code that computed them. */
  readonly captured?: string;
}

export type NamesById = Readonly<Record<string, string>>;

/** The names under which a task ran. Only those that differ from their ids are listed. */
export interface TaskNames {
  readonly graph?: string;
  readonly node?: string;
  /** The names of its upstreams and sources. */
  readonly inputs?: NamesById;
  /** The names of the assets of each node that has several, among the node itself and its upstreams. */
  readonly parts?: Readonly<Record<string, NamesById>>;
}

export interface Fingerprint extends CodeHashes, StoredTracedFiles {
  readonly names?: TaskNames;
  /** The node's code before each accepted edit, which gives the same result. */
  readonly earlier?: readonly (CodeHashes & Pick<Fingerprint, "reads">)[];
  readonly reads?: Hashes;
  /** The environment variables that the node depends on. */
  readonly env?: Hashes;
  /** The versions of Python and of the packages that its function imports, by import name. */
  readonly packages?: Hashes;
  /** The vars that it used, each as JSON or a hash of that. */
  readonly vars?: Hashes;
  /** The hash of its run's item. */
  readonly item?: string;
  /** The versions of its upstreams, and of its sources, by id. */
  readonly inputs?: Hashes;
  readonly sources?: Hashes;
  readonly writes?: Writes;
  /** Set if its task began before its partition had ended. */
  readonly provisional?: true;
  /** Set if its task was not traced, so that its files are a guess and it may have written any. */
  readonly untraced?: true;
}

/** What a migration left for completing a graph's older results. Only the migration's code reads it. */
export interface BaselineRecord {
  readonly blob: string;
  readonly until_ms: number;
}

export interface VariablesRecord {
  readonly names: readonly string[];
  /** The interpreter and the packages of each published graph with Python functions, by the graph's id. */
  readonly python?: Readonly<Record<string, PythonChoice & { readonly packages: readonly string[] }>>;
}

/** What decides which interpreter runs a graph's Python functions: its option `python`, and its folders. */
export interface PythonChoice {
  readonly interpreter?: string;
  readonly dir: string;
  readonly work: string;
}
