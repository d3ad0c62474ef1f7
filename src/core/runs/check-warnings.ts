import type { Node } from "../graph/graph.js";
import type { NodeRecord } from "../records/records.js";

/**
 * Checks whether a record is a `warn` check's finding, which blocks and fails nothing. With `warn_on`, only that exit
 * status is a warning. A record keeps the status at the start of its error.
 */
export function isWarning(node: Node | undefined, record: Pick<NodeRecord, "status" | "error"> | undefined): boolean {
  if (record?.status !== "failed" || node?.check?.severity !== "warn") return false;
  const { warnOn } = node.check;
  return warnOn === undefined || /^exit status (\d+)/.exec(record.error ?? "")?.[1] === String(warnOn);
}

/** Returns a check's severity, which is "error" for a failure that is no warning. */
export const severityOf = (node: Node, record: NodeRecord | undefined): "error" | "warn" | undefined =>
  node.check && record?.status === "failed" && !isWarning(node, record) ? "error" : node.check?.severity;
