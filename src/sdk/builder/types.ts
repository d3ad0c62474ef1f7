// The public types of the graph builder. Users read these comments in their editors.
import type { StandardSchemaV1 } from "@standard-schema/spec";
import type { BatchContext, Context, PartitionKind } from "../../execution/functions/context.js";
import type { Table } from "../../execution/functions/tables/types.js";
import type { Jsonified } from "./jsonified.js";
import type { Operator, Query } from "./operators.js";

interface Labels {
  /** The person or team responsible. A node inherits its graph's owner unless it names its own. */
  readonly owner?: string | undefined;
  /** Words to filter by. A node also has its graph's tags. */
  readonly tags?: readonly string[] | undefined;
}

interface PoolOptions {
  /** The most tasks that run at once. */
  readonly limit?: number | undefined;
  /** The most starts of tasks and calls of `throttle` in any such period, as in `20/s`, `1000/h` or `100/15m`. */
  readonly rate?: string | undefined;
}

/** The options of `graph`. Durations are strings, such as `90s` or `1h30m`. */
export interface GraphOptions<
  Kind extends PartitionKind = PartitionKind,
  Vars extends object = object,
  Keys extends readonly string[] | string | undefined = readonly string[] | string | undefined,
> extends Labels {
  /** The variables that a run accepts, with their default values. Each default also sets the variable's type. */
  readonly vars?: Vars | undefined;
  /** Partition keys, such as customers or regions. The graph has one run for each key in each period. */
  readonly keys?: Keys & (readonly string[] | undefined);
  /** An asset of another graph whose newest output lists the partition keys. Use it in place of `keys`. */
  readonly keysFrom?: Keys & (string | undefined);
  /** The number of earlier partitions that each tick of the schedule also reruns, to pick up late data. */
  readonly lookback?: number | undefined;
  /** Makes each tick rerun the partition that is still open. The first tick after it ends runs it one last time. */
  readonly current?: boolean | undefined;
  /** The limits and rates of pools, by name. They hold for all graphs and processes together. */
  readonly pools?: Readonly<Record<string, PoolOptions>> | undefined;
  /** Settings for nodes that do not set their own. `stdout` and `env` apply to `shell` and `subprocess` only. */
  readonly defaults?:
    | (Pick<NodeSettings, "pool" | "retries" | "retryOn" | "timeout" | "ignoreEnv" | "branchable"> & {
        readonly stdout?: "output" | "log" | undefined;
        readonly env?: Readonly<Record<string, string>> | undefined;
      })
    | undefined;
  /** The graph's name. Like node names, it may contain only `a-z`, `0-9` and `_`. */
  readonly name: string;
  /** The graph's old name. The graph keeps the runs and the schedule that it had under that name. */
  readonly renamedFrom?: string | undefined;
  readonly description?: string | undefined;
  /** The period that one run processes. The default is `none`. */
  readonly partition?: Kind | undefined;
  /** The IANA time zone of the schedule and of partition boundaries. The default is UTC. */
  readonly timezone?: string | undefined;
  /** A cron expression with five fields, such as `30 2 * * *`. */
  readonly schedule?: string | undefined;
  /** How far back the daemon starts runs for ticks that it missed, such as `7d`. */
  readonly catchup?: string | undefined;
  /** The graph's first partition, such as `2026-01-01`. */
  readonly start?: string | undefined;
  /** The weekdays that have a daily partition, such as `mon-fri`. */
  readonly days?: string | undefined;
  /** The dates that have no daily partition, such as `2026-12-25`. */
  readonly except?: readonly string[] | undefined;
  /** The day on which weekly partitions start, such as `sun`. The default is Monday. */
  readonly weekStart?: string | undefined;
  /**
   * Makes the daemon start each partition as soon as all of its sources exist, or any one of them, or as soon as
   * `keysFrom` lists its key. Use it in place of `schedule`.
   */
  readonly trigger?: "sources" | "any_source" | "keys" | undefined;
  /**
   * Makes the daemon rerun the nodes that become stale when a source is materialized again. This applies to runs of any
   * age, unless `catchup` limits it.
   */
  readonly refresh?: boolean | undefined;
  /** Makes a trigger or a refresh wait until the sources have not changed for this long, so that a burst causes one. */
  readonly debounce?: string | undefined;
  /** The most runs of this graph that may have queued or running tasks at one time. */
  readonly maxActiveRuns?: number | undefined;
  /** Patterns such as `sql/**`, relative to this file's folder. `publish` ships a read-only copy of the matches. */
  readonly files?: readonly string[] | undefined;
  /** The interpreter of `python` nodes: a command, or the path of a program or a virtual environment. */
  readonly python?: string | undefined;
  /** Environment variables to mask, besides those with names like `*_TOKEN`. `!NAME` marks a variable as not secret. */
  readonly secrets?: readonly string[] | undefined;
}

