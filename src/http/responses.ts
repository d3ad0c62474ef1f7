// The API's response types. The build turns `Responses` into the schemas of the OpenAPI document, with the doc comments
// as descriptions (scripts/response-schemas.mjs), and the web UI uses the same types. The generator cannot
// see through `ReturnType`, so these types must be written out.

import type { BranchDiff } from "../core/diffs/report.js";
import type { Labels } from "../core/graph/graph.js";
import type { Vars, VarsGroup } from "../core/graph/vars.js";
import type { Weekday } from "../core/partitions/calendar.js";
import type { PartitionKind } from "../core/partitions/partition.js";
import type { TokenRole } from "../core/records/records.js";
import type { LogName } from "../core/records/store-keys.js";
import type {
  AssetHealth,
  BackfillStatus,
  GraphStatus,
  PoolStatus,
  RequestedOptions,
  RunSummary,
  WorkerStatus,
} from "../core/statuses.js";
import type { DecisionEffect } from "../features/approvals/decide.js";
import type { AssetDetail } from "../features/assets/asset-detail.js";
import type { AssetHistory } from "../features/assets/asset-history.js";
import type { BackfillCancelEffect } from "../features/backfills/cancel.js";
import type { BackfillPlan } from "../features/backfills/request.js";
import type { BranchSummary } from "../features/branches/list.js";
import type { Finding, RootCause } from "../features/explain/explanation.js";
import type { GridColumn, PartitionStatus } from "../features/graphs/grid.js";
import type { KeyColumn } from "../features/graphs/key-grid.js";
import type { NodeOutline } from "../features/graphs/outline.js";
import type { HealthProblem, PartlyExamined } from "../features/health/problems.js";
import type { LogMatch, LogPage } from "../features/logs/reader.js";
import type { ListedTask } from "../features/pools/task-list.js";
import type { Effect } from "../features/previews/effect.js";
import type { CancelEffect } from "../features/runs/cancel.js";
import type { HistoryEntry } from "../features/runs/history.js";
import type { RequestStatus } from "../features/runs/request-list.js";
import type { MemberStatus, NodeDetail, RunDetail } from "../features/runs/run-detail.js";
import type { StartEffect } from "../features/runs/start.js";
import type { SwitchEffect } from "../features/schedules/pause.js";
import type { AcceptedNode } from "../features/staleness/accept.js";
import type { AssetTable } from "../features/tables/table-detail.js";
import type { TableRows, TableStatistics } from "../features/tables/table-profiles.js";
import type { Changes } from "./change-log.js";
import type { Page } from "./paging.js";

/** Each response type, under its name in the OpenAPI document. The names are public. */
export interface Responses {
  Problem: Problem;
  Session: Session;
  Changes: Changes;

  GraphSummary: GraphSummary;
  GraphSummaries: Page<GraphSummary>;
  Graph: GraphDetail;
  NodeOutline: NodeOutline;
  Labels: { owners: string[]; tags: string[] };
  Partition: PartitionStatus;
  Partitions: Page<PartitionStatus>;
  Grid: { nodes: string[]; columns: GridColumn[] };
  Keys: KeysPage;
  KeyGrid: { keys: string[]; columns: KeyColumn[] };

  RunSummary: RunWithoutVars;
  RunSummaries: Page<RunWithoutVars>;
  Run: RunDetail & NodePage;
  RunNode: NodeDetail;
  Plan: Page<{ node: string; cause: string; reason: string }>;
  Why: Why;
  Outcome: HistoryEntry;
  Outcomes: Page<HistoryEntry>;
  Member: Member;
  Members: Page<Member>;
  Attempts: Page<LogName>;
  LogPage: AttemptLogPage;
  LogMatches: LogMatchPage;

  AssetSummary: AssetHealth;
  AssetSummaries: Page<AssetHealth>;
  Asset: AssetDetail;
  AssetHistory: AssetHistory;
  AssetTable: AssetTable;
  TableStatistics: TableStatistics;
  TableRows: TableRows;

  BranchSummary: BranchSummary;
  BranchSummaries: Page<BranchSummary>;
  BranchDiff: BranchDiff;

  Receipt: Receipt;
  Effect: Effect;
  StartEffect: StartEffect;
  VerdictEffect: DecisionEffect;
  CancelEffect: CancelEffect;
  SwitchEffect: SwitchEffect;
  ReceiptOrEffect: Receipt | Effect;
  ReceiptOrStartEffect: Receipt | StartEffect;
  ReceiptOrVerdictEffect: Receipt | DecisionEffect;
  ReceiptOrCancelEffect: Receipt | CancelEffect;
  ReceiptOrSwitchEffect: Receipt | SwitchEffect;
  Acceptance: Acceptance;
  Request: RequestEntry;
  Requests: Page<RequestEntry>;

  BackfillPlan: BackfillPreview;
  Backfill: BackfillStatus;
  Backfills: Page<BackfillStatus>;
  BackfillCancelEffect: BackfillCancelEffect;
  CancelledBackfill: CancelledBackfill;
  CancelledBackfillOrEffect: CancelledBackfill | BackfillCancelEffect;

