// What a task of `freshet dbt` asks of its worker. The task itself may have no credentials for the store.

/** The variable that names the socket. Each line on it is a request, as `[method, ...arguments]`, or its answer. */
export const linkVariable = "FRESHET_DBT_LINK";

/** What a model's table was last built for. */
export interface TableRecord {
  /** Differs for each build. */
  readonly build: string;
  readonly partition: string;
  /** A hash of each var that shaped its rows. Absent from the start of a build until that succeeds. */
  readonly vars?: Readonly<Record<string, string>> | undefined;
}

/** By dbt's id of the model. */
export type Tables = Readonly<Record<string, TableRecord>>;

export interface Situation {
  /** dbt's ids of all that the graph builds ahead of the task, in the same project and target. */
  readonly upstream: readonly string[];
  /** The copy of shipped files that the task runs in, if any. */
  readonly copy?: string | undefined;
}

/** `warehouse` is a hash of where the data goes. */
export interface DbtLink {
  situation(): Promise<Situation>;
  read(warehouse: string): Promise<Tables>;
  write(warehouse: string, tables: Tables): Promise<void>;
  /** False while another task has the lock. */
  tryLock(warehouse: string): Promise<boolean>;
  unlock(): Promise<void>;
}