/** The options of `alert`. */
export interface AlertOptions {
  /** The events that send the alert. The default is all three. */
  readonly on?: readonly ("failed" | "recovered" | "late")[] | undefined;
  /** The webhook's URL. Write `"{{ env.NAME }}"` to keep it out of the store. */
  readonly url: string;
  /** The format of the request's body. The default is `json`. */
  readonly format?: "slack" | "json" | undefined;
}

/** The options of `source`. By default, a source reads the asset's partitions that cover the run's own partition. */
export interface SourceOptions {
  /**
   * Reads the asset's newest successful partition instead. A newer one makes the consumers stale only in a graph
   * without time partitions.
   */
  readonly latest?: boolean | undefined;
  /** Reads every partition of the asset that has been made: as one table, or else as an array in time order. */
  readonly all?: boolean | undefined;
  /** Reads those partitions of the range that have been made so far, and does not wait for the rest. */
  readonly partial?: boolean | undefined;
  /** Makes the source `null` if it has not come within `timeout`, or at once without one. */
  readonly optional?: boolean | undefined;
  /** The asset to read. The default is the source's name. */
  readonly asset?: string | undefined;
  /** Reads this many partitions as an array, ending with the last one that covers the run's partition. */
  readonly last?: number | undefined;
  /** Shifts the partitions that are read. For example, -1 reads one partition earlier. */
  readonly offset?: number | undefined;
  /** How long consumers wait for the source before they fail. By default they wait indefinitely. See `optional`. */
  readonly timeout?: string | undefined;
}

/** When a task node runs: after all of its upstreams succeed, after all of them finish, or after one of them fails. */
export type TriggerRule = "all_succeeded" | "all_done" | "one_failed";

