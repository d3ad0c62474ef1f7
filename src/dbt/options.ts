/** What `dbt` takes. Paths start from the graph file's folder. */
export interface DbtOptions {
  /** The folder that holds `dbt_project.yml`. */
  readonly project: string;
  /** One node, which runs one `dbt build`, in place of a node for each model and test. */
  readonly oneNode?: boolean | undefined;
  /** In dbt's own syntax, as in `tag:nightly +orders`. */
  readonly select?: string | undefined;
  readonly exclude?: string | undefined;
  /** A target of the project's profile. */
  readonly target?: string | undefined;
  /** Goes before the name of each node and asset. */
  readonly prefix?: string | undefined;
  /** For a dbt source, as `raw.orders`, the asset that loads it. What reads the source consumes that. */
  readonly sources?: Readonly<Record<string, string>> | undefined;
  /** Environment variables whose values do not count, though models name them. */
  readonly ignoreEnv?: readonly string[] | undefined;
  /** A manifest to take as it is, without asking dbt. */
  readonly manifest?: string | undefined;
}
