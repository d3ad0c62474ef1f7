// What the steps that decide a definition's ids share: the store's knowledge of the graph, and the findings so far.

import type { Graph } from "../../core/graph/graph.js";
import type { NodeRecord } from "../../core/records/records.js";
import { storeKeys } from "../../core/records/store-keys.js";
import type { Rename } from "../../core/renames/renamed-from.js";
import type { Records } from "../../storage/records/records.js";
import { listTrimmed } from "../../storage/records/trimmed-records.js";
import { UserError } from "../../util/errors.js";
import { quote } from "../../util/text.js";
import type { BindOptions } from "./bind.js";
import type { IdAssigner } from "./id-assigner.js";

export const lineOf = ({ node, old }: Rename): string => `${node.name} ${old}`;

export class Assignment {
  readonly warnings: string[] = [];
  /** The `renamed_from` lines that name something that the store knows. */
  readonly matched = new Set<string>();

  constructor(
    readonly records: Records,
    readonly graph: Graph,
    /** The graph's earlier definitions, latest first. */
    readonly earlier: readonly Graph[],
    readonly nodes: IdAssigner,
    readonly assets: IdAssigner,
    private readonly options: BindOptions,
  ) {}

  async ownerOf(assetId: string): Promise<string | undefined> {
    return (await this.records.owners.read(storeKeys.owner(assetId)))?.graph;
  }

  async newestResult(pattern: string): Promise<NodeRecord | undefined> {
    return (await listTrimmed(this.records, { pattern, reverse: true, limit: 1 }))[0]?.value;
  }

  isEarlierNode(name: string): boolean {
    return this.nodes.table.hasName(name) || this.earlier.some(({ byName }) => byName.has(name));
  }

  /** Refuses a rename that needs consent, unless that was given. @throws UserError */
  needConsent(problem: string, action: string): void {
    if (this.options.takeAssets) return;
    const message = `${this.graph.name}: ${problem}; remove "renamed_from", or ${action} with --take-assets on run, publish or dev`;
    if (!this.options.isPreview) throw new UserError(message);
    this.warnings.push(message);
  }

  /** @throws UserError */
  needConsentToReplace(kind: "asset" | "node", { name, old }: Rename): void {
    const problem = `the ${kind} ${quote(name)} has results of its own, which those of ${quote(old)} would replace`;
    this.needConsent(problem, "replace them");
  }
}
