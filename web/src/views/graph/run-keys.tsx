import { useState } from "react";
import { paths, send, useApi } from "../../api/client.js";
import type { Api } from "../../api/types.js";
import { plural } from "../../format.js";
import { type Closable, Confirm, Preview } from "../../parts/confirm.js";
import { useVarsForm } from "../../parts/vars.js";
import { KeyPicker } from "./key-picker.js";

/** For a graph with keys and no times, which has no backfill. */
export function RunKeysDialog({
  graph,
  keys,
  close,
}: Closable & { readonly graph: Api["Graph"]; readonly keys: readonly string[] }) {
  const [picked, pick] = useState(keys);
  const form = useVarsForm(graph.vars);
  const all = useApi<"Keys">(`${paths.graph(graph.graph)}/keys`, { limit: 1 });
  const count = picked.length || (all.data?.count ?? 0);
  const body = { stale: true, vars: form.vars, keys: picked.length > 0 ? picked : undefined };
  return (
    <Confirm
      title={`Bring ${graph.graph} up to date`}
      verb={`Run ${plural(count, "key")}`}
      isReady={count > 0 && form.isReady}
      close={close}
      perform={() => send(paths.run({ graph: graph.graph, partition: "none" }), body)}
    >
      <KeyPicker graph={graph.graph} picked={picked} pick={pick} />
      {form.fields}
      <Preview of={all}>
        {({ warning }) => (
          <>
            <p>
              For <strong>{plural(count, "key")}</strong>, the nodes that are missing, failed or stale will be made.
            </p>
            {warning && <p>{warning}</p>}
          </>
        )}
      </Preview>
    </Confirm>
  );
}