  Pool: PoolStatus;
  Pools: Page<PoolStatus>;
  Task: ListedTask;
  Tasks: Page<ListedTask>;
  Worker: WorkerStatus;
  Workers: Page<WorkerStatus>;
  Concern: HealthProblem;
  Concerns: HealthProblemPage;
}

interface NodePage extends Pick<Page<never>, "next"> {
  /** How many nodes there are on all pages. */
  node_count: number;
}

/** An error, as in RFC 9457. */
interface Problem {
  type: string;
  title: string;
  status: number;
  detail: string;
  /** The id of a request that was refused. */
  request?: string;
}

interface Session {
  role: TokenRole;
  /** The token's name. */
  name: string;
  version: string;
  /** The branch that the server shows and changes instead of production, as `freshet dev` may. */
  branch?: string;
}

type RunWithoutVars = Omit<RunSummary, "vars">;
type CancelledBackfill = { backfill: string; state: "cancelled"; runs: number };

interface GraphSummary extends GraphStatus, Partial<Labels> {
  description?: string;
  /** The graph has a run for each partition key, and its partitions have the form TIME=KEY. */
  keyed?: true;
  partition?: PartitionKind;
  timezone?: string;
  /** The weekdays that have a partition, such as mon-fri, unless all do. */
  days?: string;
  /** The day on which weeks start, unless that is Monday. */
  week_start?: Weekday;
  schedule?: string;
  trigger?: "sources" | "any_source" | "keys";
  /** The latest runs, oldest first. */
  recent: RunWithoutVars[];
}

interface GraphDetail extends GraphSummary, NodePage {
  /** The graph's variables, each with its default. */
  vars?: Vars;
  /** The days that have no partition, by the names that those would have. */
  except?: string[];
  /** The asset whose output lists the partition keys. */
  keys_from?: string;
  nodes: NodeOutline[];
}

interface PartitionKey {
  key: string;
  /** The graph still has this key. */
  current: boolean;
}

interface KeysPage extends Page<PartitionKey> {
  /** How many partition keys the graph has now. */
  count: number;
  /** Why the graph's current keys could not be read. */
  warning?: string;
}

interface Summarized {
  /** The reason, shortened to one line. */
  gist: string;
}

interface Why extends Finding, Summarized {
  causes: readonly (RootCause & Summarized)[];
  /** The commands that would fix the node. */
  mend: string[];
  /** If the cause is a code change: the command that keeps the result instead. */
  accept?: string;
}

interface Member extends MemberStatus {
  /** The start of the member's item, as JSON. Absent if `each` uses the environment. */
  item?: string;
}

interface AttemptLogPage extends LogName, LogPage {
  /** The attempt is running, and may write more. */
  open: boolean;
}

interface LogMatchPage extends Page<LogMatch> {
  /** While the attempt runs: the `cursor` for what it writes later. The last line may then be found again. */
  resume?: string;
}

interface Acceptance {
  /** How many results were stale because their own code changed. */
  accepted: number;
  /** How many results were stale only because of the accepted ones. */
  cleared: number;
  /** How many results stay stale, because more than code has changed. */
  stale: number;
  /** The first page of these results. */
  nodes: AcceptedNode[];
  /** After a dry run: pass it as `preview`, and the request is refused if its effect has changed. */
  preview?: string;
}

/** The fields of all kinds of outcome. Later releases may add kinds. */
interface AnyOutcome {
  kind: string;
  partitions?: readonly string[];
  run_id?: string;
  runs?: number;
  nodes?: number;
  reason?: string;
}

/** The fields of all kinds of request. Later releases may add kinds. */
interface AnyRequest extends RequestedOptions {
  kind: string;
  graph?: string;
  partition?: string;
  partitions?: readonly string[];
  node?: string;
  from?: string;
  to?: string;
  definition?: string;
  backfill?: string;
  pool?: string;
  limit?: number;
  state?: string;
  key?: string;
  /** The State key's revision after the write. */
  revision?: number;
  /** The start of an approval's value, as JSON. */
  value?: string;
  /** The reason for a rejection. */
  reason?: string;
  latest?: boolean;
  /** A token's name. */
  token?: string;
}

interface Receipt {
  request: string;
  outcome: AnyOutcome;
}

interface RequestEntry extends Pick<RequestStatus, "id" | "by" | "handled_at"> {
  request: AnyRequest;
  outcome: AnyOutcome;
}

interface BackfillPreview extends Pick<BackfillPlan, "work" | "warning">, Pick<Effect, "served" | "preview"> {
  /** The backfill's id. Absent after a dry run, or if there is nothing to run. */
  backfill?: string;
  graph: string;
  from: string;
  to: string;
  /** How many runs the backfill covers. `work` lists only the first page. */
  total: number;
  /** For a graph with partition keys: how many the backfill covers. */
  key_count?: number;
  /** How many existing runs in the range the backfill leaves alone. */
  left: number;
  /** How many of those runs failed. */
  left_failed: number;
  /** Each set of variables, with the runs that get it. */
  var_groups: readonly VarsGroup[];
  /** An active backfill that does the same, which the request joins. */
  under_way?: string;
}

interface HealthProblemPage extends Page<HealthProblem> {
  /** The graphs that have more runs than were examined, with how many were. */
  partly_examined?: readonly PartlyExamined[];
}
