import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { Context, PartitionKind } from "./context.js";
import type { Jsonified } from "./jsonified.js";
import type { Operator } from "./operators.js";

interface Labels {
  /** Who looks after it. A node has its graph's, unless it names another. */
  readonly owner?: string | undefined;
  /** For filters. A node has its graph's too. */
  readonly tags?: readonly string[] | undefined;
}

/** What `graph` takes. A duration is text, as in `90s` or `1h30m`. */
export interface GraphOptions<
  Kind extends PartitionKind = PartitionKind,
  Vars extends object = object,
  Keys extends readonly string[] | string | undefined = readonly string[] | string | undefined,
> extends Labels {
  /** A run's parameters, with their defaults, which give their types. */
  readonly vars?: Vars | undefined;
  /** A run for each of these, in each partition. */
  readonly keys?: Keys & (readonly string[] | undefined);
  /** As `keys`, from the newest output of another graph's asset. */
  readonly keysFrom?: Keys & (string | undefined);
  /** A firing also remakes so many partitions before its own. */
  readonly lookback?: number | undefined;
  /** A firing remakes the partition that is still open, and the first firing after its end makes it a last time. */
  readonly current?: boolean | undefined;
  /** What a node has where it does not say. `stdout` and `env` are for programs. */
  readonly defaults?:
    | (Pick<NodeSettings, "pool" | "retries" | "retryOn" | "timeout" | "ignoreEnv"> & {
        readonly stdout?: "output" | "log" | undefined;
        readonly env?: Readonly<Record<string, string>> | undefined;
      })
    | undefined;
  /** Of `a-z`, `0-9` and `_`, as are the names of nodes. */
  readonly name: string;
  readonly description?: string | undefined;
  /** `none` by default. */
  readonly partition?: Kind | undefined;
  /** An IANA name. It governs the schedule and the bounds of days. UTC by default. */
  readonly timezone?: string | undefined;
  /** Cron, with five fields. */
  readonly schedule?: string | undefined;
  /** How far back missed firings are made up for. */
  readonly catchup?: string | undefined;
  /** The first partition that exists, as in `2026-01-01`. */
  readonly start?: string | undefined;
  /** In place of a schedule: a daemon starts each partition once its sources exist. */
  readonly trigger?: "sources" | undefined;
  /** When a source is made again, a daemon remakes what that leaves stale, at any age unless `catchup` bounds it. */
  readonly refresh?: boolean | undefined;
  /** How many runs may have tasks queued or running at once. */
  readonly maxActiveRuns?: number | undefined;
  /** Patterns such as `sql/**`, from this file's folder. `publish` ships what they match, as a read-only copy. */
  readonly files?: readonly string[] | undefined;
  /** Variables to keep secret, besides those with names like `*_TOKEN`. `!NAME` says that one is none. */
  readonly secrets?: readonly string[] | undefined;
}

/** What `alert` takes. */
export interface AlertOptions {
  /** All three by default. */
  readonly on?: readonly ("failed" | "recovered" | "late")[] | undefined;
  /** A webhook's address. Write `"{{ env.NAME }}"` to keep it out of the store. */
  readonly url: string;
  /** `json` by default. */
  readonly format?: "slack" | "json" | undefined;
}

/** What `source` takes. By default a source is the partitions of its asset that cover the run's own. */
export interface SourceOptions {
  /** Take its newest success, whatever the partition. A newer one makes only a graph without time partitions stale. */
  readonly latest?: boolean | undefined;
  /** The source's own name by default. */
  readonly asset?: string | undefined;
  /** So many partitions, which end with the last of those. */
  readonly last?: number | undefined;
  /** Shifts them: -1 is one partition earlier. */
  readonly offset?: number | undefined;
  /** How long its consumers wait before they fail. Without it they wait for ever. */
  readonly timeout?: string | undefined;
}

/** When a task node runs: once its upstreams have all succeeded, have all ended, or one of them has failed. */
export type TriggerRule = "all_succeeded" | "all_done" | "one_failed";

