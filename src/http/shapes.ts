// The API's response schemas. Each export's name is its name in the OpenAPI document and in the web UI's types.
import * as z from "zod";
import { partitionKinds } from "../core/partitions/partition.js";
import { tokenRoles } from "../core/records/records.js";
import { assetStates, checkStates } from "../core/statuses.js";
import { pointStates } from "../features/assets/asset-history.js";
import { problemKinds } from "../features/health/problems.js";
import { listNames } from "./change-log.js";

const text = z.string();
const texts = z.array(text);
const count = z.int();
const time = z.iso.datetime();
const next = text.optional().describe("The `cursor` of the next page, if there is one");
const pageOf = <Item extends z.ZodType>(item: Item) => z.object({ items: z.array(item), next });

const runStates = ["active", "complete", "failed", "cancelled", "expired"] as const;
const nodeStates = ["succeeded", "failed", "cancelled", "ready", "waiting", "blocked", "skipped", "omitted"] as const;
const status = z.enum(["succeeded", "failed", "cancelled"]);
const severity = z.enum(["error", "warn"]);
const runName = { graph: text, partition: text };
const labels = { owner: text.optional(), tags: texts.optional() };
const vars = z.record(text, z.unknown()).optional();
const logName = { member: count.optional(), rerun: count, attempt: count };

export const Problem = z.object({
  type: text,
  title: text,
  status: count,
  detail: text,
  request: text.optional().describe("The id of a request that was refused"),
});

export const Session = z.object({
  role: z.enum(tokenRoles),
  name: text.describe("The token's name"),
  version: text,
});

export const RunSummary = z.object({
  ...runName,
  state: z.enum(runStates),
  ended_as: z.enum(runStates).optional(),
  partial: z.boolean(),
  requested_at: time,
  settled_at: time.optional(),
  definition: text,
  warned: texts.optional().describe("In a list: the `warn` checks that have failed in it"),
});
export const RunSummaries = pageOf(RunSummary);

export const GraphSummary = z.object({
  graph: text,
  description: text.optional(),
  ...labels,
  keyed: z.literal(true).optional().describe("It has a run for each key, and its partitions are TIME=KEY"),
  definition: text.optional().describe("The published definition"),
  partition: z.enum(partitionKinds).optional(),
  timezone: text.optional(),
  schedule: text.optional(),
  trigger: z.literal("sources").optional(),
  active: count,
  complete: count,
  failed: count,
  cancelled: count,
  expired: count,
  missed: count.optional(),
  latest: z.object({ partition: text, state: z.enum(runStates) }).optional(),
  warned_partition: text.optional().describe("A run of the latest time in which a `warn` check has failed"),
  next_firing: time.optional(),
  paused: z.literal(true).optional(),
  recent: z.array(RunSummary).describe("Its last runs, oldest first"),
});
export const GraphSummaries = pageOf(GraphSummary);

export const Labels = z.object({ owners: texts, tags: texts });

export const NodeOutline = z.object({
  node: text,
  asset: text.optional(),
  assets: texts.optional().describe("Of a node that makes several"),
  ...labels,
  once: z.literal(true).optional().describe("After a success it runs again only when it is named"),
  description: text.optional(),
  operator: text,
  mapped: z.boolean(),
  checks: text.optional(),
  upstreams: texts,
  sources: texts,
});

export const Graph = GraphSummary.extend({
  vars: vars.describe("Its variables, each with its default"),
  keys_from: text.optional(),
  node_count: count,
  nodes: z.array(NodeOutline),
  next,
});

export const Partition = z.object({
  partition: text,
  state: z.enum([...runStates, "missing", "keyed"]).describe("A time is `keyed` once any key has a run for it"),
  dated: z.boolean(),
});
export const Partitions = pageOf(Partition);

export const Grid = z.object({
  nodes: texts,
  columns: z.array(
    z.object({
      partition: text,
      cells: z.array(z.enum([...nodeStates, "running", "warning", "stale", "missing", "expired"])),
    }),
  ),
});

export const Keys = pageOf(z.object({ key: text, current: z.boolean().describe("The graph still has it") })).extend({
  count: count.describe("How many keys the graph has now"),
  warning: text.optional().describe("What is the matter with its list of keys"),
});

