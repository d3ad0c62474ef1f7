// Predicts the state of sources once the active runs and the assumed changes have gone as far as they can.
import { TaskError } from "../model/errors.js";
import { Forecast } from "../model/forecast.js";
import type { Graph, Node } from "../model/graph.js";
import { keyOf, withKey } from "../model/keyed.js";
import { keys, runLabel } from "../model/keys.js";
import type { RunName, StateKey } from "../model/records.js";
import type { RunView } from "../model/run-view.js";
import { unlessUnreadable } from "../records/definitions.js";
import { type Hindrance, type Made, madeOf, readPart } from "../records/source-parts.js";
import { SourceReader, type Supposition } from "../records/sources.js";
import type { Control } from "./control.js";
import { readRun } from "./find.js";
import { closedGates } from "./gates.js";

type Part = Made | Hindrance;

/** The predicted state of one run's assets. */
export interface Foreseen extends RunName {
  readonly assets: ReadonlyMap<string, Part>;
  /** The assets that the change materializes again, or whose checks it lets pass. */
  readonly news: readonly string[];
}

/** For each node, the sources that are not ready. */
export type Unready = ReadonlyMap<Node, readonly { readonly name: string; readonly problem: string }[]>;

/** A result that does not exist yet. Its version differs from any that was read, and it is newer than any result. */
const toCome = { version: "to come", rerun: 0, terminated_at_ms: Infinity, isSinceUpgrade: true } as const;

export const isToCome = ({ version }: Made): boolean => version === toCome.version;

/** Turns a run's prediction into the state of its assets. `isNew` excludes outcomes that would come anyway. */
export function foreseenIn(view: RunView, forecast: Forecast, isNews: (node: Node) => boolean): Foreseen {
  const { graph, partition, id } = view.ref;
  const [assets, news] = [new Map<string, Part>(), [] as string[]];
  for (const maker of view.graph.nodes) {
    for (const asset of maker.assets) {
      const needed = [
        maker,
        ...maker.checks.filter(({ check }) => check?.severity === "error" && check.asset === asset),
      ];
      const unmet = needed.find((node) => !["succeeded", "skipped"].includes(forecast.stateOf(node)));
      if (unmet) {
        assets.set(asset, { problem: `${unmet.name} of ${runLabel(view.ref)} cannot succeed yet` });
        continue;
      }
      const renewed = needed.filter((node) => forecast.renewed.has(node));
      const kept = renewed.includes(maker) ? undefined : view.recordOf(maker);
      // An asset that the change does not touch is left out, so that its state is read from the store.
      if (renewed.length === 0 && needed.every((node) => view.currentRecordOf(node))) continue;
      assets.set(asset, kept ? madeOf(kept) : { ...toCome, run: id });
      if (renewed.some(isNews)) news.push(asset);
    }
  }
  return { graph, partition, assets, news };
}

/** Checks whether a node has yet to read its sources. A node whose task was submitted has read them already. */
export function needsSources(view: RunView, node: Node): boolean {
  if (node.sources.length === 0) return false;
  const claim = view.openClaimOf(node);
  return !claim || (claim.state === "waiting" && claim.for === "source");
}

export class Outlook implements Supposition {
  private readonly supposed = new Map<string, Foreseen>();
  private readonly newestMade = new Map<string, readonly [string, Made]>();
  private readonly parts = new Map<string, Promise<Part>>();
  private readonly active = new Map<string, Promise<Foreseen | undefined>>();

  constructor(private readonly control: Control) {}

  suppose(foreseen: Foreseen): void {
    const { partition } = foreseen;
    this.supposed.set(keys.run(foreseen), foreseen);
    for (const [asset, part] of foreseen.assets) {
      const id = withKey(asset, keyOf(partition));
      if (!("problem" in part) && partition >= (this.newestMade.get(id)?.[0] ?? ""))
        this.newestMade.set(id, [partition, part]);
    }
  }

  /** Returns a source reader that sees the assumed changes. It is valid until the next `assume`. */
  reader(consumer: Graph): SourceReader {
    return new SourceReader(this.control, consumer, undefined, this);
  }

  async forecast(
    view: RunView,
    given?: ReadonlyMap<string, "succeeded" | "failed">,
    approved?: StateKey,
  ): Promise<{ readonly forecast: Forecast; readonly unready: Unready }> {
    const reader = this.reader(view.graph);
    const problems = new Map<string, string>();
    for (const source of view.graph.sources) {
      const standing = await reader
        .standing(source, view.ref)
        .catch((error) => (error instanceof TaskError ? { problem: error.message } : Promise.reject(error)));
      if ("problem" in standing) problems.set(source.name, standing.problem);
    }
    const unready = new Map(
      view.graph.nodes.flatMap((node) => {
        const lacking = node.sources.flatMap(({ name }) => {
          const problem = problems.get(name);
          return problem === undefined ? [] : { name, problem };
        });
        return lacking.length > 0 && needsSources(view, node) ? [[node, lacking] as const] : [];
      }),
    );
    return { forecast: new Forecast(view, await closedGates(this.control, view, approved), unready, given), unready };
  }

  newest(asset: string, key: string | undefined): readonly [string, Made] | undefined {
    return this.newestMade.get(withKey(asset, key));
  }

  async part(producer: Graph, asset: string, partition: string): Promise<Part> {
    const supposed = this.supposed.get(keys.run({ graph: producer.name, partition }))?.assets.get(asset);
    if (supposed) return supposed;
    const id = `${asset} ${partition}`;
    const part = this.parts.get(id) ?? this.partAnyway(producer, asset, partition);
    this.parts.set(id, part);
    return part;
  }

  private async partAnyway(producer: Graph, asset: string, partition: string): Promise<Part> {
    const stored = await readPart(this.control, producer, asset, partition);
    if (!("problem" in stored) || stored.hasSettled !== false) return stored;
    const name = { graph: producer.name, partition };
    const foreseen = this.active.get(keys.run(name)) ?? this.underWay(name);
    this.active.set(keys.run(name), foreseen);
    const coming = (await foreseen)?.assets.get(asset);
    return coming && !("problem" in coming) ? coming : stored;
  }

  /** Predicts an active run. A node that waits for sources is assumed to keep waiting, to avoid walking all history. */
  private async underWay(name: RunName): Promise<Foreseen | undefined> {
    const view = await readRun(this.control, name).catch(unlessUnreadable);
    if (!view) return undefined;
    const unready = { has: (node: Node) => needsSources(view, node) };
    return foreseenIn(view, new Forecast(view, await closedGates(this.control, view), unready), () => false);
  }
}
