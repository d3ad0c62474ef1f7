/** The options of `dbt`. Paths are relative to the graph file's folder. */
export interface DbtOptions {
  /** The folder that holds `dbt_project.yml`. */
  readonly project: string;
  /** Adds a single node that runs `dbt build`, instead of a node for each model and test. */
  readonly oneNode?: boolean | undefined;
  /** The resources to include, in dbt's selector syntax, such as `tag:nightly +orders`. */
  readonly select?: string | undefined;
  /** The resources to leave out, in dbt's selector syntax. */
  readonly exclude?: string | undefined;
  /** The target to use from the project's profile. */
  readonly target?: string | undefined;
  /** A prefix for the name of each node and asset. */
  readonly prefix?: string | undefined;
  /** Maps a dbt source, such as `raw.orders`, to the asset that loads it. The source's readers consume that asset. */
  readonly sources?: Readonly<Record<string, string>> | undefined;
  /** Environment variables whose changes make no node stale, even though models read them. */
  readonly ignoreEnv?: readonly string[] | undefined;
  /** The path of a manifest to use as it is, without running dbt. */
  readonly manifest?: string | undefined;
}