export const KeyGrid = z.object({
  keys: texts,
  columns: z.array(
    z.object({
      partition: text,
      cells: z.array(z.enum([...runStates, "missing"])),
      warned: texts.optional().describe("The keys whose run is complete, and has a `warn` check that failed"),
      stale: texts.optional().describe("Those whose complete run has a stale result"),
      unjudged: z.literal(true).optional().describe("There were too many results to judge this time's staleness"),
    }),
  ),
});

export const RunNode = NodeOutline.extend({
  pool: text,
  state: z.enum(nodeStates),
  instance: z.enum(["pending", "scheduled", "running", "cancelling"]).optional(),
  members: z.object({ ended: count, total: count }).optional(),
  task_id: text.optional(),
  attempts: count.optional(),
  terminated_at: time.optional(),
  duration_ms: z.number().optional(),
  first_started_at_ms: z.number().optional(),
  started_at_ms: z.number().optional(),
  terminated_at_ms: z.number().optional(),
  retried: z
    .array(z.object({ started_at_ms: z.number(), terminated_at_ms: z.number() }))
    .optional()
    .describe("The last 20 of its attempts that failed and were to be tried again"),
  error: text.optional(),
  marked: z.literal(true).optional(),
  reused: z.literal(true).optional(),
  skip_reason: text.optional().describe("Why it skipped itself"),
  severity: severity.optional(),
  waits_for: text.optional(),
  stale: text.optional(),
  acceptable: z.literal(true).optional().describe("A change of its own code made it stale, so it may be accepted"),
  approval: z.object({ state: text, key: text }).optional(),
});

export const Run = RunSummary.extend({
  vars: vars.describe("The value of each variable"),
  given_vars: texts.optional().describe("The variables that were given, and so do not follow their defaults"),
  served: z.boolean().optional(),
  published: text.optional(),
  behind: count
    .optional()
    .describe("How many nodes bringing it up to date would make, besides handlers that did their job"),
  node_count: count,
  nodes: z.array(RunNode),
  critical_path: texts,
  next,
});

const finding = {
  ...runName,
  node: text,
  state: z.enum([...nodeStates, "missing", "stale"]),
  reason: text,
  gist: text.describe("The reason on one line"),
  log: texts,
};

export const Why = z.object({
  ...finding,
  causes: z.array(z.object({ ...finding, through: texts })),
  mend: texts.describe("Commands that would mend it"),
  accept: text.optional().describe("Where a change of code is the cause: the command that keeps the result instead"),
});

export const Outcome = z.object({
  node: text,
  rerun: count,
  task_id: text,
  status,
  terminated_at: time,
  duration_ms: z.number().optional(),
  attempts: count,
  definition: text,
  error: text.optional(),
  marked: z.literal(true).optional(),
  reused: z.literal(true).optional(),
  skipped: z.literal(true).optional(),
  skip_reason: text.optional(),
  asked_by: text.optional(),
  asked_for: text.optional(),
  request: text.optional(),
  accepted: z.array(z.object({ by: text, at: time, definition: text })).optional(),
});
export const Outcomes = pageOf(Outcome);

export const Attempts = pageOf(z.object(logName));

export const Member = z.object({
  member: count,
  item: text.optional().describe("The start of its JSON. Absent where `each` uses the environment"),
  state: z.enum([...status.options, "pending", "scheduled", "running"]),
  attempts: count,
  terminated_at: time.optional(),
  duration_ms: z.number().optional(),
  error: text.optional(),
});
export const Members = pageOf(Member);

export const LogPage = z.object({
  ...logName,
  text,
  start: count.describe("Give it as `up_to` for the page before"),
  end: count.describe("Give it as `after` for the page after"),
  has_earlier: z.boolean(),
  has_later: z.boolean(),
  open: z.boolean().describe("The attempt is running, and may write more"),
});

export const LogMatches = pageOf(
  z.object({
    after: count.describe("The line begins in the page after this position"),
    line: count.describe("Its number in that page, from 0"),
    excerpt: text,
  }),
).extend({
  resume: text
    .optional()
    .describe("While the attempt runs: the `cursor` for what it writes later. A line may then be found again"),
});

