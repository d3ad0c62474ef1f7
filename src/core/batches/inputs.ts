// Joins the inputs of a batch's tasks into the inputs of its one attempt.

import { getOrCreate } from "../../util/collections/get-or-create.js";
import {
  type Json,
  jsonArray,
  jsonChild,
  jsonItems,
  jsonMembers,
  jsonNull,
  jsonObject,
  jsonOf,
} from "../../util/json/text.js";
import { type Graph, hasParts, type Node } from "../graph/graph.js";
import { safePartition } from "../runs/ids.js";
import type { Upstream } from "../runs/task.js";
import { combineOutputs, hasNoRows, labelsOf, type Spanning } from "../tables/combine.js";
import { keyColumn, partitionColumn, tablesOfAsset, textOfTable } from "../tables/description.js";

/** One task's inputs, by name and with their outputs loaded. */
export interface OwnInputs {
  readonly partition: string;
  readonly upstreams: readonly Upstream[];
}

type Piece = readonly [partition: string, output: Json];

const piecesOf = ({ output = jsonNull }: Upstream): Piece[] => [...jsonMembers(output)];

/**
 * Returns how many of the first tasks saw the same data in their sources. A source may change between the submissions
 * of two tasks, and one attempt cannot give each what its fingerprint says.
 */
export function countAgreeing(tasks: readonly OwnInputs[]): number {
  const seen = new Map<string, Json | undefined>();
  const agrees = (what: string, output: Json | undefined): boolean => getOrCreate(seen, what, () => output) === output;
  const isSame = (input: Upstream): boolean => {
    if (input.inBatch === "shared") return agrees(input.node, input.output);
    return (
      !input.inBatch || input.isSample || piecesOf(input).every(([at, output]) => agrees(`${input.node} ${at}`, output))
    );
  };
  const other = tasks.findIndex(({ upstreams }) => !upstreams.every(isSame));
  return other === -1 ? tasks.length : other;
}

/** Returns lists of objects as one, in which each object has the labels that a table's rows would get. */
export function labelledRows(pieces: readonly Piece[], span: Spanning): Json {
  const rows = pieces.flatMap(([origin, output]) => {
    const { partition, key } = labelsOf(origin, span);
    const labels = Object.entries({ [partitionColumn]: partition, [keyColumn]: key }).flatMap(([name, value]) =>
      value === undefined ? [] : [[name, jsonOf(value)] as const],
    );
    const items = output[0] === "[" ? [...jsonItems(output)] : [output];
    return items.map((item) => (item[0] === "{" ? jsonObject(new Map([...jsonMembers(item), ...labels])) : item));
  });
  return jsonArray(rows);
}

const byPartition = (pieces: readonly Piece[]): Json =>
  jsonObject(pieces.map(([partition, output]) => [safePartition(partition), output]));

/** Says how a batch labels the rows of its own graph's assets. */
export const spanOfBatch = ({ partitioning }: Graph): Spanning => ({ partitioning, hasTimes: true, hasKeys: false });

class InputJoiner {
  private readonly ownSpan: Spanning;

  constructor(
    private readonly graph: Graph,
    private readonly node: Node,
  ) {
    this.ownSpan = spanOfBatch(graph);
  }

  /** Joins one input, given what each task has of it. @throws TaskError */
  join(all: readonly (readonly [partition: string, input: Upstream])[], first: Upstream): Upstream {
    if (first.inBatch === "shared" || all.every(([, { output }]) => output === undefined)) return first;
    const producer = this.graph.byName.get(first.node);
    const own = all.map(([partition, { output = jsonNull }]): Piece => [partition, output]);
    if (producer) return { ...first, output: this.ofNode(producer, own) };
    const present = all.filter(([, { isSample }]) => !isSample);
    const reading = (present.length > 0 ? present : all).find(([, { inBatch }]) => inBatch)?.[1].inBatch;
    if (typeof reading !== "object") return { ...first, output: byPartition(own) };
    // Windows overlap, and several days read one month, so each of the source's partitions is taken once.
    const pieces = new Map(
      (present.length > 0 ? present : all.slice(0, 1)).flatMap(([partition, input]) => {
        const { inBatch, output = jsonNull } = input;
        return inBatch ? piecesOf(input) : hasNoRows(output) ? [] : [[partition, output] as const];
      }),
    );
    const sorted = [...pieces].sort(([a], [b]) => (a < b ? -1 : 1));
    const output = this.ofPieces([first.node], sorted, { ...reading, hasTimes: true });
    if (present.length > 0) return { ...first, isSample: undefined, output };
    const [table] = tablesOfAsset(output);
    return { ...first, output: table ? textOfTable({ ...table, rows: 0, bytes: 0, parts: [] }) : output };
  }

  private ofNode(producer: Node, pieces: readonly Piece[]): Json {
    if (!hasParts(producer)) return this.ofPieces([producer.name, ...producer.assets], pieces, this.ownSpan);
    const ofAsset = (asset: string): Piece[] =>
      pieces.map(([at, output]) => [at, jsonChild(output, asset) ?? jsonNull]);
    return jsonObject(producer.assets.map((asset) => [asset, this.ofPieces([asset], ofAsset(asset), this.ownSpan)]));
  }

  /** Returns one table, or one list of rows for a query that reads it, or else an object by partition. */
  private ofPieces(names: readonly string[], pieces: readonly Piece[], span: Spanning): Json {
    const { params } = this.node;
    const [partitions, outputs] = [pieces.map(([partition]) => partition), pieces.map(([, output]) => output)];
    const isQueried = params.operator === "sql" && names.some((name) => params.inputs.includes(name));
    const table = combineOutputs(names[0] ?? "", partitions, outputs, span);
    return table ?? (isQueried ? labelledRows(pieces, span) : byPartition(pieces));
  }
}

/** Returns the inputs of a batch, which span its range. @throws TaskError if an input's tables do not fit together. */
export function joinInputs(graph: Graph, node: Node, tasks: readonly OwnInputs[]): Upstream[] {
  const joiner = new InputJoiner(graph, node);
  return (tasks[0]?.upstreams ?? []).map((first) => {
    const all = tasks.flatMap(({ partition, upstreams }) =>
      upstreams.flatMap((input) => (input.node === first.node ? [[partition, input] as const] : [])),
    );
    return joiner.join(all, first);
  });
}