/** The options of any node that do not bear on its types. */
export interface NodeSettings extends Labels {
  /** After a success it is never stale, and runs again only when it is named. */
  readonly once?: boolean | undefined;
  /** With `false`, backfills skip it. */
  readonly inBackfills?: boolean | undefined;
  /** For a program: the exit status that means there is nothing to do. */
  readonly skipOn?: number | undefined;
  readonly description?: string | undefined;
  /** Attempts after the first. */
  readonly retries?: number | undefined;
  /** The first wait between attempts, which then doubles. One second by default. */
  readonly retryDelay?: string | undefined;
  /** For an operator: `any` also retries what is not transient, such as exit status 1. */
  readonly retryOn?: "transient" | "any" | undefined;
  /** For one attempt. It aborts `signal`, and ends a function that goes on regardless. */
  readonly timeout?: string | undefined;
  readonly pool?: string | undefined;
  /** Of the tasks that are ready in a pool, higher ones go first. */
  readonly priority?: number | undefined;
  /** For a function: give each attempt a process of its own. */
  readonly isolate?: boolean | undefined;
  /** For a program: its working folder. */
  readonly cwd?: string | undefined;
  /** Files, folders or patterns that count besides those that freshet sees it read, from this file's folder. */
  readonly reads?: readonly string[] | undefined;
  /** Environment variables that count besides those that its templates name. A new value makes it stale. */
  readonly readsEnv?: readonly string[] | undefined;
  /** Environment variables whose values do not count, though its templates name them. */
  readonly ignoreEnv?: readonly string[] | undefined;
  /** Files that it makes, from its working folder. It is stale if one goes or changes. */
  readonly writes?: readonly string[] | undefined;
  /** Its output and `writes` identify its data: when they come out the same, its dependents are not made again. */
  readonly cutoff?: boolean | undefined;
  /** For a check or a task: nodes that wait for it, without being made from it. `!NAME` lets a check's consumer go ahead. */
  readonly blocks?: readonly string[] | undefined;
  /** For an asset: it is late once its newest data is older than this. */
  readonly freshWithin?: string | undefined;
}

/** A name that is only known when the file runs, as in a loop, is checked then. */
type Known<Name extends string, Names> = Name extends Names
  ? Name
  : Record<never, never> extends Record<Name, true>
    ? Name
    : [Names] extends [never]
      ? "(no earlier node is in this graph's type: chain the calls, or type it as Graph)"
      : Names;

interface Edges<Consumes, After, Each, Schema> extends NodeSettings {
  /** The assets that it is made from. */
  readonly consumes?: readonly Consumes[] | undefined;
  /** Nodes of any kind that it follows. */
  readonly after?: readonly After[] | undefined;
  /** An upstream whose output is an array. The body runs once for each item, and the output is the array of results. */
  readonly each?: Each | undefined;
  /** Checks the result, and what it gives is the output. Any Standard Schema, such as Zod's. */
  readonly schema?: Schema;
}

type AssetIn<Assets, Name extends string> = Known<Name, keyof Assets>;
type NodeIn<Nodes, Name extends string> = Known<Name, keyof Nodes>;
type ListIn<Nodes, Name extends string> = Known<Name, Lists<Nodes> | "(a node whose output is an array)">;

type Lists<Nodes> = {
  [Name in keyof Nodes]: unknown extends Nodes[Name] ? Name : Nodes[Name] extends readonly unknown[] ? Name : never;
}[keyof Nodes];

type OutputOf<Nodes, Name extends string> = (Nodes & Record<string, unknown>)[Name];

type InputsOf<Nodes, Names extends string> = { readonly [Name in Names]: OutputOf<Nodes, Name> };

type ElementOf<List> = (List & readonly unknown[])[number];

type ItemOf<Nodes, Each extends string> = [Each] extends [never] ? undefined : ElementOf<OutputOf<Nodes, Each>>;

type Accepted<Schema> = Schema extends StandardSchemaV1 ? StandardSchemaV1.InferInput<Schema> : unknown;

type One<Result, Schema> = Jsonified<
  Schema extends StandardSchemaV1 ? StandardSchemaV1.InferOutput<Schema> : Awaited<Result>
>;

type Made<Name extends string, Result, Schema = undefined, Each = never> = Record<
  Name,
  [Each] extends [never] ? One<Result, Schema> : One<Result, Schema>[]
>;

/** With a schema, a result must be what that accepts, or not typed at all. */
type Checked<Result, Schema> =
  unknown extends Awaited<Result>
    ? unknown
    : Awaited<Result> extends Accepted<Schema>
      ? unknown
      : Accepted<Schema> | PromiseLike<Accepted<Schema>>;

type Body<Kind extends PartitionKind, Vars, Keyed, Inputs, Item, Result, Schema = undefined> =
  | ((context: NoInfer<Context<Kind, Inputs, Item, Vars, Keyed>>) => Result & NoInfer<Checked<Result, Schema>>)
  | Operator;

// biome-ignore lint/suspicious/noExplicitAny: a graph whose names are made at run time has no better type for them.
type Untyped = Record<string, any>;

/**
 * A graph as it is being built. Each call adds a node and gives the same graph, with that node in its type. Without
 * `Assets` and `Nodes`, as in `const g: Graph<"daily"> = graph(…)`, it takes any name, and its inputs are not typed.
 */
export interface Graph<
  out Kind extends PartitionKind = PartitionKind,
  out Assets = Untyped,
  out Nodes = Assets,
  out Vars = Untyped,
  out Keyed = unknown,