export const Plan = pageOf(z.object({ node: text, cause: text, reason: text }));

const terms = {
  stale: z.boolean().optional(),
  retry_failed: z.boolean().optional().describe("A backfill's `failed`"),
  all: z.boolean().optional(),
  only: texts.optional(),
  rerun: texts.optional(),
  vars: vars.describe("The variables that were given"),
  keys: texts.optional().describe("The first of the keys that were named"),
  key_count: count.optional().describe("How many keys were named"),
};

const request = z.object({
  kind: text,
  graph: text.optional(),
  partition: text.optional(),
  partitions: texts.optional(),
  node: text.optional(),
  from: text.optional(),
  to: text.optional(),
  definition: text.optional(),
  backfill: text.optional(),
  pool: text.optional(),
  limit: count.optional(),
  state: text.optional(),
  key: text.optional(),
  revision: count.optional().describe("Of the key, once it was written"),
  value: text.optional().describe("The start of an approval's value, as JSON"),
  reason: text.optional().describe("Of a rejection"),
  latest: z.boolean().optional(),
  ...terms,
  token: text.optional().describe("A token's name"),
});

const outcome = z.object({
  kind: text,
  partitions: texts.optional(),
  run_id: text.optional(),
  runs: count.optional(),
  nodes: count.optional(),
  reason: text.optional(),
});

export const Receipt = z.object({ request: text, outcome });

const preview = text.describe("Give it as `preview`, and the request is refused if it would then do anything else");
const served = z.boolean().describe("A process is there to do the work");
const cancelPreviews = {
  preview,
  preview_at_any_point: text.describe("As `preview`, but it holds however far the work gets meanwhile"),
};
const var_groups = z
  .array(z.object({ vars: z.record(text, z.unknown()), total: count, partitions: texts.describe("The first of them") }))
  .describe("The values that its runs get, each set with the runs that get it");

export const Effect = z.object({
  marked: texts.describe("The nodes that would be recorded as succeeded"),
  remade: texts.describe("The nodes that would be made again"),
  unblocked: texts.describe("The nodes that have not run, and then would, supposing that each task succeeds"),
  added: texts.describe("Those of `unblocked` that are new to the run"),
  removed: texts.describe("The nodes that would leave the run"),
  conditional: texts.describe("Those of `remade` that keep their result if their inputs turn out the same"),
  waiting: z
    .array(
      z.object({
        node: text,
        for: texts,
        blocked: z.boolean().describe("False if only an approval is missing"),
        source_problem: text.optional().describe("Where `for` names sources: what the first of them lacks"),
      }),
    )
    .describe("The nodes behind it that still could not run"),
  downstream: z
    .object({
      runs: z
        .array(z.object({ ...runName, how: z.enum(["goes_on", "triggered", "refreshed"]) }))
        .describe("The nearest of them"),
      total: count,
      is_whole: z.boolean().describe("False if the search stopped early, so that there may be more"),
    })
    .describe("The other runs that it would set going through their sources"),
  vars: vars.describe("The values that the run would have"),
  served,
  preview,
});

export const StartEffect = Effect.extend({
  total: count.describe("How many runs it would start or change"),
  partitions: texts.describe("The first of them"),
  task_count: count.describe(
    "How many nodes it would make, in all those runs together, those behind an approval included",
  ),
  reasons: z.array(z.object({ node: text, reason: text })),
  var_groups,
  warning: text.optional(),
});

export const VerdictEffect = Effect.extend({
  state: text,
  key: text,
  other_runs: z.array(z.object(runName)).describe("Those that wait for the same key, and would go on too"),
});

export const CancelEffect = z.object({
  stopped: texts.describe("The nodes that are running"),
  unstarted: texts.describe("The other nodes that have not ended"),
  waiting: texts.describe("Those of `unstarted` that wait for an approval, a sensor, a source or a retry"),
  ...cancelPreviews,
});

export const BackfillCancelEffect = z.object({
  stopped: texts.describe("The partitions of its active runs"),
  unstarted: count.describe("How many runs it has yet to start"),
  ...cancelPreviews,
});

