import type { Graph } from "../../core/graph/graph.js";
import type { NamesRecord } from "../../core/records/names.js";
import { blobNames, storeKeys } from "../../core/records/store-keys.js";
import { NameTable, noNames } from "../../core/renames/name-table.js";
import { sha256 } from "../../core/runs/ids.js";
import { getOrCreate } from "../../util/collections/get-or-create.js";
import { absent } from "../contract/records.js";
import { requireBlob } from "./blob-values.js";
import type { Records } from "./records.js";

/** The most bytes of names in a record. Each check of a source reads the assets' record, so it stays small. */
const inlineBytes = 16 * 1024;

export interface StoredNames {
  readonly key: string;
  readonly revision: number;
  readonly table: NameTable;
  readonly definition?: string;
}

/** The table that was last read at each key. An unchanged table stays one object, by which graphs are cached. */
const lastRead = new WeakMap<Records["definitions"], Map<string, { text: string; table: NameTable }>>();

async function namesAt({ names, blobs, definitions }: Records, key: string): Promise<StoredNames> {
  const { value = {} as NamesRecord, revision = absent } = (await names.get(key)) ?? {};
  const { blob, definition } = value;
  if (!blob && !value.names) return { key, revision, definition, table: noNames };
  const [known, text] = [getOrCreate(lastRead, definitions, () => new Map()), blob ?? String(value.names)];
  let read = known.get(key);
  if (read?.text !== text) {
    const bytes = blob && (await requireBlob(blobs, blob, "its list of renames", "restore a backup"));
    read = { text, table: new NameTable(bytes ? JSON.parse(Buffer.from(bytes).toString()) : value.names) };
    known.set(key, read);
  }
  return { key, revision, definition, table: read.table };
}

export const assetNames = (records: Records): Promise<StoredNames> => namesAt(records, storeKeys.assetNames);

export const nodeNames = (records: Records, graph: string): Promise<StoredNames> =>
  namesAt(records, storeKeys.nodeNames(graph));

export const presentAssetName = async (records: Records, name: string): Promise<string> =>
  (await assetNames(records)).table.presentName(name);

/** Replaces the names that were read as `stored`. Returns false if they have changed since. */
export async function updateNames(
  { names, blobs }: Records,
  stored: StoredNames,
  { pairs, isEmpty }: NameTable,
  definition?: string,
): Promise<boolean> {
  const bytes = Buffer.from(JSON.stringify(pairs));
  const blob = bytes.length > inlineBytes ? blobNames.names(sha256(bytes)) : undefined;
  if (blob) await blobs.put(blob, bytes);
  const record = { names: blob || isEmpty ? undefined : pairs, blob, definition };
  return (await names.update(stored.key, record, stored.revision)) !== "conflict";
}

const relabelled = new WeakMap<Graph, { nodes: NameTable; assets: NameTable; graph: Graph }>();

/** Returns a stored graph under the names that its nodes and assets have now, as reports and requests use them. */
export async function withPresentNames(records: Records, graph: Graph): Promise<Graph> {
  const [{ table: nodes }, { table: assets }] = await Promise.all([
    nodeNames(records, graph.name),
    assetNames(records),
  ]);
  if (nodes.isEmpty && assets.isEmpty) return graph;
  const { graphWithNames } = await import("../../core/renames/relabel.js");
  const known = relabelled.get(graph);
  if (known?.nodes === nodes && known.assets === assets) return known.graph;
  const present = graphWithNames(graph, nodes, assets);
  relabelled.set(graph, { nodes, assets, graph: present });
  return present;
}