/** The options that any node accepts and that do not affect its types. */
export interface NodeSettings extends Labels {
  /**
   * The old name of the node and its asset, which keep their history and do not run again. For `assets`, give an object
   * from new names to old ones.
   */
  readonly renamedFrom?: string | Readonly<Record<string, string>> | undefined;
  /** Keeps the node from becoming stale after it succeeds. It then reruns only when a command names it. */
  readonly once?: boolean | undefined;
  /** Whether backfills run the node. With `false`, they skip it. */
  readonly inBackfills?: boolean | undefined;
  /** The exit status that marks the task as skipped. It applies to `shell` and `subprocess` only. */
  readonly skipOn?: number | undefined;
  readonly description?: string | undefined;
  /** The number of attempts after the first. The default is 0. */
  readonly retries?: number | undefined;
  /** The delay before the first retry, which doubles for each later retry. The default is one second. */
  readonly retryDelay?: string | undefined;
  /** The errors of an operator that are retried. `any` includes permanent errors, such as exit status 1. */
  readonly retryOn?: "transient" | "any" | undefined;
  /** The time limit for one attempt. It aborts `signal`, and freshet then stops a function that keeps running. */
  readonly timeout?: string | undefined;
  /** The pool whose slots the node's tasks use, or several, of which each task needs all. The default is `default`. */
  readonly pool?: string | readonly string[] | undefined;
  /** The order among the ready tasks of a pool: a higher priority starts first. The default is 0. */
  readonly priority?: number | undefined;
  /** Runs each attempt of a function in a process of its own. */
  readonly isolate?: boolean | undefined;
  /** The working folder of a `shell` or `subprocess` program. */
  readonly cwd?: string | undefined;
  /**
   * Files, folders or patterns whose changes make the node stale, besides the files that freshet sees it read. They are
   * relative to this file's folder.
   */
  readonly reads?: readonly string[] | undefined;
  /** Environment variables whose changes make the node stale, besides those that its templates name. */
  readonly readsEnv?: readonly string[] | undefined;
  /** Environment variables whose changes do not make the node stale, even though its templates name them. */
  readonly ignoreEnv?: readonly string[] | undefined;
  /** Lets the node run on a branch. Set it if the node writes nothing that production uses. A query needs no such line. */
  readonly branchable?: boolean | undefined;
  /** Files that the node writes, relative to its working folder. It becomes stale if one is deleted or changed. */
  readonly writes?: readonly string[] | undefined;
  /** Keeps downstream nodes fresh when a rerun of this node gives the same output and the same `writes` files. */
  readonly cutoff?: boolean | undefined;
  /**
   * Nodes that must wait for this check or task without consuming it. `!NAME` lets a consumer of the checked asset
   * start without waiting for the check.
   */
  readonly blocks?: readonly string[] | undefined;
  /** Marks the asset as late when its newest data is older than this, such as `26h`. */
  readonly freshWithin?: string | undefined;
  /** Adds a check that no two rows of the asset's table have the same values in these columns. */
  readonly unique?: readonly string[] | undefined;
  /** Adds a check that these columns of the asset's table hold no null. */
  readonly notNull?: readonly string[] | undefined;
  /** Lets `--retention` remove the tables of partitions that are older than this, such as `400d`. */
  readonly keep?: string | undefined;
}

/** Requires `Name` to be one of `Names`. A name that is computed, as in a loop, is checked when the file runs. */
type Known<Name extends string, Names> = Name extends Names
  ? Name
  : Record<never, never> extends Record<Name, true>
    ? Name
    : [Names] extends [never]
      ? "(no earlier node is in this graph's type: chain the calls, or type it as Graph)"
      : Names;

interface Edges<Consumes, After, Each, Schema, Batch = number> extends NodeSettings {
  /**
   * The most adjacent partitions that one task processes. Its inputs are then tables that span them, or objects by
   * partition, and it returns a table, an object by partition, or nothing.
   */
  readonly batch?: Batch | undefined;
  /** The column by which the table of a batch is split into partitions. */
  readonly partitionBy?: string | undefined;
  /** The assets and sources that the node reads. Their outputs are its `inputs`. */
  readonly consumes?: readonly Consumes[] | undefined;
  /** Nodes of any kind that must run first. Their outputs are also among its `inputs`. */
  readonly after?: readonly After[] | undefined;
  /** An upstream whose output is an array. The body runs for each item, and the output is the array of results. */
  readonly each?: Each | undefined;
  /** Validates the result, and the parsed value becomes the output. Any Standard Schema works, such as one from Zod. */
  readonly schema?: Schema;
}

type QuerySettings = Omit<Edges<string, string, string, undefined>, "schema">;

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

/** What a batch gets of an input, and what one partition gets of a batch's output. */
type Joined<Value> = 0 extends 1 & Value
  ? Value
  : Value extends Table<unknown>
    ? Value
    : Readonly<Record<string, Value>>;
type Divided<Value> = Value extends Table<unknown> | null | boolean
  ? Value
  : Value extends object
    ? Value[keyof Value]
    : Value;

type Made<Name extends string, Result, Schema = undefined, Each = never, Batch = never> = Record<
  Name,
  [Each] extends [never]
    ? [Batch] extends [never]
      ? One<Result, Schema>
      : Divided<One<Result, Schema>>
    : One<Result, Schema>[]
>;

/** The output of a node with several assets, in one partition. */
type Parts<Output, Batch> = [Batch] extends [never] ? Output : { [Asset in keyof Output]: Divided<Output[Asset]> };