> {
  /** Types alone: there is no such member. */
  readonly "~outputs"?: Nodes;

  /** Adds a node that makes the asset of its name. */
  asset<Name extends string, Result = unknown>(
    name: Name,
    body: Body<Kind, Vars, Keyed, Record<never, never>, undefined, Result>,
  ): Graph<Kind, Assets & Record<Name, true>, Nodes & Made<Name, Result>, Vars, Keyed>;
  /** Adds a node that makes the asset of its name. */
  asset<
    Name extends string,
    Result = unknown,
    Consumes extends string = never,
    After extends string = never,
    Each extends string = never,
    Schema extends StandardSchemaV1 | undefined = undefined,
  >(
    name: Name,
    options: Edges<AssetIn<Assets, Consumes>, NodeIn<Nodes, After>, ListIn<Nodes, Each>, Schema>,
    body: Body<Kind, Vars, Keyed, InputsOf<Nodes, Consumes | After | Each>, ItemOf<Nodes, Each>, Result, Schema>,
  ): Graph<Kind, Assets & Record<Name, true>, Nodes & Made<Name, Result, Schema, Each>, Vars, Keyed>;

  /** One step that makes several assets. It gives an object with a member for each. */
  assets<
    Name extends string,
    Produces extends string,
    Result extends Record<Produces, unknown> | PromiseLike<Record<Produces, unknown>> = Record<Produces, unknown>,
    Consumes extends string = never,
    After extends string = never,
    Schema extends StandardSchemaV1 | undefined = undefined,
  >(
    name: Name,
    options: Omit<Edges<AssetIn<Assets, Consumes>, NodeIn<Nodes, After>, never, Schema>, "each"> & {
      readonly produces: readonly Produces[];
    },
    body: Body<Kind, Vars, Keyed, InputsOf<Nodes, Consumes | After>, undefined, Result, Schema>,
  ): Graph<
    Kind,
    Assets & Record<Produces, true>,
    Nodes & Made<Name, Result, Schema> & InputsOf<One<Result, Schema>, Produces>,
    Vars,
    Keyed
  >;

  /** Adds another graph's asset, or an earlier partition of one of this graph's, for nodes to consume by this name. */
  source<Name extends string>(
    name: Name,
    options?: SourceOptions,
  ): Graph<Kind, Assets & Record<Name, true>, Nodes & Record<Name, Untyped[string]>, Vars, Keyed>;

  /** Adds a webhook that a daemon tells when a run fails or recovers, or an asset is late. */
  alert(options: AlertOptions): Graph<Kind, Assets, Nodes, Vars, Keyed>;

  /** Adds a check, which fails if it throws or gives `false`. What consumes the asset waits for an `error` check. */
  check<
    Name extends string,
    Checks extends string,
    Result = unknown,
    Consumes extends string = never,
    After extends string = never,
    Each extends string = never,
  >(
    name: Name,
    options: Edges<AssetIn<Assets, Consumes>, NodeIn<Nodes, After>, ListIn<Nodes, Each>, undefined> & {
      readonly checks: AssetIn<Assets, Checks>;
      /** A `warn` check is shown, and blocks and fails nothing. */
      readonly severity?: "error" | "warn" | undefined;
      /** The exit status by which a `warn` check warns. Any other failure is then an error. */
      readonly warnOn?: number | undefined;
    },
    body: Body<Kind, Vars, Keyed, InputsOf<Nodes, Checks | Consumes | After | Each>, ItemOf<Nodes, Each>, Result>,
  ): Graph<Kind, Assets, Nodes & Made<Name, Result, undefined, Each>, Vars, Keyed>;

  /** Adds a node that makes no asset. */
  task<Name extends string, Result = unknown>(
    name: Name,
    body: Body<Kind, Vars, Keyed, Record<never, never>, undefined, Result>,
  ): Graph<Kind, Assets, Nodes & Made<Name, Result>, Vars, Keyed>;
  /** Adds a node that makes no asset. Under another `triggerRule` than the default, any input may be missing. */
  task<
    Name extends string,
    Result = unknown,
    Consumes extends string = never,
    After extends string = never,
    Each extends string = never,
    Schema extends StandardSchemaV1 | undefined = undefined,
    Rule extends TriggerRule = "all_succeeded",
  >(
    name: Name,
    options: Edges<AssetIn<Assets, Consumes>, NodeIn<Nodes, After>, ListIn<Nodes, Each>, Schema> & {
      readonly triggerRule?: Rule | undefined;
      /** A handler runs again when an upstream has a newer record, and its rule holds. */
      readonly rearm?: boolean | undefined;
    },
    body: Body<
      Kind,
      Vars,
      Keyed,
      [Rule] extends ["all_succeeded"]
        ? InputsOf<Nodes, Consumes | After | Each>
        : Partial<InputsOf<Nodes, Consumes | After>> & InputsOf<Nodes, Each>,
      ItemOf<Nodes, Each>,
      Result,
      Schema
    >,
  ): Graph<Kind, Assets, Nodes & Made<Name, Result, Schema, Each>, Vars, Keyed>;
}
