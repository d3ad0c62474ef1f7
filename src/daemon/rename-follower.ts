// Lets a daemon or a worker follow renames of graphs. Until it has, it only shows a graph under its former name.

import { GraphNames } from "../core/graph/graph-names.js";
import type { Cancel } from "../core/platform.js";
import type { RunName } from "../core/records/records.js";
import { storeKeys } from "../core/records/store-keys.js";
import type { Execute } from "../core/runs/task.js";
import type { AppContext } from "../features/context.js";
import type { Watch } from "../storage/contract/records.js";
import { GraphNaming } from "../storage/records/graph-naming.js";
import type { AdministeredRecords } from "../storage/records/records.js";
import type { OnError } from "../util/async/background.js";
import type { Logger } from "../util/logger.js";

const retryMs = 1000;

export class RenameFollower {
  /** The records for the engine. Their names change, and former names stay valid. */
  readonly records: AdministeredRecords;
  private readonly naming = new GraphNaming(new GraphNames([]), { keepsFormerNames: true });
  private latest = this.naming.names;
  /** How many attempts are running under each graph's name. */
  private readonly attempts = new Map<string, number>();
  private interruptLeader?: () => void;
  private cancelRetry?: Cancel;
  private watch?: Watch;

  private constructor(
    private readonly app: AppContext,
    private readonly log: Logger,
  ) {
    this.records = app.records.under(this.naming);
  }

  static async start(app: AppContext, log: Logger, onError: OnError): Promise<RenameFollower> {
    const follower = new RenameFollower(app, log);
    follower.watch = await app.records.graphNames.watch(
      { pattern: storeKeys.graphNames, from: "current" },
      (change) => {
        if (change.op === "delete") return;
        follower.latest = new GraphNames(change.value.changes);
        if (change.current) follower.naming.names = follower.latest;
        else follower.adopt();
      },
    );
    follower.watch.done.catch(onError);
    return follower;
  }

  /** Returns an `execute` that notes which names are in use. */
  noting(execute: Execute): Execute {
    const count = (graph: string, change: number): void =>
      void this.attempts.set(graph, (this.attempts.get(graph) ?? 0) + change);
    return (attempt) => {
      count(attempt.graph, 1);
      return execute(attempt).finally(() => count(attempt.graph, -1));
    };
  }

  /** Keeps the names as they are for a leader, whose jobs hold them. A rename calls `interrupt`, to be let through. */
  hold(interrupt: () => void): Cancel {
    this.interruptLeader = interrupt;
    return () => {
      this.interruptLeader = undefined;
      this.adopt();
    };
  }

  /** Returns the present name of a run whose task may have begun before a rename. */
  presentName({ graph, partition }: RunName): RunName {
    return { graph: this.naming.nameOf(this.naming.idOf(graph)), partition };
  }

  stop(): void {
    this.watch?.stop();
    this.cancelRetry?.();
  }

  private adopt(): void {
    const { naming, latest } = this;
    this.cancelRetry?.();
    if (latest.changes.length === naming.names.changes.length) return;
    // An attempt records its result under the name that it began with, which must not stand for another graph by then.
    const isInUse = [...this.attempts].some(([name, count]) => count > 0 && latest.idOfAny(name) !== naming.idOf(name));
    if (isInUse) this.cancelRetry = this.app.platform.clock.after(retryMs, () => this.adopt());
    else if (this.interruptLeader) this.interruptLeader();
    else {
      for (const { from, to } of latest.changes.slice(naming.names.changes.length))
        if (from !== undefined) this.log("info", "renamed", `${from} was renamed to ${to}`, { graph: to, from });
      naming.names = latest;
    }
  }
}
