// Shows the store keys of results under the present names of their assets and nodes, for `freshet records`.
import { assetNames, nodeNames } from "../../storage/records/names.js";
import type { Records } from "../../storage/records/records.js";
import { memoize } from "../../util/collections/memoize.js";

const assetKey = /^(swale\.assets\.)([^.]*)(.*)/;
const taskKey = /^(swale\.tasks\.([^.]+)\.[^.]+\.)([^.]*)$/;

export interface NamedKeys {
  /** A prefix of every stored key that may be shown with the prefix that was asked for. */
  readonly storedPrefix: string;
  nameKey(stored: string): Promise<string>;
}

export async function namedKeys(records: Records, prefix: string): Promise<NamedKeys> {
  const { table: assets } = await assetNames(records);
  const nodesOf = memoize(async (graph: string) => (await nodeNames(records, graph)).table);
  const [, head, typed = "", rest] = assetKey.exec(prefix) ?? [];
  // A whole name may be a former one, and is shown as it was typed.
  const askedId = rest ? assets.idOf(typed) : undefined;
  const ofAssets = head && !assets.isEmpty ? head + (rest ? askedId + rest : "") : undefined;
  // Keys come in the order of the graphs' ids, so the start of a name selects no range of them.
  const ofGraphs = records.naming && /^([^.]+\.[^.]+\.)[^.]*$/.exec(prefix)?.[1];
  return {
    storedPrefix: ofAssets ?? ofGraphs ?? taskKey.exec(prefix)?.[1] ?? prefix,
    async nameKey(stored) {
      const [, start, id = "", end] = assetKey.exec(stored) ?? [];
      if (start) return start + (id === askedId ? typed : assets.labelOf(id)) + end;
      const [, run, graph = "", node = ""] = taskKey.exec(stored) ?? [];
      return run ? run + (await nodesOf(graph)).labelOf(node) : stored;
    },
  };
}