/** `Batch` is `any` while the compiler checks the graph's variance, which `Joined` would hide from it. */
type ContextOf<Kind extends PartitionKind, Inputs, Item, Vars, Keyed, Batch> = true extends (
  [Batch] extends [never]
    ? true
    : 0 extends 1 & Batch
      ? true
      : false
)
  ? Context<Kind, Inputs, Item, Vars, Keyed>
  : BatchContext<Kind, { readonly [Name in keyof Inputs]: Joined<Inputs[Name]> }, Vars, Keyed>;

/** Requires a result to match the schema's input type, unless the result is untyped. */
type Checked<Result, Schema> =
  unknown extends Awaited<Result>
    ? unknown
    : Awaited<Result> extends Accepted<Schema>
      ? unknown
      : Accepted<Schema> | PromiseLike<Accepted<Schema>>;

type Body<Kind extends PartitionKind, Vars, Keyed, Inputs, Item, Result, Schema = undefined, Batch = never> =
  | ((context: NoInfer<ContextOf<Kind, Inputs, Item, Vars, Keyed, Batch>>) => Result & NoInfer<Checked<Result, Schema>>)
  | Operator;

// biome-ignore lint/suspicious/noExplicitAny: a graph whose names are made at run time has no better type for them.
type Untyped = Record<string, any>;

/**
 * The value of a source, whose type is in another graph. `any` would swallow the null of an optional one, so that gets
 * a type that can be used as a number, an array, an object or a table once null is ruled out.
 */
type SourceValue<Optional extends boolean> = true extends Optional
  ? (number & Untyped[string][] & Table & Untyped) | null
  : Untyped[string];

/**
 * A graph under construction. Each method adds to the graph and returns it, with the new node in its type. To add nodes
 * under computed names, leave out `Assets` and `Nodes`, as in `const g: Graph<"daily"> = graph(…)`. The graph then
 * accepts any name, and inputs are untyped.
 */
export interface Graph<
  out Kind extends PartitionKind = PartitionKind,
  out Assets = Untyped,
  out Nodes = Assets,
  out Vars = Untyped,
  out Keyed = unknown,