export const SwitchEffect = z.object({
  changes: z.boolean().describe("False if the graph is so already"),
  paused_by: text.optional(),
  paused_at: time.optional(),
  catches_up: texts.describe("The first of the missed partitions that a resume has the schedule make"),
  served,
  preview,
});

export const Acceptance = z.object({
  accepted: count.describe("Results whose own code had changed"),
  cleared: count.describe("Results that were stale only through those"),
  stale: count.describe("Results that stay stale, since more than code has changed"),
  nodes: z
    .array(z.object({ partition: text, node: text, result: z.enum(["accepted", "cleared", "stale"]), reason: text }))
    .describe("The first of them all"),
  preview: preview.optional(),
});

export const ReceiptOrEffect = z.union([Receipt, Effect]);
export const ReceiptOrStartEffect = z.union([Receipt, StartEffect]);
export const ReceiptOrVerdictEffect = z.union([Receipt, VerdictEffect]);
export const ReceiptOrCancelEffect = z.union([Receipt, CancelEffect]);
export const ReceiptOrSwitchEffect = z.union([Receipt, SwitchEffect]);

export const Request = z.object({ id: text, request, outcome, by: text, handled_at: time });
export const Requests = pageOf(Request);

export const BackfillPlan = z.object({
  backfill: text.optional().describe("Absent after a dry run, or when there is nothing to make"),
  graph: text,
  from: text,
  to: text,
  total: count,
  key_count: count.optional().describe("Of a graph with keys: how many it covers"),
  warning: text.optional(),
  left: count.describe("The partitions of the range that it leaves alone"),
  left_failed: count,
  work: z
    .array(z.object({ partition: text, action: z.enum(["start", "finish", "retry", "update", "remake"]) }))
    .describe("The first of its runs, in order"),
  var_groups,
  under_way: text.optional().describe("An active backfill that does the same, which the request joins"),
  served,
  preview,
});

export const Backfill = z.object({
  backfill: text,
  graph: text,
  from: text,
  to: text,
  ...terms,
  state: z.enum(["active", "complete", "failed", "cancelled"]),
  total: count,
  active: count,
  complete: count,
  failed: count,
  cancelled: count,
  by: text,
  requested_at: time,
  settled_at: time.optional(),
  error: text.optional(),
});
export const Backfills = pageOf(Backfill);
export const CancelledBackfill = z.object({ backfill: text, state: z.literal("cancelled"), runs: count });
export const CancelledBackfillOrEffect = z.union([CancelledBackfill, BackfillCancelEffect]);

export const AssetSummary = z.object({
  asset: text,
  graph: text,
  node: text,
  description: text.optional(),
  ...labels,
  partition: text.optional(),
  made_at: time.optional(),
  state: z.enum(assetStates).describe("The first of these that holds of any partition that was examined"),
  failed_partition: text.optional().describe("The latest partition that has a record, if that failed"),
  earlier_failed_partition: text.optional().describe("Or else the latest that failed"),
  failed_partitions: count.optional(),
  skipped_partition: text.optional().describe("Of the latest time"),
  cancelled_partition: text.optional().describe("Of the latest time"),
  blocked_by: z
    .object({ ...runName, node: text })
    .optional()
    .describe("A failure or a cancelled check that keeps it from being made"),
  runs_examined: count.optional().describe("How many of the graph's latest runs were looked at, if it has more"),
  runs_examined_for_staleness: count.optional(),
  fresh_within: text.optional(),
  stale: text.optional().describe("Why `stale_partition` is stale"),
  stale_partition: text.optional().describe("The latest partition that is stale"),
  stale_partitions: count.optional(),
  freshness: z.enum(["fresh", "late"]).optional(),
  fresh_until: time.optional().describe("It is, or was, late after this"),
  worst_key: text.optional().describe("The key that is, or will be, late first"),
  checks: z.array(
    z.object({
      check: text,
      severity,
      warn_on: z.number().optional().describe("The one exit status that is a warning. Any other failure is an error"),
      state: z
        .enum(checkStates)
        .describe("`failed` or `cancelled` while it is so in any run that was examined, else `newest_state`"),
      newest_state: z.enum(checkStates).describe("For the newest time with data. With keys, the worst of theirs"),
      failed_partitions: count.optional(),
      holds_up: texts
        .optional()
        .describe("The assets that its failures and cancels keep from being made, in any graph"),
      error: text.optional(),
      partition: text
        .optional()
        .describe("If it failed or was cancelled, or with keys unless it passed: a run that has this state"),
      keys: count.optional().describe("With keys, unless it passed: how many have this state"),
    }),
  ),
  upstream: texts,
  downstream: texts,
});
export const AssetSummaries = pageOf(AssetSummary);

