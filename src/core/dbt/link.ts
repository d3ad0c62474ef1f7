// The requests that a task of `freshet dbt` sends to its worker, since the task may have no credentials for the store.

/** The environment variable with the socket's path. Each line is a request, `[method, ...arguments]`, or a reply. */
export const linkVariable = "FRESHET_DBT_LINK";

/** Records the partition and vars that a model's table was last built for. */
export interface TableRecord {
  readonly build: string;
  readonly partition: string;
  /** A hash of each var that affected the rows. It is absent from the start of a build until the build succeeds. */
  readonly vars?: Readonly<Record<string, string>>;
}

/** Table records, by the model's dbt id. */
export type Tables = Readonly<Record<string, TableRecord>>;

export interface DbtTaskContext {
  /** The dbt ids of everything that the graph builds before the task, in the same project and target. */
  readonly upstream: readonly string[];
  /** The folder of the copy of shipped files that the task runs in, if any. */
  readonly copy?: string;
}

/** The worker's side of the link. `warehouse` is a hash that identifies the warehouse. */
export interface DbtLink {
  situation(): Promise<DbtTaskContext>;
  read(warehouse: string): Promise<Tables>;
  write(warehouse: string, tables: Tables): Promise<void>;
  /** Takes the warehouse's lock. Returns false if another task holds it. */
  tryLock(warehouse: string): Promise<boolean>;
  unlock(): Promise<void>;
}