> {
  /** Carries the types of the outputs. This property does not exist at run time. */
  readonly "~outputs"?: Nodes;

  /** Adds a node that materializes an asset of the same name. */
  asset<Name extends string, Result = unknown>(
    name: Name,
    body: Body<Kind, Vars, Keyed, Record<never, never>, undefined, Result>,
  ): Graph<Kind, Assets & Record<Name, true>, Nodes & Made<Name, Result>, Vars, Keyed>;
  /** Adds a node that materializes an asset of the same name. */
  asset<
    Name extends string,
    Result = unknown,
    Consumes extends string = never,
    After extends string = never,
    Each extends string = never,
    Schema extends StandardSchemaV1 | undefined = undefined,
    Batch extends number = never,
  >(
    name: Name,
    options: Edges<AssetIn<Assets, Consumes>, NodeIn<Nodes, After>, ListIn<Nodes, Each>, Schema, Batch>,
    body: Body<Kind, Vars, Keyed, InputsOf<Nodes, Consumes | After | Each>, ItemOf<Nodes, Each>, Result, Schema, Batch>,
  ): Graph<Kind, Assets & Record<Name, true>, Nodes & Made<Name, Result, Schema, Each, Batch>, Vars, Keyed>;

  /** Adds one node that materializes several assets. Its body returns an object with a property for each asset. */
  assets<
    Name extends string,
    Produces extends string,
    Result extends Record<Produces, unknown> | PromiseLike<Record<Produces, unknown>> = Record<Produces, unknown>,
    Consumes extends string = never,
    After extends string = never,
    Schema extends StandardSchemaV1 | undefined = undefined,
    Batch extends number = never,
  >(
    name: Name,
    options: Omit<Edges<AssetIn<Assets, Consumes>, NodeIn<Nodes, After>, never, Schema, Batch>, "each"> & {
      readonly produces: readonly Produces[];
    },
    body: Body<Kind, Vars, Keyed, InputsOf<Nodes, Consumes | After>, undefined, Result, Schema, Batch>,
  ): Graph<
    Kind,
    Assets & Record<Produces, true>,
    Nodes & Record<Name, Parts<One<Result, Schema>, Batch>> & InputsOf<Parts<One<Result, Schema>, Batch>, Produces>,
    Vars,
    Keyed
  >;

  /** Adds an asset that is the table of a query's rows. The assets and sources that the query names are its inputs. */
  sql<Name extends string, Each extends string = never>(
    name: Name,
    ...query: [query: Query] | [options: QuerySettings & { readonly each?: Each | undefined }, query: Query]
  ): Graph<Kind, Assets & Record<Name, true>, Nodes & Made<Name, Table, undefined, Each>, Vars, Keyed>;

  /** Adds an asset for each SQL file that a pattern matches, named after the file. Later nodes may name any asset. */
  sqlFiles(pattern: string, options?: QuerySettings): Graph<Kind, Assets & Untyped, Nodes & Untyped, Vars, Keyed>;

  /** Adds a source that nodes can consume: another graph's asset, or an earlier partition of an asset of this graph. */
  source<Name extends string, Optional extends boolean = false>(
    name: Name,
    options?: SourceOptions & { readonly optional?: Optional | undefined },
  ): Graph<Kind, Assets & Record<Name, true>, Nodes & Record<Name, SourceValue<Optional>>, Vars, Keyed>;

  /** Adds a webhook that the daemon calls when a run fails or recovers, or when an asset is late. */
  alert(options: AlertOptions): Graph<Kind, Assets, Nodes, Vars, Keyed>;

  /**
   * Adds a check of an asset, which fails if it throws or returns `false`. The asset's consumers wait for the check to
   * pass, unless its severity is `warn`.
   */
  check<
    Name extends string,
    Checks extends string,
    Result = unknown,
    Consumes extends string = never,
    After extends string = never,
    Each extends string = never,
    Batch extends number = never,
  >(
    name: Name,
    options: Edges<AssetIn<Assets, Consumes>, NodeIn<Nodes, After>, ListIn<Nodes, Each>, undefined, Batch> & {
      readonly checks: AssetIn<Assets, Checks>;
      /** With `warn`, a failure is reported, but blocks no node and fails no run. The default is `error`. */
      readonly severity?: "error" | "warn" | undefined;
      /** The exit status that a `warn` check treats as a warning. Any other failure is then an error. */
      readonly warnOn?: number | undefined;
    },
    body: Body<
      Kind,
      Vars,
      Keyed,
      InputsOf<Nodes, Checks | Consumes | After | Each>,
      ItemOf<Nodes, Each>,
      Result,
      undefined,
      Batch
    >,
  ): Graph<Kind, Assets, Nodes & Made<Name, Result, undefined, Each, Batch>, Vars, Keyed>;

  /** Adds a node that materializes no asset. */
  task<Name extends string, Result = unknown>(
    name: Name,
    body: Body<Kind, Vars, Keyed, Record<never, never>, undefined, Result>,
  ): Graph<Kind, Assets, Nodes & Made<Name, Result>, Vars, Keyed>;
  /** Adds a node that materializes no asset. With a `triggerRule` other than the default, any input may be missing. */
  task<
    Name extends string,
    Result = unknown,
    Consumes extends string = never,
    After extends string = never,
    Each extends string = never,
    Schema extends StandardSchemaV1 | undefined = undefined,
    Rule extends TriggerRule = "all_succeeded",
    Batch extends number = never,
  >(
    name: Name,
    options: Edges<AssetIn<Assets, Consumes>, NodeIn<Nodes, After>, ListIn<Nodes, Each>, Schema, Batch> & {
      readonly triggerRule?: Rule | undefined;
      /** Reruns an `all_done` or `one_failed` task whenever an upstream has a newer result and the rule is met. */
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
      Schema,
      Batch
    >,
  ): Graph<Kind, Assets, Nodes & Made<Name, Result, Schema, Each, Batch>, Vars, Keyed>;
}