export const Asset = AssetSummary.extend({
  lineage: z.array(z.object({ asset: text, graph: text.optional(), state: z.enum(assetStates), upstream: texts })),
  more_upstream: count.describe("How many of the assets that it is made from `lineage` leaves out"),
  more_downstream: count,
  keyed: z.boolean(),
  timed: z.boolean().describe("Its graph has partitions of time"),
  partitions: z.array(
    z.object({
      partition: text,
      status,
      terminated_at: time,
      duration_ms: z.number().optional(),
      skipped: z.literal(true).optional(),
      numbers: z.record(text, z.number()).describe("The first of an output of up to 250 KiB. Its history has all"),
      more_numbers: count.optional(),
    }),
  ),
});

export const AssetHistory = z.object({
  points: z
    .array(
      z.object({
        partition: text.describe("A time alone, where keys are summed"),
        state: z.enum(pointStates).describe("Of a sum, the first of these that any key has"),
        keys: count.optional().describe("Of a sum: how many keys the time has"),
        keys_made: count.optional().describe("How many of those gave data"),
        duration_ms: z.number().optional(),
        numbers: z.record(text, text).describe("By their paths in the output, as exact decimal text"),
      }),
    )
    .describe("One for each time, oldest first"),
  earlier: text.optional().describe("Give it as `to` for the points before these"),
  fields: texts.describe("The paths of the numbers"),
  more_fields: count.describe("How many paths were left out. `field` finds them"),
  has_other_numbers: z.boolean().describe("Some are in lists, nested too deeply or too large, and are left out"),
  unread_outputs: count.describe("How many outputs were lost, or too large to read with the rest"),
  named: texts.describe("Partitions that were named by hand, and so are no points"),
  has_more_named: z.boolean(),
});

export const Pool = z.object({
  pool: text,
  pending: count,
  scheduled: count,
  running: count,
  slots: count,
  limit: count.optional(),
});
export const Pools = pageOf(Pool);

export const Task = z.object({
  ...runName,
  pool: text,
  node: text,
  member: count.optional(),
  task_id: text,
  count: count.describe("More than one for a mapped node's members that nobody has begun"),
  attempts: count,
  state: z.enum(["pending", "scheduled", "running"]),
  worker: text.optional(),
  since: time.optional(),
  until: text.optional(),
  waits_for: text.optional(),
  behind: z.array(z.object(runName)).optional().describe("Where it waits for its run's turn: up to five runs at work"),
});
export const Tasks = pageOf(Task);

export const Worker = z.object({
  id: text,
  role: text,
  state: z.enum(["working", "scheduling", "standby", "draining"]),
  host: text,
  pid: count,
  concurrency: count.optional(),
  pools: z.record(text, count).optional(),
  running: count,
  started_at: time,
});
export const Workers = pageOf(Worker);

export const Concern = z.object({
  kind: z.enum(problemKinds),
  graph: text.optional(),
  partition: text.optional(),
  node: text.optional(),
  asset: text.optional(),
  message: text,
  partitions: count
    .optional()
    .describe("How many are stale, warned or cancelled, where `partition` is the latest of several"),
  since: time.optional(),
});
export const Concerns = pageOf(Concern).extend({
  partly_examined: z
    .array(z.object({ graph: text, runs: count.optional(), runs_for_staleness: count.optional() }))
    .describe("The graphs that have more runs than were looked at, with how many were")
    .optional(),
});

export const Changes = z.object({
  all: z.boolean().describe("Anything may have changed: read again what you show"),
  graphs: texts,
  runs: z.array(z.object({ ...runName, state: z.enum(runStates).optional() })),
  lists: z.array(z.enum(listNames)),
});
