/**
 * A node's state by the rules as the manual words them, worked out from scratch each time.
 * `statusOf` gives the status of a node's current record, if it has one.
 */
export function expectedState(node, statusOf) {
  return statusOf(node) ?? expectedReadiness(node, statusOf);
}

export const statusIn = (record) => (record?.skipped && !record.checks ? "skipped" : record?.status);

export function expectedReadiness(node, statusOf) {
  const upstreams = node.upstreams.map((upstream) => {
    const state = expectedState(upstream, statusOf);
    return state === "skipped" && upstream.check && !node.inputs.includes(upstream) ? "succeeded" : state;
  });
  const some = (...states) => upstreams.some((state) => states.includes(state));
  const every = (...states) => upstreams.every((state) => states.includes(state));
  if (upstreams.length === 0) return "ready";
  if (node.rule === "one_failed") {
    if (some("failed")) return "ready";
    if (every("succeeded", "skipped")) return "skipped";
    return some("ready", "waiting") ? "waiting" : "blocked";
  }
  if (node.rule === "all_done") {
    if (every("succeeded", "failed", "cancelled", "skipped")) return "ready";
    return some("blocked") ? "blocked" : "waiting";
  }
  if (every("succeeded")) return "ready";
  if (some("failed", "cancelled", "blocked")) return "blocked";
  return every("succeeded", "skipped") ? "skipped" : "waiting";
}
